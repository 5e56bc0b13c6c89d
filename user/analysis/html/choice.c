#include "analysis/html/choice.h"

/* So that a job with a thousand leading threads still shows its GPUs. */
#define FAVOURED_LEADERS 16

/* Tracks are ranked within their class, and the classes take turns. */
enum class {
	CLASS_LOSSES,
	CLASS_THREAD,
	CLASS_DEVICE,
	CLASS_ASYNC,
	CLASSES,
};

static int by_rank(const void *left, const void *right)
{
	const struct choice *a = left, *b = right;

	return COMPARE(a->rank, b->rank) ?: COMPARE(a->track, b->track);
}

static int fullest_first(const void *left, const void *right)
{
	const struct choice *a = left, *b = right;

	return COMPARE(b->events, a->events) ?: COMPARE(a->track, b->track);
}

static choice_list list_tracks(const struct timeline *timeline, unsigned kinds)
{
	choice_list choices = { 0 };

	for (track_id id = 0; id < timeline_track_count(timeline); id++) {
		uint64_t events = timeline_track_events(timeline, id);

		if (events && kinds & 1U << timeline_track_at(timeline, id)->kind)
			vec_push(&choices, (struct choice){ id, events, .weight = 1 });
	}
	vec_sort(&choices, fullest_first);
	return choices;
}

/* Places count from 1: the leaders, then those that wanted a CPU most, then the fullest. */
static uint64_t place_of_thread(struct table *places, struct thread_id thread)
{
	uint64_t *place = table_put(places, &thread);

	return *place = *place ?: places->count;
}

choice_list choose_span_tracks(struct summary *summary)
{
	choice_list choices =
		list_tracks(summary->timeline, 1U << TRACK_THREAD | 1U << TRACK_THREAD_STATE |
						       1U << TRACK_ASYNC | 1U << TRACK_DEVICE |
						       1U << TRACK_LOSSES);
	struct table places = TABLE_OF(struct thread_id, uint64_t);
	uint64_t seen[CLASSES] = { 0 };

	vec_for_each(leader, &summary->verdict.account.leaders)
		place_of_thread(&places, *leader);

	size_t leaders = places.count;

	vec_for_each(thread, &summary->threads)
		if (thread->measured)
			place_of_thread(&places, (struct thread_id){ thread->pid, thread->tid });
	vec_for_each(choice, &choices) {
		const struct track *track = timeline_track_at(summary->timeline, choice->track);
		enum class class = track->kind == TRACK_LOSSES   ? CLASS_LOSSES
				   : track->kind == TRACK_DEVICE ? CLASS_DEVICE
				   : track->kind == TRACK_ASYNC  ? CLASS_ASYNC
								 : CLASS_THREAD;
		uint64_t place = ++seen[class];

		if (class == CLASS_THREAD)
			place = place_of_thread(&places,
						(struct thread_id){ track->pid, track->tid });
		choice->leads = class == CLASS_THREAD && place <= leaders;
		choice->rank = place * CLASSES + class;
		if (class == CLASS_DEVICE || (choice->leads && place <= FAVOURED_LEADERS))
			choice->weight = track->kind == TRACK_THREAD ? 8 : 3;
	}
	table_free(&places);
	vec_sort(&choices, by_rank);
	return choices;
}

/* The sources take turns, so that a program's thousand counters do not crowd out the network. */
choice_list choose_plots(struct summary *summary)
{
	choice_list choices = list_tracks(summary->timeline, 1U << TRACK_COUNTER);
	struct table seen = TABLE_OF(name_id, uint64_t);

	vec_for_each(choice, &choices) {
		const struct series *series = series_of(summary->timeline, choice->track);
		name_id source = series ? series->category : 0;

		choice->rank = ++*(uint64_t *)table_put(&seen, &source);
	}
	table_free(&seen);
	vec_sort(&choices, by_rank);
	return choices;
}

static int least_needy_first(const void *left, const void *right)
{
	const struct choice *a = left, *b = right;

	return COMPARE(a->events / a->weight, b->events / b->weight) ?: by_rank(a, b);
}

void choices_order_by_need(choice_list *choices, size_t count)
{
	if (count)
		qsort(choices->items, count, sizeof(struct choice), least_needy_first);
}

size_t choices_share(const choice_list *choices, size_t next, size_t count, size_t bytes)
{
	size_t weights = choices->items[next].weight;

	for (size_t i = next + 1; i < count; i++)
		weights += choices->items[i].weight;
	return bytes * choices->items[next].weight / weights;
}
