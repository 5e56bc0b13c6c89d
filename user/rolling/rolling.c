#include "rolling/rolling.h"

#include <errno.h>
#include <pthread.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/clock.h"
#include "capture/format.h"
#include "capture/records.h"
#include "rolling/keeper.h"
#include "rolling/spans/follower.h"
#include "rolling/stacks.h"

/* A window starts where the sources saved their totals, if that is so near. */
#define SNAP (NS_PER_S / 2)
#define SHORTEST (50 * NS_PER_MS)
/* For this long after a poll, a flood does not push out the window that ends there. */
#define HOLD (NS_PER_S / 2)
#define NAMING_PATIENCE_S 60

struct chunk {
	struct chunk *next;
	uint64_t arrival;
	uint64_t earliest, latest; /* nothing in it began later */
	uint32_t stream, size;
	char frames[];
};

struct rolling {
	struct record_tap tap;
	uint64_t length, spare;
	int fd;

	/* While a cut holds `lock`, records wait here and not in their rings. */
	pthread_mutex_t gate;
	bool is_cutting;
	struct chunk *waiting, **last_waiting;
	uint64_t waiting_bytes;

	pthread_mutex_t lock;
	pthread_cond_t changed;
	struct chunk *oldest, **newest;
	uint64_t bytes;
	uint64_t complete_from; /* every record of what began later is still here */
	struct past *past;
	void *keepers[SOURCE_ID_LIMIT];
	struct follower *follower; /* may be NULL */

	uint64_t origin, end, saved;
	uint64_t end_arrival;
	uint64_t stopped;       /* the recording's own end */
	time_list polls;        /* from the last one that is not after the window's start */
	uint64_t held_since;    /* 0 unless a window is being held */
	uint64_t skipped_until; /* meanwhile, later records up to this time had no room */
	bool ended;
};

/* Start with *at = 0. The recorder's own frames need no checking. */
static const struct record_header *next_record(const struct chunk *chunk, size_t *at, size_t *size)
{
	while (*at < chunk->size) {
		const struct frame_header *frame = (const void *)(chunk->frames + *at);
		const struct record_header *record = (const void *)(frame + 1);

		*at += frame_bytes(frame->size);
		*size = frame->size;
		if (!(frame->size & FRAME_DISCARDED) && frame->size >= sizeof(*record) &&
		    record->source < SOURCE_ID_LIMIT)
			return record;
	}
	return NULL;
}

static void retire(struct rolling *rolling, const struct chunk *chunk)
{
	const struct record_header *record;

	for (size_t at = 0, size; (record = next_record(chunk, &at, &size));) {
		const struct keeper *keeper = keepers[record->source];

		if (keeper && keeper->retire)
			keeper->retire(rolling->keepers[record->source], rolling->past, record,
				       size);
	}
}

static void end_hold(struct rolling *rolling)
{
	rolling->complete_from = MAX(rolling->complete_from, rolling->skipped_until);
	rolling->held_since = 0;
}

static void retire_oldest(struct rolling *rolling)
{
	struct chunk *chunk = rolling->oldest;

	retire(rolling, chunk);
	rolling->complete_from = MAX(rolling->complete_from, chunk->latest);
	rolling->bytes -= sizeof(*chunk) + chunk->size;
	rolling->oldest = chunk->next;
	if (!rolling->oldest)
		rolling->newest = &rolling->oldest;
	free(chunk);
}

static uint64_t wanted_start(const struct rolling *rolling)
{
	uint64_t start = rolling->end - MIN(rolling->length, rolling->end);

	vec_for_each(poll, &rolling->polls)
		if (*poll + SNAP > start && *poll <= start + SNAP &&
		    *poll + rolling->length / 2 <= rolling->end && rolling->length >= NS_PER_S)
			return *poll;
	return MAX(start, rolling->origin);
}

static void retire_until(struct rolling *rolling, uint64_t start)
{
	time_list *polls = &rolling->polls;
	size_t stale = 0;

	while (rolling->oldest && rolling->oldest->arrival <= start)
		retire_oldest(rolling);
	while (stale + 1 < polls->count && polls->items[stale + 1] <= start)
		stale++;
	polls->count -= stale;
	memmove(polls->items, polls->items + stale, polls->count * sizeof(*polls->items));
}

