#include "exporters/pstats/profile.h"

#include <sys/param.h>

#include "timeline/stacks.h"
#include "timeline/vocabulary.h"

struct call {
	struct function function;
	uint64_t count, duration, end;
	uint64_t in_callees;
};

struct sampled {
	uint64_t count, weight;
};

struct gathering {
	struct profile *profile;
	struct timeline *timeline;
	VEC(struct call) stack;
	struct table sampled; /* by stack_id */
	name_id python, on_cpu, file, line, stack_key, weight;
};

static void open_cost(struct cost *cost, const struct call *call)
{
	cost->calls += call->count;
	if (!cost->open++) {
		cost->outermost_calls += call->count;
		cost->total_ns += call->duration;
	}
}

static void close_cost(struct cost *cost, const struct call *call)
{
	cost->open--;
	cost->own_ns += call->duration - MIN(call->in_callees, call->duration);
}

/* Of the innermost call, and of its edge if it has a caller. */
static void account(struct gathering *self, void (*add)(struct cost *, const struct call *))
{
	const struct call *call = &self->stack.items[self->stack.count - 1];

	add(table_put(&self->profile->functions, &call->function), call);
	if (self->stack.count > 1)
		add(table_put(&self->profile->edges,
			      &(struct edge){ call->function, call[-1].function }),
		    call);
}

static void enter(struct gathering *self, struct call call)
{
	if (self->stack.count)
		self->stack.items[self->stack.count - 1].in_callees += call.duration;
	vec_push(&self->stack, call);
	account(self, open_cost);
}

/* Leaves the calls that end before `time`. */
static void leave_until(struct gathering *self, uint64_t time)
{
	for (; self->stack.count && self->stack.items[self->stack.count - 1].end < time;
	     self->stack.count--)
		account(self, close_cost);
}

static struct function function_of(struct timeline *timeline, name_id name, name_id file,
				   uint64_t line)
{
	const char *dot = file ? strrchr(timeline_text(timeline, name), '.') : NULL;

	return (struct function){ file, MIN(line, INT32_MAX),
				  dot ? timeline_intern(timeline, dot + 1) : name };
}

/* Lanes and depths are no guide here: they also reflect the thread's other spans. */
static void add_call(struct gathering *self, const struct event *event)
{
	const struct arg *file = event_arg(event, self->file);
	uint64_t line = 0, end = event->start + event->duration;
	name_id path =
		file && file->type == ARG_TEXT
			? timeline_intern_bytes(self->timeline, file->text.bytes, file->text.length)
			: 0;

	event_number(event, self->line, &line);
	leave_until(self, end);
	enter(self, (struct call){ function_of(self->timeline, event->name, path, line), 1,
				   event->duration, end });
}

static void add_event(struct gathering *self, const struct event *event)
{
	uint64_t stack, weight;

	if (event->kind == EVENT_SPAN && event->category == self->python && !event->is_wait) {
		add_call(self, event);
	} else if (event->name == self->on_cpu && event_number(event, self->stack_key, &stack) &&
		   stack < stack_count(self->timeline) &&
		   event_number(event, self->weight, &weight)) {
		struct sampled *sampled = table_put(&self->sampled, &(stack_id){ stack });

		sampled->count++;
		sampled->weight += weight;
	}
}

static int read_tracks(struct gathering *self, enum track_kind kind, struct error *error)
{
	int failure = 0;

	for (track_id id = 0; !failure && id < timeline_track_count(self->timeline); id++) {
		if (timeline_track_at(self->timeline, id)->kind != kind)
			continue;

		struct timeline_cursor *cursor = timeline_cursor_open(self->timeline, id);

		for (const struct event *event; (event = timeline_cursor_next(cursor));)
			add_event(self, event);
		leave_until(self, UINT64_MAX);
		failure = timeline_cursor_close(cursor, error);
	}
	return failure;
}

static void add_sampled_stack(struct gathering *self, stack_id id, const struct sampled *sampled)
{
	VEC(struct function) path = { 0 };

	for (; id != STACK_EMPTY; id = stack_at(self->timeline, id).caller) {
		const struct stack_frame *frame =
			stack_frame_at(self->timeline, stack_at(self->timeline, id).frame);

		if (frame->kind == FRAME_PYTHON)
			vec_push(&path, function_of(self->timeline, frame->function, frame->file,
						    frame->first_line));
	}
	self->profile->samples += path.count ? sampled->count : 0;
	while (path.count)
		enter(self,
		      (struct call){ path.items[--path.count], sampled->count, sampled->weight });
	leave_until(self, UINT64_MAX);
	vec_free(&path);
}

int profile_gather(struct profile *profile, struct timeline *timeline, struct error *error)
{
	struct gathering self = {
		.profile = profile,
		.timeline = timeline,
		.sampled = TABLE_OF(stack_id, struct sampled),
		.python = timeline_intern(timeline, CAT_PYTHON),
		.on_cpu = timeline_intern(timeline, SAMPLE_ON_CPU),
		.file = timeline_intern(timeline, KEY_FILE),
		.line = timeline_intern(timeline, KEY_LINE),
		.stack_key = timeline_intern(timeline, KEY_STACK),
		.weight = timeline_intern(timeline, KEY_WEIGHT_NS),
	};
	const struct sampled *sampled;
	stack_id stack;

	*profile = (struct profile){ TABLE_OF(struct function, struct cost),
				     TABLE_OF(struct edge, struct cost) };

	int failure = read_tracks(&self, TRACK_THREAD, error);

	if (!failure && !profile->functions.count) {
		failure = read_tracks(&self, TRACK_SAMPLES, error);
		for (size_t at = 0; (sampled = table_next(&self.sampled, &at, &stack));)
			add_sampled_stack(&self, stack, sampled);
	}
	table_free(&self.sampled);
	vec_free(&self.stack);
	return failure;
}

void profile_free(struct profile *profile)
{
	table_free(&profile->functions);
	table_free(&profile->edges);
}
