#include "sources/samples/rules.h"

#define MAX_PLACES (1 << 16)
/* The dynamic loader's first instructions have no rules. */
#define ENTRY_BYTES 80
#define LONGEST_CALL 7
#define CLONE_BYTES 10
#define STUB_BYTES 16
/* Up to here a stub has pushed nothing. */
#define STUB_JUMP_BYTES 6

struct place_key {
	uint64_t module, address;
};

struct place {
	bool has_rules;
	uint8_t call;                      /* enum call_kind; 0 until rules_call_at has looked */
	const struct frame_rules *assumed; /* if the file has none; may be NULL */
	struct frame_rules rules;
};

static const struct frame_rules outermost = { .of[REGISTER_IP] = { RECOVER_NOTHING } };
#define NOTHING_PUSHED                                                  \
	.of[FRAME_ADDRESS] = { RECOVER_FROM_REGISTER, REGISTER_SP, 8 }, \
	.of[REGISTER_IP] = { RECOVER_AT_OFFSET, .number = -8 }
static const struct frame_rules in_stub = { NOTHING_PUSHED };
const struct frame_rules rules_in_clone = { NOTHING_PUSHED };

void rules_init(struct rules *rules)
{
	rules->known = TABLE_OF(struct place_key, struct place);
}

void rules_free(struct rules *rules)
{
	table_free(&rules->known);
}

static bool is_in_section(const struct elf_file *file, const char *name, uint64_t skipped,
			  uint64_t address)
{
	GElf_Shdr section;

	return elf_file_find_section(file, name, &section) &&
	       address >= section.sh_addr + skipped && address - section.sh_addr < section.sh_size;
}

/* lld writes no rules for them. The first of .plt is the lazy binder's, and is jumped to. */
static bool is_stub(const struct elf_file *file, uint64_t address)
{
	return (address % STUB_BYTES <= STUB_JUMP_BYTES &&
		is_in_section(file, ".plt", STUB_BYTES, address)) ||
	       is_in_section(file, ".plt.sec", 0, address) ||
	       is_in_section(file, ".plt.got", 0, address) ||
	       is_in_section(file, ".iplt", 0, address);
}

/* glibc leaves these out, since parent and child differ: syscall, test, jl, jz, ret. */
static bool is_in_clone(const struct elf_file *file, uint64_t address)
{
	static const uint8_t start[] = { 0x0f, 0x05, 0x48, 0x85, 0xc0, 0x7c };
	uint8_t code[2 * CLONE_BYTES - 1] = { 0 };

	elf_file_read(file, address - (CLONE_BYTES - 1), code, sizeof(code));
	for (const uint8_t *at = code; at < code + CLONE_BYTES; at++)
		if (memcmp(at, start, sizeof(start)) == 0 && at[7] == 0x74 && at[9] == 0xc3)
			return true;
	return false;
}

static const struct frame_rules *assume_rules(const struct module *module, uint64_t address)
{
	if (module->entry && !module->is_go && address - module->entry < ENTRY_BYTES)
		return &outermost;
	if (is_stub(module->file->elf, address))
		return &in_stub;
	return is_in_clone(module->file->elf, address) ? &rules_in_clone : NULL;
}

static struct place *place_at(struct rules *rules, struct module *module, uint64_t address)
{
	struct place_key key = { module->id, address };
	struct place *place = table_get(&rules->known, &key);

	if (place)
		return place;
	if (rules->known.count >= MAX_PLACES)
		table_free(&rules->known);
	place = table_put(&rules->known, &key);
	module_study(module);
	place->has_rules = eh_frame_find(module->frames, address, &place->rules);
	place->assumed = place->has_rules ? NULL : assume_rules(module, address);
	return place;
}

const struct frame_rules *rules_at(struct rules *rules, struct module *module, uint64_t address)
{
	if (!module->file)
		return NULL;

	const struct place *place = place_at(rules, module, address);

	return place->has_rules ? &place->rules : place->assumed;
}

/* The length of `ff /2`, from the two bytes after the first. */
static int indirect_call_length(uint8_t operand, uint8_t index)
{
	int mode = operand >> 6, base = operand & 7;
	bool has_index = mode != 3 && base == 4;

	if ((operand >> 3 & 7) != 2)
		return 0;
	if (mode == 2 || (mode == 0 && (has_index ? index & 7 : base) == 5))
		return 6 + has_index;
	return 2 + has_index + (mode == 1);
}

static enum call_kind read_call(const struct module *module, uint64_t end)
{
	const struct elf_file *file = module->file->elf;
	uint8_t code[LONGEST_CALL + 1] = { 0 };
	struct frame_rules rules;
	int32_t distance;

	if (elf_file_read(file, end - LONGEST_CALL, code, LONGEST_CALL) != LONGEST_CALL)
		return CALL_NONE;
	for (int length = 2; length <= LONGEST_CALL; length++) {
		const uint8_t *at = code + LONGEST_CALL - length;

		if (at[0] == 0xff && indirect_call_length(at[1], at[2]) == length)
			return CALL_INDIRECT;
	}
	memcpy(&distance, code + LONGEST_CALL - sizeof(distance), sizeof(distance));

	uint64_t target = end + distance;

	if (code[LONGEST_CALL - 5] != 0xe8 || !(elf_file_permissions(file, target) & PF_X))
		return CALL_NONE;
	return eh_frame_find(module->frames, target, &rules) && !is_stub(file, target)
		       ? CALL_ORDINARY
		       : CALL_DIRECT;
}

enum call_kind rules_call_at(struct rules *rules, struct module *module, uint64_t address)
{
	struct place *place = place_at(rules, module, address);

	place->call = place->call ?: read_call(module, address + 1);
	return place->call;
}