static void move_end(struct rolling *rolling, uint64_t end, uint64_t saved)
{
	time_list *polls = &rolling->polls;

	rolling->end = end;
	rolling->saved = saved;
	rolling->end_arrival = clock_now();
	if (!polls->count || polls->items[polls->count - 1] < end)
		vec_push(polls, end);

	uint64_t start = wanted_start(rolling);

	start -= MIN(rolling->spare, start);
	retire_until(rolling, start);
	past_sweep(rolling->past);
	if (rolling->follower)
		follower_checkpoint(rolling->follower, end, MAX(start, rolling->complete_from));
	pthread_cond_broadcast(&rolling->changed);
	if (rolling->fd >= 0)
		eventfd_write(rolling->fd, 1);
}

static void notice(struct rolling *rolling, const struct record_header *record, size_t size)
{
	const struct keeper *keeper = keepers[record->source];

	if (keeper && keeper->arrive)
		keeper->arrive(rolling->keepers[record->source], record, size);
	if (record->source == SOURCE_ID_SAMPLES && record->kind == SAMPLES_NAMED)
		pthread_cond_broadcast(&rolling->changed);
	if (record->source != SOURCE_ID_RECORDER)
		return;
	if (record->kind == RECORD_START) {
		rolling->polls.count = 0;
		vec_push(&rolling->polls, rolling->origin = record->time);
	} else if (record->kind == RECORD_POLLED) {
		vec_push(&rolling->polls, record->time);
		rolling->held_since = clock_now();
	} else if (record->kind == RECORD_END) {
		rolling->stopped = record->time;
	} else if (record->kind == RECORD_CHECKPOINT && size >= sizeof(struct checkpoint_record)) {
		move_end(rolling, record->time, ((const struct checkpoint_record *)record)->saved);
	}
}

static bool lacks_room(const struct rolling *rolling, const struct chunk *chunk)
{
	return rolling->bytes + chunk->size > rolling->tap.space;
}

/* Whether it comes after a poll, and would push out the last second before that. */
static bool must_skip(struct rolling *rolling, const struct chunk *chunk)
{
	uint64_t held = rolling->held_since;

	if (chunk->stream == JOURNAL_STREAM || !held || chunk->earliest <= held)
		return false;
	while (lacks_room(rolling, chunk) && rolling->oldest &&
	       rolling->oldest->latest + NS_PER_S < held)
		retire_oldest(rolling);
	return lacks_room(rolling, chunk);
}

static void admit(struct rolling *rolling, struct chunk *chunk)
{
	const struct record_header *record;
	size_t size;

	chunk->next = NULL;
	chunk->arrival = clock_now();
	if (chunk->stream == JOURNAL_STREAM || chunk->latest > chunk->arrival)
		chunk->latest = chunk->arrival;
	for (size_t at = 0; rolling->follower && (record = next_record(chunk, &at, &size));)
		follower_take(rolling->follower, record, size);
	if (rolling->held_since && chunk->arrival > rolling->held_since + HOLD)
		end_hold(rolling);
	if (must_skip(rolling, chunk)) {
		retire(rolling, chunk);
		rolling->skipped_until = MAX(rolling->skipped_until, chunk->latest);
		free(chunk);
		return;
	}
	while (rolling->oldest && lacks_room(rolling, chunk))
		retire_oldest(rolling);
	for (size_t at = 0;
	     chunk->stream == JOURNAL_STREAM && (record = next_record(chunk, &at, &size));)
		notice(rolling, record, size);
	*rolling->newest = chunk;
	rolling->newest = &chunk->next;
	rolling->bytes += sizeof(*chunk) + chunk->size;
}

static void take(void *context, uint32_t stream, const void *frames, size_t size)
{
	struct rolling *rolling = context;
	struct chunk *chunk = xreallocarray(NULL, 1, sizeof(*chunk) + size);
	const struct record_header *record;
	size_t at = 0, record_size;

	*chunk = (struct chunk){ .earliest = UINT64_MAX, .stream = stream, .size = (uint32_t)size };
	memcpy(chunk->frames, frames, size);
	while (stream != JOURNAL_STREAM && (record = next_record(chunk, &at, &record_size))) {
		chunk->latest = MAX(chunk->latest, record->time);
		chunk->earliest = MIN(chunk->earliest, record->time);
	}
	pthread_mutex_lock(&rolling->gate);

	bool waits = rolling->is_cutting && rolling->waiting_bytes < rolling->tap.space / 2;

	if (waits) {
		*rolling->last_waiting = chunk;
		rolling->last_waiting = &chunk->next;
		rolling->waiting_bytes += size;
	}
	pthread_mutex_unlock(&rolling->gate);
	if (waits)
		return;
	pthread_mutex_lock(&rolling->lock);
	admit(rolling, chunk);
	pthread_mutex_unlock(&rolling->lock);
}

