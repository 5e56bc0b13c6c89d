/*
 * Copies the events. A thread's spans are matched one by one, in twins.c. Of any other track, such
 * as a thread's states or a counter, two inputs have other pieces of the same truth, so the later
 * fills only the time that the earlier ones do not cover.
 */
#include <math.h>
#include <sys/param.h>

#include "base/units.h"
#include "timeline/copy/state.h"
#include "timeline/ranks.h"
#include "timeline/series.h"
#include "timeline/vocabulary.h"

#define MOST_CPUS 65536

enum arg_role {
	ROLE_PLAIN,
	ROLE_PID,
	ROLE_TID,
	ROLE_CPU,
	ROLE_STACK,
	ROLE_CORRELATION,
	ROLE_FROM_LINK,
};

static const struct {
	const char *key;
	enum arg_role role;
} arg_roles[] = {
	{ KEY_PID, ROLE_PID },
	{ KEY_TID, ROLE_TID },
	{ KEY_WAKER_TID, ROLE_TID },
	{ KEY_PREEMPTER_TID, ROLE_TID },
	{ KEY_HOLDER_TID, ROLE_TID },
	{ KEY_WAITS_FOR, ROLE_TID },
	{ "began_on_tid", ROLE_TID },
	{ "by_tid", ROLE_TID },
	{ KEY_CPU, ROLE_CPU },
	{ KEY_WAKER_CPU, ROLE_CPU },
	{ KEY_STACK, ROLE_STACK },
	{ KEY_CORRELATION, ROLE_CORRELATION },
	{ KEY_SCOPE, ROLE_FROM_LINK },
	{ KEY_STEP_NUM, ROLE_FROM_LINK },
	{ KEY_STEP_GUESSED, ROLE_FROM_LINK },
	{ KEY_BEFORE_LAUNCH_NS, ROLE_FROM_LINK },
};

struct events {
	struct copying *copying;
	VEC(uint8_t) roles; /* by the input's own name */
	/* By the input's own track: one more than the merged one, once it is needed. */
	VEC(track_id) tracks;
	struct table covers; /* as copier.covered, but this input's, with one stretch each */
	name_id key_pid, key_tid;
	bool has_added_steps;
	struct whole_event whole;
};

static uint32_t copy_cpu(struct copying *copying, uint64_t own)
{
	const struct host *host = other_host(copying);
	uint32_t cpu = (uint32_t)MIN(own, MOST_CPUS) + (host ? host->first_cpu : 0);

	copying->copier->cpu_count = MAX(copying->copier->cpu_count, cpu + 1);
	return cpu;
}

static struct track merged_track(struct copying *copying, const struct track *own)
{
	struct track track = *own;

	track.pid = copy_pid(copying, own->pid);
	track.tid = own->tid ? copy_tid(copying, own->pid, own->tid) : 0;
	track.name = own->pid == HOST_PID || track_is_gpu(own) ? copy_host_name(copying, own->name)
							       : copy_name(copying, own->name);
	if (own->kind == TRACK_CPU)
		track.index = copy_cpu(copying, own->index);
	return track;
}

static track_id track_of(struct events *events, track_id own)
{
	struct copying *copying = events->copying;
	track_id *known = &events->tracks.items[own];

	if (!*known) {
		*known = 1 + timeline_track(
				     copying->into,
				     merged_track(copying, timeline_track_at(copying->from, own)));
		if (kept_has_track(copying->from, own))
			kept_mark_track(copying->into, *known - 1);
		if (timeline_track_at(copying->from, own)->pid == HOST_PID)
			track_set_host(copying->into, *known - 1, own_host_name(copying));
	}
	return *known - 1;
}

static uint64_t copy_correlation(struct copying *copying, uint32_t own_pid, uint64_t correlation)
{
	const struct process_copy *process = table_get(&copying->processes, &own_pid);

	if (!process)
		return correlation;

	struct member *member = table_get(&copying->copier->members, &process->pid);

	correlation += process->correlation_base;
	member->highest_correlation = MAX(member->highest_correlation, correlation);
	return correlation;
}

/* A program's own argument may have any key, so most are changed only where ebprof gives them. */
static void copy_number(struct events *events, const struct track *own, const struct event *event,
			enum arg_role role, struct arg *arg)
{
	struct copying *copying = events->copying;
	bool is_ours = event->is_wait || own->kind == TRACK_THREAD_STATE ||
		       own->kind == TRACK_CPU || own->kind == TRACK_SAMPLES;

