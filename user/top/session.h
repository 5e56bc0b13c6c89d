/*
 * The recorder behind `top`, in a process of its own that never touches the terminal. It goes on
 * while the view is stopped or blocked, and releases the target if the view dies.
 */
#pragma once

#include "record/recorder.h"
#include "rolling/rolling.h"
#include "top/logs.h"

/* One capture is on view while the next is made. */
#define SESSION_SLOTS 2

struct session_plan {
	const struct record_options *options; /* `max_size` is the window's space */
	uint64_t length;
	bool takes_terminal; /* so a command gets neither its input nor its output */
	/* In the recorder's process, once all else is over. */
	void (*wait_for_command)(const char *name, pid_t pid, struct interruption interruption);
};

struct session {
	struct log messages, output;
	int slots[SESSION_SLOTS]; /* files in memory */
	pid_t pid;
	bool relays; /* messages go on to standard error while a call waits */
	/* Private. */
	int channel, lifeline;
	struct session_outcome *outcome;
};

/* Call it before any thread starts, and session_free even if it fails. */
int session_start(struct session *session, const struct session_plan *plan, struct error *error);
void session_free(struct session *session, bool keep_output);

/*
 * Waits for the next window, and puts it into a slot. -ENODATA if events pushed it out; -ESRCH if
 * the recorder has gone, or never began. For one thread at a time, like the next.
 */
int session_cut(struct session *session, int slot, uint64_t most_bytes,
		struct rolling_extent *extent);
int session_add_names(struct session *session, int slot);

/* Ends the recording. For any thread, and for a signal handler. */
void session_stop(struct session *session);
/* No more windows are wanted. `interruption` is the signal that ended the view, if one did. */
void session_leave(struct session *session, struct interruption interruption);
/* False while its process runs. Then `*failure` says how the recording went. */
bool session_is_over(struct session *session, int *failure, struct error *error);
bool session_has_released(const struct session *session);
/* Once it is over: the pid of a command that still runs, or 0. */
pid_t session_command(const struct session *session);