static void begin_cutting(struct rolling *rolling)
{
	pthread_mutex_lock(&rolling->lock);
	pthread_mutex_lock(&rolling->gate);
	rolling->is_cutting = true;
	pthread_mutex_unlock(&rolling->gate);
}

static void end_cutting(struct rolling *rolling)
{
	pthread_mutex_lock(&rolling->gate);

	struct chunk *waiting = rolling->waiting;

	rolling->is_cutting = false;
	rolling->waiting = NULL;
	rolling->last_waiting = &rolling->waiting;
	rolling->waiting_bytes = 0;
	pthread_mutex_unlock(&rolling->gate);
	for (struct chunk *next; waiting; waiting = next) {
		next = waiting->next;
		admit(rolling, waiting);
	}
	pthread_mutex_unlock(&rolling->lock);
}

struct rolling *rolling_new(uint64_t length, uint64_t space)
{
	struct rolling *rolling = xcalloc(1, sizeof(*rolling));

	*rolling = (struct rolling){ { take, rolling, space, .end_fd = -1 },
				     length,
				     .fd = -1,
				     .gate = PTHREAD_MUTEX_INITIALIZER,
				     .last_waiting = &rolling->waiting,
				     .lock = PTHREAD_MUTEX_INITIALIZER,
				     .changed = PTHREAD_COND_INITIALIZER,
				     .newest = &rolling->oldest,
				     .past = past_new() };
	for (size_t id = 0; id < SOURCE_ID_LIMIT; id++)
		if (keepers[id] && keepers[id]->create)
			rolling->keepers[id] = keepers[id]->create();
	return rolling;
}

void rolling_free(struct rolling *rolling)
{
	if (!rolling)
		return;
	for (struct chunk *chunk = rolling->oldest, *next; chunk; chunk = next) {
		next = chunk->next;
		free(chunk);
	}
	for (size_t id = 0; id < SOURCE_ID_LIMIT; id++)
		if (rolling->keepers[id])
			keepers[id]->destroy(rolling->keepers[id]);
	follower_free(rolling->follower);
	past_free(rolling->past);
	vec_free(&rolling->polls);
	free(rolling);
}

void rolling_follow_spans(struct rolling *rolling, struct span_watcher *watcher)
{
	rolling->follower = follower_new(watcher);
	rolling->tap.wants_open_spans = true;
}

void rolling_keep_spare(struct rolling *rolling, uint64_t spare)
{
	rolling->spare = spare;
}

void rolling_notify(struct rolling *rolling, int event_fd)
{
	rolling->fd = event_fd;
}

struct record_tap *rolling_tap(struct rolling *rolling)
{
	return &rolling->tap;
}

void rolling_end(struct rolling *rolling)
{
	pthread_mutex_lock(&rolling->lock);
	rolling->ended = true;
	end_hold(rolling);
	if (rolling->stopped)
		move_end(rolling, rolling->stopped, UINT64_MAX);
	pthread_cond_broadcast(&rolling->changed);
	pthread_mutex_unlock(&rolling->lock);
}

void rolling_wait(struct rolling *rolling)
{
	pthread_mutex_lock(&rolling->lock);
	for (uint64_t end = rolling->end; rolling->end == end && !rolling->ended;)
		pthread_cond_wait(&rolling->changed, &rolling->lock);
	pthread_mutex_unlock(&rolling->lock);
}

/* Returns the bytes that are left from before the window's end. */
static uint64_t shorten(struct rolling *rolling, uint64_t most_bytes)
{
	uint64_t bytes = 0;

	for (const struct chunk *chunk = rolling->oldest; chunk; chunk = chunk->next)
		bytes += chunk->latest <= rolling->end ? chunk->size : 0;
	while (bytes > most_bytes && rolling->oldest &&
	       rolling->oldest->latest + SHORTEST < rolling->end) {
		bytes -= rolling->oldest->size;
		retire_oldest(rolling);
	}
	return bytes;
}

static void copy(void *context, const struct record_header *record, size_t size)
{
	struct cut *cut = context;
	const struct keeper *keeper = keepers[record->source];

	if (keeper && keeper->cut)
		keeper->cut(cut->keepers[record->source], cut, record, size);
	else
		cut_copy(cut, record, size);
}

