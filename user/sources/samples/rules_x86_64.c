#include "sources/samples/rules.h"

#define MAX_RULES (1 << 18)
/* The dynamic loader's first instructions have no rules. */
#define ENTRY_BYTES 80
#define LONGEST_CALL 7

struct rule_key {
	uint64_t module, address;
};

void rules_init(struct rules *rules, struct modules *modules)
{
	*rules = (struct rules){ modules, TABLE_OF(struct rule_key, struct rule) };
}

void rules_free(struct rules *rules)
{
	table_free(&rules->known);
}

/* For the caller to free, or NULL. */
static Dwarf_Frame *read_frame(struct rules *rules, struct module *module, uint64_t address)
{
	Dwarf_Frame *frame;

	module_study(rules->modules, module);
	return module->frames && dwarf_cfi_addrframe(module->frames, address, &frame) == 0 ? frame
											   : NULL;
}

static bool read_nothing(void *context, uint64_t address, uint64_t *word)
{
	return false;
}

static struct rule read_rule(struct rules *rules, struct module *module, uint64_t address)
{
	Dwarf_Frame *frame = read_frame(rules, module, address);
	struct rule rule = { RULE_ELABORATE };

	if (!frame)
		rule.kind = module->entry && !module->is_go && address - module->entry < ENTRY_BYTES
				    ? RULE_OUTERMOST
				    : RULE_NONE;
	else if (plain_rules_from(frame, &rule.plain))
		rule.kind = RULE_PLAIN;
	else if (frame_is_signal(frame))
		rule.kind = RULE_SIGNAL;
	else if (frame_step(frame, &(struct frame_memory){ read_nothing },
			    &(struct frame_state){ 0 }) == STEP_OUTERMOST)
		rule.kind = RULE_OUTERMOST;
	free(frame);
	return rule;
}

struct rule *rules_at(struct rules *rules, struct module *module, uint64_t address)
{
	struct rule_key key = { module->id, address };
	struct rule *rule = table_get(&rules->known, &key);

	if (rule)
		return rule;
	/* libdw keeps something for each function too. */
	if (rules->known.count >= MAX_RULES) {
		table_free(&rules->known);
		modules_drop_studies(rules->modules);
	}
	rule = table_put(&rules->known, &key);
	*rule = read_rule(rules, module, address);
	return rule;
}

enum step_result rules_step(struct rules *rules, struct module *module, uint64_t address,
			    const struct frame_memory *memory, struct frame_state *state)
{
	const struct rule *rule = rules_at(rules, module, address);

	if (rule->kind == RULE_PLAIN)
		return plain_step(&rule->plain, memory, state);
	if (rule->kind == RULE_OUTERMOST)
		return STEP_OUTERMOST;

	Dwarf_Frame *frame = rule->kind == RULE_NONE ? NULL : read_frame(rules, module, address);
	enum step_result result = frame ? frame_step(frame, memory, state) : STEP_FAILED;

	free(frame);
	return result;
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

static enum call_kind read_call(const struct mapped_file *file, uint64_t end)
{
	uint8_t code[LONGEST_CALL + 1] = { 0 };

	if (elf_file_read(file->elf, end - LONGEST_CALL, code, LONGEST_CALL) != LONGEST_CALL)
		return CALL_NONE;
	for (int length = 2; length <= LONGEST_CALL; length++) {
		const uint8_t *at = code + LONGEST_CALL - length;

		if (at[0] == 0xff && indirect_call_length(at[1], at[2]) == length)
			return CALL_INDIRECT;
	}
	return code[LONGEST_CALL - 5] == 0xe8 ? CALL_DIRECT : CALL_NONE;
}

enum call_kind rules_call_at(struct rules *rules, struct module *module, uint64_t address)
{
	struct rule *rule = rules_at(rules, module, address);

	rule->call = rule->call ?: read_call(module->file, address + 1);
	return rule->call;
}
