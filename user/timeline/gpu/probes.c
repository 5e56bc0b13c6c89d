#include "timeline/gpu/probes.h"

#include <ctype.h>
#include <string.h>
#include <sys/param.h>

#include "timeline/internal.h"

#define VERB_LENGTH 6

/* The clocks drift, so each run of this many echoes has a vote of its own. */
#define VOTERS 256
#define BIN_NS 250
#define REACH_BINS 400
#define REACH_NS ((int64_t)REACH_BINS * BIN_NS)
#define BINS (2 * REACH_BINS + 1)

struct call_shape call_shape_of(const struct timeline *timeline, const struct event *event)
{
	const char *name = timeline_text(timeline, event->name);
	uint64_t start = MIN(event->start, GPU_LATEST_TIME);
	struct call_shape shape = {
		(int64_t)start, (int64_t)(start + MIN(event->duration, GPU_LATEST_TIME - start))
	};

	while (*name && !isupper((unsigned char)*name))
		name++;
	memcpy(&shape.verb, name, strnlen(name, VERB_LENGTH));
	return shape;
}

void probes_open(struct probe_reader *probes, struct timeline *timeline, track_id thread)
{
	*probes = (struct probe_reader){ timeline };
	merge_open(&probes->merge, &timeline->store, thread);
	probes_next(probes);
}

void probes_next(struct probe_reader *probes)
{
	do
		probes->valid = merge_next(&probes->merge, &probes->whole);
	while (probes->valid && !is_recorded_call(&probes->timeline->gpu, &probes->whole.event));
	if (probes->valid)
		probes->shape = call_shape_of(probes->timeline, &probes->whole.event);
}

void probes_close(struct probe_reader *probes)
{
	struct sorter *sorter = &probes->timeline->gpu.sorter;

	sorter->failure = sorter->failure ?: probes->merge.failure;
	merge_free(&probes->merge);
}

void offset_finder_open(struct offset_finder *finder, struct timeline *timeline, track_id thread)
{
	*finder = (struct offset_finder){ 0 };
	probes_open(&finder->probes, timeline, thread);
	sorter_open(&finder->echoes, &timeline->gpu.sorter,
		    (struct queue){ QUEUE_THREAD_ECHOES, thread }, &finder->unused,
		    sizeof(finder->unused));
}

void offset_finder_close(struct offset_finder *finder)
{
	probes_close(&finder->probes);
	sorter_close(&finder->echoes);
}

/* Keeps the calls that start within reach of this time. */
static void move_to(struct offset_finder *finder, int64_t time)
{
	struct probe_reader *probes = &finder->probes;

	for (;; probes_next(probes)) {
		while (finder->first < finder->end &&
		       finder->near[finder->first % OFFSET_NEIGHBOURS].start < time - REACH_NS)
			finder->first++;
		if (!probes->valid || probes->shape.start > time + REACH_NS)
			return;
		/* When it is full, the nearest are kept. */
		if (finder->end - finder->first == OFFSET_NEIGHBOURS) {
			if (probes->shape.start - time >
			    time - finder->near[finder->first % OFFSET_NEIGHBOURS].start)
				return;
			finder->first++;
		}
		finder->near[finder->end++ % OFFSET_NEIGHBOURS] = probes->shape;
	}
}

static int bin_of(int64_t offset)
{
	return (int)((MAX(MIN(offset, REACH_NS), -REACH_NS) + REACH_NS + BIN_NS / 2) / BIN_NS);
}

/* Votes for every offset at which the echo lies within a call of its kind, or holds one. */
static void vote(struct offset_finder *finder, struct call_shape echo, int changes[BINS + 1])
{
	move_to(finder, echo.start);
	for (size_t i = finder->first; i < finder->end; i++) {
		const struct call_shape *call = &finder->near[i % OFFSET_NEIGHBOURS];
		int by_start = bin_of(call->start - echo.start),
		    by_end = bin_of(call->end - echo.end);

		if (call->verb == echo.verb) {
			changes[MIN(by_start, by_end)]++;
			changes[MAX(by_start, by_end) + 1]--;
		}
	}
}

/* Of offsets that do equally well, the one nearest to the last is taken. */
static void hold_vote(struct offset_finder *finder)
{
	int changes[BINS + 1] = { 0 }, last = bin_of(finder->offset), best = last, most = 0;

	for (; finder->left < VOTERS && finder->echoes.valid; finder->left++) {
		vote(finder, call_shape_of(finder->probes.timeline, &finder->echoes.whole.event),
		     changes);
		sorter_next(&finder->echoes);
	}
	for (int bin = 0, votes = 0; bin < BINS; bin++) {
		votes += changes[bin];
		if (votes > most || (votes == most && abs(bin - last) < abs(best - last))) {
			most = votes;
			best = bin;
		}
	}
	finder->offset = (int64_t)best * BIN_NS - REACH_NS;
}

int64_t offset_finder_next(struct offset_finder *finder)
{
	if (!finder->left)
		hold_vote(finder);
	finder->left -= finder->left > 0;
	return finder->offset;
}
