#include "timeline/stacks.h"

#include <inttypes.h>
#include <stdlib.h>

#include "timeline/internal.h"

void stacks_init(struct stacks *stacks)
{
	stacks->frame_ids = TABLE_OF(struct stack_frame, frame_id);
	stacks->stack_ids = TABLE_OF(struct stack, stack_id);
	vec_push(&stacks->frames, (struct stack_frame){ 0 });
	vec_push(&stacks->list, (struct stack){ 0 });
}

void stacks_free(struct stacks *stacks)
{
	vec_free(&stacks->frames);
	vec_free(&stacks->list);
	table_free(&stacks->frame_ids);
	table_free(&stacks->stack_ids);
}

stack_id stack_push(struct timeline *timeline, stack_id caller, const struct stack_frame *frame)
{
	struct stacks *stacks = &timeline->stacks;
	frame_id *known_frame = table_put(&stacks->frame_ids, frame);

	if (!*known_frame) {
		*known_frame = (frame_id)stacks->frames.count;
		vec_push(&stacks->frames, *frame);
	}

	struct stack stack = { caller, *known_frame };
	stack_id *known = table_put(&stacks->stack_ids, &stack);

	if (!*known) {
		*known = (stack_id)stacks->list.count;
		vec_push(&stacks->list, stack);
	}
	return *known;
}

uint32_t stack_count(const struct timeline *timeline)
{
	return (uint32_t)timeline->stacks.list.count;
}

uint32_t stack_frame_count(const struct timeline *timeline)
{
	return (uint32_t)timeline->stacks.frames.count;
}

struct stack stack_at(const struct timeline *timeline, stack_id id)
{
	return timeline->stacks.list.items[id];
}

const struct stack_frame *stack_frame_at(const struct timeline *timeline, frame_id id)
{
	return &timeline->stacks.frames.items[id];
}

name_id stack_frame_name(struct timeline *timeline, frame_id id)
{
	const struct stack_frame *frame = stack_frame_at(timeline, id);

	if (frame->function)
		return frame->function;
	if (!frame->module)
		return timeline_intern(timeline, frame->kind == FRAME_KERNEL   ? "[kernel]"
						 : frame->kind == FRAME_NATIVE ? "[generated code]"
									       : "[unknown]");

	char *text = xasprintf("%s+0x%" PRIx64, basename(timeline_text(timeline, frame->module)),
			       frame->address);
	name_id name = timeline_intern(timeline, text);

	free(text);
	return name;
}
