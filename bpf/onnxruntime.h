/* The onnxruntime source's records, and the calls in progress that its programs keep. */
#pragma once

#include "bpf/record.h"

#define ORT_NAME_LIMIT 255
#define ORT_WORD_LIMIT 63 /* of an operator type or a provider */
#define ORT_MAX_DEPTH 12
#define ORT_MAX_THREADS 1024

enum ort_kind {
	ORT_RUN = 1,
	ORT_NODE = 2,
};

enum ort_ending {
	ORT_OPEN = 0,
	ORT_RETURNED = 1,
	ORT_THROWN = 2, /* it was left at some unknown time */
};

/* A node's name, operator type and provider follow, in that order and without NULs. */
struct ort_span {
	struct record_header header;
	__u64 duration;
	__u64 subject; /* a run's session, or a node's index in its graph */
	__u32 pid;
	__u8 ending;
	__u8 name_length, type_length, provider_length;
	__u8 name_is_cut;
	__u8 unused[7];
};

struct ort_frame {
	__u64 address;        /* of the call's return address */
	struct ort_span span; /* its kind is 0 if the node could not be identified */
	char text[ORT_NAME_LIMIT + 2 * ORT_WORD_LIMIT + 3];
};

struct ort_thread_key {
	__u64 address_space;
	__u32 pid, tid;
};

struct ort_thread {
	__u64 depth;
	struct ort_frame frames[ORT_MAX_DEPTH];
};

static inline __u32 ort_text_size(const struct ort_span *span)
{
	return span->name_length + span->type_length + span->provider_length;
}
