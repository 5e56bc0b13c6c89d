#include "timeline/repetition.h"

#include <stdlib.h>
#include <sys/param.h>

#include "base/strings.h"
#include "timeline/collectives.h"
#include "timeline/internal.h"
#include "timeline/vocabulary.h"

#define LEAST_REPEATS 3
/* Fewer of ATen's operators, such as a convolution, a norm and an activation, are a layer. */
#define LEAST_ATEN_PERIOD 4
/* Of each thread. A capture can have a thousand times more, and they would tell nothing new. */
#define EVENTS_SURVEYED 500000
#define OPTIMIZER_PREFIX "Optimizer.step#"
#define ATEN_PREFIX "aten::"
/* PyTorch's threads that feed a loop. With several workers, a batch takes several steps. */
#define LOADER_PREFIX "pt_data_"
#define JITTED_PREFIX "PjitFunction("
#define CYCLE_NAME "step"

/* Reads the outermost spans of a thread that could be a step or a part of one. */
struct outermost {
	struct timeline_cursor *cursor;
	name_id passed_over[4];
	uint64_t longest, busy_until, events;
	const struct timeline *timeline;
};

/* How one name recurs among those. A period is a number of spans. */
struct recurrence {
	name_id name, category;
	uint64_t count, total_ns, pauses_ns, first_start, last_end;
	uint64_t last_place, last_period, run; /* a run counts equal periods in a row */
	uint64_t repeated_period, longest_run;
};

struct thread_pattern {
	struct table names; /* a name_id to its struct recurrence */
	uint64_t spans, total_ns, first_start, last_end;
	bool has_operators, is_cut;
};

struct choice {
	enum step_origin origin;
	name_id name;
	uint64_t period; /* of a cycle */
	const struct timeline_process *process;
	bool on_main_thread;
	uint64_t total_ns, stretch_ns;
};

static struct outermost outermost_open(struct timeline *timeline, track_id thread)
{
	const struct timeline_info *info = timeline_info(timeline);

	/* A loop repeats its calls to a GPU and its time.sleep too, and they may take longest. */
	return (struct outermost){
		timeline_cursor_open(timeline, thread),
		{ timeline_intern(timeline, CAT_PYTHON), timeline_intern(timeline, CAT_GPU_RUNTIME),
		  timeline_intern(timeline, CAT_GPU_DRIVER),
		  timeline_intern(timeline, CAT_COLLECTIVE) },
		info->end > info->start ? (info->end - info->start) / 2 : UINT64_MAX,
		.timeline = timeline,
	};
}

/* A step that was one collective would leave out what makes a rank late for it. */
static bool is_collective(const struct outermost *reader, const struct event *span)
{
	const char *name = timeline_text(reader->timeline, span->name);

	return (strstr(name, "MPI_") || strncmp(name, "gloo:", 5) == 0) &&
	       may_be_collective(name, timeline_text(reader->timeline, span->category));
}

static const struct event *outermost_next(struct outermost *reader, uint64_t most_events)
{
	for (const struct event *span;
	     reader->events++ < most_events && (span = timeline_cursor_next(reader->cursor));) {
		bool counts = span->kind == EVENT_SPAN && !span->is_wait && !span->unfinished &&
			      span->start >= reader->busy_until &&
			      span->duration <= reader->longest;

		for (size_t i = 0; i < ARRAY_SIZE(reader->passed_over); i++)
			counts = counts && span->category != reader->passed_over[i];
		if (counts && !is_collective(reader, span)) {
			reader->busy_until = span->start + span->duration;
			return span;
		}
	}
	return NULL;
}

static void note_span(struct thread_pattern *pattern, const struct event *span)
{
	struct recurrence *seen = table_put(&pattern->names, &span->name);
	uint64_t period = seen->count ? pattern->spans - seen->last_place : 0;

	seen->run = period == seen->last_period ? seen->run + 1 : 1;
	if (period && seen->run > seen->longest_run) {
		seen->repeated_period = period;
		seen->longest_run = seen->run;
	}
	seen->first_start = seen->count ? seen->first_start : span->start;
	pattern->first_start = pattern->spans ? pattern->first_start : span->start;
	seen->last_end = pattern->last_end = span->start + span->duration;
	seen->name = span->name;
	seen->category = span->category;
	seen->count++;
	seen->total_ns += span->duration;
	seen->last_period = period;
	seen->last_place = pattern->spans++;
	pattern->total_ns += span->duration;
}

static int survey(struct timeline *timeline, track_id thread, struct thread_pattern *pattern,
		  struct error *error)
{
	struct outermost reader = outermost_open(timeline, thread);
	name_id operators = timeline_intern(timeline, CAT_CPU_OP);
	struct event before = { 0 };

