#include "inject/unwind.h"

#include <dwarf.h>

#define MAX_FRAMES 2048
#define ENTRY_CODE_BYTES 48

/* DWARF's numbers. */
enum {
	RBX = 3,
	RBP = 6,
	RSP = 7,
	RETURN_ADDRESS = 16,
	REGISTERS
};

struct state {
	uint64_t values[REGISTERS];
	uint32_t known;
};

static bool get(const struct state *state, uint64_t number, uint64_t offset, uint64_t *value)
{
	if (number >= REGISTERS || !(state->known >> number & 1))
		return false;
	*value = state->values[number] + offset;
	return true;
}

static void set(struct state *state, int number, uint64_t value)
{
	state->values[number] = value;
	state->known |= 1U << number;
}

/* Only what compilers write for ordinary functions, which needs no stack of operands. */
static bool evaluate(const struct program *program, const struct state *state, uint64_t cfa,
		     const Dwarf_Op *operations, size_t count, uint64_t *value)
{
	bool known = count;

	*value = 0;
	for (const Dwarf_Op *at = operations; known && at < operations + count; at++) {
		if (at->atom == DW_OP_call_frame_cfa)
			*value = cfa;
		else if (at->atom == DW_OP_plus_uconst)
			*value += at->number;
		else if (at->atom == DW_OP_bregx)
			known = get(state, at->number, at->number2, value);
		else if (at->atom >= DW_OP_breg0 && at->atom <= DW_OP_breg31)
			known = get(state, at->atom - DW_OP_breg0, at->number, value);
		else
			known = at->atom == DW_OP_deref &&
				program_peek(program, *value, value, sizeof(*value));
	}
	return known;
}

/* The caller's return address is unknown in the outermost frame. */
static bool step(const struct program *program, Dwarf_Frame *rules, struct state *state)
{
	static const int needed[] = { RBX, RBP, RETURN_ADDRESS };
	struct state caller = { 0 };
	Dwarf_Op room[3], *operations;
	uint64_t cfa, value;
	size_t count;

	if (dwarf_frame_cfa(rules, &operations, &count) != 0 ||
	    !evaluate(program, state, 0, operations, count, &cfa))
		return false;
	set(&caller, RSP, cfa);
	for (size_t i = 0; i < ARRAY_SIZE(needed); i++) {
		if (dwarf_frame_register(rules, needed[i], room, &operations, &count) != 0)
			return false;
		if (!count && needed[i] != RETURN_ADDRESS && get(state, needed[i], 0, &value))
			set(&caller, needed[i], value);
		if (!count)
			continue;
		if (!evaluate(program, state, cfa, operations, count, &value) ||
		    !program_peek(program, value, &value, sizeof(value)))
			return false;
		set(&caller, needed[i], value);
	}
	*state = caller;
	return true;
}

/* Built against an old glibc, as older conda programs are, `_start` has no rules. */
static bool ends_at_entry_point(const struct program *program, const frame_list *frames, int depth)
{
	const struct frame *last = &frames->items[frames->count - 1];
	GElf_Ehdr header;

	return depth && program_is_libc(program, last[-1].mapping) &&
	       gelf_getehdr(elf_file_handle(last->mapping->file->elf), &header) &&
	       last->address - header.e_entry < ENTRY_CODE_BYTES;
}

enum stack_end unwind(const struct program *program, const struct user_regs_struct *registers,
		      frame_list *frames)
{
	const struct user_regs_struct *r = registers;
	struct state state = { { r->rax, r->rdx, r->rcx, r->rbx, r->rsi, r->rdi, r->rbp, r->rsp,
				 r->r8, r->r9, r->r10, r->r11, r->r12, r->r13, r->r14, r->r15,
				 r->rip },
			       ~0U };
	uint64_t ip;

	/* A call may be its function's last instruction. */
	for (int depth = 0; get(&state, RETURN_ADDRESS, depth ? -1 : 0, &ip); depth++) {
		const struct mapping *mapping = program_code_at(program, ip);
		Dwarf_Frame *rules;
		bool in_handler;

		if (!mapping)
			return STACK_UNKNOWN_CODE;
		vec_push(frames, (struct frame){ mapping, ip - mapping->load_bias });

		const struct study *study = program_studied(program, mapping);

		if (!study)
			return STACK_UNREAD_FILE;
		if (depth == MAX_FRAMES || !study->frames ||
		    dwarf_cfi_addrframe(study->frames, ip - mapping->load_bias, &rules) != 0)
			return ends_at_entry_point(program, frames, depth) ? STACK_WHOLE
									   : STACK_BROKEN;

		bool stepped = dwarf_frame_info(rules, NULL, NULL, &in_handler) == RETURN_ADDRESS &&
			       step(program, rules, &state);

		free(rules);
		if (in_handler)
			return STACK_IN_HANDLER;
		if (!stepped)
			return STACK_BROKEN;
	}
	return STACK_WHOLE;
}
