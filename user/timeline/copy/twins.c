/*
 * Finds the spans and instants of a process that an earlier input has too. Both sides are sorted
 * by start, and each later event takes the nearest earlier one of its name that is still free.
 * XSpace has hashes for threads, so there it is the twins that tell which thread is which.
 *
 * A first pass sees how well the two agree. Where they read the same clock at the same moments, as
 * with TraceMe, only what is equal counts, or an operator from just before the earlier recording
 * would take the twin of the next.
 */
#include <sys/param.h>

#include "base/units.h"
#include "timeline/copy/state.h"
#include "timeline/vocabulary.h"

#define TOLERANCE (2 * NS_PER_MS)
/* A thread can be preempted between two recorders' callbacks, for about this long. */
#define LONGEST_PAUSE (50 * NS_PER_MS)
#define EXACT_TOLERANCE (50 * NS_PER_US)
#define LIKE_DURATION (20 * NS_PER_US)
#define WINDOW_SIZE 65536
#define MOST_CANDIDATES 256
#define HIGHEST_TID (1 << 22)

enum {
	QUEUE_EARLIER,
	QUEUE_LATER,
};

enum likeness {
	UNLIKE,
	SIMILAR,
	NESTED, /* one within the other, on one thread */
	OVERLAPPING,
	EXACT,
};

struct earlier {
	uint64_t name, duration, tid, is_span, has_correlation;
};

struct candidate {
	struct earlier event;
	uint64_t start;
	uint64_t next; /* of its name */
	bool is_taken;
};

/* Candidates are numbered from 1 as they come. */
struct chain {
	uint64_t first, last;
	uint64_t earlier_left, later_left; /* without a twin, though both were recording */
};

/* The one that more than half of a thread's twins are on, if there is any. */
struct vote {
	uint32_t tid;
	uint64_t lead, count;
};

struct shared_process {
	uint32_t own_pid;
	struct stretch earlier;
	struct stretch later_starts; /* the first and the last */
	bool is_interleaved;         /* some earlier event starts between those */
	uint64_t exact, inexact;
};

struct twins {
	struct copying *copying;
	struct sorter sorter;
	struct table processes; /* a struct shared_process by merged pid */
	struct table votes;     /* by the input's own track */

	/* Of one pass over one process. */
	struct candidate *window;
	uint64_t oldest, newest;
	uint64_t reach;      /* of the window, either way */
	struct table chains; /* by merged name */
};

static bool can_have_twins(const struct track *track)
{
	return track->kind == TRACK_THREAD || track->kind == TRACK_ASYNC;
}

bool twins_are_sought(struct copying *copying, const struct track *own)
{
	const struct process_copy *process = table_get(&copying->processes, &own->pid);

	return process && process->may_have_twins && can_have_twins(own);
}

static int sort_later(struct twins *twins, track_id id, struct error *error)
{
	struct copying *copying = twins->copying;
	uint32_t own_pid = timeline_track_at(copying->from, id)->pid,
		 pid = copy_pid(copying, own_pid);
	struct shared_process *process = table_put(&twins->processes, &pid);
	struct timeline_cursor *cursor = timeline_cursor_open(copying->from, id);

	if (!process->own_pid)
		*process = (struct shared_process){ own_pid, { UINT64_MAX }, { INT64_MAX } };
	for (const struct event *event; (event = timeline_cursor_next(cursor));) {
		uint64_t start = copy_time(copying, event->start);

		process->later_starts.from = MIN(process->later_starts.from, start);
		process->later_starts.to = MAX(process->later_starts.to, start);
		sorter_put(&twins->sorter, (struct queue){ QUEUE_LATER, own_pid }, start,
			   &(uint64_t){ id }, sizeof(uint64_t), event);
	}
	return timeline_cursor_close(cursor, error);
}

