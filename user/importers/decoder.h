/*
 * How a source turns its records into timeline events. A capture is read twice: every record goes
 * to `survey`, then every record to `decode`. Records come in no useful order, and are untrusted:
 * each is 8-byte aligned and has a whole header, but check `size` before reading past that.
 */
#pragma once

#include <stddef.h>

#include "base/field.h"
#include "bpf/record.h"
#include "timeline/timeline.h"

struct decoding;

struct decoder {
	void *(*create)(struct decoding *decoding);
	/* May be NULL. The window and the clocks are not known yet. */
	void (*survey)(void *self, const struct record_header *record, size_t size);
	void (*decode)(void *self, const struct record_header *record, size_t size);
	/* Adds what is left, and frees `self`. The rows of record/readings.h are there by now. */
	void (*finish)(void *self);
	/* In place of `finish`, for one that others ask: frees `self` once they have finished. */
	void (*destroy)(void *self);
};

/* The `self` of another source's decoder, which must have a `destroy`. */
void *decoding_peer(struct decoding *decoding, enum source_id source);

struct timeline *decoding_timeline(struct decoding *decoding);
/* Time-stamp counter ticks as CLOCK_BOOTTIME. It never goes backwards as the ticks rise. */
uint64_t decoding_time_of_ticks(struct decoding *decoding, uint64_t ticks);

/*
 * Adds an event and counts it for the source. One that starts outside the window is dropped, and
 * false is returned; one that ends after the window is cut there and marked unfinished. Give a
 * span whose end was never seen the duration DURATION_OPEN.
 */
#define DURATION_OPEN UINT64_MAX
bool decoding_add(struct decoding *decoding, track_id track, const struct event *event);
/* The same, with these as its arguments. Those that are unknown are left out. */
bool decoding_add_with(struct decoding *decoding, track_id track, const struct event *event,
		       struct fields args);
/* An instant on the host's track of this name. Its category is the source's name. */
void decoding_add_host_event(struct decoding *decoding, const char *track, const char *name,
			     uint64_t time, struct fields args);
/* For losses that the records reveal. Those counted by count_lost in BPF are added already. */
void decoding_lost(struct decoding *decoding, uint64_t time, uint64_t count);
/* A remark beside the source's status, which stays as it is. */
void decoding_note(struct decoding *decoding, const char *remark);
/* Marks the source partial, with losses unknown. */
void decoding_partial(struct decoding *decoding, const char *reason);
/* A record made no sense. The source is marked partial, with losses unknown. */
void decoding_malformed(struct decoding *decoding);
/* When the thread ended or ran exec, first at or after `time`; else the end of the window. */
uint64_t decoding_thread_end(struct decoding *decoding, uint32_t tid, uint64_t time);
/* The same, but an exec does not end the thread. */
uint64_t decoding_thread_exit(struct decoding *decoding, uint32_t tid, uint64_t time);
/* When the process ended or ran exec. */
uint64_t decoding_process_end(struct decoding *decoding, uint32_t pid, uint64_t time);
/* When the thread was born or became a target, last before `time`; else the window's start. */
uint64_t decoding_thread_start(struct decoding *decoding, uint32_t tid, uint64_t time);
/* The thread that its own pid namespace calls `inner_tid`, or 0 if the process has none. */
uint32_t decoding_find_thread(struct decoding *decoding, uint32_t pid, uint32_t inner_tid);
