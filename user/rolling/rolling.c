#include "rolling/rolling.h"

#include <errno.h>
#include <pthread.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/clock.h"
#include "capture/format.h"
#include "capture/records.h"
#include "rolling/keeper.h"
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
	uint64_t latest; /* nothing in it began later */
	uint32_t stream, size;
	char frames[];
};

struct rolling {
	struct record_tap tap;
	uint64_t length;

	pthread_mutex_t lock;
	pthread_cond_t changed;
	struct chunk *oldest, **newest;
	uint64_t bytes;
	uint64_t complete_from; /* every record of what began later is still here */
	struct past *past;
	void *keepers[SOURCE_ID_LIMIT];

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

static void move_end(struct rolling *rolling, uint64_t end, uint64_t saved)
{
	time_list *polls = &rolling->polls;
	size_t stale = 0;

	rolling->end = end;
	rolling->saved = saved;
	rolling->end_arrival = clock_now();
	if (!polls->count || polls->items[polls->count - 1] < end)
		vec_push(polls, end);

	uint64_t start = wanted_start(rolling);

	while (rolling->oldest && rolling->oldest->arrival <= start)
		retire_oldest(rolling);
	while (stale + 1 < polls->count && polls->items[stale + 1] <= start)
		stale++;
	polls->count -= stale;
	memmove(polls->items, polls->items + stale, polls->count * sizeof(*polls->items));
	past_sweep(rolling->past);
	pthread_cond_broadcast(&rolling->changed);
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

static void take(void *context, uint32_t stream, const void *frames, size_t size)
{
	struct rolling *rolling = context;
	struct chunk *chunk = xreallocarray(NULL, 1, sizeof(*chunk) + size);
	const struct record_header *record;
	size_t at = 0, record_size;
	uint64_t earliest = UINT64_MAX;

	*chunk = (struct chunk){ .stream = stream, .size = (uint32_t)size };
	memcpy(chunk->frames, frames, size);
	while (stream != JOURNAL_STREAM && (record = next_record(chunk, &at, &record_size))) {
		chunk->latest = MAX(chunk->latest, record->time);
		earliest = MIN(earliest, record->time);
	}

	pthread_mutex_lock(&rolling->lock);
	chunk->arrival = clock_now();
	if (stream == JOURNAL_STREAM || chunk->latest > chunk->arrival)
		chunk->latest = chunk->arrival;
	if (rolling->held_since && chunk->arrival > rolling->held_since + HOLD)
		end_hold(rolling);
	if (stream != JOURNAL_STREAM && rolling->held_since && earliest > rolling->held_since &&
	    rolling->bytes + size > rolling->tap.space) {
		retire(rolling, chunk);
		rolling->skipped_until = MAX(rolling->skipped_until, chunk->latest);
		pthread_mutex_unlock(&rolling->lock);
		free(chunk);
		return;
	}
	while (rolling->oldest && rolling->bytes + size > rolling->tap.space)
		retire_oldest(rolling);
	while (stream == JOURNAL_STREAM && (record = next_record(chunk, &at, &record_size)))
		notice(rolling, record, record_size);
	*rolling->newest = chunk;
	rolling->newest = &chunk->next;
	rolling->bytes += sizeof(*chunk) + size;
	pthread_mutex_unlock(&rolling->lock);
}

struct rolling *rolling_new(uint64_t length, uint64_t space)
{
	struct rolling *rolling = xcalloc(1, sizeof(*rolling));

	*rolling = (struct rolling){ { take, rolling, space, .end_fd = -1 },
				     length,
				     PTHREAD_MUTEX_INITIALIZER,
				     PTHREAD_COND_INITIALIZER,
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
	past_free(rolling->past);
	vec_free(&rolling->polls);
	free(rolling);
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

static int cut_locked(struct rolling *rolling, uint64_t most_bytes, int fd,
		      struct rolling_cut *result)
{
	uint64_t bytes = shorten(rolling, most_bytes), wanted = wanted_start(rolling);
	struct cut cut = { rolling->origin, MAX(wanted, rolling->complete_from),
			   rolling->end,    &rolling->polls,
			   rolling->past,   rolling->keepers };

	result->extent = (struct rolling_extent){ cut.origin, cut.start,          cut.end,
						  bytes,      cut.start > wanted, rolling->ended };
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
	pthread_mutex_lock(&rolling->lock);

	int failure = cut_locked(rolling, most_bytes, fd, cut);

	end_hold(rolling);
	pthread_mutex_unlock(&rolling->lock);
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