static int sort_earlier(struct twins *twins, track_id id, struct error *error)
{
	struct copying *copying = twins->copying;
	struct timeline *into = copying->into;
	struct track track = *timeline_track_at(into, id);
	struct shared_process *process = table_get(&twins->processes, &track.pid);

	if (!process || !can_have_twins(&track))
		return 0;

	struct timeline_cursor *cursor = timeline_cursor_open(into, id);

	for (const struct event *event; (event = timeline_cursor_next(cursor));) {
		struct earlier record = { event->name, event->duration, track.tid,
					  event->kind == EVENT_SPAN,
					  event_arg(event, into->gpu.key_correlation) != NULL };

		if (event->start + TOLERANCE < copying->window.from ||
		    event->start > copying->window.to + TOLERANCE)
			continue;
		process->earlier.from = MIN(process->earlier.from, event->start);
		process->earlier.to = MAX(process->earlier.to, event->start + event->duration);
		process->is_interleaved |= event->start >= process->later_starts.from &&
					   event->start <= process->later_starts.to;
		sorter_put(&twins->sorter, (struct queue){ QUEUE_EARLIER, process->own_pid },
			   event->start, &record, sizeof(record), NULL);
	}
	return timeline_cursor_close(cursor, error);
}

/*
 * As the parts of a split file do. What is alike near the seam is then another round of a loop.
 * An input as short as the clocks' error may only seem to follow.
 */
static bool takes_turns(const struct copying *copying, const struct shared_process *process)
{
	bool has_boot_clock = copying->from->info.start_monotonic_ns && !copying->shift;

	return !process->is_interleaved &&
	       process->later_starts.to >
		       process->later_starts.from + (has_boot_clock ? 0 : TOLERANCE);
}

static struct candidate *candidate_at(struct twins *twins, uint64_t number)
{
	return &twins->window[number % WINDOW_SIZE];
}

static bool lies_within(uint64_t start, uint64_t duration, struct stretch stretch)
{
	return start > stretch.from && start + duration < stretch.to;
}

static void drop_oldest(struct twins *twins)
{
	const struct candidate *oldest = candidate_at(twins, twins->oldest);
	struct chain *chain = table_get(&twins->chains, &oldest->event.name);

	if (chain->first == twins->oldest)
		chain->first = oldest->next;
	chain->earlier_left +=
		!oldest->is_taken && oldest->event.is_span &&
		lies_within(oldest->start, oldest->event.duration, twins->copying->window);
	twins->oldest++;
}

static void slide_window(struct twins *twins, struct sorter_reader *earlier, uint64_t now)
{
	for (; earlier->valid && earlier->key <= now + twins->reach; sorter_next(earlier)) {
		const struct earlier *event = earlier->record;
		uint64_t count = twins->newest + 1 - twins->oldest;

		if (count >= WINDOW_SIZE / 2 && earlier->key > now + TOLERANCE)
			break;
		if (count == WINDOW_SIZE)
			drop_oldest(twins);

		struct chain *chain = table_put(&twins->chains, &event->name);

		*candidate_at(twins, ++twins->newest) = (struct candidate){ *event, earlier->key };
		if (chain->first)
			candidate_at(twins, chain->last)->next = twins->newest;
		chain->first = chain->first ?: twins->newest;
		chain->last = twins->newest;
	}
	while (twins->oldest <= twins->newest &&
	       candidate_at(twins, twins->oldest)->start + twins->reach < now)
		drop_oldest(twins);
}

static uint64_t distance(uint64_t a, uint64_t b)
{
	return a > b ? a - b : b - a;
}

static bool is_kernels_id(uint64_t tid)
{
	return tid && tid <= HIGHEST_TID;
}

