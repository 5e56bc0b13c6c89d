#include "exporters/chrome_stacks.h"

#include "base/units.h"
#include "timeline/thread_stacks.h"
#include "timeline/vocabulary.h"

#define KEY_IS_SAMPLE "is_sample"
#define KEY_WAIT_NS "wait_ns"
/* A stack as text is large, so a thread gets ten a second at most. */
#define LEAST_SHOWN_WAIT (100 * NS_PER_MS)

struct destination {
	struct timeline *timeline;
	instant_writer *write;
	void *context;
};

/* A line for each frame, the innermost first. */
static char *stack_text(struct timeline *timeline, stack_id stack)
{
	VEC(char) text = { 0 };

	for (; stack != STACK_EMPTY; stack = stack_at(timeline, stack).caller) {
		char *label = stack_frame_label(timeline, stack_at(timeline, stack).frame);

		if (text.count)
			vec_push(&text, '\n');
		for (const char *at = label; *at; at++)
			vec_push(&text, *at == '\n' ? ' ' : *at);
		free(label);
	}
	vec_push(&text, '\0');
	return text.items;
}

static void put_instant(const struct destination *to, const char *name, uint64_t time,
			const struct thread_stack *stack, struct arg detail)
{
	struct timeline *timeline = to->timeline;
	char *text = stack_text(timeline, stack->stack);
	struct arg args[3] = { detail, arg_of_text(timeline_intern(timeline, KEY_STACK), text) };
	struct event instant = { EVENT_INSTANT,
				 .name = timeline_intern(timeline, name),
				 .category = timeline_intern(timeline, CAT_SAMPLE),
				 .start = time,
				 .args = args,
				 .arg_count = 2 };

	if (stack->reason)
		args[instant.arg_count++] = arg_of_text(timeline_intern(timeline, KEY_WAIT_REASON),
							timeline_text(timeline, stack->reason));
	else if (stack->is_sample)
		args[instant.arg_count++] = (struct arg){ timeline_intern(timeline, KEY_IS_SAMPLE),
							  ARG_BOOL, .u = true };
	to->write(to->context, &instant);
	free(text);
}

static void put_edge(const struct destination *to, const char *name, uint64_t time,
		     const struct thread_stack *stack)
{
	char state[] = { stack->state, '\0' };

	if (stack->known && stack->state != 'X')
		put_instant(to, name, time, stack,
			    arg_of_text(timeline_intern(to->timeline, KEY_STATE), state));
}

/* One that lasts the whole window would only repeat the stacks at its ends. */
static void put_if_long_wait(void *context, const struct weighed_stack *sample)
{
	const struct destination *to = context;
	const struct timeline_info *window = timeline_info(to->timeline);

	if (!sample->on_cpu && sample->reason && sample->weight_ns >= LEAST_SHOWN_WAIT &&
	    sample->weight_ns < window->end - window->start)
		put_instant(
			to, "long wait", sample->time,
			&(struct thread_stack){ .stack = sample->stack, .reason = sample->reason },
			(struct arg){ timeline_intern(to->timeline, KEY_WAIT_NS), ARG_UINT,
				      .u = sample->weight_ns });
}

int chrome_stack_instants(struct timeline *timeline, track_id track, instant_writer *write,
			  void *context, struct error *error)
{
	const struct timeline_info *window = timeline_info(timeline);
	struct destination to = { timeline, write, context };
	struct thread_stacks stacks;
	int failure = thread_stacks_read(timeline, track, &stacks, put_if_long_wait, &to, error);

	put_edge(&to, SAMPLE_AT_START, window->start, &stacks.first);
	put_edge(&to, SAMPLE_AT_END, window->end, &stacks.last);
	return failure;
}
