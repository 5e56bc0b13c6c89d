#include "gpu/nvtx/usage.h"

#include <emmintrin.h>
#include <string.h>
#include <sys/param.h>

#include "base/units.h"
#include "target/planner.h"

#define CHUNK_SIZE (256UL * 1024)
#define OVERLAP 32
#define MOST_CODE (128 * MIB) /* in all passes together */
#define LARGEST_IMMEDIATE 4

/* By section, because CUDA's libraries keep their device code in the segment of their own. */
static bool next_code(const struct elf_file *file, Elf_Scn **section, GElf_Shdr *header)
{
	while ((*section = elf_nextscn(elf_file_handle(file), *section)))
		if (gelf_getshdr(*section, header) && header->sh_flags & SHF_EXECINSTR)
			return true;
	return false;
}

uint64_t usage_visit_code(const struct elf_file *file, uint64_t most, code_visitor *visit,
			  void *context)
{
	Elf_Scn *section = NULL;
	uint64_t total = 0;
	bool done = false;
	GElf_Shdr header;

	while (next_code(file, &section, &header))
		total += MIN(header.sh_size, most + 1);
	if (total > most)
		return 0;

	uint8_t *bytes = xcalloc(1, CHUNK_SIZE + OVERLAP);

	while (!done && next_code(file, &section, &header)) {
		for (uint64_t at = 0; !done && at < header.sh_size; at += CHUNK_SIZE) {
			size_t size = elf_file_read(file, header.sh_addr + at, bytes,
						    MIN(CHUNK_SIZE + OVERLAP, header.sh_size - at));

			done = visit(context, bytes, size, header.sh_addr + at);
		}
	}
	free(bytes);
	return total;
}

/* Places whose four bytes, as a distance from their end, lead into a short range. */
struct reference_search {
	uint32_t start, size;
	address_list places;
};

static void try_place(struct reference_search *search, const uint8_t *bytes, uint64_t address)
{
	uint32_t distance;

	memcpy(&distance, bytes, sizeof(distance));
	if ((uint32_t)(address + sizeof(distance) + distance - search->start) < search->size)
		vec_push(&search->places, address);
}

/* A distance's third byte has one of two values over a long stretch, so most places are skipped. */
static bool search_chunk(void *context, const uint8_t *bytes, size_t size, uint64_t address)
{
	struct reference_search *search = context;
	size_t at = 0;

	for (; at + sizeof(__m128i) + 3 <= size; at += sizeof(__m128i)) {
		uint32_t least = search->start - (uint32_t)(address + at + sizeof(__m128i) + 4);
		__m128i thirds = _mm_loadu_si128((const __m128i *)(bytes + at + 2));
		__m128i same = _mm_cmpeq_epi8(thirds, _mm_set1_epi8((char)(least >> 16)));
		__m128i next = _mm_cmpeq_epi8(thirds, _mm_set1_epi8((char)((least >> 16) + 1)));

		for (int bits = _mm_movemask_epi8(_mm_or_si128(same, next)); bits; bits &= bits - 1)
			try_place(search, bytes + at + __builtin_ctz(bits),
				  address + at + __builtin_ctz(bits));
	}
	for (; at + sizeof(uint32_t) <= size; at++)
		try_place(search, bytes + at, address + at);
	return false;
}

struct usage {
	struct code *code;
	const struct nvtx_table *table;
	uint64_t budget;             /* of code that may still be read */
	instruction_list first_call; /* that of the call in question */
	instruction_list instructions;
	struct extent extent; /* of the instructions */
};

static bool find_places(struct usage *usage, struct reference_search *search)
{
	uint64_t size =
		usage_visit_code(code_file(usage->code), usage->budget, search_chunk, search);

	usage->budget -= size;
	return size;
}

static bool decode_around(struct usage *usage, uint64_t place)
{
	if (usage->instructions.count && place >= usage->extent.start && place < usage->extent.end)
		return true;
	usage->instructions.count = 0;
	return code_extent(usage->code, place, &usage->extent) &&
	       code_decode(usage->code, &usage->extent, &usage->instructions);
}

static bool refers_to(const struct usage *usage, uint64_t address)
{
	vec_for_each(instruction, &usage->instructions)
		if (instruction->reference == address || instruction->target == address)
			return true;
	return false;
}

/* The linker keeps a dead copy for each further source file that includes NVTX. */
static bool is_first_call_or_copy(const struct usage *usage)
{
	if (usage->instructions.count != usage->first_call.count)
		return false;
	for (size_t i = 0; i < usage->first_call.count; i++) {
		const struct instruction *a = &usage->first_call.items[i],
					 *b = &usage->instructions.items[i];

		if (a->length != b->length || a->control != b->control ||
		    a->reference != b->reference)
			return false;
	}
	return true;
}

/* Nothing else has to do with OpenCL's slots and CUDA's alike. */
static bool clears_all_slots(const struct usage *usage)
{
	for_each_nvtx_call(call)
		if (!refers_to(usage, nvtx_slot_address(usage->table, call->landing)))
			return false;
	return true;
}

/*
 * Appends the functions that refer to the address, but for NVTX's own. False if they cannot be
 * told, or if not even NVTX's own do: then the code reaches it in some other way.
 */
static bool find_users(struct usage *usage, const address_list *places, uint64_t address,
		       address_list *users)
{
	bool referred = false;

	vec_for_each(place, places) {
		if (!decode_around(usage, *place))
			return false;
		if (!refers_to(usage, address))
			continue;
		if (is_first_call_or_copy(usage) || clears_all_slots(usage))
			referred = true;
		else if (!users->count || users->items[users->count - 1] != usage->extent.start)
			vec_push(users, usage->extent.start);
	}
	return referred;
}

/* Code that was not optimised has NVTX's inline functions, whether or not it calls them. */
static bool is_idle_wrapper(struct usage *usage, uint64_t function)
{
	struct reference_search search = { (uint32_t)function, 1 };
	address_list users = { 0 };
	bool idle = find_places(usage, &search) &&
		    find_users(usage, &search.places, function, &users) && !users.count;

	vec_free(&search.places);
	vec_free(&users);
	return idle;
}

static bool is_unused(struct usage *usage, const address_list *places, int slot)
{
	address_list users = { 0 };
	struct extent extent;

	usage->first_call.count = 0;

	bool unused = code_extent(usage->code, nvtx_first_call(usage->table, slot), &extent) &&
		      code_decode(usage->code, &extent, &usage->first_call) &&
		      find_users(usage, places, nvtx_slot_address(usage->table, slot), &users);

	for (size_t i = 0; unused && i < users.count; i++)
		unused = is_idle_wrapper(usage, users.items[i]);
	vec_free(&users);
	return unused;
}

const struct nvtx_call *usage_find_unused(const struct elf_file *file,
					  const struct nvtx_table *table)
{
	struct usage usage = { code_new(file, NULL), table, MOST_CODE };
	const struct nvtx_call *unused = NULL;

	for_each_nvtx_call(call) {
		uint64_t start = nvtx_slot_address(table, call->slot) - LARGEST_IMMEDIATE;
		struct reference_search search = { (uint32_t)start, LARGEST_IMMEDIATE + 1 };

		if (!unused && call->site.action == NVTX_PUSH && find_places(&usage, &search) &&
		    is_unused(&usage, &search.places, call->slot))
			unused = call;
		vec_free(&search.places);
	}
	vec_free(&usage.first_call);
	vec_free(&usage.instructions);
	code_free(usage.code);
	return unused;
}
