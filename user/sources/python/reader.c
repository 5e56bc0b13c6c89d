#include "sources/python/reader.h"

#include <string.h>

#include "target/process.h"

#define PYTHON_ROUTINE static
#include "bpf/python_walk.h"

#define MAX_THREADS (1 << 15)
#define MAX_STATES (1 << 17)

struct reader {
	struct python_walk walk; /* first, so that it leads back to the reader */
	pid_t tid;
	struct code_catalog *catalog;
};

static struct reader *reader_of(struct python_walk *walk)
{
	return (struct reader *)walk;
}

PYTHON_INLINE bool python_read(struct python_walk *walk, void *to, __u64 size, __u64 address)
{
	return process_read_memory(reader_of(walk)->tid, address, to, size) == 0;
}

PYTHON_INLINE bool python_send(struct python_walk *walk, struct python_code_part *part, __u64 size)
{
	code_catalog_add(reader_of(walk)->catalog, part, size);
	return true;
}

PYTHON_INLINE bool python_was_sent(struct python_walk *walk, __u64 code)
{
	struct code_catalog *catalog = reader_of(walk)->catalog;

	return !catalog || code_catalog_has(catalog, code);
}

PYTHON_INLINE void python_mark_sent(struct python_walk *walk, __u64 code)
{
}

/* A state that has been freed may still look like its thread's. */
static bool is_listed(struct python_walk *walk, uint64_t state, uint64_t first)
{
	uint64_t previous = python_pointer_at(walk, state + PYTHON_THREAD_PREVIOUS);

	return state == first || python_pointer_at(walk, previous + PYTHON_THREAD_NEXT) == state;
}

/* True if the walk is then at the thread's innermost frame. */
static bool find_state(struct python_walk *walk, pid_t pid, uint64_t first, struct table *states)
{
	const uint64_t *known = table_get(states, (uint64_t[]){ pid, walk->thread_pointer });

	if (known && is_listed(walk, walk->thread = *known, first) &&
	    python_visit_thread(walk) == PYTHON_AT_FRAME)
		return true;
	if (states->count >= MAX_STATES)
		table_free(states);
	walk->thread = first;
	for (int i = 0; walk->thread && i < MAX_THREADS; i++) {
		uint64_t state = walk->thread;
		enum python_stage stage = python_visit_thread(walk);
		uint64_t key[] = { pid, PYTHON_FIELD(__u64, walk->head,
						     walk->process.layout.thread_pointer) };

		*(uint64_t *)table_put(states, key) = state;
		if (stage != PYTHON_AT_THREAD)
			return stage == PYTHON_AT_FRAME;
	}
	return false;
}

void python_read_frames(const struct python_process *process, struct python_thread thread,
			struct code_catalog *catalog, struct table *states,
			struct python_stack *stack)
{
	const struct python_layout *layout = &process->layout;
	struct reader reader = { { *process, thread.pointer }, thread.tid, catalog };
	struct python_walk *walk = &reader.walk;
	uint64_t interpreter =
		python_pointer_at(walk, process->runtime + layout->first_interpreter);
	uint64_t first = python_pointer_at(walk, interpreter + layout->first_thread);

	walk->stack.loop = process->loop;
	/* With several interpreters, a thread has several states. */
	if (!states || python_pointer_at(walk, interpreter + layout->next_interpreter))
		python_walk(walk);
	else if (find_state(walk, thread.pid, first, states))
		python_walk_from(walk, PYTHON_AT_FRAME);
	memcpy(stack, &walk->stack, PYTHON_STACK_SIZE(walk->stack.count));
}
