/*
 * The scratch space for one look at a sleeping thread. The functions that take it are global, so
 * that the verifier reads each once however often it is called. It also makes them test for NULL.
 */
#pragma once

#include "bpf/waits.h"
#include "bpf/waits_descriptors.bpf.h"

#define STACK_ROWS 20
#define STACK_ROW_WORDS 16
#define STACK_WORDS (STACK_ROWS * STACK_ROW_WORDS)

const volatile bool wants_sockets, wants_files;

enum subject {
	SUBJECT_NONE,
	SUBJECT_SOCKET,
	SUBJECT_FILE,
	SUBJECT_SWAP,
};

/* Plain numbers, where `struct path` is laid out as the running kernel has it. */
struct place {
	__u64 mount, dentry;
};

struct findings {
	struct place place; /* either may be 0 for unknown */
	__u64 given_name;
	__u64 socket, poll_table;
	__u32 subject;
	__u32 candidates;         /* for the place */
	__u32 sockets, connected; /* of a poll's files */
	__u32 others;             /* of either, that are no business of ours */
	__u32 ready;              /* `socket` ended the wait */
	__u32 queued;
};

struct scene {
	/* The question. */
	__u64 task, registers;
	__u64 file; /* that the call's descriptor stood for */
	__u32 finder;
	__u32 ongoing;
	__u32 in_call; /* so a fault is one of the kernel's, on the call's buffer */

	struct findings found;

	__u64 stack_address, stack_count;
	__u64 words[STACK_WORDS]; /* a copy of the stack, or the queue of a search */
	struct place walk, walk_end;
	struct mount_facts new_mount;
	union {
		struct wait_record plain;
		struct socket_wait socket;
		struct file_wait file;
	} record;
};

/* A switch can come in the middle of the iterator's look. */
enum scene_owner {
	SCENE_OF_SWITCH,
	SCENE_OF_ITERATOR,
	SCENE_COUNT,
};

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, SCENE_COUNT);
	__type(key, __u32);
	__type(value, struct scene);
} scenes SEC(".maps");

static __always_inline struct scene *scene_of(__u32 owner)
{
	return bpf_map_lookup_elem(&scenes, &owner);
}
