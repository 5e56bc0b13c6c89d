/*
 * How a feature records spans on the target's own threads. Each thread fills a batch of its own
 * with no lock, wait or system call, but for the first span of a recording. The feature's source
 * reads them with spans_decoder, of importers/spans/decoder.h.
 */
#pragma once

#include "agent/feature.h"
#include "base/field.h"

/* A longer name is cut. A text argument that does not fit becomes SPAN_TOO_LONG. */
#define SPAN_MAX_NAME 1024
#define SPAN_MAX_ARG_BYTES 4096
#define SPAN_TOO_LONG "(too long)"

#define NO_FIELDS ((struct fields){ 0 })

struct spans;

/* Valid for one recording, and never 0. A span with a stale name is not recorded. */
typedef uint32_t span_name;

/* For the calls of struct feature. */

/*
 * Switches recording on. Each call for a source returns the same object, which lasts for good.
 * NULL if there is no memory, which it has told agent_say.
 */
struct spans *spans_start(enum source_id source);
/* Before the first span, for a framework that does not count ticks. See TICK_IS_TIME. */
void spans_set_clock(struct spans *spans, uint64_t (*clock)(void));
/* Sends what the threads have recorded since the last tick. */
void spans_tick(struct spans *spans);
/* Switches recording off, and sends the rest. Spans that are still open come out unfinished. */
void spans_flush(struct spans *spans);
/*
 * Switches recording off in the child. With `follow` it goes on instead, into bounded memory and
 * for a few seconds from its first full batch, so that nothing is missing if spans_start comes by
 * then. It accepts NULL.
 */
void spans_forked(struct spans *spans, bool follow);

/* For any thread, at any time after the first spans_start. They leave errno alone. */

bool spans_are_on(const struct spans *spans);

/*
 * Finds or defines a name, at the cost of hashing it. `category` must be a string constant. Each
 * span of this name gets `args`, which take no room in it. While recording is off it returns 0.
 */
span_name spans_name(struct spans *spans, const char *category, const char *text, size_t length,
		     struct fields args);
/* For a caller that keeps names. False for 0. */
bool spans_name_is_current(const struct spans *spans, span_name name);

/*
 * An end belongs to the latest open span with its key, and is ignored if there is none. With the
 * key 0, that is the calling thread's innermost. Any other key, such as the address of a frame,
 * is the process's: those spans may end in any order and on any thread. Depth is not limited.
 */
void spans_begin(struct spans *spans, span_name name, uint64_t key, struct fields args);
/* For one that is found open, on any thread. Give the outer ones first. The key is not 0. */
void spans_begin_earlier(struct spans *spans, span_name name, uint64_t key, uint32_t inner_tid);
void spans_end(struct spans *spans, uint64_t key);
/* A span of the calling thread that is over, with the ticks that the framework gave it. */
void spans_add(struct spans *spans, span_name name, uint64_t start, uint64_t end);
