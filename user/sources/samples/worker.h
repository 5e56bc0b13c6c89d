/*
 * The stack worker: a thread that unwinds the stacks that any source takes, and writes each to the
 * capture as a struct stack_record. The memory of a stack goes no further than this.
 */
#pragma once

#include "bpf/stacks.h"
#include "record/source.h"
#include "timeline/stacks.h"

struct stack_worker;

struct raw_stack {
	const struct taken_stack *taken;
	const uint8_t *bytes;               /* of its pieces */
	const struct record_header *script; /* see STACK_SCRIPT_SOURCE; NULL if none came */
	size_t script_size;
};

/* What is not known is 0. */
struct unwound_frame {
	enum frame_kind kind;

	/* Of a native or kernel frame. In a caller, both addresses are within the call. */
	uint64_t ip;                    /* in memory */
	uint64_t address;               /* the file's own */
	const struct mapped_file *file; /* the worker's own: its id is not the recorder's */
	uint32_t module;
	uint64_t stack_low, stack_high; /* its variables lie in [low, high) */

	/* Of a Python frame or a gap. The texts must last until the splicer is next called. */
	const char *function, *source;
	uint32_t line, first_line;
};

/* Innermost first: the kernel's, the program's, and a gap if the root was not reached. */
typedef VEC(struct unwound_frame) unwound_list;

/* For sources after `samples` in the table. NULL if that one is off or unavailable. */
struct stack_worker *stack_worker_of(const struct recorder *recorder);

/* Before recorder_load, for an object that includes bpf/stacks.bpf.h. */
int stack_worker_share_ring(struct stack_worker *worker, struct bpf_object *object);

/*
 * Copies a stack that was taken in user space, less than a second ago. For any thread, until the
 * sources' `finish` is over. False if too many wait already, and then the caller counts the loss.
 */
bool stack_worker_submit(struct stack_worker *worker, const struct raw_stack *stack);

/* It may change the list at will. It runs on the worker's thread, until the sources' `stop`. */
typedef void stack_splicer(void *context, const struct raw_stack *stack, unwound_list *frames);
void stack_worker_set_splicer(struct stack_worker *worker, stack_splicer *splice, void *context);

/*
 * From now on this SEC("perf_event") program takes the targets' samples. It ends with
 * send_sample of bpf/stacks.bpf.h.
 */
int samples_hand_over(const struct recorder *recorder, const struct bpf_program *program);