static enum likeness compare(const struct candidate *other, uint64_t start, uint32_t tid,
			     const struct event *event)
{
	uint64_t duration = other->event.duration, longer = MAX(duration, event->duration);
	uint64_t from = MAX(start, other->start),
		 to = MIN(start + event->duration, other->start + duration);

	if (other->is_taken || other->event.is_span != (event->kind == EVENT_SPAN))
		return UNLIKE;
	if (distance(duration, event->duration) <= 1 &&
	    distance(start, other->start) <= EXACT_TOLERANCE)
		return EXACT;
	if (is_kernels_id(tid) && is_kernels_id(other->event.tid) && tid != other->event.tid)
		return UNLIKE;
	/* One of the two may have been cut off by the end of its recording. */
	if (to > from &&
	    (to - from >= longer / 2 || (distance(start, other->start) <= EXACT_TOLERANCE &&
					 to - from >= 10 * EXACT_TOLERANCE)))
		return OVERLAPPING;
	if (to > from && tid == other->event.tid && to - from >= MIN(duration, event->duration) / 2)
		return NESTED;
	if (distance(start, other->start) <= TOLERANCE &&
	    distance(duration, event->duration) <= MAX(LIKE_DURATION, longer / 4))
		return SIMILAR;
	return UNLIKE;
}

static struct candidate *find_best(struct twins *twins, struct chain *chain, uint64_t start,
				   uint32_t tid, const struct event *event, enum likeness *likeness)
{
	struct candidate *best = NULL;
	uint64_t least = UINT64_MAX;

	*likeness = UNLIKE;
	while (chain->first && candidate_at(twins, chain->first)->is_taken)
		chain->first = candidate_at(twins, chain->first)->next;
	for (uint64_t at = chain->first, tried = 0; at && tried < MOST_CANDIDATES; tried++) {
		struct candidate *other = candidate_at(twins, at);
		enum likeness like = compare(other, start, tid, event);
		uint64_t apart = distance(start, other->start);

		if (like && (like > *likeness || (like == *likeness && apart < least))) {
			*likeness = like;
			least = apart;
			best = other;
		}
		if (other->start > start + (*likeness >= OVERLAPPING
						    ? MAX(least, EXACT_TOLERANCE)
						    : MAX(event->duration, TOLERANCE)))
			break;
		at = other->next;
	}
	return best;
}

static void cast_vote(struct twins *twins, track_id own, uint32_t tid)
{
	struct vote *vote = table_put(&twins->votes, &own);

	if (!vote->lead)
		vote->tid = tid;
	vote->lead += vote->tid == tid ? 1 : -1;
	vote->count++;
}

/* Returns how many spans of one name both inputs have left over. No `handle` is the first pass. */
static uint64_t run_pass(struct twins *twins, struct shared_process *process, twin_handler *handle,
			 void *context)
{
	enum likeness needed = !handle                             ? EXACT
			       : process->exact > process->inexact ? OVERLAPPING
								   : SIMILAR;
	struct sorter_reader earlier, later;
	const struct event *event = &later.whole.event;
	struct earlier record;
	uint64_t track, doubtful = 0;
	bool has_own_ids = copy_pid(twins->copying, process->own_pid) == process->own_pid;

	twins->oldest = twins->newest + 1;
	twins->reach = needed == SIMILAR ? LONGEST_PAUSE : TOLERANCE;
	sorter_open(&earlier, &twins->sorter, (struct queue){ QUEUE_EARLIER, process->own_pid },
		    &record, sizeof(record));
	sorter_open(&later, &twins->sorter, (struct queue){ QUEUE_LATER, process->own_pid }, &track,
		    sizeof(track));
	for (; later.valid; sorter_next(&later)) {
		slide_window(twins, &earlier, later.key);

		struct chain *chain = table_put(
			&twins->chains, &(uint64_t){ copy_name(twins->copying, event->name) });
		const struct track *own = timeline_track_at(twins->copying->from, (track_id)track);
		uint32_t tid = handle        ? copy_tid(twins->copying, own->pid, own->tid)
			       : has_own_ids ? own->tid
					     : 0;
		enum likeness likeness;
		struct candidate *twin = find_best(twins, chain, later.key, tid, event, &likeness);

		if (twin && !handle && twin->event.is_span) {
			*(likeness == EXACT ? &process->exact : &process->inexact) += 1;
			if (twin->event.tid && likeness >= OVERLAPPING)
				cast_vote(twins, (track_id)track, (uint32_t)twin->event.tid);
		}
		if (twin && likeness >= needed)
			twin->is_taken = true;
		else
			twin = NULL;
		chain->later_left += !twin && event->kind == EVENT_SPAN &&
				     lies_within(later.key, event->duration, process->earlier);
		if (handle)
			handle(context, (track_id)track, event,
			       !twin                         ? TWIN_NONE
			       : twin->event.has_correlation ? TWIN_FOUND
							     : TWIN_WITHOUT_CORRELATION,
			       twin ? (uint32_t)twin->event.tid : 0);
	}
	slide_window(twins, &earlier, UINT64_MAX - LONGEST_PAUSE);
	sorter_close(&earlier);
	sorter_close(&later);

	size_t at = 0;

	for (const struct chain *chain; (chain = table_next(&twins->chains, &at, NULL));)
		doubtful += MIN(chain->earlier_left, chain->later_left);
	table_free(&twins->chains);
	return doubtful;
}

