#include "gpu/cupti/work.h"

#include <stdio.h>

#include "gpu/cupti/abi_tracing.h"
#include "timeline/vocabulary.h"

struct memory_kind {
	const char *title, *word;
};

struct triple {
	char text[36];
};

static struct memory_kind memory_kind(uint32_t kind)
{
	switch (kind) {
	case CUPTI_ACTIVITY_MEMORY_KIND_PAGEABLE:
		return (struct memory_kind){ "Pageable", "pageable" };
	case CUPTI_ACTIVITY_MEMORY_KIND_PINNED:
		return (struct memory_kind){ "Pinned", "pinned" };
	case CUPTI_ACTIVITY_MEMORY_KIND_DEVICE:
	case CUPTI_ACTIVITY_MEMORY_KIND_DEVICE_STATIC:
		return (struct memory_kind){ "Device", "device" };
	case CUPTI_ACTIVITY_MEMORY_KIND_ARRAY:
		return (struct memory_kind){ "Array", "array" };
	case CUPTI_ACTIVITY_MEMORY_KIND_MANAGED:
	case CUPTI_ACTIVITY_MEMORY_KIND_MANAGED_STATIC:
		return (struct memory_kind){ "Managed", "managed" };
	default:
		return (struct memory_kind){ "Unknown", "unknown" };
	}
}

/* An array is on the device. NULL if it is not known. */
static const char *direction_of(const struct cupti_work *copy)
{
	static const char *const directions[] = {
		[CUPTI_ACTIVITY_MEMCPY_KIND_HTOD] = "HtoD",
		[CUPTI_ACTIVITY_MEMCPY_KIND_HTOA] = "HtoD",
		[CUPTI_ACTIVITY_MEMCPY_KIND_DTOH] = "DtoH",
		[CUPTI_ACTIVITY_MEMCPY_KIND_ATOH] = "DtoH",
		[CUPTI_ACTIVITY_MEMCPY_KIND_DTOD] = "DtoD",
		[CUPTI_ACTIVITY_MEMCPY_KIND_ATOA] = "DtoD",
		[CUPTI_ACTIVITY_MEMCPY_KIND_ATOD] = "DtoD",
		[CUPTI_ACTIVITY_MEMCPY_KIND_DTOA] = "DtoD",
		[CUPTI_ACTIVITY_MEMCPY_KIND_HTOH] = "HtoH",
		[CUPTI_ACTIVITY_MEMCPY_KIND_PTOP] = "PtoP",
	};
	uint32_t kind = copy->memory.direction;

	return kind < ARRAY_SIZE(directions) ? directions[kind] : NULL;
}

static struct triple triple(const uint32_t sizes[3])
{
	struct triple made;

	snprintf(made.text, sizeof(made.text), "%u,%u,%u", sizes[0], sizes[1], sizes[2]);
	return made;
}

static void add_kernel(struct decoding *decoding, track_id track, struct event span,
		       const struct cupti_work *work, struct field correlation, struct field graph)
{
	struct triple grid = triple(work->kernel.grid), block = triple(work->kernel.block);

	span.category = timeline_intern(decoding_timeline(decoding), CAT_KERNEL);
	decoding_add_with(decoding, track, &span,
			  FIELDS(field_text(KEY_GRID, grid.text), field_text(KEY_BLOCK, block.text),
				 field_uint(KEY_REGISTERS, work->kernel.registers),
				 field_uint(KEY_STATIC_SHARED, work->kernel.static_shared),
				 field_uint(KEY_DYNAMIC_SHARED, work->kernel.dynamic_shared),
				 correlation, graph));
}

static void add_memory(struct decoding *decoding, track_id track, struct event span,
		       const struct cupti_work *work, struct field correlation, struct field graph)
{
	struct memory_kind from = memory_kind(work->memory.from_kind);
	struct memory_kind to = memory_kind(work->memory.to_kind);
	bool is_copy = work->type != CUPTI_WORK_MEMSET;
	const char *direction = is_copy ? direction_of(work) : NULL;
	char name[64];

	if (is_copy)
		snprintf(name, sizeof(name), "Memcpy %s (%s -> %s)", direction ?: "Unknown",
			 from.title, to.title);
	else
		snprintf(name, sizeof(name), "Memset (%s)", to.title);
	span.name = timeline_intern(decoding_timeline(decoding), name);
	span.category = timeline_intern(decoding_timeline(decoding),
					is_copy ? CAT_TRANSFER : CAT_GPU_MEMSET);
	decoding_add_with(decoding, track, &span,
			  FIELDS(field_uint(KEY_BYTES, work->memory.bytes),
				 field_text(KEY_DIRECTION, direction),
				 field_if(is_copy, field_text(KEY_FROM_KIND, from.word)),
				 field_text(KEY_TO_KIND, to.word),
				 field_if(work->type == CUPTI_WORK_PEER_COPY,
					  field_uint(KEY_TO_DEVICE, work->memory.to_device)),
				 correlation, graph));
}

void work_add(struct decoding *decoding, track_id track, struct event span,
	      const struct cupti_work *work, uint64_t correlation)
{
	(work->type == CUPTI_WORK_KERNEL ? add_kernel : add_memory)(
		decoding, track, span, work,
		field_if(work->correlation, field_uint(KEY_CORRELATION, correlation)),
		field_if(work->graph, field_uint(KEY_GRAPH, work->graph)));
}
