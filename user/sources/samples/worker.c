#include "sources/samples/worker_control.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <pthread.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/units.h"
#include "bpf/samples.h"
#include "sources/samples/definitions.h"
#include "sources/samples/walk.h"

#define PAUSE (20 * NS_PER_MS)
#define SWEEP_INTERVAL (NS_PER_S / 2)
/* How old a stack may be when it is submitted. */
#define SUBMISSION_DELAY NS_PER_S
#define MAX_SUBMITTED_BYTES (128 * MIB)
#define RING_BYTES_PER_CPU (2 * MIB)
#define LEAST_RING_BYTES (16 * MIB)
#define MOST_RING_BYTES (128 * MIB)

/* The bytes of the pieces follow it, then the script. */
struct submitted {
	size_t script_at, script_size;
	struct taken_stack taken;
};

struct inbox {
	VEC(struct submitted *) stacks;
	size_t bytes;
	pid_list expected;
	stack_splicer *splice;
	void *splice_context;
	bool ending;
};

struct stack_worker {
	struct recorder *recorder;
	int ring_fd;
	pthread_t thread;
	bool running;

	pthread_mutex_t lock;
	pthread_cond_t woken;
	struct inbox inbox; /* under the lock */

	/* The rest is the thread's own. */
	struct inbox work;
	struct ring_buffer *ring;
	uint64_t round_began;
	struct symbolizer *symbolizer;
	struct modules *modules;
	struct module *kernel;
	struct spaces *spaces;
	struct walker *walker;
	struct definitions *definitions;
	unwound_list frames;
	VEC(byte_list) scripts; /* the last from each CPU */
};

static void add_kernel_frames(struct stack_worker *worker, const struct taken_stack *taken)
{
	for (int i = 0; i < MIN(taken->kernel_count, STACK_MAX_KERNEL_FRAMES); i++) {
		uint64_t ip = taken->kernel[i] - (i > 0);

		vec_push(&worker->frames,
			 (struct unwound_frame){ FRAME_KERNEL, ip, ip, NULL, worker->kernel->id });
	}
	if (taken->kernel_count >= STACK_MAX_KERNEL_FRAMES)
		vec_push(
			&worker->frames,
			(struct unwound_frame){ FRAME_GAP, .function = "[kernel stack too deep]" });
}

static void store(struct stack_worker *worker, const struct raw_stack *stack)
{
	const struct taken_stack *taken = stack->taken;
	struct stack_record record = { taken->header, taken->pid };

	worker->frames.count = 0;
	add_kernel_frames(worker, taken);
	walker_unwind(worker->walker, stack, &worker->frames);
	if (worker->work.splice)
		worker->work.splice(worker->work.splice_context, stack, &worker->frames);
	record.stack = definitions_add(worker->definitions, &worker->frames);
	recorder_write(worker->recorder, &record.header, sizeof(record), taken->facts,
		       MIN(taken->facts_size, STACK_MAX_FACTS));
}

static void store_from_ring(struct stack_worker *worker, const struct taken_stack *sent,
			    size_t size, const byte_list *script)
{
	const struct record_header *header = (const void *)script->items;
	struct taken_stack taken = *sent;
	struct raw_stack stack = { &taken, (const uint8_t *)(sent + 1) };

	size -= sizeof(taken);
	for (size_t i = 0; i < ARRAY_SIZE(taken.pieces); i++) {
		taken.pieces[i].size = MIN(taken.pieces[i].size, size);
		size -= taken.pieces[i].size;
	}
	if (script->count && header->tid == taken.header.tid && header->time == taken.header.time) {
		stack.script = header;
		stack.script_size = script->count;
	}
	store(worker, &stack);
}

