/*
 * A Chrome JSON trace on its way to a timeline. What an event means can depend on the file's last
 * bytes, so the parser only sets events aside, on disk. Then they are replayed through a dialect.
 */
#pragma once

#include <yajl/yajl_tree.h>

#include "importers/chrome/numbers.h"
#include "importers/import_stream.h"
#include "timeline/sorter.h"

/* A pid or a tid as the file has it: a number, or this plus the name_id of any other text. */
#define ID_IS_TEXT (1ULL << 32)
/* Of pairs of a pid and a tid. */
#define MOST_ROWS 250000
/* September 2001, as a staged time. No clock that counts from a machine's start gets this far. */
#define FIRST_DATE (TIME_LIMIT + 1000000000000000000ULL)

/* The events with one pid and tid. */
struct trace_row {
	uint64_t pid, tid;
	name_id name;                  /* from thread_name */
	name_id category;              /* of its latest span */
	uint64_t last_start, last_end; /* of its latest X event */
	bool is_in_end_order;
	track_id thread; /* plus one, once it has a track */
};

enum trace_header {
	HEADER_BASE_TIME,
	HEADER_DEVICES,
	HEADER_DISTRIBUTED,
	HEADER_HOST,
	HEADER_METADATA,
	HEADERS,
};

/* What was left out. chrome.c has the words. */
enum trace_omission {
	OMITTED_NO_EVENT,
	OMITTED_NO_TIME,
	OMITTED_STRAY,
	OMITTED_NO_DURATION,
	OMITTED_NO_VALUE,
	OMITTED_TOO_MANY,
	OMITTED_LONE_END,
	OMITTED_FLOW,
	OMITTED_PHASE,
	OMITTED_STACK,
	OMITTED_ARGS,
	OMITTED_TEXT,
	OMISSIONS,
};

enum trace_queue {
	STAGED_IN_ORDER,
	STAGED_TWINS,  /* spans just as long as the one before them, the last first */
	STAGED_HALVES, /* the begins and ends of pairs, by time */
};

/* What is set aside with an event. */
struct trace_record {
	uint64_t phase; /* X, B, E, C, i; b, e, n for async ones; p and g for wider instants */
	uint64_t row;
	uint64_t id; /* a hash of an async event's; a counter's as a name_id */
};

/* The events whose times are dates, or the others. */
struct era {
	uint64_t count, first, last;
};

struct trace {
	struct timeline *timeline;
	const char *name;
	const struct dialect *dialect;
	void *dialect_state;
	name_id default_category, key_value, key_step_num;

	/* From the parser. */
	struct sorter staged;
	uint64_t size, staged_count;
	VEC(struct trace_row) rows;
	struct table row_places; /* from pid and tid to a place in `rows`, plus one */
	struct table first_rows; /* the same, from a category to the first row with such a span */
	struct table process_names; /* from pid */
	yajl_val headers[HEADERS];  /* NULL if absent; what nests deeply in them is null */
	uint64_t first, last;       /* staged times, which are the file's plus TIME_LIMIT */
	struct era eras[2];         /* by whether they are dates */
	bool has_dates;
	bool begins_like_ours, has_usd_key, has_event_list, is_unterminated;
	uint64_t omitted[OMISSIONS];

	struct table
		ids; /* from pid or tid to the timeline's, where they differ or could collide */
	uint32_t next_id;
	bool has_own_sources; /* the dialect has said where the events came from */
	uint64_t added, never_ended;
};

/* A whole event, at the timeline's time. A dialect may change it. */
struct trace_event {
	char phase; /* X, i, p, g, C; b and n for async ones */
	struct trace_row *row;
	name_id counter_id;
	struct whole_event *whole;
};

/* How one tool writes its traces. All but the first two may be NULL. */
struct dialect {
	const char *producer;
	bool (*recognizes)(struct trace *trace);
	/* Before the first event. Returns its state, which is freed after `finish`. */
	void *(*begin)(struct trace *trace);
	/* False leaves the event, as it is by then, to trace_add_plainly. */
	bool (*add)(struct trace *trace, struct trace_event *event);
	void (*finish)(struct trace *trace);
};

