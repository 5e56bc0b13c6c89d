#include "analysis/summary.h"

#include <math.h>
#include <stdio.h>
#include <sys/param.h>

#include "analysis/hangs.h"
#include "analysis/path/thread_state.h"
#include "analysis/ranks/lineup.h"
#include "timeline/rows.h"
#include "timeline/vocabulary.h"

struct pass {
	struct summary *summary;
	struct state_names names;
	struct table thread_places;   /* from pid and tid to a place in `threads`, plus one */
	struct thread_times *sampled; /* the thread whose samples are being read */
};

static void read_gil_wait(struct timeline *timeline, struct thread_times *thread)
{
	char key[32];

	snprintf(key, sizeof(key), "%u", thread->pid);
	thread->gil_measured =
		row_number(rows_find(timeline, TABLE_PYTHON, key), "gil_measured") > 0;
	snprintf(key, sizeof(key), "%u/%u", thread->pid, thread->tid);
	thread->gil_wait_ns = row_get(rows_find(timeline, TABLE_GIL_WAITS, key), "wait_ns").u;
}

static struct thread_times *find_or_add_thread(struct pass *pass, const struct track *track)
{
	struct summary *summary = pass->summary;
	uint32_t *place = table_put(&pass->thread_places, (uint32_t[]){ track->pid, track->tid });

	if (!*place) {
		name_id name = timeline_thread(summary->timeline, track->pid, track->tid)->name;

		vec_push(&summary->threads, (struct thread_times){ track->pid, track->tid, name });
		*place = (uint32_t)summary->threads.count;
		read_gil_wait(summary->timeline, &summary->threads.items[*place - 1]);
	}
	return &summary->threads.items[*place - 1];
}

static inline void note_seen(struct thread_times *thread, const struct event *span)
{
	thread->first_seen = thread->last_seen ? MIN(thread->first_seen, span->start) : span->start;
	thread->last_seen = MAX(thread->last_seen, span->start + span->duration);
}

static void read_states(struct thread_times *thread, const struct state_names *names,
			struct timeline_cursor *cursor)
{
	for (const struct event *span; (span = timeline_cursor_next(cursor));) {
		struct thread_state state = thread_state_read(names, span);

		thread->measured = true;
		note_seen(thread, span);
		if (state.state == RUN_RUNNING) {
			add_saturating(&thread->running_ns, span->duration);
		} else if (state.state == RUN_RUNNABLE) {
			add_saturating(&thread->runnable_ns, span->duration);
			thread->max_runnable_ns = MAX(thread->max_runnable_ns, span->duration);
			thread->preemptions += state.mover == MOVER_PREEMPTER;
		} else if (state.state == RUN_BLOCKED) {
			add_saturating(&thread->blocked_ns, span->duration);
			if (state.letter == 'D')
				add_saturating(&thread->uninterruptible_ns, span->duration);
			if (thread_state_is_held_up(&state))
				add_saturating(&thread->held_up_ns, span->duration);
		}
	}
}

static inline void note_span(struct thread_times *thread, const struct event *span)
{
	if (span->depth == 0)
		note_seen(thread, span);
	if (span->is_step)
		add_saturating(&thread->step_ns, span->duration);
	if (span->is_step && !span->unfinished && span->start >= thread->last_step) {
		thread->first_step = thread->whole_steps++ ? thread->first_step : span->start;
		thread->last_step = span->start + span->duration;
		add_saturating(&thread->whole_steps_ns, span->duration);
	}
	if (span->is_wait && !span->unfinished)
		add_saturating(&thread->ended_waits_ns, span->duration);
	else if (!span->is_wait && span->depth == 0 && span->lane == 0)
		add_saturating(&thread->spanned_ns, span->duration);
}

struct weighted_sum {
	long double sum, weight;
};

static void weigh(struct weighted_sum *total, double value, uint64_t weight)
{
	if (isfinite(value)) {
		total->sum += (long double)value * weight;
		total->weight += weight;
	}
}

static void read_counter(struct summary *summary, track_id id, struct timeline_cursor *cursor)
{
	const struct track *track = timeline_track_at(summary->timeline, id);
	const struct series *series = series_of(summary->timeline, id);
	struct counter_totals counter = { track->pid, track->name, series, .min = INFINITY,
					  .max = -INFINITY };
	struct weighted_sum plain = { 0 }, timed = { 0 };
	struct event before = { .value = NAN };

	for (const struct event *sample; (sample = timeline_cursor_next(cursor));) {
		/* This 0 only brings the graph down. */
		if (series && series->kind != SERIES_LEVEL && sample->start >= series->until)
			continue;
		weigh(&plain, sample->value, 1);
		weigh(&timed, before.value, sample->start - before.start);
		before = *sample;
		counter.samples++;
		if (!isfinite(sample->value))
			continue;
		counter.finite++;
		counter.min = MIN(counter.min, sample->value);
		counter.max = MAX(counter.max, sample->value);
		counter.last = sample->value;
	}
	counter.total = counter.finite ? (double)plain.sum : NAN;
	counter.mean = counter.finite ? (double)(plain.sum / plain.weight) : NAN;
	if (series) {
		weigh(&timed, before.value, MAX(series->until, before.start) - before.start);
		counter.total = series->has_total ? series->total : NAN;
		counter.mean = timed.weight > 0 ? (double)(timed.sum / timed.weight) : counter.mean;
	}
	vec_push(&summary->counters, counter);
}

