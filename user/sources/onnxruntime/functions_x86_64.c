/*
 * The run is the one function that uses the name that ONNX Runtime's own profiler gives to runs.
 * The node's function is virtual, so its class's name leads to it: name, type_info, vtable.
 */
#include "sources/onnxruntime/functions.h"

#include <string.h>
#include <sys/param.h>

#include "base/units.h"
#include "target/code_x86_64.h"

#define RUN_NAME "model_run"
#define STEP_CLASS "N11onnxruntime16LaunchKernelStepE"
/* Counted from the vtable's pointer to the type_info. Two destructors lie between. */
#define EXECUTE_SLOT (3 * sizeof(uint64_t))
#define LARGEST_SECTION GIB
#define LEA_LENGTH 6 /* without its prefix */

typedef bool chunk_search(void *context, const uint8_t *bytes, size_t size, uint64_t address);

/* Chunks overlap, so a short pattern lies whole in one. It stops when `search` returns true. */
static void search_section(const struct elf_file *file, const char *name, chunk_search *search,
			   void *context)
{
	const size_t stride = 256 * KIB, overlap = 64;
	GElf_Shdr section;

	if (!elf_file_find_section(file, name, &section) || section.sh_size > LARGEST_SECTION)
		return;

	uint8_t *bytes = xreallocarray(NULL, stride + overlap, 1);

	for (uint64_t at = 0; at < section.sh_size; at += stride) {
		size_t size = elf_file_read(file, section.sh_addr + at, bytes,
					    MIN(stride + overlap, section.sh_size - at));

		if (!size || search(context, bytes, size, section.sh_addr + at))
			break;
	}
	free(bytes);
}

struct names {
	uint64_t run, step_class;
};

static uint64_t find_text(const uint8_t *bytes, size_t size, uint64_t address, const char *text)
{
	const uint8_t *found = memmem(bytes, size, text, strlen(text) + 1);

	return found ? address + (found - bytes) : 0;
}

static bool search_names(void *context, const uint8_t *bytes, size_t size, uint64_t address)
{
	struct names *names = context;

	names->run = names->run ?: find_text(bytes, size, address, RUN_NAME);
	names->step_class = names->step_class ?: find_text(bytes, size, address, STEP_CLASS);
	return names->run && names->step_class;
}

struct users {
	struct code *code;
	uint64_t text, function;
	bool several;
};

/* `lea text(%rip), %reg` */
static bool search_users(void *context, const uint8_t *bytes, size_t size, uint64_t address)
{
	struct users *users = context;
	uint32_t from_chunk = users->text - address - LEA_LENGTH, distance;
	struct extent extent;

	for (uint32_t at = 0; at + LEA_LENGTH <= size; at++) {
		memcpy(&distance, bytes + at + 2, sizeof(distance));
		if (distance != from_chunk - at || bytes[at] != 0x8d ||
		    (bytes[at + 1] & 0xc7) != 5 || !code_extent(users->code, address + at, &extent))
			continue;
		users->several |= users->function && users->function != extent.start;
		users->function = extent.start;
	}
	return users->several;
}

struct relocation {
	uint64_t place, address;
	unsigned matches;
};

/* Completes the one of the two that is 0. */
static void match_pointer(void *context, uint64_t place, uint64_t address)
{
	struct relocation *pair = context;

	if (pair[0].place ? place == pair[0].place : address == pair[0].address)
		pair[1] = (struct relocation){ place, address, pair[1].matches + 1 };
}

/* All zeroes unless exactly one matches. */
static struct relocation find_pointer(const struct symbols *symbols, struct relocation known)
{
	struct relocation pair[2] = { known };

	symbols_visit_pointers(symbols, match_pointer, pair);
	return pair[1].matches == 1 ? pair[1] : (struct relocation){ 0 };
}

static uint64_t find_execute(const struct symbols *symbols, uint64_t class_name)
{
	uint64_t place = find_pointer(symbols, (struct relocation){ .address = class_name }).place;

	if (place)
		place = find_pointer(symbols,
				     (struct relocation){ .address = place - sizeof(place) })
				.place;
	return place ? find_pointer(symbols, (struct relocation){ place + EXECUTE_SLOT }).address
		     : 0;
}

enum ort_search ort_find_functions(const struct elf_file *file, struct symbols *symbols,
				   struct ort_functions *functions)
{
	struct names names = { 0 };

	search_section(file, ".rodata", search_names, &names);
	if (!names.step_class)
		return names.run ? ORT_NO_NODE_FUNCTION : ORT_ABSENT;
	functions->node = find_execute(symbols, names.step_class);
	if (!functions->node)
		return ORT_NO_NODE_FUNCTION;

	struct users users = { code_new(file, symbols), names.run };

	if (names.run)
		search_section(file, ".text", search_users, &users);
	code_free(users.code);
	functions->run = users.several ? 0 : users.function;
	return functions->run ? ORT_FOUND : ORT_NO_RUN_FUNCTION;
}
