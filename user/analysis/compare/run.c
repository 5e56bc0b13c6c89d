#include "analysis/compare/run.h"

#include <math.h>
#include <sys/param.h>

#include "timeline/gpu/links.h"
#include "timeline/vocabulary.h"

/* An op past these is too small a part of the whole to be a regression. */
#define SLICED_OPS 20000
#define KEPT_STARTS 8192

struct running_call {
	struct run_op *op;
	uint64_t start, end;
	struct slice *by_call, *by_step; /* NULL where it does not count */
	struct sleep_time at_start;
};

struct reader {
	struct measured_run *run;
	struct timeline *timeline;
	struct table places; /* from an op_key in the timeline's names, for the ops with slices */
	struct table states; /* from pid and tid to a thread-state track */
	struct op_key main_key;
	name_id block_category;

	/* Of every `stride`th main step. */
	VEC(uint64_t) starts;
	uint64_t stride, steps;
	uint64_t first_start, last_start, last_end;
	uint64_t bounds[SLICES]; /* where each slice begins */

	/* The track that is being read. */
	track_id track;
	bool nests, on_gpu;
	uint64_t main_until, other_until; /* the ends of the latest main step, and other step */
	struct sleeps sleeps;
	VEC(struct running_call) open;
};

static name_id share_name(struct names *names, const struct timeline *timeline, name_id name)
{
	const char *text = timeline_text(timeline, name);

	return names_intern(names, text, strlen(text));
}

/* A call that waits for a GPU spins, so the scheduler does not show it asleep. */
static bool is_wait(const struct timeline *timeline, const struct op *op)
{
	const char *category = timeline_text(timeline, op->category);

	return op->is_wait || (gpu_category_is_call(category) &&
			       strstr(timeline_text(timeline, op->name), "Synchronize"));
}

static void list_ops(struct reader *reader, const struct summary *summary, struct names *names,
		     name_id step)
{
	struct measured_run *run = reader->run;

	vec_reserve(&run->ops, summary->totals.spans.ops.count);
	vec_for_each(op, &summary->totals.spans.ops) {
		struct op_key own = { op->name, op->category, op->on_gpu };
		struct run_op *kept = &run->ops.items[run->ops.count++];

		*kept = (struct run_op){
			.key = { share_name(names, reader->timeline, op->name),
				 share_name(names, reader->timeline, op->category), op->on_gpu },
			.is_step = op->has_steps,
			.is_wait = is_wait(reader->timeline, op),
			.finished = op->finished.count,
			.finished_ns = op->finished.sum,
			.longest_ns = op->finished.max,
		};
		run->work_ns += kept->is_wait ? 0 : (double)op->self_ns;
		if (run->ops.count > SLICED_OPS)
			continue;
		kept->slices = xcalloc(1, sizeof(*kept->slices));
		*(struct run_op **)table_put(&reader->places, &own) = kept;
		if (kept->is_step && kept->finished &&
		    (!run->main_step || kept->key.name == step)) {
			run->main_step = kept;
			reader->main_key = own;
		}
	}
	/* Many threads that do little must not make everything else look small. */
	run->work_ns = fmin(run->work_ns, (double)summary->duration_ns);
}

static bool lost_spans(const struct summary *summary)
{
	static const char *const spanless[] = { CAT_SCHED, "samples", CAT_COUNTERS, CAT_NET,
						CAT_PCIE,  CAT_IO,    CAT_NVML };

	vec_for_each(source, &summary->info->sources) {
		bool matters = source->lost != 0;

		for (size_t i = 0; i < ARRAY_SIZE(spanless); i++)
			matters &= strcmp(timeline_text(summary->timeline, source->name),
					  spanless[i]) != 0;
		if (matters)
			return true;
	}
	return false;
}

static bool is_main_step(const struct reader *reader, const struct event *span)
{
	return span->is_step && span->name == reader->main_key.name &&
	       span->category == reader->main_key.category;
}

static void note_start(struct reader *reader, const struct event *span)
{
	if (span->unfinished || !is_main_step(reader, span))
		return;
	reader->first_start = MIN(reader->first_start, span->start);
	reader->last_start = MAX(reader->last_start, span->start);
	reader->last_end = MAX(reader->last_end, span->start + span->duration);
	if (reader->steps++ % reader->stride)
		return;
	if (reader->starts.count == KEPT_STARTS) {
		reader->starts.count /= 2;
		reader->stride *= 2;
		for (size_t i = 0; i < reader->starts.count; i++)
			reader->starts.items[i] = reader->starts.items[2 * i];
	}
	vec_push(&reader->starts, span->start);
}

