#include "unwind/step.h"

#include <dwarf.h>

#include "unwind/expression.h"

#define WORD 8

static const int preserved[PRESERVED_REGISTERS] = { REGISTER_RBX, REGISTER_FP,  REGISTER_R12,
						    REGISTER_R13, REGISTER_R14, REGISTER_R15 };

/* `operations` may point into `room`. There are none if nothing is said about the register. */
struct register_rule {
	Dwarf_Op room[3], *operations;
	size_t count;
};

static bool find_rule(Dwarf_Frame *rules, int number, struct register_rule *rule)
{
	return dwarf_frame_register(rules, number, rule->room, &rule->operations, &rule->count) == 0;
}

static void keep_preserved(const struct frame_state *state, struct frame_state *caller, int number)
{
	for (int i = 0; i < PRESERVED_REGISTERS; i++)
		if (preserved[i] == number && frame_knows(state, number))
			frame_set(caller, number, state->values[number]);
}

static bool recover(const struct expression_scope *scope, const struct register_rule *rule,
		    uint64_t *value)
{
	uint8_t last = rule->operations[rule->count - 1].atom;

	return expression_evaluate(scope, rule->operations, rule->count, value) &&
	       (last == DW_OP_stack_value || last == DW_OP_regx ||
		scope->memory->read(scope->memory->context, *value, value));
}

bool frame_is_signal(Dwarf_Frame *rules)
{
	bool is_signal = false;

	dwarf_frame_info(rules, NULL, NULL, &is_signal);
	return is_signal;
}

enum step_result frame_step(Dwarf_Frame *rules, const struct frame_memory *memory,
			    struct frame_state *state)
{
	struct expression_scope scope = { state, memory };
	struct frame_state caller = { 0 };
	struct register_rule rule;
	uint64_t value;

	if (dwarf_frame_info(rules, NULL, NULL, NULL) != REGISTER_IP ||
	    !find_rule(rules, REGISTER_IP, &rule))
		return STEP_FAILED;
	/* libdw tells "undefined" from "unchanged" by this pointer. */
	if (!rule.count)
		return rule.operations ? STEP_OUTERMOST : STEP_FAILED;
	if (dwarf_frame_cfa(rules, &rule.operations, &rule.count) != 0 ||
	    !expression_evaluate(&scope, rule.operations, rule.count, &value))
		return STEP_FAILED;
	scope.frame_address = value;
	frame_set(&caller, REGISTER_SP, value);
	for (int number = 0; number < REGISTER_COUNT; number++) {
		if (!find_rule(rules, number, &rule))
			return STEP_FAILED;
		if (!rule.count)
			keep_preserved(state, &caller, number);
		else if (recover(&scope, &rule, &value))
			frame_set(&caller, number, value);
	}
	if (!frame_knows(&caller, REGISTER_IP))
		return STEP_FAILED;
	*state = caller;
	return STEP_DONE;
}

/* The offset is 0 if the register was not saved. */
static bool find_slot(Dwarf_Frame *rules, int number, int16_t *offset)
{
	struct register_rule rule;

	*offset = 0;
	if (!find_rule(rules, number, &rule))
		return false;
	if (!rule.count)
		return true;
	if (rule.count != 2 || rule.operations[0].atom != DW_OP_call_frame_cfa ||
	    rule.operations[1].atom != DW_OP_plus_uconst)
		return false;
	*offset = (int16_t)rule.operations[1].number;
	return *offset && *offset == (int64_t)rule.operations[1].number;
}

static bool stack_pointer_is_frame_address(Dwarf_Frame *rules)
{
	struct register_rule rule;

	return find_rule(rules, REGISTER_SP, &rule) &&
	       (!rule.count || (rule.count == 2 && rule.operations[0].atom == DW_OP_call_frame_cfa &&
				rule.operations[1].atom == DW_OP_stack_value));
}

bool plain_rules_from(Dwarf_Frame *rules, struct plain_rules *plain)
{
	Dwarf_Op *frame;
	size_t count;
	int16_t return_slot;

	if (dwarf_frame_info(rules, NULL, NULL, NULL) != REGISTER_IP || frame_is_signal(rules) ||
	    dwarf_frame_cfa(rules, &frame, &count) != 0 || count != 1 ||
	    frame->atom != DW_OP_bregx || frame->number >= REGISTER_COUNT ||
	    (int32_t)frame->number2 != (int64_t)frame->number2 ||
	    !find_slot(rules, REGISTER_IP, &return_slot) || return_slot != -WORD ||
	    !stack_pointer_is_frame_address(rules))
		return false;
	plain->frame_register = (uint8_t)frame->number;
	plain->frame_offset = (int32_t)frame->number2;
	for (int i = 0; i < PRESERVED_REGISTERS; i++)
		if (!find_slot(rules, preserved[i], &plain->saved[i]))
			return false;
	return true;
}

enum step_result plain_step(const struct plain_rules *plain, const struct frame_memory *memory,
			    struct frame_state *state)
{
	uint64_t frame = state->values[plain->frame_register] + plain->frame_offset, value;
	uint32_t known = state->known;

	if (!frame_knows(state, plain->frame_register) ||
	    !memory->read(memory->context, frame - WORD, &value))
		return STEP_FAILED;
	state->known = 0;
	frame_set(state, REGISTER_IP, value);
	frame_set(state, REGISTER_SP, frame);
	for (int i = 0; i < PRESERVED_REGISTERS; i++) {
		if (!plain->saved[i])
			state->known |= known & 1U << preserved[i];
		else if (memory->read(memory->context, frame + plain->saved[i], &value))
			frame_set(state, preserved[i], value);
	}
	return STEP_DONE;
}

enum step_result frame_pointer_step(const struct frame_memory *memory, struct frame_state *state)
{
	uint64_t frame = state->values[REGISTER_FP], outer, caller;

	if (!frame_knows(state, REGISTER_FP) || frame < state->values[REGISTER_SP] || frame % WORD ||
	    !memory->read(memory->context, frame, &outer) ||
	    !memory->read(memory->context, frame + WORD, &caller))
		return STEP_FAILED;
	state->known = 0;
	frame_set(state, REGISTER_IP, caller);
	frame_set(state, REGISTER_SP, frame + WORD + WORD);
	frame_set(state, REGISTER_FP, outer);
	return STEP_DONE;
}