extern const struct dialect ebprof_dialect, kit_dialect, onnxruntime_dialect, pytorch_dialect,
	xla_dialect;

/* parser.c */
int trace_parse(struct trace *trace, struct import_stream *stream, struct error *error);

/* staging.c */

/* An object in the list of events. */
struct parsed_event {
	char phase, scope; /* 0 if absent */
	bool has_time, has_duration;
	int64_t time, duration;
	uint64_t pid, tid;
	const char *id; /* not NUL-terminated */
	size_t id_length;
	struct event event; /* its name, category and arguments */
};

void trace_stage(struct trace *trace, struct parsed_event *parsed);
/* Some writers give 0 for a time that they lack. Only the era with more events is kept. */
void trace_choose_era(struct trace *trace);
/* True, and it is counted as left out, for a staged event of the other era. */
bool trace_drops_stray(struct trace *trace, const struct event *event);

/* pairs.c: makes spans of the staged halves, and hands them on with their staged times. */
typedef void staged_handler(struct trace *trace, const struct trace_record *record,
			    struct whole_event *whole);
void trace_join_pairs(struct trace *trace, staged_handler *handle);

/* placing.c: what dialects share. */

/* The timeline's number for a pid or a tid. One that is made up is no other's in the file. */
uint32_t trace_id(struct trace *trace, uint64_t id);
/* The same, and it names the process. */
uint32_t trace_process(struct trace *trace, uint64_t pid);
/* Each is "" if the file gives no name. */
const char *trace_process_name(struct trace *trace, uint64_t pid);
const char *trace_row_name(struct trace *trace, const struct trace_row *row);
/* The first row that has a span of one of these categories, which end with NULL. */
const struct trace_row *trace_row_with(struct trace *trace, const char *const categories[]);

void trace_add(struct trace *trace, struct track track, const struct event *event);
void trace_add_plainly(struct trace *trace, struct trace_event *event);
/* To a row of that name, on which overlap is not nesting. */
void trace_add_async(struct trace *trace, uint32_t pid, const char *title,
		     const struct event *event);
/* `gpu` is the key of its row in TABLE_GPUS, which is added if it is missing. */
void trace_add_gpu_work(struct trace *trace, struct track track, const char *gpu,
			const struct event *event);
/* `unix_ns` is the wall-clock time of the file's 0. */
void trace_set_anchor(struct trace *trace, uint64_t unix_ns, const char *words, uint64_t error_ns);

/* editing.c: an event's names and arguments, and the headers, by text. */

bool trace_is(const struct trace *trace, name_id name, const char *text);
/* NULL if it has none. */
struct arg *trace_arg(struct trace *trace, struct whole_event *whole, const char *key);
/* Removes the argument. False unless that was a whole number, 0 or more, even if as text. */
bool trace_take_number(struct trace *trace, struct whole_event *whole, const char *key,
		       uint64_t *number);
void trace_drop_arg(struct trace *trace, struct whole_event *whole, const char *key);
void trace_rename_arg(struct trace *trace, struct whole_event *whole, const char *old,
		      const char *new);
/* The text is not copied. */
void trace_set_text(struct trace *trace, struct whole_event *whole, const char *key,
		    const char *text);
/* False if it is text, other than the "NaN" and "Infinity" that stand for those in JSON. */
bool trace_arg_as_double(const struct arg *arg, double *value);
/* For writers that put every value in quotes. */
void trace_unquote_numbers(struct whole_event *whole);
/* Turns "ProfilerStep#12" into a name and a step number. False for any other name. */
bool trace_split_step_name(struct trace *trace, struct whole_event *whole);

/* Each accepts NULL. With a NULL key, the value itself is meant. */
yajl_val header_member(yajl_val object, const char *key);
const char *header_text(yajl_val object, const char *key); /* "" if it is none */
bool header_number(yajl_val object, const char *key, uint64_t *number);
/* NULL past the end, or if it is no array. */
yajl_val header_item(yajl_val array, size_t index);