static int ascending(const void *a, const void *b)
{
	return COMPARE(*(const uint64_t *)a, *(const uint64_t *)b);
}

/* Each slice begins with a step, and all have about as many. */
static void set_bounds(struct reader *reader)
{
	vec_sort(&reader->starts, ascending);
	for (size_t i = 0; reader->starts.count && i < SLICES; i++)
		reader->bounds[i] = reader->starts.items[i * reader->starts.count / SLICES];
	reader->bounds[0] = reader->first_start;
}

static void close_calls(struct reader *reader, uint64_t now)
{
	while (reader->open.count && reader->open.items[reader->open.count - 1].end <= now) {
		const struct running_call *call = &reader->open.items[--reader->open.count];
		struct sleep_time at_end = sleeps_until(&reader->sleeps, call->end);
		struct sleep_time *sum = &call->op->slices->asleep;
		double queued_ns = (double)(at_end.queued_ns - call->at_start.queued_ns);

		if (!call->by_call)
			continue;
		add_saturating(&sum->idle_ns, at_end.idle_ns - call->at_start.idle_ns);
		add_saturating(&sum->on_call_ns, at_end.on_call_ns - call->at_start.on_call_ns);
		call->by_call->queued_ns += queued_ns;
		if (call->by_step)
			call->by_step->queued_ns += queued_ns;
	}
}

static struct slice *add_to_slice(struct slice *slice, const struct event *span)
{
	slice->ns += (double)span->duration;
	slice->count++;
	return slice;
}

/* What an evaluation step calls is no part of a training step's time. */
static struct slice *add_by_step(struct reader *reader, struct run_op *op, const struct event *span)
{
	uint64_t time = span->link && !span->link->is_call ? span->link->launched : span->start;
	size_t index = SLICES - 1;

	if (time < reader->first_start || time > reader->last_end ||
	    (time < reader->other_until && time >= reader->main_until))
		return NULL;
	op->slices->runs_between |= reader->main_until && time >= reader->main_until &&
				    time < reader->last_start && !is_main_step(reader, span);
	if (time >= reader->last_start)
		return add_to_slice(&op->slices->last_step, span);
	while (time < reader->bounds[index])
		index--;
	return add_to_slice(&op->slices->by_step.at[index], span);
}

static void add_call(struct reader *reader, struct running_call *call, const struct event *span)
{
	struct run_op *op = call->op;
	struct op_slices *slices = op->slices;

	if (span->unfinished) {
		op->longest_unfinished_ns = MAX(op->longest_unfinished_ns, span->duration);
		return;
	}

	size_t index = MIN(slices->seen * SLICES / MAX(op->finished, 1), SLICES - 1);

	slices->seen++;
	if (reader->nests && slices->counted_track == reader->track &&
	    span->start < slices->counted_until)
		return;
	slices->counted_track = reader->track;
	slices->counted_until = span->start + span->duration;
	call->by_call = add_to_slice(&slices->by_call.at[index], span);
	call->by_step = add_by_step(reader, op, span);
}

static bool covers_most_steps(const struct reader *reader, const struct event *span)
{
	uint64_t length = reader->last_end - reader->first_start;
	uint64_t from = MAX(span->start, reader->first_start);
	uint64_t until = MIN(span->start + span->duration, reader->last_end);

	return reader->steps > 1 && until > from && until - from > length - length / 10;
}

static void add_span(struct reader *reader, const struct event *span)
{
	struct op_key key = { span->name, span->category, reader->on_gpu };
	struct run_op **found = table_get(&reader->places, &key);
	uint64_t end = span->start + span->duration;

	if (!found)
		return;

	struct run_op *op = *found;

	close_calls(reader, span->start);
	if (is_main_step(reader, span)) {
		/* A span that wraps one step each time is as comparable as the step. */
		vec_for_each(outer, &reader->open)
			outer->op->lasts_as_run |= outer->start < reader->main_until;
		reader->main_until = MAX(reader->main_until, end);
		reader->run->last_steps += !span->unfinished && end > reader->last_start;
	} else if (span->is_step && reader->nests) {
		reader->other_until = MAX(reader->other_until, end);
	}
	op->lasts_as_run |= covers_most_steps(reader, span);
	/* Slow requests to a disk are the other side of a wait. */
	op->is_wait |= !reader->nests && span->category == reader->block_category;

	struct running_call call = { op, span->start, end };

	add_call(reader, &call, span);
	if (reader->nests && span->lane == 0) {
		call.at_start = sleeps_until(&reader->sleeps, span->start);
		vec_push(&reader->open, call);
	}
}

