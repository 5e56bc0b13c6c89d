#include "sources/python/reader.h"

#include <string.h>

#include "target/process.h"

#define PYTHON_ROUTINE static
#include "bpf/python_walk.h"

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

void python_read_frames(const struct python_process *process, pid_t tid, uint64_t thread_pointer,
			struct code_catalog *catalog, struct python_stack *stack)
{
	struct reader reader = { { *process, thread_pointer }, tid, catalog };

	python_walk(&reader.walk);
	memcpy(stack, &reader.walk.stack, PYTHON_STACK_SIZE(reader.walk.stack.count));
}
