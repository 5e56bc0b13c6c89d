#include "unwind/expression.h"

#include <dwarf.h>

#define MAX_OPERANDS 16

struct operands {
	uint64_t items[MAX_OPERANDS];
	size_t count;
	bool failed;
};

static void push(struct operands *stack, uint64_t value)
{
	if (stack->count < MAX_OPERANDS)
		stack->items[stack->count++] = value;
	else
		stack->failed = true;
}

static uint64_t peek(struct operands *stack, uint64_t depth)
{
	stack->failed |= depth >= stack->count;
	return stack->failed ? 0 : stack->items[stack->count - 1 - depth];
}

static uint64_t pop(struct operands *stack)
{
	uint64_t value = peek(stack, 0);

	stack->count -= !stack->failed;
	return value;
}

static void push_register(struct operands *stack, const struct frame_state *state, uint64_t number,
			  uint64_t offset)
{
	if (frame_knows(state, number))
		push(stack, state->values[number] + offset);
	else
		stack->failed = true;
}

static void combine(struct operands *stack, uint8_t operation)
{
	uint64_t right = pop(stack), left = pop(stack);

	switch (operation) {
	case DW_OP_plus:
		return push(stack, left + right);
	case DW_OP_minus:
		return push(stack, left - right);
	case DW_OP_mul:
		return push(stack, left * right);
	case DW_OP_and:
		return push(stack, left & right);
	case DW_OP_or:
		return push(stack, left | right);
	case DW_OP_shl:
		return push(stack, right < 64 ? left << right : 0);
	case DW_OP_shr:
		return push(stack, right < 64 ? left >> right : 0);
	case DW_OP_ge:
		return push(stack, (int64_t)left >= (int64_t)right);
	case DW_OP_lt:
		return push(stack, (int64_t)left < (int64_t)right);
	default:
		stack->failed = true;
	}
}

/* In pairs of an unsigned and a signed one, of 1, 2, 4 and 8 bytes. */
static uint64_t read_constant(struct cursor *code, unsigned form)
{
	unsigned size = 1U << form / 2;

	return form % 2 ? cursor_signed(code, size) : cursor_unsigned(code, size);
}

static void apply(const struct expression_scope *scope, struct operands *stack, struct cursor *code)
{
	uint8_t operation = (uint8_t)cursor_unsigned(code, 1);
	uint64_t word = 0;

	switch (operation) {
	case DW_OP_lit0 ... DW_OP_lit31:
		return push(stack, operation - DW_OP_lit0);
	case DW_OP_const1u ... DW_OP_const8s:
		return push(stack, read_constant(code, operation - DW_OP_const1u));
	case DW_OP_constu:
		return push(stack, cursor_uleb(code));
	case DW_OP_consts:
		return push(stack, cursor_sleb(code));
	case DW_OP_breg0 ... DW_OP_breg31:
		return push_register(stack, scope->state, operation - DW_OP_breg0,
				     cursor_sleb(code));
	case DW_OP_plus_uconst:
		return push(stack, pop(stack) + cursor_uleb(code));
	case DW_OP_dup:
		return push(stack, peek(stack, 0));
	case DW_OP_drop:
		pop(stack);
		return;
	case DW_OP_deref:
		stack->failed |= !scope->memory->read(scope->memory->context, pop(stack), &word);
		return push(stack, word);
	case DW_OP_nop:
		return;
	default:
		return combine(stack, operation);
	}
}

bool expression_evaluate(const struct expression_scope *scope, const uint8_t *bytes, size_t size,
			 uint64_t *value)
{
	struct cursor code = { bytes, bytes + size };
	struct operands stack = { 0 };

	if (scope->frame_address)
		push(&stack, scope->frame_address);
	while (cursor_has_more(&code) && !stack.failed)
		apply(scope, &stack, &code);
	*value = pop(&stack);
	return !stack.failed && !code.failed;
}