	if (role == ROLE_CORRELATION)
		arg->u = copy_correlation(copying, own->pid, arg->u);
	else if (role == ROLE_PID && is_ours)
		arg->u = copy_pid(copying, (uint32_t)arg->u);
	else if (role == ROLE_TID && is_ours)
		arg->u = copy_tid(copying, 0, (uint32_t)arg->u);
	else if (role == ROLE_CPU && is_ours)
		arg->u = copy_cpu(copying, arg->u);
	else if (role == ROLE_STACK && own->kind == TRACK_SAMPLES)
		arg->u = arg->u < copying->stacks.count ? copying->stacks.items[arg->u]
							: STACK_EMPTY;
}

/* Valid until the next call. */
static struct event *translate(struct events *events, const struct track *own,
			       const struct event *event)
{
	struct copying *copying = events->copying;
	struct event *copy = &events->whole.event;

	*copy = *event;
	copy->name = copy_name(copying, event->name);
	copy->category = copy_name(copying, event->category);
	copy->start = copy_time(copying, event->start);
	copy->duration = copy_time(copying, event->start + event->duration) - copy->start;
	copy->is_merged = false;
	copy->link = NULL;
	copy->args = events->whole.args;
	copy->arg_count = 0;
	for (uint32_t i = 0; i < event->arg_count; i++) {
		struct arg arg = event->args[i];
		enum arg_role role =
			arg.key < events->roles.count ? events->roles.items[arg.key] : 0;

		if (role == ROLE_FROM_LINK && event->link && !event->link->is_call)
			continue;
		if (role && (arg.type == ARG_UINT || arg.type == ARG_INT))
			copy_number(events, own, event, role, &arg);
		arg.key = copy_name(copying, arg.key);
		events->whole.args[copy->arg_count++] = arg;
	}
	return copy;
}

static bool is_added_step(const struct events *events, const struct event *own)
{
	return events->has_added_steps && own->kind == EVENT_SPAN &&
	       own->category == events->copying->from->step_rule.step_category;
}

static void add_unless_twin(void *context, track_id own, const struct event *event, enum twin twin,
			    uint32_t tid)
{
	struct events *events = context;
	struct copying *copying = events->copying;
	const struct track *track = timeline_track_at(copying->from, own);
	struct timeline *into = copying->into;

	if (is_added_step(events, event))
		return;
	if (!twin) {
		outer_first_add(&copying->held, track_of(events, own),
				translate(events, track, event));
		return;
	}
	copying->twins++;
	/* The probes saw the call, and only this input knows which work it started. */
	if (twin == TWIN_WITHOUT_CORRELATION && tid && event->link) {
		struct event *echo = translate(events, track, event);
		struct track thread = { TRACK_THREAD, copy_pid(copying, track->pid), tid };

		echo->category = into->gpu.echo_category;
		timeline_add(into, timeline_track(into, thread), echo);
	}
}

/* All of a process's GPU work is one subject, since inputs name GPUs differently. */
static struct track subject_of(struct track merged, bool is_kept)
{
	return track_is_gpu(&merged) && !is_kept ? (struct track){ TRACK_DEVICE, merged.pid }
						 : merged;
}

/* A CPU's track repeats the states of its threads. */
static const stretch_list *covered_of_thread(struct events *events, const struct event *own)
{
	struct copying *copying = events->copying;
	uint64_t pid = 0, tid = 0;

	event_number(own, events->key_pid, &pid);
	event_number(own, events->key_tid, &tid);
	return table_get(&copying->copier->covered,
			 &(struct track){ TRACK_THREAD_STATE, copy_pid(copying, (uint32_t)pid),
					  copy_tid(copying, 0, (uint32_t)tid) });
}

static const struct stretch *cover_of(const stretch_list *covered, uint64_t from, uint64_t to)
{
	const struct stretch *first = NULL;

	for (size_t i = 0; covered && i < covered->count; i++)
		if (covered->items[i].from < to && from < covered->items[i].to &&
		    (!first || covered->items[i].from < first->from))
			first = &covered->items[i];
	return first;
}

/* Adds the pieces of a state that are not covered. */
static void add_state(struct events *events, track_id track, struct event *state,
		      const stretch_list *covered)
{
	uint64_t end = state->start + state->duration;
	bool added = false;

	for (const struct stretch *cover; state->start < end;
	     state->start = cover ? cover->to : end) {
		cover = cover_of(covered, state->start, end);
		if (cover && cover->from <= state->start)
			continue;
		state->duration = (cover ? cover->from : end) - state->start;
		timeline_add(events->copying->into, track, state);
		added = true;
	}
	events->copying->twins += !added;
}