static int on_ring_record(void *context, void *data, size_t size)
{
	struct stack_worker *worker = context;
	const struct record_header *header = data;

	while (worker->scripts.count <= header->cpu)
		vec_push(&worker->scripts, (byte_list){ 0 });

	byte_list *script = &worker->scripts.items[header->cpu];

	if (header->source == STACK_SCRIPT_SOURCE) {
		script->count = 0;
		vec_reserve(script, size);
		memcpy(script->items, data, script->count = size);
	} else if (size >= sizeof(struct taken_stack)) {
		store_from_ring(worker, data, size, script);
	}
	/* A ring that never runs dry must not starve the rest. This record counts as consumed. */
	return header->time > worker->round_began + PAUSE && !worker->work.ending ? -EAGAIN : 0;
}

static void take_work(struct stack_worker *worker, bool may_pause)
{
	struct inbox *inbox = &worker->inbox;
	struct timespec until;

	clock_gettime(CLOCK_MONOTONIC, &until);
	until.tv_sec += (time_t)((until.tv_nsec + PAUSE) / NS_PER_S);
	until.tv_nsec = (long)((until.tv_nsec + PAUSE) % NS_PER_S);
	pthread_mutex_lock(&worker->lock);
	if (may_pause && !inbox->ending)
		pthread_cond_clockwait(&worker->woken, &worker->lock, CLOCK_MONOTONIC, &until);
	worker->work = *inbox;
	*inbox = (struct inbox){ .splice = inbox->splice,
				 .splice_context = inbox->splice_context,
				 .ending = inbox->ending };
	pthread_mutex_unlock(&worker->lock);
	worker->round_began = clock_now();
}

static void free_inbox(struct inbox *inbox)
{
	vec_for_each(stack, &inbox->stacks)
		free(*stack);
	vec_free(&inbox->stacks);
	vec_free(&inbox->expected);
}

static void do_work(struct stack_worker *worker)
{
	vec_for_each(pid, &worker->work.expected)
		spaces_find(worker->spaces, *pid, 0);
	spaces_catch_up(worker->spaces);
	vec_for_each(each, &worker->work.stacks) {
		const struct submitted *stack = *each;
		const uint8_t *bytes = (const uint8_t *)(stack + 1);
		const void *script = stack->script_size ? bytes + stack->script_at : NULL;

		store(worker,
		      &(struct raw_stack){ &stack->taken, bytes, script, stack->script_size });
	}
	free_inbox(&worker->work);
}

static void *run(void *context)
{
	struct stack_worker *worker = context;
	uint64_t next_sweep = 0;
	bool is_behind = false;

	while (!worker->work.ending) {
		take_work(worker, !is_behind);
		do_work(worker);
		is_behind = ring_buffer__consume(worker->ring) < 0;
		definitions_name_for_tap(worker->definitions);
		if (worker->round_began >= next_sweep) {
			spaces_forget_before(worker->spaces,
					     worker->round_began - SUBMISSION_DELAY);
			next_sweep = worker->round_began + SWEEP_INTERVAL;
		}
	}
	return NULL;
}

static int open_ring(struct stack_worker *worker, const struct record_options *options,
		     struct error *error)
{
	uint64_t size = LEAST_RING_BYTES;

	while (size < MIN(MOST_RING_BYTES, RING_BYTES_PER_CPU * libbpf_num_possible_cpus()))
		size *= 2;
	recorder_describe(worker->recorder, "samples: a ring buffer of %s", format_size(size).text);
	worker->ring_fd = bpf_map_create(BPF_MAP_TYPE_RINGBUF, "ebprof_stacks", 0, 0,
					 options->dry_run ? (uint64_t)getpagesize() : size, NULL);
	if (worker->ring_fd >= 0)
		worker->ring = ring_buffer__new(worker->ring_fd, on_ring_record, worker, NULL);
	if (!worker->ring)
		return error_set(error, errno,
				 "cannot make a ring buffer of %s: %s; free some memory",
				 format_size(size).text, strerror(errno));
	return 0;
}

int stack_worker_new(struct recorder *recorder, const struct record_options *options,
		     struct stack_worker **result, struct error *error)
{
	struct stack_worker *worker = *result = xcalloc(1, sizeof(*worker));