	for (const struct event *span; (span = outermost_next(&reader, EVENTS_SURVEYED));) {
		struct recurrence *previous = table_get(&pattern->names, &before.name);

		if (previous)
			previous->pauses_ns += span->start - before.start - before.duration;
		note_span(pattern, span);
		pattern->has_operators |= span->category == operators;
		before = *span;
	}
	pattern->is_cut = reader.events > EVENTS_SURVEYED;
	return timeline_cursor_close(reader.cursor, error);
}

/*
 * Whether it comes after the same number of spans nearly throughout, and most spans lie between two
 * of it. A model's layers repeat too, but the end of each pass breaks their run.
 */
static bool is_regular(const struct recurrence *seen, const struct thread_pattern *pattern)
{
	return 10 * seen->longest_run >= 9 * (seen->count - 1) &&
	       2 * seen->count * seen->repeated_period > pattern->spans;
}

/* Of the spans that come once in a cycle, the last is most likely the one before the pause. */
static bool ends_cycle_better(const struct recurrence *seen, const struct recurrence *best)
{
	if (!best || seen->repeated_period != best->repeated_period)
		return !best || seen->repeated_period > best->repeated_period;
	return seen->pauses_ns > best->pauses_ns;
}

static bool begins_with(const struct timeline *timeline, name_id name, const char *prefix)
{
	return starts_with(timeline_text(timeline, name), prefix);
}

/*
 * A call of a jitted function only queues its work, and JAX's other spans wait for that as often as
 * the program asks for a result. So the length of neither is that of a step.
 */
static struct choice choose_jitted(struct timeline *timeline, const struct thread_pattern *pattern)
{
	const struct recurrence *longest = NULL, *cycle_end = NULL, *seen;

	for (size_t at = 0; (seen = table_next(&pattern->names, &at, NULL));) {
		if (seen->count < LEAST_REPEATS ||
		    !begins_with(timeline, seen->name, JITTED_PREFIX))
			continue;
		if (!longest || seen->total_ns > longest->total_ns)
			longest = seen;
		if (is_regular(seen, pattern) && ends_cycle_better(seen, cycle_end))
			cycle_end = seen;
	}
	seen = cycle_end ?: longest;
	return seen ? (struct choice){ STEPS_FROM_CYCLE, seen->name, seen->repeated_period }
		    : (struct choice){ STEPS_NONE };
}

static struct choice choose(struct timeline *timeline, const struct thread_pattern *pattern)
{
	const struct recurrence *longest = NULL, *optimizer = NULL, *cycle_end = NULL, *seen;
	uint64_t last_optimizer_end = 0;

	for (size_t at = 0; (seen = table_next(&pattern->names, &at, NULL));) {
		bool is_optimizer = begins_with(timeline, seen->name, OPTIMIZER_PREFIX);

		if (is_optimizer)
			last_optimizer_end = MAX(last_optimizer_end, seen->last_end);
		if (seen->count < LEAST_REPEATS)
			continue;
		if (!longest || seen->total_ns > longest->total_ns)
			longest = seen;
		/* Of several optimizers, as in a GAN, the rarest or else the last. */
		if (is_optimizer && (!optimizer || ends_cycle_better(seen, optimizer)))
			optimizer = seen;
		if (is_regular(seen, pattern) && ends_cycle_better(seen, cycle_end))
			cycle_end = seen;
	}
	if (optimizer)
		return (struct choice){ STEPS_FROM_OPTIMIZER, optimizer->name };
	if (!longest)
		return (struct choice){ STEPS_NONE };

	double share = (double)longest->total_ns / (double)pattern->total_ns;
	bool is_operator = longest->category == timeline_intern(timeline, CAT_CPU_OP);
	struct choice jitted = choose_jitted(timeline, pattern);
	bool is_annotation = longest->category == timeline_intern(timeline, CAT_USER_ANNOTATION);

	/*
	 * With so few steps, whatever repeats is a part of one. But an optimizer that comes only
	 * before the annotations was within the one that the recording began in.
	 */
	if (last_optimizer_end && !(is_annotation && last_optimizer_end <= longest->first_start))
		return (struct choice){ STEPS_NONE };
	if (jitted.origin && !(is_annotation && share > 0.5))
		return jitted;
	if (cycle_end && cycle_end->repeated_period < LEAST_ATEN_PERIOD &&
	    begins_with(timeline, cycle_end->name, ATEN_PREFIX))
		cycle_end = NULL;
	/* A model's convolutions may take all its time, and still none of them is a step. */
	if (pattern->has_operators && cycle_end && cycle_end->repeated_period > 1 &&
	    (is_operator || share < 0.9))
		return (struct choice){ STEPS_FROM_CYCLE, cycle_end->name,
					cycle_end->repeated_period };
	if (share > 0.5 && (!is_operator || longest == cycle_end))
		return (struct choice){ STEPS_FROM_SPAN, longest->name };
	return (struct choice){ STEPS_NONE };
}