static int read_spans(struct reader *reader, void (*add)(struct reader *, const struct event *),
		      struct error *error)
{
	int failure = 0;

	for (track_id id = 0; !failure && id < timeline_track_count(reader->timeline); id++) {
		const struct track *track = timeline_track_at(reader->timeline, id);
		const track_id *states = NULL;

		if (!track_has_ops(track))
			continue;
		if (track->kind == TRACK_THREAD)
			states = table_get(&reader->states, (uint32_t[]){ track->pid, track->tid });
		reader->track = id;
		reader->nests = track_nests(track);
		reader->on_gpu = track_is_gpu(track);
		reader->main_until = reader->other_until = 0;
		sleeps_open(&reader->sleeps, reader->timeline, states);

		struct timeline_cursor *cursor = timeline_cursor_open(reader->timeline, id);

		for (const struct event *event; (event = timeline_cursor_next(cursor));)
			if (event->kind == EVENT_SPAN)
				add(reader, event);
		close_calls(reader, UINT64_MAX);
		failure = timeline_cursor_close(cursor, error);
		failure = sleeps_close(&reader->sleeps, error) ?: failure;
	}
	return failure;
}

static void find_states(struct reader *reader)
{
	for (track_id id = 0; id < timeline_track_count(reader->timeline); id++) {
		const struct track *track = timeline_track_at(reader->timeline, id);

		if (track->kind == TRACK_THREAD_STATE)
			*(track_id *)table_put(&reader->states,
					       (uint32_t[]){ track->pid, track->tid }) = id;
	}
}

/* N steps have N - 1 gaps, so what runs in the gaps is counted without the last step. */
static void add_last_step(struct measured_run *run)
{
	vec_for_each(op, &run->ops) {
		if (!op->slices || op->slices->runs_between)
			continue;

		struct slice *last = &op->slices->by_step.at[SLICES - 1];

		last->ns += op->slices->last_step.ns;
		last->count += op->slices->last_step.count;
		last->queued_ns += op->slices->last_step.queued_ns;
	}
}

int run_read(struct measured_run *run, const char *path, struct timeline *timeline,
	     struct names *names, name_id step, struct error *error)
{
	struct reader reader = {
		.run = run,
		.timeline = timeline,
		.places = TABLE_OF(struct op_key, struct run_op *),
		.states = TABLE_OF(uint32_t[2], track_id),
		.block_category = timeline_intern(timeline, CAT_BLOCK),
		.stride = 1,
		.first_start = UINT64_MAX,
	};
	struct summary summary;
	int failure = summary_compute(&summary, timeline, error);

	*run = (struct measured_run){ .step_origin = summary.info->step_origin };
	if (!failure) {
		input_describe(&run->input, path, &summary);
		list_ops(&reader, &summary, names, step);
		run->step_span = share_name(names, timeline, summary.info->step_name);
		run->lost_spans = lost_spans(&summary);
	}
	summary_free(&summary);
	if (!failure && run->main_step)
		failure = read_spans(&reader, note_start, error);
	set_bounds(&reader);
	find_states(&reader);
	run->has_states = reader.states.count && !run->input.lost;
	failure = failure ?: read_spans(&reader, add_span, error);
	add_last_step(run);
	table_free(&reader.places);
	table_free(&reader.states);
	vec_free(&reader.starts);
	vec_free(&reader.open);
	return failure;
}

void run_free(struct measured_run *run)
{
	input_free(&run->input);
	vec_for_each(op, &run->ops)
		free(op->slices);
	vec_free(&run->ops);
}

struct slices run_op_slices(const struct measured_run *run, const struct run_op *op, bool per_step)
{
	if (!op)
		return (struct slices){ 0 };
	if (!op->slices)
		return (struct slices){ { { (double)op->finished_ns, (double)op->finished } } };
	if (!per_step)
		return op->slices->by_call;

	struct slices slices = op->slices->by_step;

	for (size_t i = 0; i < SLICES; i++)
		slices.at[i].count = run->main_step->slices->by_step.at[i].count;
	if (op->slices->runs_between)
		slices.at[SLICES - 1].count =
			fmax(slices.at[SLICES - 1].count - (double)run->last_steps, 0);
	return slices;
}
