#include "importers/align/sequence.h"

#include <errno.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/io.h"
#include "base/temporary.h"
#include "timeline/collectives.h"
#include "timeline/ranks.h"
#include "timeline/vocabulary.h"

#define LONGEST_SEQUENCE (1U << 20)
/* Of those that have collectives, in one input. */
#define MOST_PROCESSES 8
/* A thread that has steps shows one this soon. */
#define EVENTS_TO_A_STEP 4096
#define ENOUGH_OF_WORLD 32

static uint32_t hash_of(const char *name)
{
	uint32_t hash = 0;

	while (*name)
		hash = hash * 31 + (unsigned char)*name++;
	return hash;
}

static int by_time(const void *a, const void *b)
{
	return COMPARE(*(const uint64_t *)a, *(const uint64_t *)b);
}

static void sort_ends(beat_list *beats)
{
	VEC(uint64_t) ends = { 0 };

	vec_for_each(beat, beats)
		vec_push(&ends, beat->end);
	vec_sort(&ends, by_time);
	for (size_t i = 0; i < ends.count; i++)
		beats->items[i].end = ends.items[i];
	vec_free(&ends);
}

/* A group of unknown size may leave the other rank out, so it serves only for want of better. */
static void prefer_world(beat_list *beats)
{
	size_t count = 0, kept = 0;

	vec_for_each(beat, beats)
		count += beat->is_of_world;
	if (count < ENOUGH_OF_WORLD && count * 2 < beats->count)
		return;
	vec_for_each(beat, beats)
		if (beat->is_of_world)
			beats->items[kept++] = *beat;
	beats->count = kept;
}

static int read_beats(struct timeline *timeline, uint32_t pid, uint32_t world_size,
		      beat_list *beats, struct error *error)
{
	struct collective_cursor *cursor = collectives_open(timeline, pid);
	name_id world = timeline_intern(timeline, "world");
	uint32_t largest = world_size;

	beats->count = 0;
	for (const struct collective *one;
	     beats->count < LONGEST_SEQUENCE && (one = collectives_next(cursor));) {
		if (!one->synchronizes || (one->group_size && one->group_size < MAX(largest, 2)))
			continue;
		if (one->unfinished)
			break;
		/* What seemed to be the world was only a part of it. */
		if (largest && one->group_size > largest)
			beats->count = 0;
		largest = MAX(largest, one->group_size);
		vec_push(beats,
			 (struct beat){ one->start, one->end, hash_of(one->operation),
					(uint32_t)(one->bytes ^ one->bytes >> 32),
					.is_of_world = one->group_size || one->group == world,
					one->is_on_gpu });
	}
	prefer_world(beats);
	sort_ends(beats);
	return collectives_close(cursor, error);
}

/* Sets `*has_steps` if the track has any. */
static int number_by_track(struct timeline *timeline, track_id track, beat_list *beats,
			   bool *has_steps, struct error *error)
{
	struct timeline_cursor *cursor = timeline_cursor_open(timeline, track);
	name_id key = timeline_intern(timeline, KEY_STEP_NUM);
	size_t next = 0, seen = 0;
	uint64_t number;

	for (const struct event *step;
	     (*has_steps || seen++ < EVENTS_TO_A_STEP) && (step = timeline_cursor_next(cursor));) {
		if (!step->is_step || !event_number(step, key, &number))
			continue;
		*has_steps = true;
		for (;
		     next < beats->count && beats->items[next].start < step->start + step->duration;
		     next++)
			if (beats->items[next].start >= step->start)
				beats->items[next].step = (uint32_t)number + 1;
	}
	return timeline_cursor_close(cursor, error);
}

/* Steps that were inferred are numbered from each input's start, which says nothing. */
static int number_by_steps(struct timeline *timeline, uint32_t pid, beat_list *beats,
			   struct error *error)
{
	bool is_done = timeline_info(timeline)->step_origin != STEPS_FROM_MARKERS;
	int failure = 0;

