/* Follows a stopped thread's stack by the call frame information of its program's files. */
#pragma once

#include <sys/user.h>

#include "inject/program.h"

struct frame {
	const struct mapping *mapping;
	uint64_t address; /* the file's own */
};

typedef VEC(struct frame) frame_list;

enum stack_end {
	STACK_WHOLE,
	STACK_IN_HANDLER,
	STACK_UNKNOWN_CODE, /* generated at run time, or loaded since the program was read */
	STACK_UNREAD_FILE,  /* the last frame's has not been through program_study */
	STACK_BROKEN,
};

/* Appends the frames, innermost first. It reads no file, so it is quick. */
enum stack_end unwind(const struct program *program, const struct user_regs_struct *registers,
		      frame_list *frames);
