/* What the files of this folder share. */
#pragma once

#include "timeline/copy/copy.h"
#include "timeline/internal.h"
#include "timeline/outer_first.h"
#include "timeline/rows.h"

struct stretch {
	uint64_t from, to;
};

typedef VEC(struct stretch) stretch_list;

/* Tracks and rows of any host but the first have its title in their names. */
struct host {
	name_id name, boot, title;
	uint32_t frame;
	uint32_t first_cpu; /* what its CPU 0 is numbered */
	uint32_t first_input;
};

#define UNKNOWN_HOST UINT32_MAX

/* A process of the merged timeline. */
struct member {
	uint32_t first_input, frame;
	bool may_have_other_pid; /* it was seen from outside, or on a host that has no name */
	struct stretch seen;
	struct stretch seen_hostless; /* by the inputs that name no host */
	uint64_t highest_correlation;
};

struct copier {
	struct timeline *into;
	VEC(struct host) hosts;
	uint32_t cpu_count, hosts_with_cpus; /* the second leaves out the first host */
	struct table input_hosts;            /* by the input's number */
	struct table pids;     /* an input's own pid and its host, to the merged pid */
	struct table tids;     /* a merged pid and an input's own tid, to the merged tid */
	struct table id_users; /* a merged pid or tid, to the input that brought it; 0 if made up */
	struct table members;  /* by merged pid */
	struct table
		covered;     /* a struct track to the stretch_list that earlier inputs have of it */
	struct table planes; /* a kept plane's name and host, to the input that brought it */
	VEC(name_id) warnings;
	bool is_step_given, has_left_rows_out;
};

/* A process of the input that is being copied. */
struct process_copy {
	uint32_t pid;
	bool is_renumbered;
	bool may_have_twins; /* an earlier input has it at the same time */
	uint64_t correlation_base;
};

struct copying {
	struct copier *copier;
	struct timeline *from, *into;
	const struct copy_order *order;
	uint64_t shift;
	struct stretch window;  /* shifted */
	uint32_t host;          /* a place in `hosts`, or UNKNOWN_HOST */
	struct table processes; /* by its own pid */
	struct table tids; /* its own pid and tid, to the merged tid. With pid 0, any process's */
	struct table
		guesses; /* its own pid and a made-up tid, to the merged tid that it seems to be */
	VEC(name_id) names;
	VEC(stack_id) stacks;
	struct outer_first held;
	uint64_t twins;
};

/* It keeps the order of moments, so what nested still does. */
static inline uint64_t copy_time(const struct copying *copying, uint64_t time)
{
	double elapsed = (double)(int64_t)(time + copying->shift - copying->order->start);

	return time + copying->shift + (uint64_t)(int64_t)(elapsed * copying->order->drift);
}

/* Importers give such ids to what has none of the kernel's. */
static inline bool id_is_made_up(uint32_t id)
{
	return id >= 0x40000000;
}

static inline const struct host *other_host(const struct copying *copying)
{
	return copying->host && copying->host != UNKNOWN_HOST
		       ? &copying->copier->hosts.items[copying->host]
		       : NULL;
}

/* The name that the first input of its host gave that host; or 0. */
static inline name_id own_host_name(const struct copying *copying)
{
	return copying->host == UNKNOWN_HOST ? 0 : copying->copier->hosts.items[copying->host].name;
}

/* ids.c: which of the input's hosts, processes and threads the merged timeline has already. */
void copy_find_host(struct copying *copying);
void copy_processes(struct copying *copying);
void copy_threads(struct copying *copying);
uint32_t copy_pid(struct copying *copying, uint32_t pid);
/* `pid` is 0 if it is not known. */
uint32_t copy_tid(struct copying *copying, uint32_t pid, uint32_t tid);

/* facts.c: all that is not an event. */
name_id copy_name(struct copying *copying, name_id name);
/* For a name that each host has its own of. */
name_id copy_host_name(struct copying *copying, name_id name);
int copy_facts(struct copying *copying, struct error *error);

/* A time in a row, from the start of the window. */
static inline bool field_is_start(const struct field *field)
{
	return field->type == FIELD_UINT && strcmp(field->key, "start_ns") == 0;
}

/* twins.c: events of threads that an earlier input has too. */
struct twins;

enum twin {
	TWIN_NONE,
	TWIN_FOUND,
	TWIN_WITHOUT_CORRELATION,
};

/* `tid` is the merged one of the twin's thread, or 0. */
typedef void twin_handler(void *context, track_id own_track, const struct event *event,
			  enum twin twin, uint32_t tid);

bool twins_are_sought(struct copying *copying, const struct track *own);
/* After copy_processes. It fills in `guesses`. Call twins_free even if it fails. */
int twins_survey(struct copying *copying, struct twins **twins, struct error *error);
/* Gives every event of the tracks on which they are sought, in each track's own order. */
int twins_replay(struct twins *twins, twin_handler *handle, void *context, struct error *error);
void twins_free(struct twins *twins);

/* events.c */
int copy_events(struct copying *copying, struct twins *twins, struct error *error);
