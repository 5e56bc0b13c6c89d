/*
 * Finds the spans and the step around each launch. It goes by the middle of the call, which is
 * within them even where an echo's clock is a little off.
 */
#include "timeline/internal.h"
#include "timeline/vocabulary.h"

#define MOST_PATHS (1 << 18)

struct open_span {
	uint64_t end, duration;
	name_id name, category;
	uint32_t path; /* as it was for the last launch, or 0 */
};

struct open_step {
	uint64_t id;
	struct host_step step;
};

struct attribution {
	struct timeline *timeline;
	uint32_t pid;
	name_id step_category, key_step_num;

	/* Of the thread that is being read. */
	track_id thread;
	bool has_own_steps;
	VEC(struct open_span) open;
	struct sorter_reader steps;
	struct host_step step;
	uint64_t step_id;
	struct open_step last, second_last; /* by end, of the steps that have begun */
};

bool gpu_category_is_call(const char *category)
{
	return strcmp(category, CAT_GPU_RUNTIME) == 0 || strcmp(category, CAT_GPU_DRIVER) == 0 ||
	       strcmp(category, CAT_COLLECTIVE) == 0 || strcmp(category, CAT_TRANSFER) == 0;
}

static uint32_t extend_path(struct attribution *state, uint32_t parent, name_id name,
			    name_id category)
{
	struct gpu_linking *linking = &state->timeline->gpu;
	uint32_t key[] = { parent, name, category }, id = (uint32_t)linking->paths.count + 1;
	const uint32_t *known = table_get(&linking->path_ids, key);

	if (known)
		return *known;
	if (id > MOST_PATHS)
		return parent;
	if (id == MOST_PATHS)
		timeline_warn(state->timeline,
			      "GPU work was launched under too many different names, so some is "
			      "put down to an outer scope; keep numbers out of scopes' names");

	uint32_t outer_scope = parent ? gpu_path_at(state->timeline, parent)->scope : 0;

	vec_push(&linking->paths,
		 (struct gpu_path){ parent, name, category,
				    gpu_category_is_call(timeline_text(state->timeline, category))
					    ? outer_scope
					    : id });
	return *(uint32_t *)table_put(&linking->path_ids, key) = id;
}

static int collect_steps(struct attribution *state, track_id id, bool *found, struct error *error)
{
	struct timeline_cursor *cursor = timeline_cursor_open(state->timeline, id);
	bool nests = track_nests(timeline_track_at(state->timeline, id));
	struct host_step step = { id };

	for (const struct event *span; (span = timeline_cursor_next(cursor));) {
		if (!span->is_step || (nests && span->start < step.end))
			continue;
		step = (struct host_step){ id, span->start + span->duration, span->name,
					   *found ? step.number + 1 : 0, span->unfinished };
		event_number(span, state->key_step_num, &step.number);
		sorter_put(&state->timeline->gpu.sorter, (struct queue){ QUEUE_STEPS, state->pid },
			   span->start, &step, sizeof(step), NULL);
		*found = true;
	}
	return timeline_cursor_close(cursor, error);
}

/* A thread with no steps, such as PyTorch's for backward, is in its process's, if there is just
 * one. */
static const struct open_step *step_at(struct attribution *state, uint64_t time)
{
	for (; state->steps.valid && state->steps.key <= time; sorter_next(&state->steps)) {
		struct open_step next = { ++state->step_id, state->step };

		if (state->has_own_steps && next.step.track != state->thread)
			continue;
		if (next.step.end > state->last.step.end) {
			state->second_last = state->last;
			state->last = next;
		} else if (next.step.end > state->second_last.step.end) {
			state->second_last = next;
		}
	}
	return state->last.step.end > time && state->second_last.step.end <= time ? &state->last
										  : NULL;
}

static void open_span(struct attribution *state, const struct event *span)
{
	if (span->kind != EVENT_SPAN || span->is_wait)
		return;
	while (state->open.count && state->open.items[state->open.count - 1].end <= span->start)
		state->open.count--;
	if (state->open.count < LANE_MAX_DEPTH)
		vec_push(&state->open,
			 (struct open_span){ span->start + span->duration, span->duration,
					     span->name, span->category });
}

static void attribute(struct attribution *state, struct launch *launch, uint64_t time)
{
	const struct open_step *step = step_at(state, time);
	uint32_t path = 0;

	if (step) {
		launch->step = step->id;
		launch->step_number = step->step.number;
		launch->step_guessed = !state->has_own_steps;
		if (launch->step_guessed)
			path = extend_path(state, 0, (name_id)step->step.name,
					   state->step_category);
	}
	vec_for_each(span, &state->open) {
		/* A shorter one is within the call. */
		if (span->end <= time || span->duration < launch->duration)
			continue;
		if (!span->path || gpu_path_at(state->timeline, span->path)->parent != path)
			span->path = extend_path(state, path, span->name, span->category);
		path = span->path;
	}
	launch->path = path;
}

static int attribute_thread(struct attribution *state, struct error *error)
{
	struct gpu_linking *linking = &state->timeline->gpu;
	struct timeline_cursor *cursor = timeline_cursor_open(state->timeline, state->thread);
	const struct event *span = timeline_cursor_next(cursor);
	struct sorter_reader launches;
	struct launch launch;

	state->open.count = 0;
	state->step_id = linking->steps;
	state->last = state->second_last = (struct open_step){ 0 };
	sorter_open(&state->steps, &linking->sorter, (struct queue){ QUEUE_STEPS, state->pid },
		    &state->step, sizeof(state->step));
	sorter_open(&launches, &linking->sorter,
		    (struct queue){ QUEUE_THREAD_LAUNCHES, state->thread }, &launch,
		    sizeof(launch));
	for (; launches.valid; sorter_next(&launches)) {
		for (; span && span->start <= launches.key; span = timeline_cursor_next(cursor))
			open_span(state, span);
		attribute(state, &launch, launches.key);
		sorter_put(&linking->sorter, (struct queue){ QUEUE_LAUNCHES, state->pid },
			   launch.correlation, &launch, sizeof(launch), NULL);
	}
	sorter_close(&launches);
	sorter_close(&state->steps);
	return timeline_cursor_close(cursor, error);
}

int gpu_attribute(struct timeline *timeline, uint32_t pid, const process_tracks *tracks,
		  struct error *error)
{
	struct attribution state = {
		.timeline = timeline,
		.pid = pid,
		.step_category = timeline_intern(timeline, CAT_STEP),
		.key_step_num = timeline_intern(timeline, KEY_STEP_NUM),
	};
	bool *has_steps = xcalloc(tracks->count, sizeof(bool));
	int failure = 0;

	for (size_t i = 0; i < tracks->count && !failure; i++)
		if (track_can_have_steps(timeline_track_at(timeline, tracks->items[i])))
			failure = collect_steps(&state, tracks->items[i], &has_steps[i], error);
	for (size_t i = 0; i < tracks->count && !failure; i++) {
		state.thread = tracks->items[i];
		state.has_own_steps = has_steps[i];
		if (sorter_has(&timeline->gpu.sorter,
			       (struct queue){ QUEUE_THREAD_LAUNCHES, state.thread }))
			failure = attribute_thread(&state, error);
	}
	vec_free(&state.open);
	free(has_steps);
	return failure;
}