	for (track_id id = 0; id < timeline_track_count(timeline) && !is_done && !failure; id++) {
		const struct track *track = timeline_track_at(timeline, id);

		if (track->pid == pid && track->kind == TRACK_THREAD)
			failure = number_by_track(timeline, id, beats, &is_done, error);
	}
	return failure;
}

static int describe(struct timeline *timeline, uint32_t pid, struct sequence *sequence,
		    beat_list *beats, struct error *error)
{
	*sequence = (struct sequence){ 0 };
	sequence->has_rank = process_label_number(timeline, pid, LABEL_RANK, &sequence->rank);
	process_label_number(timeline, pid, LABEL_WORLD_SIZE, &sequence->world_size);

	int failure = read_beats(timeline, pid, sequence->world_size, beats, error);

	sequence->count = beats->count >= SHORTEST_SEQUENCE ? (uint32_t)beats->count : 0;
	sequence->is_of_world = true;
	vec_for_each(beat, beats) {
		sequence->mean_duration += (double)(beat->end - beat->start) / (double)beats->count;
		sequence->is_of_world &= beat->is_of_world;
	}
	return failure;
}

/* The rank that waits least gives the closest bounds. */
static bool is_better(const struct sequence *one, const struct sequence *other)
{
	return one->count > other->count * 1.1 ||
	       (one->count * 1.1 > other->count && one->mean_duration < other->mean_duration);
}

static int append(struct sequence_spill *spill, const beat_list *beats, struct error *error)
{
	size_t size = beats->count * sizeof(struct beat);

	if (!spill->is_open && (spill->fd = temporary_open(error)) < 0)
		return spill->fd;
	spill->is_open = true;
	spill->size += size;

	int failure = io_write(spill->fd, beats->items, size);

	return failure ? temporary_failed(failure, error) : 0;
}

static bool may_have_collectives(struct timeline *timeline)
{
	for (name_id name = 1; name < timeline_name_count(timeline); name++)
		if (may_be_collective(timeline_text(timeline, name), CAT_KERNEL) ||
		    strcmp(timeline_text(timeline, name), CAT_COLLECTIVE) == 0)
			return true;
	return false;
}

int sequence_save(struct sequence_spill *spill, struct timeline *timeline,
		  struct sequence *sequence, struct error *error)
{
	const struct timeline_info *info = timeline_info(timeline);
	beat_list best = { 0 }, beats = { 0 };
	uint32_t best_pid = 0, found = 0;
	int failure = 0;

	*sequence = (struct sequence){ 0 };
	if (!may_have_collectives(timeline))
		return 0;
	for (size_t i = 0; i < info->processes.count && found < MOST_PROCESSES && !failure; i++) {
		struct timeline_process process = info->processes.items[i];
		struct sequence own = { 0 };
		beat_list spare = best;

		if (process.traced)
			failure = describe(timeline, process.pid, &own, &beats, error);
		found += own.count > 0;
		if (!is_better(&own, sequence))
			continue;
		*sequence = own;
		best_pid = process.pid;
		best = beats;
		beats = spare;
	}
	sequence->place = spill->size;
	if (sequence->count && !failure)
		failure = number_by_steps(timeline, best_pid, &best, error)
				  ?: append(spill, &best, error);
	vec_free(&best);
	vec_free(&beats);
	return failure;
}

int sequence_load(const struct sequence_spill *spill, const struct sequence *sequence,
		  beat_list *beats, struct error *error)
{
	size_t size = sequence->count * sizeof(struct beat);

	beats->count = 0;
	vec_reserve(beats, sequence->count);

	ssize_t got = io_read_at(spill->fd, beats->items, size, sequence->place);

	if (got != (ssize_t)size)
		return temporary_failed(got < 0 ? (int)got : -EIO, error);
	beats->count = sequence->count;
	return 0;
}

void sequence_spill_close(struct sequence_spill *spill)
{
	if (spill->is_open)
		close(spill->fd);
	*spill = (struct sequence_spill){ 0 };
}
