#include "sources/sleepers/reader.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/uio.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/table.h"
#include "sources/python/python.h"
#include "sources/samples/worker.h"
#include "sources/sleepers/causes.h"
#include "sources/sleepers/programs.h"

#define MAX_KNOWN_DESCRIPTORS 4096

struct sleeper_reader {
	struct recorder *recorder;
	struct sleepers_bpf *bpf;
	struct stack_worker *worker;
	struct table descriptor_ids; /* by the record, with no header or id */
	uint32_t last_descriptor;
	void *python;
	uint8_t bytes[STACK_MAX_BYTES];
	struct python_stack script;

	pthread_mutex_t lock;
	VEC(struct descriptor_record) unwritten;
	bool closed, was_refused, lost_edges;
};

_Static_assert(sizeof(struct sleeper_facts) <= STACK_MAX_FACTS, "the facts go with the stack");

struct sleeper_reader *sleeper_reader_new(struct recorder *recorder, struct sleepers_bpf *bpf)
{
	struct sleeper_reader *reader = xcalloc(1, sizeof(*reader));

	reader->recorder = recorder;
	reader->bpf = bpf;
	reader->worker = stack_worker_of(recorder);
	reader->descriptor_ids = TABLE_OF(struct descriptor_record, uint32_t);
	pthread_mutex_init(&reader->lock, NULL);
	return reader;
}

void sleeper_reader_set_python(struct sleeper_reader *reader, void *python)
{
	reader->python = python;
}

void sleeper_reader_free(struct sleeper_reader *reader)
{
	if (!reader)
		return;
	table_free(&reader->descriptor_ids);
	vec_free(&reader->unwritten);
	free(reader);
}

/* The read ends at the first page that is not there. */
static enum sleeper_lack copy_stack(struct sleeper_reader *reader, struct taken_stack *taken)
{
	struct stack_piece *piece = &taken->pieces[0];
	struct iovec local = { reader->bytes, sizeof(reader->bytes) };
	struct iovec remote = { (void *)piece->address, piece->size };
	ssize_t size = process_vm_readv((pid_t)taken->header.tid, &local, 1, &remote, 1, 0);

	piece->size = size > 0 ? size : 0;
	return size >= 0 || errno == EFAULT ? LACKS_NOTHING : LACKS_MEMORY_REFUSED;
}

/* It also has the descriptor described. */
static bool has_not_run(struct sleeper_reader *reader, const struct sighting *seen, int descriptor)
{
	uint64_t arguments[] = { seen->task, seen->switches, seen->taken.header.tid, descriptor };
	LIBBPF_OPTS(bpf_test_run_opts, run, .ctx_in = arguments, .ctx_size_in = sizeof(arguments));

	return bpf_prog_test_run_opts(bpf_program__fd(reader->bpf->progs.confirm), &run) == 0 &&
	       run.retval;
}

/* The link is made from names that the kernel has at hand, so no file system is asked. */
static void read_path(const struct sighting *seen, int descriptor, char path[SLEEPER_PATH_SIZE])
{
	char link[64];

	snprintf(link, sizeof(link), "/proc/%u/task/%u/fd/%d", seen->taken.pid,
		 seen->taken.header.tid, descriptor);
	if (readlink(link, path, SLEEPER_PATH_SIZE - 1) == SLEEPER_PATH_SIZE - 1)
		memcpy(path + SLEEPER_PATH_SIZE - sizeof("..."), "...", sizeof("..."));
}

static uint32_t descriptor_id(struct sleeper_reader *reader, struct descriptor_record *record)
{
	if (reader->descriptor_ids.count >= MAX_KNOWN_DESCRIPTORS)
		table_free(&reader->descriptor_ids);

	uint32_t *id = table_put(&reader->descriptor_ids, record);

	if (*id)
		return *id;
	record->header = (struct record_header){ SOURCE_ID_SLEEPERS, SLEEPER_DESCRIPTOR,
						 .time = clock_now() };
	record->id = *id = ++reader->last_descriptor;
	pthread_mutex_lock(&reader->lock);
	vec_push(&reader->unwritten, *record);
	pthread_mutex_unlock(&reader->lock);
	return *id;
}

