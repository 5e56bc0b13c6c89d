#include "inject/unwind.h"

#include "unwind/step.h"

#define MAX_FRAMES 2048
#define ENTRY_CODE_BYTES 48

static bool peek_word(void *program, uint64_t address, uint64_t *word)
{
	return program_peek(program, address, word, sizeof(*word));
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
	struct frame_state state = { REGISTERS_OF(registers), ALL_REGISTERS };
	const struct frame_memory memory = { peek_word, (void *)program };
	enum step_result result = STEP_DONE;

	for (int depth = 0; result == STEP_DONE; depth++) {
		/* A call may be its function's last instruction. */
		uint64_t ip = state.values[REGISTER_IP] - (depth > 0);
		const struct mapping *mapping = program_code_at(program, ip);
		struct frame_rules rules;

		if (!mapping)
			return STACK_UNKNOWN_CODE;
		vec_push(frames, (struct frame){ mapping, ip - mapping->load_bias });

		const struct study *study = program_studied(program, mapping);

		if (!study)
			return STACK_UNREAD_FILE;
		if (depth == MAX_FRAMES ||
		    !eh_frame_find(study->frames, ip - mapping->load_bias, &rules))
			return ends_at_entry_point(program, frames, depth) ? STACK_WHOLE
									   : STACK_BROKEN;
		if (rules.is_signal)
			return STACK_IN_HANDLER;
		result = frame_step(&rules, &memory, &state);
	}
	return result == STEP_OUTERMOST ? STACK_WHOLE : STACK_BROKEN;
}
