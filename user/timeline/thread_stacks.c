#include "timeline/thread_stacks.h"

#include <inttypes.h>

#include "base/units.h"
#include "timeline/vocabulary.h"

/* How far from the start or the end a sample may be, to stand in for a running thread's stack. */
#define NEAR_NS (100 * NS_PER_MS)

struct names {
	name_id on_cpu, off_cpu, at_start, at_end;
	name_id stack, weight, state, reason, waits_for;
};

static struct thread_stack stack_of(struct timeline *timeline, const struct names *names,
				    const struct event *event)
{
	uint64_t stack = STACK_EMPTY, waits_for = 0;

	event_number(event, names->stack, &stack);
	event_number(event, names->waits_for, &waits_for);
	return (struct thread_stack){
		.known = true,
		.state = *timeline_text(timeline, event_text_id(timeline, event, names->state)),
		.stack = stack < stack_count(timeline) ? (stack_id)stack : STACK_EMPTY,
		.reason = event_text_id(timeline, event, names->reason),
		.waits_for = (uint32_t)waits_for,
	};
}

static void stand_in(struct thread_stack *edge, stack_id sample)
{
	if (edge->state == 'R' && !edge->reason && sample != STACK_EMPTY) {
		edge->stack = sample;
		edge->is_sample = true;
	}
}

int thread_stacks_read(struct timeline *timeline, track_id track, struct thread_stacks *stacks,
		       sample_visitor *visit, void *context, struct error *error)
{
#define NAME(text) timeline_intern(timeline, text)
	const struct names names = { NAME(SAMPLE_ON_CPU),   NAME(SAMPLE_OFF_CPU),
				     NAME(SAMPLE_AT_START), NAME(SAMPLE_AT_END),
				     NAME(KEY_STACK),       NAME(KEY_WEIGHT_NS),
				     NAME(KEY_STATE),       NAME(KEY_WAIT_REASON),
				     NAME(KEY_WAITS_FOR) };
#undef NAME
	const struct timeline_info *window = timeline_info(timeline);
	struct timeline_cursor *cursor = timeline_cursor_open(timeline, track);
	stack_id first_sample = STACK_EMPTY, last_sample = STACK_EMPTY;

	*stacks = (struct thread_stacks){ 0 };
	for (const struct event *event; (event = timeline_cursor_next(cursor));) {
		struct thread_stack read = stack_of(timeline, &names, event);
		struct weighed_stack sample = { event->name == names.on_cpu, read.stack,
						read.reason, event->start };

		if (event->name == names.at_start)
			stacks->first = read;
		if (event->name == names.at_end)
			stacks->last = read;
		if (sample.on_cpu && !first_sample && event->start - window->start <= NEAR_NS)
			first_sample = read.stack;
		if (sample.on_cpu && window->end - event->start <= NEAR_NS)
			last_sample = read.stack;
		event_number(event, names.weight, &sample.weight_ns);
		if (visit && (sample.on_cpu || event->name == names.off_cpu))
			visit(context, &sample);
	}
	stand_in(&stacks->first, first_sample);
	stand_in(&stacks->last, last_sample);
	return timeline_cursor_close(cursor, error);
}

char *stack_frame_label(struct timeline *timeline, frame_id id)
{
	const char *name = timeline_text(timeline, stack_frame_name(timeline, id));
	const struct stack_frame *frame = stack_frame_at(timeline, id);

	if (frame->file)
		return xasprintf("%s (%s:%" PRIu32 ")", name,
				 basename(timeline_text(timeline, frame->file)), frame->line);
	if (frame->kind == FRAME_KERNEL && frame->function)
		return xasprintf("%s (kernel)", name);
	/* Code with no symbol is named after its module already. */
	if (frame->module && !strstr(name, "+0x"))
		return xasprintf("%s (%s)", name, basename(timeline_text(timeline, frame->module)));
	return xstrdup(name);
}

bool thread_is_agents(struct timeline *timeline, uint32_t pid, uint32_t tid)
{
	const char *name = timeline_text(timeline, timeline_thread(timeline, pid, tid)->name);

	return tid != pid && (!strcmp(name, "ebprof-agent") || !strcmp(name, "ebprof-watchdog"));
}
