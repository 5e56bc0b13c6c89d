/* One thread of the target, from the moment that it is stopped until it is given back. */
#pragma once

#include <sys/user.h>

#include "inject/placement.h"
#include "inject/threads.h"
#include "inject/tracer.h"

struct hold {
	const struct program *program;
	pid_t tid;
	struct stop stop;
	struct user_regs_struct registers; /* its own */
	uint64_t blocked_signals;          /* its own, outside any ppoll or the like */
	uint64_t blocked_in_call;
	bool filtered; /* by seccomp */
	bool stopped, diverted;
	uint64_t since, held_ns;
};

/*
 * Stops the thread in a way that it cannot notice. -EAGAIN: not now. Whatever the result, the
 * caller must call hold_release and then end the tracer.
 */
int hold_take(struct hold *hold, const struct program *program, const struct candidate *thread);
/* Has the thread start the stub's loading thread, which is left stopped. -EAGAIN: not now. */
int hold_start_loading(struct hold *hold, struct placement *placement, pid_t *loading,
		       struct error *error);
/* Makes an interrupted sleep start again, for a thread that may not call restart_syscall. */
void hold_avoid_restart_call(struct hold *hold);
void hold_release(struct hold *hold);
