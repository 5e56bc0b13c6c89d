#include "sources/samples/changes.h"

#include <errno.h>
#include <limits.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/units.h"
#include "sources/samples/cpu_events.h"

#define BUFFER_BYTES (256 * KIB)
#define LONGEST_RECORD (PATH_MAX + 256)

/* Each ends with its time. */
union kernel_record {
	struct {
		struct perf_event_header header;
		uint32_t pid, tid;
		uint64_t start, length, offset;
		uint32_t major, minor;
		uint64_t inode, generation;
		uint32_t protection, flags;
		char path[];
	} mapping;
	struct {
		struct perf_event_header header;
		uint32_t pid, parent, tid;
	} task;
	struct perf_event_header header;
	uint64_t words[LONGEST_RECORD / sizeof(uint64_t)];
};

struct change_log {
	descriptor_list events;
	VEC(struct perf_event_mmap_page *) buffers;
	VEC(struct change) batch;
};

int change_log_open(struct change_log **result, struct error *error)
{
	struct change_log *log = *result = xcalloc(1, sizeof(*log));
	struct perf_event_attr attributes = {
		.config = PERF_COUNT_SW_DUMMY,
		.sample_type = PERF_SAMPLE_TIME,
		.sample_id_all = true,
		.mmap = true,
		.mmap2 = true,
		.comm = true,
		.comm_exec = true,
		.task = true,
	};
	int failure = cpu_events_open(attributes, &log->events, error);

	for (size_t i = 0; !failure && i < log->events.count; i++) {
		void *buffer = mmap(NULL, getpagesize() + BUFFER_BYTES, PROT_READ | PROT_WRITE,
				    MAP_SHARED, log->events.items[i], 0);

		if (buffer == MAP_FAILED)
			return error_set(error, errno,
					 "cannot map a perf buffer: %s; raise "
					 "kernel.perf_event_mlock_kb",
					 strerror(errno));
		vec_push(&log->buffers, buffer);
	}
	return failure;
}

void change_log_free(struct change_log *log)
{
	if (!log)
		return;
	vec_for_each(buffer, &log->buffers)
		munmap(*buffer, getpagesize() + BUFFER_BYTES);
	cpu_events_close(&log->events);
	vec_free(&log->buffers);
	vec_free(&log->batch);
	free(log);
}

static void copy_out(const struct perf_event_mmap_page *buffer, void *to, size_t size)
{
	const char *data = (const char *)buffer + buffer->data_offset;
	size_t at = buffer->data_tail % BUFFER_BYTES, first = MIN(size, BUFFER_BYTES - at);

	memcpy(mempcpy(to, data + at, first), data, size - first);
}

static void add_change(struct change_log *log, const union kernel_record *record, uint64_t time)
{
	struct change change = { .time = time, .pid = (pid_t)record->task.pid };
	uint32_t type = record->header.type;

	if (type == PERF_RECORD_MMAP2) {
		change.kind = CHANGE_MAPPING;
		change.other = (pid_t)record->mapping.tid;
		change.area = (struct code_area){ record->mapping.start,
						  record->mapping.start + record->mapping.length,
						  record->mapping.offset, record->mapping.inode,
						  mapped_path_trim(xstrdup(record->mapping.path)) };
	} else if (type == PERF_RECORD_COMM && record->header.misc & PERF_RECORD_MISC_COMM_EXEC) {
		change.kind = CHANGE_EXEC;
	} else if ((type == PERF_RECORD_FORK || type == PERF_RECORD_EXIT) &&
		   record->task.pid == record->task.tid) {
		change.kind = type == PERF_RECORD_FORK ? CHANGE_FORK : CHANGE_EXIT;
		change.other = (pid_t)record->task.parent;
	} else {
		return;
	}
	vec_push(&log->batch, change);
}

/* The kernel tells of a loss only with its next record, so a full buffer counts as one. */
static bool read_buffer(struct change_log *log, struct perf_event_mmap_page *buffer, uint64_t until)
{
	uint64_t head = __atomic_load_n(&buffer->data_head, __ATOMIC_ACQUIRE);
	bool whole = head - buffer->data_tail < BUFFER_BYTES - LONGEST_RECORD;
	union kernel_record record;

	while (buffer->data_tail < head) {
		copy_out(buffer, &record, sizeof(record.header));

		size_t size = MIN(record.header.size, sizeof(record));

		copy_out(buffer, &record, size);

		uint64_t time = record.words[size / sizeof(uint64_t) - 1];

		if (time > until)
			break;
		whole &= record.header.type != PERF_RECORD_LOST;
		add_change(log, &record, time);
		__atomic_store_n(&buffer->data_tail, buffer->data_tail + record.header.size,
				 __ATOMIC_RELEASE);
	}
	return whole;
}

static int compare_times(const void *a, const void *b)
{
	return COMPARE(((const struct change *)a)->time, ((const struct change *)b)->time);
}

bool change_log_read(struct change_log *log, uint64_t until, change_visitor *visit, void *context)
{
	bool whole = true;

	vec_for_each(buffer, &log->buffers)
		whole &= read_buffer(log, *buffer, until);
	vec_sort(&log->batch, compare_times);
	vec_for_each(change, &log->batch) {
		if (whole)
			visit(context, change);
		free((char *)change->area.path);
	}
	log->batch.count = 0;
	return whole;
}