static void write_window(const struct rolling *rolling, struct cut *cut)
{
	const struct record_header *record;

	cut_moment(cut, RECORD_START, cut->start);
	past_visit(rolling->past, copy, cut);
	for (const struct chunk *chunk = rolling->oldest;
	     chunk && chunk->arrival <= rolling->end_arrival; chunk = chunk->next)
		for (size_t at = 0, size; (record = next_record(chunk, &at, &size));)
			if (chunk->stream == JOURNAL_STREAM || record->time <= rolling->saved)
				copy(cut, record, size);
	if (rolling->follower)
		follower_cut(rolling->follower, cut);
	/* Others refer to the stacks of a source with a lower number. */
	for (size_t id = SOURCE_ID_LIMIT; id--;) {
		if (keepers[id] && keepers[id]->finish)
			keepers[id]->finish(rolling->keepers[id], cut);
		if (past_has_overflowed(rolling->past, id))
			cut_remark(
				cut, id ? RECORD_SOURCE_LIMITED : RECORD_WARNING, id,
				"some names from before the window had no room, and are missing");
	}
	cut_moment(cut, RECORD_END, cut->end);
}

/* At a poll, if there is one before `from`. */
static struct rolling_extent extent_from(const struct rolling *rolling, uint64_t from)
{
	uint64_t wanted = wanted_start(rolling), start = wanted;

	for (size_t i = rolling->polls.count; from && i-- && start > from;)
		start = MIN(start, rolling->polls.items[i]);
	start = MAX(start, rolling->complete_from);
	return (struct rolling_extent){ rolling->origin, start,          rolling->end,
					rolling->bytes,  start > wanted, rolling->ended };
}

struct rolling_extent rolling_peek(struct rolling *rolling)
{
	pthread_mutex_lock(&rolling->lock);

	struct rolling_extent extent = extent_from(rolling, 0);

	pthread_mutex_unlock(&rolling->lock);
	return extent;
}

static int cut_locked(struct rolling *rolling, uint64_t most_bytes, int fd,
		      struct rolling_cut *result)
{
	if (rolling->spare)
		retire_until(rolling,
			     MIN(extent_from(rolling, result->from).start, wanted_start(rolling)));

	uint64_t bytes = shorten(rolling, most_bytes);

	result->extent = extent_from(rolling, result->from);
	result->extent.bytes = bytes;

	struct cut cut = { rolling->origin, result->extent.start, rolling->end,
			   &rolling->polls, rolling->past,        rolling->keepers };

	result->unnamed.count = 0;
	if (cut.start >= cut.end)
		return -ENODATA;
	if (ftruncate(fd, 0) != 0)
		return -errno;
	/* Keepers count on the start never going back. */
	rolling->complete_from = cut.start;
	cut_open(&cut, fd);
	write_window(rolling, &cut);
	if (cut.end - cut.start < NS_PER_S && result->extent.is_shortened)
		cut_remark(&cut, RECORD_WARNING, 0,
			   "events came so fast that the window is under a second, so totals that "
			   "are saved once a second are estimates");
	stacks_take_unnamed(rolling->keepers[SOURCE_ID_SAMPLES], result);
	return cut_close(&cut);
}

int rolling_cut(struct rolling *rolling, uint64_t most_bytes, int fd, struct rolling_cut *cut)
{
	begin_cutting(rolling);

	int failure = cut_locked(rolling, most_bytes, fd, cut);

	end_hold(rolling);
	end_cutting(rolling);
	return failure;
}

int rolling_add_names(struct rolling *rolling, struct rolling_cut *result, int fd)
{
	struct stacks *stacks = rolling->keepers[SOURCE_ID_SAMPLES];
	struct cut cut = { .end = result->extent.end };
	struct timespec until;
	int failure = 0;

	if (!result->unnamed.count)
		return 0;
	clock_gettime(CLOCK_MONOTONIC, &until);
	until.tv_sec += NAMING_PATIENCE_S;
	pthread_mutex_lock(&rolling->lock);
	while (!failure && !rolling->ended && !stacks_are_named(stacks, result)) {
		rolling->tap.wants_names = true;
		failure = pthread_cond_clockwait(&rolling->changed, &rolling->lock, CLOCK_MONOTONIC,
						 &until);
	}
	cut_open(&cut, fd);
	stacks_write_names(stacks, &cut, result);
	if (failure)
		cut_remark(&cut, RECORD_SOURCE_NOTE, SOURCE_ID_SAMPLES,
			   "finding names took too long, so some frames have only addresses");
	pthread_mutex_unlock(&rolling->lock);
	result->unnamed.count = 0;
	return cut_close(&cut);
}

void rolling_cut_free(struct rolling_cut *cut)
{
	vec_free(&cut->unnamed);
}