static void read_ops(struct summary *summary, track_id id, const struct track *track,
		     struct thread_times *thread, struct timeline_cursor *cursor)
{
	struct op_totals *totals = &summary->totals;
	name_id runtime = timeline_intern(summary->timeline, CAT_GPU_RUNTIME);
	name_id driver = timeline_intern(summary->timeline, CAT_GPU_DRIVER);

	op_totals_begin_track(totals, id, track);
	totals->in_gpu_process = gpu_totals_has_process(&summary->gpu, track->pid);
	for (const struct event *event; (event = timeline_cursor_next(cursor));) {
		op_totals_add(totals, event);
		if (thread && event->kind == EVENT_SPAN)
			note_span(thread, event);
		if (thread && (event->category == runtime || event->category == driver))
			add_saturating(&thread->gpu_call_ns, event->duration);
		if (totals->on_gpu)
			gpu_totals_add(&summary->gpu, track, event);
	}
	op_totals_end_track(totals);
}

static void add_sample(void *context, const struct weighed_stack *sample)
{
	struct pass *pass = context;

	sample_totals_add(&pass->summary->samples, sample);
	if (sample->on_cpu)
		add_saturating(&pass->sampled->sampled_ns, sample->weight_ns);
	pass->sampled->slept_throughout |=
		!sample->on_cpu && sample->weight_ns >= pass->summary->duration_ns;
}

static int read_track(struct pass *pass, track_id id, struct error *error)
{
	struct summary *summary = pass->summary;
	const struct track *track = timeline_track_at(summary->timeline, id);

	/* CPU tracks repeat the thread states, and the sources count the losses. */
	if (track->kind == TRACK_CPU || track->kind == TRACK_LOSSES ||
	    !timeline_track_events(summary->timeline, id))
		return 0;
	if (track->kind == TRACK_SAMPLES) {
		pass->sampled = find_or_add_thread(pass, track);
		return thread_stacks_read(summary->timeline, id, &pass->sampled->stacks, add_sample,
					  pass, error);
	}

	struct timeline_cursor *cursor = timeline_cursor_open(summary->timeline, id);

	if (track->kind == TRACK_THREAD_STATE)
		read_states(find_or_add_thread(pass, track), &pass->names, cursor);
	else if (track->kind == TRACK_COUNTER)
		read_counter(summary, id, cursor);
	else
		read_ops(summary, id, track,
			 track->kind == TRACK_THREAD ? find_or_add_thread(pass, track) : NULL,
			 cursor);
	return timeline_cursor_close(cursor, error);
}

static int busiest_first(const void *left, const void *right)
{
	const struct thread_times *a = left, *b = right;

	if (a->measured != b->measured)
		return COMPARE(b->measured, a->measured);
	return COMPARE(b->running_ns + b->runnable_ns, a->running_ns + a->runnable_ns)
		       ?: COMPARE(a->tid, b->tid);
}

static int most_sampled_first(const void *left, const void *right)
{
	const struct counter_totals *a = left, *b = right;

	if (a->samples != b->samples)
		return COMPARE(b->samples, a->samples);
	return COMPARE(a->name, b->name) ?: COMPARE(a->pid, b->pid);
}

int summary_compute(struct summary *summary, struct timeline *timeline, struct error *error)
{
	const struct timeline_info *info = timeline_info(timeline);
	struct pass pass = {
		.summary = summary,
		.names = state_names_of(timeline),
		.thread_places = TABLE_OF(uint32_t[2], uint32_t),
	};
	int failure = 0;

	*summary = (struct summary){ timeline, info, info->end - MIN(info->start, info->end) };
	summary->lost_unknown = info->truncated;
	vec_for_each(source, &info->sources) {
		add_saturating(&summary->events, source->events);
		add_saturating(&summary->lost, source->lost);
		summary->lost_unknown |= source->lost_unknown && source_was_measured(source);
	}
	op_totals_init(&summary->totals, timeline);
	gpu_totals_init(&summary->gpu, timeline);
	sample_totals_init(&summary->samples);
	for (track_id id = 0; !failure && id < timeline_track_count(timeline); id++)
		failure = read_track(&pass, id, error);
	failure = failure ?: gpu_totals_finish(&summary->gpu, &summary->totals, error);
	table_free(&pass.thread_places);
	op_totals_sort(&summary->totals);
	vec_sort(&summary->threads, busiest_first);
	vec_sort(&summary->counters, most_sampled_first);
	sample_totals_finish(&summary->samples, timeline);
	hangs_find(summary);
	failure = failure ?: lineup_compute(&summary->lineup, summary, error);
	failure = failure ?: verdict_compute(&summary->verdict, summary, error);
	lineup_publish(summary->lineup);
	return failure;
}

void summary_free(struct summary *summary)
{
	verdict_free(&summary->verdict);
	lineup_free(summary->lineup);
	op_totals_free(&summary->totals);
	gpu_totals_free(&summary->gpu);
	sample_totals_free(&summary->samples);
	vec_for_each(deadlock, &summary->deadlocks)
		vec_free(&deadlock->threads);
	vec_free(&summary->deadlocks);
	vec_free(&summary->threads);
	vec_free(&summary->counters);
}

const char *source_status_name(enum source_status status)
{
	return status == SOURCE_OK ? "ok" : status == SOURCE_PARTIAL ? "partial" : "unavailable";
}

bool source_was_measured(const struct timeline_source *source)
{
	return source->status != SOURCE_UNAVAILABLE || source->events || source->lost;
}
