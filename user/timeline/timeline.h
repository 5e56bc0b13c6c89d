/*
 * The one model that exporters and analysis read. Importers add events in any order; after
 * timeline_seal they are read back a track at a time, sorted and nested. Events that do not fit in
 * memory spill to an unnamed file. Times are CLOCK_BOOTTIME nanoseconds, and all text that comes
 * out is valid UTF-8.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include "base/error.h"
#include "base/vec.h"

struct timeline;

/* Interned text. Ids are dense, and 0 is the empty string. */
typedef uint32_t name_id;
typedef uint32_t track_id;

enum track_kind {
	TRACK_THREAD,       /* pid, tid: what the thread did */
	TRACK_THREAD_STATE, /* pid, tid: its scheduler states; see timeline/vocabulary.h */
	TRACK_CPU,          /* index: the target's threads that ran on this CPU */
	TRACK_ASYNC,        /* pid, any name: instants, and spans that are on no one thread */
	TRACK_COUNTER,      /* pid, name: samples of one value; index 1 for a series.h */
	TRACK_DEVICE,       /* pid, index, stream: work on a device's queue */
	TRACK_LOSSES,       /* where events were dropped */
	TRACK_SAMPLES,      /* pid, tid: its stacks; see timeline/stacks.h */
};

/* The pid of a counter or async track that is about the whole host. */
#define HOST_PID 0

/* The fields that a kind does not list are 0. */
struct track {
	uint32_t kind;
	uint32_t pid, tid;
	uint32_t index;
	uint32_t stream;
	name_id name;
};

/* Whether it has what a GPU was seen to run, and not what a program said with ebprof_kernel. */
static inline bool track_is_gpu(const struct track *track)
{
	return track->kind == TRACK_DEVICE && track->name;
}

/* Whether a span that lies within another is its child, and not just concurrent with it. */
static inline bool track_nests(const struct track *track)
{
	return track->kind != TRACK_ASYNC && track->kind != TRACK_DEVICE;
}

enum arg_type {
	ARG_INT,
	ARG_UINT,
	ARG_DOUBLE,
	ARG_BOOL, /* in `u` */
	ARG_TEXT,
};

struct arg {
	name_id key;
	enum arg_type type;
	union {
		int64_t i;
		uint64_t u;
		double d; /* may be NaN or infinite */
		struct {
			const char *bytes; /* not NUL-terminated */
			size_t length;
		} text;
	};
};

static inline struct arg arg_of_text(name_id key, const char *text)
{
	return (struct arg){ key, ARG_TEXT, .text = { text, strlen(text) } };
}

/* Further arguments are dropped, and longer text is cut. */
#define EVENT_MAX_ARGS 32
#define ARG_MAX_TEXT (1UL << 20)
/* Every depth is less than this, which is Perfetto's limit. */
#define LANE_MAX_DEPTH 512

enum event_kind {
	EVENT_SPAN,
	EVENT_INSTANT,
	EVENT_COUNTER,
};

/* Set by sealing, on a GPU call and on the work that it started. See timeline/gpu/links.h. */
struct gpu_link {
	bool is_call;
	/* Unique in the timeline. A call with n pieces of work has the n numbers from this one on.
	 */
	uint64_t launch;
	uint64_t piece; /* on a call, how many there are; on work, which it is, from 0 */

	/* Only on work. */
	uint64_t launched; /* when the call began */
	uint64_t step;     /* the id of a struct gpu_step, or 0 */
	track_id thread;
	uint32_t path; /* the id of a struct gpu_path, or 0 */
};

struct event {
	enum event_kind kind;
	bool unfinished; /* its end was not seen, so it lasted at least `duration` */
	name_id name, category;
	uint64_t start, duration;
	double value; /* of a counter; may be NaN or infinite */
	const struct arg *args;
	uint32_t arg_count;
	/* A wait that ebprof saw unasked. Programs use the same categories for their own spans. */
	bool is_wait;
	bool is_merged;              /* private to the timeline */
	const struct gpu_link *link; /* NULL if it has none */

	/*
	 * Set by the cursor. Within a lane, spans nest or are disjoint. A span that would half
	 * overlap another, or nest deeper than viewers allow, goes to a higher lane. On async and
	 * device tracks overlap is not nesting, so there depth is always 0. A span holds its start
	 * but not its end, so an instant at its end is outside it, and an empty span holds nothing.
	 */
	uint32_t lane, depth;
	bool is_step; /* also set by the cursor. One that was inferred may have any category */
};

enum source_status {
	SOURCE_OK,
	SOURCE_PARTIAL,
	SOURCE_UNAVAILABLE,
};

struct timeline_source {
	name_id name;
	enum source_status status;
	name_id reason;
	uint64_t events, lost;
	bool lost_unknown; /* more may have been lost than was counted */
};

struct timeline_process {
	uint32_t pid;
	name_id name, command_line;
	bool traced; /* false for one that only woke or preempted a target */
};

struct timeline_thread {
	uint32_t pid, tid;
	name_id name;
};

/* A --label (pid 0), or metadata that a program gave. */
struct timeline_label {
	uint32_t pid;
	name_id key, value;
};

