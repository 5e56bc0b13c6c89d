#include "unwind/step.h"

#include "unwind/expression.h"

#define WORD 8
/* A function must leave these as it found them. */
#define PRESERVED (1U << REGISTER_RBX | 1U << REGISTER_FP | 0xfU << REGISTER_R12)

static bool recover(const struct frame_rules *rules, int number,
		    const struct expression_scope *scope, uint64_t *value)
{
	const struct frame_memory *memory = scope->memory;
	struct recovery how = rules->of[number];

	if (how.kind == RECOVER_BY_CONVENTION && PRESERVED >> number & 1)
		how = (struct recovery){ RECOVER_FROM_REGISTER, (uint8_t)number };
	switch (how.kind) {
	case RECOVER_FROM_REGISTER:
		if (!frame_knows(scope->state, how.detail))
			return false;
		*value = scope->state->values[how.detail] + how.number;
		return true;
	case RECOVER_AS_OFFSET:
		*value = scope->frame_address + how.number;
		return true;
	case RECOVER_AT_OFFSET:
		return memory->read(memory->context, scope->frame_address + how.number, value);
	case RECOVER_AS_EXPRESSION:
	case RECOVER_AT_EXPRESSION:
		return expression_evaluate(scope, rules->expressions + how.number, how.detail,
					   value) &&
		       (how.kind == RECOVER_AS_EXPRESSION ||
			memory->read(memory->context, *value, value));
	default:
		return false;
	}
}

enum step_result frame_step(const struct frame_rules *rules, const struct frame_memory *memory,
			    struct frame_state *state)
{
	struct expression_scope scope = { state, memory };
	struct frame_state caller = { 0 };
	uint64_t value;

	if (rules->of[REGISTER_IP].kind == RECOVER_NOTHING)
		return STEP_OUTERMOST;
	if (!recover(rules, FRAME_ADDRESS, &scope, &value))
		return STEP_FAILED;
	scope.frame_address = value;
	frame_set(&caller, REGISTER_SP, value);
	for (int number = 0; number < REGISTER_COUNT; number++)
		if (recover(rules, number, &scope, &value))
			frame_set(&caller, number, value);
	if (!frame_knows(&caller, REGISTER_IP))
		return STEP_FAILED;
	*state = caller;
	return STEP_DONE;
}

enum step_result frame_pointer_step(const struct frame_memory *memory, struct frame_state *state)
{
	uint64_t frame = state->values[REGISTER_FP], outer, caller;

	if (!frame_knows(state, REGISTER_FP) || frame < state->values[REGISTER_SP] ||
	    frame % WORD || !memory->read(memory->context, frame, &outer) ||
	    !memory->read(memory->context, frame + WORD, &caller))
		return STEP_FAILED;
	state->known = 0;
	frame_set(state, REGISTER_IP, caller);
	frame_set(state, REGISTER_SP, frame + WORD + WORD);
	frame_set(state, REGISTER_FP, outer);
	return STEP_DONE;
}