static enum sleeper_lack examine(struct sleeper_reader *reader, struct sighting *seen,
				 struct sleeper_facts *facts, size_t *script_size)
{
	pid_t pid = (pid_t)seen->taken.pid, tid = (pid_t)seen->taken.header.tid;
	struct descriptor_record described = { 0 };
	enum sleeper_lack lack = LACKS_NOTHING;
	int descriptor = seen->state == 'R' ? NO_DESCRIPTOR : find_cause(seen, facts);

	if (seen->memory_locked)
		lack = LACKS_MEMORY_LOCKED;
	else if (seen->taken.user_state == USER_PRESENT)
		lack = copy_stack(reader, &seen->taken);
	if (!lack && seen->taken.user_state == USER_PRESENT)
		*script_size = python_read_sleeper(reader->python, pid, tid, seen->thread_pointer,
						   &reader->script, sizeof(reader->script));
	if (facts->address && python_is_gil(reader->python, pid, facts->address))
		facts->cause = SLEEP_GIL;
	if (descriptor >= 0)
		read_path(seen, descriptor, described.path);
	if (!has_not_run(reader, seen, descriptor))
		return LACKS_RESTLESS;
	described.facts = reader->bpf->bss->descriptor;
	if (descriptor >= 0)
		facts->descriptor = descriptor_id(reader, &described);
	return lack;
}

/* A long wait whose stack is dropped here still counts, as one that was not read. */
static void hand_in(struct sleeper_reader *reader, const struct raw_stack *stack,
		    enum sleeper_lack lack)
{
	pthread_mutex_lock(&reader->lock);
	reader->was_refused |= lack == LACKS_MEMORY_REFUSED;
	if (!reader->closed && !stack_worker_submit(reader->worker, stack))
		reader->lost_edges |= stack->taken->header.kind != SLEEPER_MIDWAY;
	pthread_mutex_unlock(&reader->lock);
}

bool sleeper_reader_read(struct sleeper_reader *reader, const struct round *round,
			 struct sighting *seen)
{
	struct taken_stack *taken = &seen->taken;
	struct raw_stack stack = { taken, reader->bytes };
	struct sleeper_facts facts = { seen->since, .state = seen->state,
				       .round_began = round->began };

	taken->header = (struct record_header){ SOURCE_ID_SLEEPERS, round->kind,
						.tid = taken->header.tid, .time = clock_now() };

	enum sleeper_lack lack =
		seen->on_cpu ? LACKS_RUNNING : examine(reader, seen, &facts, &stack.script_size);

	if (!round->insists && (lack == LACKS_RESTLESS || lack == LACKS_MEMORY_LOCKED))
		return false;
	if (lack == LACKS_RUNNING || lack == LACKS_RESTLESS) {
		facts = (struct sleeper_facts){ .state = 'R' };
		taken->kernel_count = 0;
	}
	if (lack) {
		taken->user_state = USER_NONE;
		stack.script_size = 0;
	}
	stack.script = stack.script_size ? &reader->script.header : NULL;
	if (taken->user_state != USER_PRESENT)
		taken->pieces[0].size = 0;
	facts.lack = lack;
	memcpy(taken->facts, &facts, sizeof(facts));
	taken->facts_size = sizeof(facts);
	hand_in(reader, &stack, lack);
	return true;
}

void sleeper_reader_flush(struct sleeper_reader *reader)
{
	pthread_mutex_lock(&reader->lock);
	vec_for_each(record, &reader->unwritten)
		recorder_write(reader->recorder, &record->header, sizeof(*record), NULL, 0);
	reader->unwritten.count = 0;
	if (reader->was_refused)
		recorder_limited(
			reader->recorder, SOURCE_ID_SLEEPERS,
			"some sleeping threads have only their kernel stack, because ebprof "
			"may not read their memory; give it CAP_SYS_PTRACE");
	if (reader->lost_edges)
		recorder_limited(reader->recorder, SOURCE_ID_SLEEPERS,
				 "some threads have no stack at the start or the end, because "
				 "unwinding fell behind; record fewer processes");
	reader->was_refused = reader->lost_edges = false;
	pthread_mutex_unlock(&reader->lock);
}

void sleeper_reader_close(struct sleeper_reader *reader)
{
	pthread_mutex_lock(&reader->lock);
	reader->closed = true;
	pthread_mutex_unlock(&reader->lock);
}