	*worker = (struct stack_worker){ recorder, -1, .lock = PTHREAD_MUTEX_INITIALIZER,
					 .woken = PTHREAD_COND_INITIALIZER };
	worker->symbolizer = symbolizer_new(&options->symbols);
	worker->modules = modules_new();
	worker->kernel = modules_add(worker->modules, MODULE_KERNEL);
	worker->definitions = definitions_new(recorder, worker->modules, worker->symbolizer);

	int failure = open_ring(worker, options, error)
			      ?: spaces_new(recorder, worker->modules, worker->symbolizer,
					    &worker->spaces, error);

	if (failure || options->dry_run)
		return failure;
	worker->walker = walker_new(worker->spaces);
	failure = pthread_create(&worker->thread, NULL, run, worker);
	if (failure)
		return error_set(error, failure,
				 "cannot start a thread: %s; raise the limit on processes",
				 strerror(failure));
	worker->running = true;
	return 0;
}

int stack_worker_share_ring(struct stack_worker *worker, struct bpf_object *object)
{
	struct bpf_map *map = bpf_object__find_map_by_name(object, "stack_ring");

	return map ? bpf_map__reuse_fd(map, worker->ring_fd) : -ENOENT;
}

bool stack_worker_submit(struct stack_worker *worker, const struct raw_stack *stack)
{
	size_t bytes = stack->taken->pieces[0].size + stack->taken->pieces[1].size;
	size_t script_at = roundup(bytes, sizeof(uint64_t));
	size_t size = sizeof(struct submitted) + script_at + stack->script_size;
	struct submitted *copy = xcalloc(1, size);

	*copy = (struct submitted){ script_at, stack->script_size, *stack->taken };
	if (bytes)
		memcpy(copy + 1, stack->bytes, bytes);
	if (stack->script_size)
		memcpy((char *)(copy + 1) + script_at, stack->script, stack->script_size);
	pthread_mutex_lock(&worker->lock);

	bool fits = !worker->inbox.ending && worker->inbox.bytes + size <= MAX_SUBMITTED_BYTES;

	if (fits) {
		vec_push(&worker->inbox.stacks, copy);
		worker->inbox.bytes += size;
	}
	pthread_mutex_unlock(&worker->lock);
	if (!fits)
		free(copy);
	return fits;
}

void stack_worker_expect(struct stack_worker *worker, pid_t pid)
{
	pthread_mutex_lock(&worker->lock);
	vec_push(&worker->inbox.expected, pid);
	pthread_cond_signal(&worker->woken);
	pthread_mutex_unlock(&worker->lock);
}

void stack_worker_set_splicer(struct stack_worker *worker, stack_splicer *splice, void *context)
{
	pthread_mutex_lock(&worker->lock);
	worker->inbox.splice = splice;
	worker->inbox.splice_context = context;
	pthread_mutex_unlock(&worker->lock);
}

static void end_thread(struct stack_worker *worker)
{
	if (!worker->running)
		return;
	pthread_mutex_lock(&worker->lock);
	worker->inbox.ending = true;
	pthread_cond_signal(&worker->woken);
	pthread_mutex_unlock(&worker->lock);
	pthread_join(worker->thread, NULL);
	worker->running = false;
}

void stack_worker_finish(struct stack_worker *worker)
{
	end_thread(worker);
	definitions_name(worker->definitions);
	definitions_report(worker->definitions);
	if (spaces_lapses(worker->spaces))
		recorder_note(
			worker->recorder, SOURCE_ID_SAMPLES,
			"the host mapped code faster than ebprof could follow, so some stacks "
			"have only unknown code");
}

void stack_worker_free(struct stack_worker *worker)
{
	if (!worker)
		return;
	end_thread(worker);
	free_inbox(&worker->inbox);
	ring_buffer__free(worker->ring);
	if (worker->ring_fd >= 0)
		close(worker->ring_fd);
	walker_free(worker->walker);
	spaces_free(worker->spaces);
	definitions_free(worker->definitions);
	modules_free(worker->modules);
	symbolizer_free(worker->symbolizer);
	vec_for_each(script, &worker->scripts)
		vec_free(script);
	vec_free(&worker->scripts);
	vec_free(&worker->frames);
	free(worker);
}
