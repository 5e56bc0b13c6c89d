/*
 * Call stacks, as a tree: a stack is one frame and the stack of its caller. Equal frames and equal
 * stacks have equal ids, which are dense, and a caller's is the lower.
 */
#pragma once

#include "timeline/timeline.h"

typedef uint32_t frame_id;
typedef uint32_t stack_id;

/* The caller of a thread's outermost frame. It has no frame, and frame 0 is none. */
#define STACK_EMPTY 0

enum frame_kind {
	FRAME_NATIVE,
	FRAME_KERNEL,
	FRAME_PYTHON,
	FRAME_GAP, /* stands for frames that were not found; `function` says why, in brackets */
};

/* What is not known is 0. */
struct stack_frame {
	uint32_t kind;
	name_id function;          /* demangled or qualified */
	name_id module;            /* the mapped file's path, or the kernel's module */
	name_id build_id;          /* of that file, in hex */
	name_id file;              /* of the source */
	uint32_t line, first_line; /* where it was, and where its function begins */
	uint32_t unused;
	uint64_t address; /* the file's own; within the call, for a caller */
};

struct stack {
	stack_id caller;
	frame_id frame;
};

/* Finds or adds the stack in which `caller` has called `frame`. */
stack_id stack_push(struct timeline *timeline, stack_id caller, const struct stack_frame *frame);

/* Every id is less than its count. A pointer is valid until the next stack_push. */
uint32_t stack_count(const struct timeline *timeline);
uint32_t stack_frame_count(const struct timeline *timeline);
struct stack stack_at(const struct timeline *timeline, stack_id id);
const struct stack_frame *stack_frame_at(const struct timeline *timeline, frame_id id);

/* Its function, or else a name such as "libfoo.so+0x1a2b". */
name_id stack_frame_name(struct timeline *timeline, frame_id id);
