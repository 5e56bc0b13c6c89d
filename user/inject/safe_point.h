/* Decides whether a stopped thread may call pthread_create, which allocates and takes libc's locks.
 */
#pragma once

#include "inject/unwind.h"

struct objection {
	const char *reason; /* as it follows "because it"; NULL at a safe point */
	enum stack_end stack;
};

struct objection safe_point_judge(const struct program *program, pid_t tid,
				  const struct user_regs_struct *registers);
/* Reads the files of a stack that ended in STACK_UNREAD_FILE. Slow: for after the thread is free.
 */
void safe_point_prepare(struct program *program, const struct user_regs_struct *registers);
