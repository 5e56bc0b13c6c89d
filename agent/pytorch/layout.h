/* Where this PyTorch keeps an operator's inputs. Offsets are in words. */
#pragma once

#include "agent/pytorch/library.h"

#define TAG_TENSOR 1
#define TAG_FIRST_SCALAR 3
#define INLINE_DIMENSIONS 5
#define KINDS_OF_TENSOR 6

/* c10::IValue */
struct torch_value {
	const uintptr_t *object;
	uint32_t tag;
};

/* c10::impl::SizesAndStrides, and what follows it in a c10::TensorImpl. */
struct torch_shape {
	size_t count;
	union {
		const int64_t *outside;
		int64_t inside[2 * INLINE_DIMENSIONS];
	};
	int64_t storage_offset, elements;
	uint16_t type;
};

extern struct torch_layout {
	size_t inputs;               /* in a record: their address, and their number */
	size_t shape, extra;         /* in a tensor */
	size_t items;                /* in a list: their start, and their end */
	uint32_t list_tag, bool_tag; /* no scalar has a higher tag than the second */
	/* The first words of tensors: those whose shape is kept there, and those that have none. */
	uintptr_t shaped[KINDS_OF_TENSOR], undefined, nested;
	bool (*is_tensor_list)(const struct torch_value *value);
} torch_layout;

static inline const struct torch_shape *shape_of(const uintptr_t *tensor)
{
	return (const void *)(tensor + torch_layout.shape);
}