/* A container's tids are as unlike the host's as made-up ones are. */
static void count_votes(struct twins *twins)
{
	struct copying *copying = twins->copying;
	const struct vote *vote;
	track_id id;

	for (size_t at = 0; (vote = table_next(&twins->votes, &at, &id));) {
		const struct track *own = timeline_track_at(copying->from, id);

		if (own->kind == TRACK_THREAD && 2 * vote->lead > vote->count &&
		    (id_is_made_up(own->tid) || copy_pid(copying, own->pid) != own->pid))
			*(uint32_t *)table_put(&copying->guesses,
					       (uint32_t[]){ own->pid, own->tid }) = vote->tid;
	}
}

int twins_survey(struct copying *copying, struct twins **result, struct error *error)
{
	struct twins *twins = *result = xcalloc(1, sizeof(*twins));
	struct shared_process *process;
	int failure = 0;

	*twins = (struct twins){ copying, .processes = TABLE_OF(uint32_t, struct shared_process),
				 .votes = TABLE_OF(track_id, struct vote),
				 .chains = TABLE_OF(uint64_t, struct chain) };
	sorter_init(&twins->sorter, copying->into);
	for (track_id id = 0; id < timeline_track_count(copying->from) && !failure; id++)
		if (twins_are_sought(copying, timeline_track_at(copying->from, id)))
			failure = sort_later(twins, id, error);
	if (!twins->processes.count)
		return failure;
	twins->window = xcalloc(WINDOW_SIZE, sizeof(*twins->window));
	store_flush(&copying->into->store);
	for (track_id id = 0; id < timeline_track_count(copying->into) && !failure; id++)
		failure = sort_earlier(twins, id, error);
	for (size_t at = 0; !failure && (process = table_next(&twins->processes, &at, NULL));) {
		struct process_copy *copy = table_get(&copying->processes, &process->own_pid);

		copy->may_have_twins = !takes_turns(copying, process);
		if (copy->may_have_twins)
			run_pass(twins, process, NULL, NULL);
	}
	count_votes(twins);
	return failure ?: sorter_check(&twins->sorter, error);
}

int twins_replay(struct twins *twins, twin_handler *handle, void *context, struct error *error)
{
	uint32_t number = twins->copying->order->number;
	struct shared_process *process;
	uint64_t doubtful = 0;

	for (size_t at = 0; (process = table_next(&twins->processes, &at, NULL));)
		if (!takes_turns(twins->copying, process))
			doubtful += run_pass(twins, process, handle, context);
	if (doubtful)
		timeline_warn(twins->copying->into,
			      "%s spans of input %u have names that an earlier input has at other "
			      "moments in that process, and may be counted twice; if the clocks "
			      "differ by over %s, correct them with --offset %u=DURATION",
			      format_count(doubtful).text, number, format_duration(TOLERANCE).text,
			      number);
	return sorter_check(&twins->sorter, error);
}

void twins_free(struct twins *twins)
{
	sorter_free(&twins->sorter);
	table_free(&twins->votes);
	table_free(&twins->processes);
	free(twins->window);
	free(twins);
}
