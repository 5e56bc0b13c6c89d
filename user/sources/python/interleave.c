#include "sources/python/interleave.h"

static struct unwound_frame describe(struct code_catalog *catalog, const struct python_frame *frame)
{
	struct code_place place;

	if (frame->code == PYTHON_GAP_TOO_DEEP)
		return (struct unwound_frame){ FRAME_GAP, .function = "[more Python frames]" };
	if (!code_catalog_find(catalog, frame, &place))
		return (struct unwound_frame){ FRAME_GAP,
					       .function = "[unreadable Python frames]" };
	return (struct unwound_frame){ FRAME_PYTHON, .function = place.function,
				       .source = place.file, .line = place.line,
				       .first_line = place.first_line };
}

/* A walk that was cut short may not have got to the address. */
static bool runs(const struct unwound_frame *native, const struct python_stack *stack,
		 uint64_t c_stack)
{
	if (native->kind != FRAME_NATIVE)
		return false;
	if (!c_stack)
		return native->ip - stack->loop.start < stack->loop.size;
	return native->stack_low <= c_stack && c_stack < native->stack_high;
}

/* Returns the place of the loop's native frame, or else that of the frame that called it. */
static size_t find_loop(const unwound_list *frames, size_t from, const struct python_stack *stack,
			uint64_t c_stack, bool *found)
{
	*found = true;
	for (size_t i = from; i < frames->count; i++)
		if (runs(&frames->items[i], stack, c_stack))
			return i;
	*found = false;
	for (size_t i = from; c_stack && i < frames->count; i++)
		if (frames->items[i].kind == FRAME_NATIVE && frames->items[i].stack_low > c_stack)
			return i;
	return frames->count;
}

void python_interleave(const struct python_stack *stack, struct code_catalog *catalog,
		       unwound_list *frames)
{
	unwound_list merged = { 0 };
	size_t native = 0;

	vec_reserve(&merged, frames->count + stack->count);
	for (size_t first = 0, last = 0; first < stack->count; last = first) {
		while (last + 1 < stack->count && !stack->frames[last].c_stack)
			last++;

		bool found;
		size_t loop = find_loop(frames, native, stack, stack->frames[last].c_stack, &found);

		for (; native < loop; native++)
			vec_push(&merged, frames->items[native]);
		native += found;
		for (; first <= last; first++)
			vec_push(&merged, describe(catalog, &stack->frames[first]));
	}
	for (; native < frames->count; native++)
		vec_push(&merged, frames->items[native]);
	vec_free(frames);
	*frames = merged;
}
