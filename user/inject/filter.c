#include "inject/filter.h"

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"

#define A BPF_MEMWORDS
#define X (BPF_MEMWORDS + 1)
#define CELLS (BPF_MEMWORDS + 2)
/* A cell holds 32 bits, or this. */
#define UNKNOWN UINT64_MAX
#define WORDS (sizeof(struct seccomp_data) / sizeof(uint32_t))

struct machine {
	uint64_t cells[CELLS];
};

/* Jumps go only forward, so one pass that merges the ways into each instruction sees them all. */
struct run {
	size_t length;
	struct machine **before; /* NULL for an instruction that is not reached */
	uint64_t input[WORDS];
	unsigned answers;
};

static void reach(struct run *run, size_t at, const struct machine *machine)
{
	if (at >= run->length) {
		run->answers |= FILTER_KILLS;
		return;
	}
	if (!run->before[at])
		run->before[at] = memcpy(xcalloc(1, sizeof(*machine)), machine, sizeof(*machine));
	for (int i = 0; i < CELLS; i++)
		if (run->before[at]->cells[i] != machine->cells[i])
			run->before[at]->cells[i] = UNKNOWN;
}

static unsigned answer_for(uint64_t value)
{
	switch (value == UNKNOWN ? SECCOMP_RET_KILL : value & SECCOMP_RET_ACTION_FULL) {
	case SECCOMP_RET_ALLOW:
	case SECCOMP_RET_LOG:
		return FILTER_ALLOWS;
	case SECCOMP_RET_ERRNO:
	case SECCOMP_RET_TRACE:
		return FILTER_DENIES;
	case SECCOMP_RET_USER_NOTIF:
		return FILTER_DEFERS;
	default:
		return FILTER_KILLS;
	}
}

static uint64_t load(const struct run *run, const struct machine *machine, struct sock_filter step)
{
	switch (BPF_MODE(step.code)) {
	case BPF_IMM:
		return step.k;
	case BPF_ABS:
		return run->input[step.k / sizeof(uint32_t) % WORDS];
	case BPF_MEM:
		return machine->cells[step.k % BPF_MEMWORDS];
	default:
		return sizeof(struct seccomp_data);
	}
}

static uint32_t calculate(int operation, uint32_t left, uint32_t right)
{
	switch (operation) {
	case BPF_ADD:
		return left + right;
	case BPF_SUB:
		return left - right;
	case BPF_MUL:
		return left * right;
	case BPF_DIV:
		return left / right;
	case BPF_AND:
		return left & right;
	case BPF_OR:
		return left | right;
	case BPF_XOR:
		return left ^ right;
	case BPF_LSH:
		return left << right % 32;
	case BPF_RSH:
		return left >> right % 32;
	default:
		return -left;
	}
}

static bool holds(int comparison, uint32_t left, uint32_t right)
{
	switch (comparison) {
	case BPF_JEQ:
		return left == right;
	case BPF_JGT:
		return left > right;
	case BPF_JGE:
		return left >= right;
	default:
		return left & right;
	}
}

static void execute(struct run *run, size_t at, struct sock_filter step)
{
	struct machine *machine = run->before[at];
	uint64_t *cells = machine->cells, operand = BPF_SRC(step.code) == BPF_X ? cells[X] : step.k;
	bool known = cells[A] != UNKNOWN && operand != UNKNOWN;
	int operation = BPF_OP(step.code), kind = BPF_CLASS(step.code);

	switch (kind) {
	case BPF_RET:
		run->answers |= answer_for(BPF_RVAL(step.code) == BPF_A ? cells[A] : step.k);
		return;
	case BPF_JMP:
		if (operation == BPF_JA) {
			reach(run, at + 1 + step.k, machine);
			return;
		}
		if (!known || holds(operation, cells[A], operand))
			reach(run, at + 1 + step.jt, machine);
		if (!known || !holds(operation, cells[A], operand))
			reach(run, at + 1 + step.jf, machine);
		return;
	case BPF_LD:
	case BPF_LDX:
		cells[kind == BPF_LD ? A : X] = load(run, machine, step);
		break;
	case BPF_ST:
	case BPF_STX:
		cells[step.k % BPF_MEMWORDS] = cells[kind == BPF_ST ? A : X];
		break;
	case BPF_ALU:
		/* A division by zero ends the filter with 0, which kills. */
		if (operation == BPF_DIV && (!operand || operand == UNKNOWN))
			run->answers |= FILTER_KILLS;
		if (operation == BPF_DIV && !operand)
			return;
		cells[A] = known ? calculate(operation, cells[A], operand) : UNKNOWN;
		break;
	default:
		if (BPF_MISCOP(step.code) == BPF_TAX)
			cells[X] = cells[A];
		else
			cells[A] = cells[X];
	}
	reach(run, at + 1, machine);
}

unsigned filter_answers(const struct sock_filter *code, size_t length,
			const struct seccomp_data *call, uint16_t known)
{
	struct run run = { length, xcalloc(length + 1, sizeof(struct machine *)) };
	uint32_t words[WORDS];

	memcpy(words, call, sizeof(words));
	for (size_t i = 0; i < WORDS; i++)
		run.input[i] = known >> i & 1 ? words[i] : UNKNOWN;
	reach(&run, 0, &(struct machine){ 0 });
	for (size_t at = 0; at < length; at++) {
		if (!run.before[at])
			continue;
		execute(&run, at, code[at]);
		free(run.before[at]);
	}
	free(run.before);
	return run.answers;
}