static void copy_series(struct copying *copying, const struct series *own, track_id track,
			double left_out)
{
	struct series *series = table_get(&copying->into->series, &track);

	if (!series) {
		series = table_put(&copying->into->series, &track);
		*series = (struct series){ own->kind, copy_name(copying, own->category),
					   copy_name(copying, own->unit),
					   copy_name(copying, own->graph_unit), .has_total = true };
	}
	series->scaled |= own->scaled;
	series->has_total &= own->has_total;
	series->total +=
		MAX(own->total - left_out / (own->kind == SERIES_SHARE ? 100 : NS_PER_S), 0);
	series->until = MAX(series->until, own->until ? copy_time(copying, own->until) : 0);
}

static void note_cover(struct events *events, const struct track *subject, uint64_t from,
		       uint64_t to)
{
	struct stretch *cover = table_put(&events->covers, subject);

	*cover = (struct stretch){ cover->to ? MIN(cover->from, from) : from, MAX(cover->to, to) };
}

static int copy_track(struct events *events, track_id id, struct error *error)
{
	struct copying *copying = events->copying;
	const struct track *own = timeline_track_at(copying->from, id);
	const struct series *series = series_of(copying->from, id);
	track_id track = track_of(events, id);
	struct track subject =
		subject_of(*timeline_track_at(copying->into, track),
			   kept_has_track(copying->from, id) && own->kind != TRACK_DEVICE);
	bool has_cover = own->kind != TRACK_THREAD && own->kind != TRACK_LOSSES &&
			 own->kind != TRACK_CPU &&
			 (own->kind != TRACK_ASYNC || own->pid == HOST_PID);
	bool has_states = own->kind == TRACK_THREAD_STATE || own->kind == TRACK_CPU;
	const stretch_list *covered = table_get(&copying->copier->covered, &subject);
	struct timeline_cursor *cursor = timeline_cursor_open(copying->from, id);
	struct stretch seen = { UINT64_MAX };
	struct event dropped = { .value = NAN };
	double left_out = 0;

	for (const struct event *event; (event = timeline_cursor_next(cursor));) {
		struct event *copy = translate(events, own, event);
		/* Work on other streams goes on beside a long kernel, so only its start counts. */
		uint64_t end = copy->start + (has_states ? MAX(copy->duration, 1) : 1);

		if (isfinite(dropped.value))
			left_out += dropped.value * (double)(copy->start - dropped.start);
		dropped.value = NAN;
		if (own->kind == TRACK_CPU)
			covered = covered_of_thread(events, event);
		seen = (struct stretch){ MIN(seen.from, copy->start), MAX(seen.to, end) };
		if (!cover_of(covered, copy->start, end)) {
			if (!is_added_step(events, event))
				outer_first_add(&copying->held, track, copy);
		} else if (has_states) {
			add_state(events, track, copy, covered);
		} else {
			dropped = *copy;
			copying->twins++;
		}
	}
	if (series) {
		seen.to = MAX(seen.to, copy_time(copying, series->until));
		if (isfinite(dropped.value))
			left_out += dropped.value * (double)(seen.to - dropped.start);
		copy_series(copying, series, track, left_out);
	}
	if (has_cover && seen.from < seen.to)
		note_cover(events, &subject, seen.from, seen.to);
	return timeline_cursor_close(cursor, error);
}

int copy_events(struct copying *copying, struct twins *twins, struct error *error)
{
	struct timeline *from = copying->from;
	struct events events = { copying, .covers = TABLE_OF(struct track, struct stretch),
				 .key_pid = timeline_intern(from, KEY_PID),
				 .key_tid = timeline_intern(from, KEY_TID),
				 .has_added_steps =
					 from->info.step_origin == STEPS_FROM_CYCLE ||
					 from->info.step_origin == STEPS_FROM_OPTIMIZER };
	const struct stretch *cover;
	struct track subject;

	for (size_t i = 0; i < ARRAY_SIZE(arg_roles); i++) {
		name_id key = timeline_intern(from, arg_roles[i].key);

		while (events.roles.count <= key)
			vec_push(&events.roles, ROLE_PLAIN);
		events.roles.items[key] = arg_roles[i].role;
	}
	while (events.tracks.count < timeline_track_count(from))
		vec_push(&events.tracks, 0);

	int failure = twins_replay(twins, add_unless_twin, &events, error);

	for (track_id id = 0; id < timeline_track_count(from) && !failure; id++)
		if (!twins_are_sought(copying, timeline_track_at(from, id)))
			failure = copy_track(&events, id, error);
	outer_first_finish(&copying->held);
	for (size_t at = 0; (cover = table_next(&events.covers, &at, &subject));) {
		stretch_list *covered = table_put(&copying->copier->covered, &subject);

		vec_push(covered, *cover);
	}
	table_free(&events.covers);
	vec_free(&events.roles);
	vec_free(&events.tracks);
	return failure;
}
