#include "gpu/nvtx/landings.h"

#include <string.h>

#include "base/units.h"
#include "gpu/nvtx/usage.h"

#define LONGEST_PROLOGUE 12 /* instructions */
#define FIRST_TWO_ARGUMENTS (1 << 7 | 1 << 6)
/* Clang's -fsanitize=function puts this, and a hash of its type, before each function. */
#define TYPE_CHECK_SIGNATURE 0xc105cafe
#define MOST_SEARCHED_CODE (16 * MIB)

static bool decode_at(const struct elf_file *file, uint64_t address,
		      struct instruction *instruction)
{
	uint8_t bytes[LONGEST_INSTRUCTION];

	return instruction_decode(bytes, elf_file_read(file, address, bytes, sizeof(bytes)),
				  address, instruction);
}

/* The planner would first read all the file's symbols. No loop of NVTX's starts this early. */
uint64_t landings_find_site(const struct elf_file *file, uint64_t function)
{
	struct instruction is;
	uint64_t stepped = 0, at = function;

	for (int i = 0; i < LONGEST_PROLOGUE && decode_at(file, at, &is); i++, at += is.length) {
		/* A probed call would upset a shadow stack. */
		if (is.probing == PROBING_EMULATED && is.control != CONTROL_CALL)
			return at;
		if (is.probing == PROBING_STEPPED && is.control == CONTROL_NEXT && !stepped)
			stepped = at;
		if (is.control != CONTROL_NEXT || is.written & FIRST_TWO_ARGUMENTS)
			break;
	}
	return stepped;
}

void landings_describe_export(const struct elf_file *file, uint64_t address, union nvtx_site *site)
{
	static const uint8_t test_rax[] = { 0x48, 0x85, 0xc0 }, test_rdx[] = { 0x48, 0x85, 0xd2 };
	uint8_t before[sizeof(test_rax)] = { 0 };
	GElf_Shdr code;

	elf_file_read(file, address - sizeof(before), before, sizeof(before));
	site->slot_in_rdx = memcmp(before, test_rdx, sizeof(before)) == 0;
	if ((site->slot_in_rdx || memcmp(before, test_rax, sizeof(before)) == 0) &&
	    elf_file_find_section(file, ".text", &code) && code.sh_size < MOST_SEARCHED_CODE &&
	    address - code.sh_addr < code.sh_size) {
		site->code_before = address - code.sh_addr;
		site->code_size = code.sh_size;
	}
}

/* Such a program would trap on calling a landing. With CFI, a function's address is a jump's. */
static bool has_checked_type(const struct elf_file *file, uint64_t function)
{
	struct instruction is;
	uint32_t signature = 0;
	bool decoded = decode_at(file, function, &is);

	if (decoded && is.control == CONTROL_NEXT)
		decoded = decode_at(file, function + is.length, &is);
	elf_file_read(file, function - 2 * sizeof(signature), &signature, sizeof(signature));
	return !decoded || is.control == CONTROL_JUMP || signature == TYPE_CHECK_SIGNATURE;
}

static bool are_distinct(const struct nvtx_table *table)
{
	for (int slot = 0; slot < SLOT_COUNT; slot++)
		for_each_nvtx_call(call)
			if (slot != call->landing &&
			    nvtx_first_call(table, slot) == nvtx_first_call(table, call->landing))
				return false;
	return true;
}

const char *landings_plan(const struct elf_file *file, const struct nvtx_table *table,
			  struct landings *landings)
{
	if (!are_distinct(table))
		return "its NVTX functions are not as NVIDIA's headers define them";
	for_each_nvtx_call(call) {
		uint64_t landing = nvtx_first_call(table, call->landing);

		if (has_checked_type(file, landing))
			return "it checks the types of indirect calls";
		if (!(landings->sites[call - nvtx_calls] = landings_find_site(file, landing)))
			return "its NVTX functions cannot be probed";
	}
	/* With its slot empty, a first-call function returns what NVTX does without a tool. */
	landings->zero = nvtx_first_call(table, SLOT(CORE2, DomainResourceCreate));
	landings->spared = usage_find_unused(file, table);
	landings->depth =
		landings->spared ? nvtx_first_call(table, landings->spared->slot) : landings->zero;
	return NULL;
}

struct echo_search {
	struct code *code;
	struct echoes found;
};

static bool starts_instruction(struct code *code, uint64_t address)
{
	instruction_list instructions = { 0 };
	struct extent extent;
	bool starts = false;

	if (code_extent(code, address, &extent) && code_decode(code, &extent, &instructions))
		vec_for_each(instruction, &instructions)
			starts |= instruction->address == address;
	vec_free(&instructions);
	return starts;
}

static bool search_chunk(void *context, const uint8_t *bytes, size_t size, uint64_t address)
{
	/* mov %rdi,%rax; ret, and the same from %rsi. */
	static const uint8_t wanted[][4] = { { 0x48, 0x89, 0xf8, 0xc3 },
					     { 0x48, 0x89, 0xf0, 0xc3 } };
	struct echo_search *search = context;
	uint64_t *found = search->found.of_argument;

	for (size_t i = 0; i < ARRAY_SIZE(wanted); i++)
		for (const uint8_t *at = bytes;
		     !found[i] && (at = memmem(at, bytes + size - at, wanted[i], sizeof(*wanted)));
		     at++)
			if (starts_instruction(search->code, address + (at - bytes)))
				found[i] = address + (at - bytes);
	return found[0] && found[1];
}

struct echoes landings_find_echoes(const struct elf_file *file)
{
	struct echo_search search = { code_new(file, NULL) };

	usage_visit_code(file, MOST_SEARCHED_CODE, search_chunk, &search);
	code_free(search.code);
	return search.found;
}
