#include "exporters/stacks/modules.h"

static const char *stand_in_path(const struct stack_frame *frame)
{
	switch (frame->kind) {
	case FRAME_KERNEL:
		return "[kernel.kallsyms]";
	case FRAME_PYTHON:
		return "[python]";
	default:
		return frame->kind == FRAME_NATIVE && frame->function ? "[generated]" : "[unknown]";
	}
}

uint32_t module_id_of(struct modules *modules, struct timeline *timeline,
		      const struct stack_frame *frame)
{
	struct module module = { frame->module ?: timeline_intern(timeline, stand_in_path(frame)),
				 frame->build_id };
	uint32_t *id = table_put(&modules->ids, &module);

	if (!*id) {
		vec_push(&modules->list, module);
		*id = modules->list.count;
	}
	return *id;
}

void module_ids_free(struct modules *modules)
{
	vec_free(&modules->list);
	table_free(&modules->ids);
}
