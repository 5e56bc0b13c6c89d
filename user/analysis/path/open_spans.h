/* The spans that are open on one thread, as time goes forward. */
#pragma once

#include "analysis/path/account.h"

/* What the readers of all threads share. */
struct span_names {
	struct timeline *timeline;
	bool by_steps;          /* otherwise a step is a scope like any other */
	name_id preferred_step; /* where steps nest */
	name_id cpu_op, net, io, call, local, peer, protocol, holder, step_num;
	VEC(uint8_t) roles; /* by name */
};

enum wait_kind {
	WAIT_ON_SOCKET,
	WAIT_ON_FILE,
	WAIT_ON_PAGE,
	WAIT_ON_GIL,
};

struct open_step {
	name_id name;
	bool is_numbered;
	int64_t number;
	uint64_t start, end;
	bool unfinished;
};

struct open_scope {
	uint64_t end;
	name_id name;
};

/* Each part is open only while the time is before its end. */
struct open_spans {
	struct open_step step;
	struct open_call gpu_call;
	struct socket_sleep wait; /* its name and times are set for any kind */
	enum wait_kind wait_kind;
	uint32_t gil_holder;
	uint64_t fetch_end;    /* of a framework's call for the next batch */
	uint64_t operator_end; /* of a framework's operator */

	struct timeline_cursor *cursor;
	const struct event *next;
	VEC(struct open_scope) scopes;
	uint64_t stride; /* not 0 if there are too many scopes to stop at each */
};

void span_names_init(struct span_names *names, struct timeline *timeline,
		     const struct account *account);
void span_names_free(struct span_names *names);

void open_spans_start(struct open_spans *spans, struct span_names *names, track_id track);
/* Gives the innermost scope at `now`, and lowers `*until` to the next change. */
name_id open_spans_advance(struct open_spans *spans, struct span_names *names, uint64_t now,
			   uint64_t *until);
int open_spans_close(struct open_spans *spans, struct error *error);

static inline bool open_spans_has_wait(const struct open_spans *spans, uint64_t now)
{
	return now < spans->wait.start + spans->wait.duration;
}
