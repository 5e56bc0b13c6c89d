/* The C++ types that TraceMe's functions take and give, as libstdc++ lays them out. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "bpf/traceme.h"

/* A std::deque keeps its items in blocks of 512 bytes at most. */
#define EVENTS_PER_BLOCK (512 / sizeof(struct traceme_event))

struct deque_position {
	const struct traceme_event *at, *block, *block_end;
	const struct traceme_event *const *node;
};

/* TraceMeRecorder::ThreadEvents. */
struct thread_events {
	uint32_t tid;
	uint32_t tid_rest; /* padding, in older versions */
	struct traceme_string thread_name;
	const struct traceme_event *const *nodes;
	uint64_t node_count;
	struct deque_position first, end;
};

/* A std::vector of those. */
struct all_events {
	const struct thread_events *first, *end, *room_end;
};

/* A std::function that makes a profiler, which it returns as a std::unique_ptr. */
struct profiler_factory {
	void *context, *unused;
	bool (*manage)(struct profiler_factory *to, const struct profiler_factory *from, int order);
	void **(*call)(void **result, const struct profiler_factory *self, const void *options);
};

enum factory_order {
	FACTORY_GIVE_TYPE,
	FACTORY_GIVE_TARGET,
	FACTORY_COPY,
	FACTORY_DESTROY,
};
