#include "analysis/path/stack_traits.h"

static bool has_any(const char *text, const char *const *parts)
{
	for (; *parts; parts++)
		if (strstr(text, *parts))
			return true;
	return false;
}

#define HAS_ANY(text, ...) has_any(text, (const char *const[]){ __VA_ARGS__, NULL })

static struct stack_traits traits_of_frame(struct timeline *timeline, frame_id id)
{
	const struct stack_frame *frame = stack_frame_at(timeline, id);
	const char *function = timeline_text(timeline, frame->function);
	struct stack_traits traits = { 0 };

	if (frame->kind == FRAME_KERNEL) {
		traits.handles_faults =
			HAS_ANY(function, "page_fault", "handle_mm_fault", "_munmap", "madvise");
	} else if (frame->kind == FRAME_NATIVE) {
		traits.function = frame->function;
		traits.in_pool = HAS_ANY(timeline_text(timeline, frame->module), "/libgomp",
					 "/libomp", "/libiomp", "/libtbb", "openblas") ||
				 HAS_ANY(function, "ThreadPoolTempl", "pthreadpool");
		traits.awaits_news = HAS_ANY(function, "SimpleQueue");
	} else if (frame->kind == FRAME_PYTHON) {
		const char *file = timeline_text(timeline, frame->file);

		traits.function = frame->function;
		traits.in_python = true;
		traits.awaits_news =
			HAS_ANY(file, "/concurrent/futures/", "/multiprocessing/") ||
			(HAS_ANY(file, "/threading.py") && HAS_ANY(function, "wait", "join"));
	}
	return traits;
}

static struct stack_traits called_from(struct stack_traits caller, struct stack_traits frame)
{
	bool names_it = frame.function && (frame.in_python || !caller.in_python);

	return (struct stack_traits){
		.function = names_it ? frame.function : caller.function,
		.handles_faults = caller.handles_faults || frame.handles_faults,
		.in_pool = caller.in_pool || frame.in_pool,
		.awaits_news = frame.awaits_news || (caller.awaits_news && !frame.in_python),
		.in_python = caller.in_python || frame.in_python,
	};
}

struct stack_traits *stack_traits_of_all(struct timeline *timeline)
{
	struct stack_traits *frames = xcalloc(stack_frame_count(timeline) + 1, sizeof(*frames));
	struct stack_traits *stacks = xcalloc(stack_count(timeline) + 1, sizeof(*stacks));

	for (frame_id id = 1; id < stack_frame_count(timeline); id++)
		frames[id] = traits_of_frame(timeline, id);
	for (stack_id id = 1; id < stack_count(timeline); id++) {
		struct stack stack = stack_at(timeline, id);

		stacks[id] = called_from(stacks[stack.caller], frames[stack.frame]);
	}
	free(frames);
	return stacks;
}