enum step_origin {
	STEPS_NONE,
	STEPS_FROM_MARKERS,   /* the program's or its framework's */
	STEPS_FROM_OPTION,    /* the spans that --step names */
	STEPS_FROM_SPAN,      /* the outermost span that repeats; it keeps its category */
	STEPS_FROM_OPTIMIZER, /* from the end of one optimizer's span to the end of the next */
	STEPS_FROM_CYCLE,     /* the same, by the last of a sequence of operators that repeats */
};

struct timeline_info {
	uint64_t start, end;         /* the recorded window, which holds every event */
	uint64_t start_unix_ns;      /* `start` on the wall clock; 0 if that is not known */
	uint64_t start_monotonic_ns; /* and on CLOCK_MONOTONIC; 0 unless times are on BOOTTIME */
	/* These four are 0 for a capture. */
	name_id format;           /* of the trace that was imported: "chrome" or "xspace" */
	name_id producer;         /* what wrote it, such as "PyTorch"; 0 if it does not show */
	name_id anchor;           /* what gave start_unix_ns, such as "its baseTimeNanoseconds" */
	uint64_t anchor_error_ns; /* how far off that may be by its nature */
	name_id host, kernel_release, machine;
	bool truncated; /* the capture has no end: its recorder died, or the file is damaged */
	enum step_origin step_origin; /* set by sealing, like the next */
	name_id step_name;            /* of the span that they go by; 0 for markers */
	VEC(struct timeline_source) sources;
	VEC(struct timeline_process) processes;
	VEC(struct timeline_thread) threads;
	VEC(struct timeline_label) labels;
	VEC(name_id) warnings;
};

/* Events spill into the folder `spill_fd`; into $TMPDIR or /var/tmp if it is -1 or that fails. */
struct timeline *timeline_new(int spill_fd);
void timeline_free(struct timeline *timeline);

/* The scalar fields are the importer's to fill; the lists grow through the calls below. */
struct timeline_info *timeline_info(struct timeline *timeline);

name_id timeline_intern(struct timeline *timeline, const char *text);
name_id timeline_intern_bytes(struct timeline *timeline, const char *bytes, size_t length);
/* Valid until the timeline is freed. */
const char *timeline_text(const struct timeline *timeline, name_id name);
uint32_t timeline_name_count(const struct timeline *timeline);

/* Building. */

/* Finds or adds the track, and with it its thread and its process, which counts as traced. */
track_id timeline_track(struct timeline *timeline, struct track track);
/* Copies the event and its arguments. Of two arguments with one key, the later is kept. */
void timeline_add(struct timeline *timeline, track_id track, const struct event *event);
/* Each finds or adds its entry. The pointer is valid until the next entry of that kind is added. */
struct timeline_process *timeline_process(struct timeline *timeline, uint32_t pid);
struct timeline_thread *timeline_thread(struct timeline *timeline, uint32_t pid, uint32_t tid);
struct timeline_source *timeline_source(struct timeline *timeline, const char *name);
/* Adds to the source's count, and marks the moment on the losses track. */
void timeline_add_loss(struct timeline *timeline, const char *source, uint64_t time,
		       uint64_t count);
/* Replaces an earlier value of the same pid and key. */
void timeline_set_label(struct timeline *timeline, uint32_t pid, name_id key, name_id value);
/* Repeats are dropped. */
void timeline_warn(struct timeline *timeline, const char *format, ...)
	__attribute__((format(printf, 2, 3)));
/*
 * The outermost spans of this name come out as steps, numbered from 0 on each thread unless they
 * were steps already, and other steps come out as scopes. If no span has it, sealing only warns.
 */
void timeline_set_step(struct timeline *timeline, const char *name);
/* For what a framework does once for each request: it is the step unless any other is marked. */
void timeline_suggest_step(struct timeline *timeline, const char *name);
/* Ends building, finds steps if none were given, and reports any failure to spill. */
int timeline_seal(struct timeline *timeline, struct error *error);

/* Reading, after timeline_seal. */

uint32_t timeline_track_count(const struct timeline *timeline);
const struct track *timeline_track_at(const struct timeline *timeline, track_id track);
uint64_t timeline_track_events(const struct timeline *timeline, track_id track);

/*
 * Gives a track's events by start time, the longer first. Of two equal spans the one added later
 * is the outer; instants and samples at one time keep their order. Several may be open at once.
 */
struct timeline_cursor;

struct timeline_cursor *timeline_cursor_open(struct timeline *timeline, track_id track);
/* Faster: every lane and depth is 0. */
struct timeline_cursor *timeline_cursor_open_flat(struct timeline *timeline, track_id track);
/* NULL at the end, or after a failure. The event is valid until the next call. */
const struct event *timeline_cursor_next(struct timeline_cursor *cursor);
/* Frees the cursor, and reports a failure to read the spill file. */
int timeline_cursor_close(struct timeline_cursor *cursor, struct error *error);

/* NULL if the event has no such argument. */
const struct arg *event_arg(const struct event *event, name_id key);
/* False, and `number` is left alone, unless it has the argument as an integer. */
bool event_number(const struct event *event, name_id key, uint64_t *number);
/* Interns the argument. 0 unless it has it as text. */
name_id event_text_id(struct timeline *timeline, const struct event *event, name_id key);
bool event_has_text(const struct event *event, name_id key, const char *text);