/* Loaders' threads repeat themselves too, and may well be busier than the one that they feed. */
static bool is_better(const struct choice *choice, const struct choice *best)
{
	bool trains = choice->origin == STEPS_FROM_OPTIMIZER;

	if (!choice->origin || !best->origin)
		return choice->origin;
	if (trains != (best->origin == STEPS_FROM_OPTIMIZER))
		return trains;
	/* A parent is listed before its children. */
	if (choice->process != best->process)
		return choice->process < best->process;
	if (choice->on_main_thread != best->on_main_thread)
		return choice->on_main_thread;
	return choice->total_ns > best->total_ns;
}

/* A pool's thread may repeat something for a moment, as when it reads files at the start. */
static bool is_burst(const struct choice *choice, uint64_t longest_stretch)
{
	return choice->origin == STEPS_FROM_SPAN && !choice->on_main_thread &&
	       choice->stretch_ns < longest_stretch / 10;
}

static bool is_loader(struct timeline *timeline, const struct track *track)
{
	vec_for_each(thread, &timeline_info(timeline)->threads)
		if (thread->pid == track->pid && thread->tid == track->tid)
			return begins_with(timeline, thread->name, LOADER_PREFIX);
	return false;
}

static int add_cycles(struct timeline *timeline, track_id thread, name_id last, struct error *error)
{
	struct outermost reader = outermost_open(timeline, thread);
	VEC(uint64_t) ends = { 0 };

	for (const struct event *span; (span = outermost_next(&reader, UINT64_MAX));)
		if (span->name == last)
			vec_push(&ends, span->start + span->duration);

	int failure = timeline_cursor_close(reader.cursor, error);
	name_id name = timeline_intern(timeline, CYCLE_NAME);

	for (size_t i = 1; i < ends.count; i++) {
		struct arg number = { timeline_intern(timeline, KEY_STEP_NUM), ARG_INT,
				      .u = i - 1 };

		store_add(&timeline->store, thread,
			  &(struct event){ .name = name,
					   .category = timeline->step_rule.step_category,
					   .start = ends.items[i - 1],
					   .duration = ends.items[i] - ends.items[i - 1],
					   .args = &number,
					   .arg_count = 1 });
	}
	vec_free(&ends);
	return failure ?: store_seal(&timeline->store, error);
}

int repetition_find_steps(struct timeline *timeline, struct error *error)
{
	struct timeline_info *info = timeline_info(timeline);
	struct choice best = { STEPS_NONE };
	struct table choices = TABLE_OF(track_id, struct choice);
	const struct choice *own;
	uint64_t longest_stretch = 0;
	track_id thread;
	int failure = 0;

	for (thread = 0; !failure && thread < timeline_track_count(timeline); thread++) {
		const struct track *track = timeline_track_at(timeline, thread);
		struct thread_pattern pattern = { TABLE_OF(name_id, struct recurrence) };

		if (track->kind != TRACK_THREAD)
			continue;
		failure = survey(timeline, thread, &pattern, error);

		struct choice choice = choose(timeline, &pattern);

		if (choice.origin && is_loader(timeline, track))
			choice = (struct choice){ STEPS_NONE };
		choice.process = timeline_process(timeline, track->pid);
		choice.on_main_thread = track->tid == track->pid;
		choice.total_ns = pattern.total_ns;

		const struct recurrence *seen = table_get(&pattern.names, &choice.name);

		choice.stretch_ns =
			seen && !pattern.is_cut ? seen->last_end - seen->first_start : UINT64_MAX;
		longest_stretch = MAX(longest_stretch, pattern.last_end - pattern.first_start);
		*(struct choice *)table_put(&choices, &thread) = choice;
		table_free(&pattern.names);
	}
	for (thread = 0; thread < timeline_track_count(timeline); thread++)
		if ((own = table_get(&choices, &thread)) && !is_burst(own, longest_stretch) &&
		    is_better(own, &best))
			best = *own;
	info->step_origin = best.origin;
	info->step_name = best.name;
	if (best.origin == STEPS_FROM_SPAN)
		step_rule_adopt(&timeline->step_rule, best.name);
	else if (best.origin)
		for (size_t at = 0; !failure && (own = table_next(&choices, &at, &thread));)
			if (own->origin == best.origin && own->period == best.period)
				failure = add_cycles(timeline, thread, own->name, error);
	table_free(&choices);
	return failure;
}
