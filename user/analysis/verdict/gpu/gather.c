/* Reads the GPUs' work and the threads' calls into the inquiry's queues. */
#include <ctype.h>
#include <sys/param.h>

#include "analysis/verdict/gpu/inquiry.h"
#include "timeline/gpu/devices.h"
#include "timeline/gpu/links.h"
#include "timeline/vocabulary.h"

/* Launches this close together leave the host time for little but dispatching them. */
#define RUN_GAP (250 * NS_PER_US)
#define RUN_LAUNCHES 4
#define SLOW_LAUNCH NS_PER_MS
/* Every stretch looks at each of a process's workers. Further GPUs count as the last. */
#define MAX_WORKERS 64

struct gathering {
	struct inquiry *inquiry;
	name_id kernel_category, runtime_category, driver_category;
	name_id key_bytes, key_direction, key_kernel, key_stream;
	uint32_t processes;
};

static enum call_role role_of_name(const char *name)
{
	/* XLA's traces call every copy "MemcpyH2D" or the like, whether or not it blocks. */
	bool is_async = strstr(name, "Async") || strncmp(name, "Memcpy", 6) == 0;

	/* Such as cudaGraphAddMemcpyNode, which only describes work. */
	if (strstr(name, "Graph") && strstr(name, "Node"))
		return CALL_OTHER;
	if (strncmp(name, "nccl", 4) == 0 && isupper((unsigned char)name[4]))
		return CALL_COLLECTIVE;
	if (strstr(name, "Synchronize"))
		return CALL_SYNC;
	if (strstr(name, "Memcpy"))
		return is_async ? CALL_ASYNC_COPY : CALL_COPY;
	if (strstr(name, "Launch") || strstr(name, "Memset") || strstr(name, "Prefetch"))
		return CALL_LAUNCH;
	return strstr(name, "Free") && !is_async ? CALL_FREE : CALL_OTHER;
}

enum call_role gpu_call_role(struct inquiry *inquiry, name_id name, name_id category)
{
	while (name >= inquiry->roles.count)
		vec_push(&inquiry->roles, 0);

	uint8_t *role = &inquiry->roles.items[name];

	*role = *role ?: role_of_name(timeline_text(inquiry->timeline, name));
	if (category == inquiry->transfer_category ||
	    (category == inquiry->collective_category && *role != CALL_COLLECTIVE))
		return CALL_DECLARED;
	return *role;
}

bool gpu_call_may_have_waited(enum call_role role, uint64_t ns)
{
	return role != CALL_OTHER &&
	       ns >= (role == CALL_SYNC || role == CALL_COPY ? 30 : 100) * NS_PER_US;
}

bool gpu_is_driver(const struct inquiry *inquiry, const struct process *process, uint32_t tid)
{
	const struct caller *caller =
		table_get(&inquiry->callers, (uint32_t[]){ process->pid, tid });

	return caller && (caller->is_leader || caller->launches > process->launches / 10);
}

static struct process *process_of(struct gathering *gathering, uint32_t pid)
{
	struct process **process = table_put(&gathering->inquiry->processes, &pid);

	if (!*process) {
		*process = xcalloc(1, sizeof(**process));
		**process =
			(struct process){ gathering->processes++, pid,
					  gpu_totals_has_process(&gathering->inquiry->summary->gpu,
								 pid),
					  .device = gpu_device_of_pid(gathering->inquiry, pid) };
	}
	return *process;
}

static struct worker *worker_of(struct inquiry *inquiry, struct process *process,
				struct device *device)
{
	vec_for_each(known, &process->workers)
		if ((*known)->device == device || known == process->workers.items + MAX_WORKERS - 1)
			return *known;

	struct worker *worker = xcalloc(1, sizeof(*worker));

	*worker = (struct worker){ (uint32_t)inquiry->workers.count, process, device };
	vec_push(&inquiry->workers, worker);
	vec_push(&process->workers, worker);
	if (process->is_traced)
		process->device = process->workers.count == 1 ? device : gpu_device(inquiry, 0);
	return worker;
}

void gpu_file_piece(struct inquiry *inquiry, const struct piece *piece,
		    const struct piece *in_chain)
{
	const struct worker *worker = inquiry->workers.items[piece->worker];

	put_piece(inquiry, WORK, worker->place, piece);
	sorter_put(&inquiry->sorter, (struct queue){ ENDS, worker->process->place },
		   key_of_end(in_chain->end), in_chain, sizeof(*in_chain), NULL);
}

/* A call has no direction with cudaMemcpyDefault, and so counts as work of any kind. */
static enum work_class class_of_copy(const struct gathering *gathering, const struct event *copy)
{
	const char *name = timeline_text(gathering->inquiry->timeline, copy->name);
	const struct arg *arg = event_arg(copy, gathering->key_direction);
	char direction[5] = "";

	if (arg && arg->type == ARG_TEXT && arg->text.length == 4) {
		memcpy(direction, arg->text.bytes, 4);
		name = direction;
	}
	if (strstr(name, "PtoP"))
		return COLLECTIVE;
	return strstr(name, "HtoD") || strstr(name, "DtoH") || strstr(name, "HtoA") ||
			       strstr(name, "AtoH")
		       ? HOST_COPY
		       : COMPUTE;
}

static void count_copy(struct gathering *gathering, struct device *device, const struct event *copy)
{
	const char *name = timeline_text(gathering->inquiry->timeline, copy->name);
	struct copy_sum *sum = &device->copies[strstr(name, "Pageable") ? MEMORY_PAGEABLE
					       : strstr(name, "Pinned") ? MEMORY_PINNED
									: MEMORY_UNKNOWN];
	uint64_t bytes;

	if (copy->unfinished || !event_number(copy, gathering->key_bytes, &bytes))
		return;
	sum->count++;
	add_saturating(&sum->bytes, bytes);
	add_saturating(&sum->ns, copy->duration);
}

static void take_piece(struct gathering *gathering, struct worker *worker, const struct event *work,
		       struct piece *piece)
{
	struct inquiry *inquiry = gathering->inquiry;

	piece->start = work->start;
	piece->end = work->start + work->duration;
	piece->name = work->name;
	piece->worker = worker->place;
	if (work->category == inquiry->transfer_category) {
		piece->class = class_of_copy(gathering, work);
		if (piece->class == HOST_COPY)
			count_copy(gathering, worker->device, work);
	} else if (work->category == inquiry->collective_category ||
		   is_collective_kernel(timeline_text(inquiry->timeline, work->name))) {
		piece->class = COLLECTIVE;
		put_piece(inquiry, COLLECTIVES, worker->place, piece);
		return;
	} else if (work->category == gathering->kernel_category) {
		inquiry->kernels++;
		add_saturating(&inquiry->kernel_ns, work->duration);
	}
	gpu_file_piece(inquiry, piece, piece);
}

static void read_stream(struct gathering *gathering, const struct track *track,
			struct timeline_cursor *cursor)
{
	struct inquiry *inquiry = gathering->inquiry;
	const struct timeline *timeline = inquiry->timeline;
	struct process *process = process_of(gathering, track->pid);
	uint64_t previous_end = 0;

	/* What the program says of its kernels would repeat what was traced. */
	if (process->is_traced && !track_is_gpu(track))
		return;

	struct worker *worker = worker_of(
		inquiry, process, track->name ? gpu_device(inquiry, track->name) : process->device);

	process->declares_kernels |= !track_is_gpu(track);
	for (const struct event *work; (work = timeline_cursor_next(cursor));) {
		struct piece piece = { .previous_end = previous_end };

		if (work->kind != EVENT_SPAN)
			continue;
		if (work->link) {
			uint32_t path = work->link->path;
			uint32_t scope = path ? gpu_path_at(timeline, path)->scope : 0;

			piece.launched = work->link->launched;
			piece.launcher = timeline_track_at(timeline, work->link->thread)->tid;
			piece.scope = scope ? gpu_path_at(timeline, scope)->name : 0;
		}
		take_piece(gathering, worker, work, &piece);
		previous_end = MAX(previous_end, piece.end);
	}
}

struct thread_reading {
	struct process *process;
	uint32_t tid;
	uint64_t call_end; /* of the outermost */
	struct piece run;
	uint64_t run_launches, launches;
};

static void end_run(struct inquiry *inquiry, struct thread_reading *thread)
{
	if (thread->run_launches >= RUN_LAUNCHES)
		put_piece(inquiry, RUNS, thread->process->place, &thread->run);
	thread->run_launches = 0;
}

static void note_launch(struct inquiry *inquiry, struct thread_reading *thread,
			const struct call *call)
{
	const char *name = timeline_text(inquiry->timeline, (name_id)call->name);

	if (call->start > thread->run.end + RUN_GAP)
		end_run(inquiry, thread);
	if (!thread->run_launches++)
		thread->run = (struct piece){ call->start, .launcher = thread->tid };
	thread->run.end = call->end;
	if (call->end - call->start >= SLOW_LAUNCH)
		put_piece(inquiry, SLOW_CALLS, thread->process->place,
			  &(struct piece){ call->start, call->end, .name = call->name });
	thread->launches++;
	inquiry->calls_cuda |= strncmp(name, "cu", 2) == 0;
	inquiry->calls_hip |= strncmp(name, "hip", 3) == 0;
	inquiry->launches++;
	add_saturating(&inquiry->launch_ns, call->end - call->start);
}

static void keep_untraced_call(struct gathering *gathering, const struct process *process,
			       const struct event *span, struct call call)
{
	struct inquiry *inquiry = gathering->inquiry;
	bool has_bytes = event_number(span, gathering->key_bytes, &call.bytes);

	call.kernel = event_text_id(inquiry->timeline, span, gathering->key_kernel);
	call.stream = event_text_id(inquiry->timeline, span, gathering->key_stream);
	if (call.role == CALL_COPY || call.role == CALL_ASYNC_COPY)
		call.class = class_of_copy(gathering, span);
	if (call.class == HOST_COPY)
		add_saturating(&inquiry->untraced_copy_bytes, call.bytes);
	if (call.role == CALL_COLLECTIVE) {
		call.class = COLLECTIVE;
		inquiry->untraced_collectives += has_bytes;
		add_saturating(&inquiry->untraced_collective_bytes, call.bytes);
	}
	sorter_put(&inquiry->sorter, (struct queue){ CALLS, process->place }, call.start, &call,
		   sizeof(call), NULL);
}

static void take_call(struct gathering *gathering, struct thread_reading *thread,
		      const struct event *span)
{
	struct inquiry *inquiry = gathering->inquiry;
	struct process *process = thread->process;
	struct call call = { span->start, span->start + span->duration,
			     gpu_call_role(inquiry, span->name, span->category), span->name,
			     thread->tid };

	/* XLA's traces name a launch after its kernel. */
	if (call.role == CALL_OTHER && span->link && span->duration)
		call.role = inquiry->roles.items[span->name] = CALL_LAUNCH;
	if (call.role == CALL_OTHER || call.start < thread->call_end ||
	    (call.role == CALL_DECLARED && process->is_traced))
		return;
	if (call.role == CALL_DECLARED) {
		take_piece(gathering, worker_of(inquiry, process, process->device), span,
			   &(struct piece){ .launched = call.start,
					    .launcher = thread->tid,
					    .is_declared = true });
	} else {
		thread->call_end = call.end;
		process->synchronises |= call.role == CALL_SYNC;
		if (call.role == CALL_LAUNCH)
			note_launch(inquiry, thread, &call);
		if (!process->is_traced)
			keep_untraced_call(gathering, process, span, call);
	}
	if (call.role == CALL_DECLARED || call.role == CALL_SYNC || call.role == CALL_COPY ||
	    gpu_call_may_have_waited(call.role, span->duration))
		sorter_put(&inquiry->sorter, (struct queue){ WAITS, process->place },
			   key_of_end(call.end), &call, sizeof(call), NULL);
}

static void read_thread(struct gathering *gathering, const struct track *track,
			struct timeline_cursor *cursor)
{
	struct inquiry *inquiry = gathering->inquiry;
	struct thread_reading thread = { .tid = track->tid };

	for (const struct event *span; (span = timeline_cursor_next(cursor));) {
		name_id category = span->category;

		if (span->kind != EVENT_SPAN || (category != gathering->runtime_category &&
						 category != gathering->driver_category &&
						 category != inquiry->transfer_category &&
						 category != inquiry->collective_category))
			continue;
		thread.process = thread.process ?: process_of(gathering, track->pid);
		take_call(gathering, &thread, span);
	}
	if (!thread.process)
		return;
	end_run(inquiry, &thread);
	thread.process->launches += thread.launches;
	((struct caller *)table_put(&inquiry->callers, (uint32_t[]){ track->pid, track->tid }))
		->launches = thread.launches;
}

void gpu_gather(struct inquiry *inquiry)
{
	struct timeline *timeline = inquiry->timeline;
	struct gathering gathering = {
		inquiry,
		.kernel_category = timeline_intern(timeline, CAT_KERNEL),
		.runtime_category = timeline_intern(timeline, CAT_GPU_RUNTIME),
		.driver_category = timeline_intern(timeline, CAT_GPU_DRIVER),
		.key_bytes = timeline_intern(timeline, KEY_BYTES),
		.key_direction = timeline_intern(timeline, KEY_DIRECTION),
		.key_kernel = timeline_intern(timeline, KEY_KERNEL),
		.key_stream = timeline_intern(timeline, KEY_STREAM_HANDLE),
	};

	for (track_id id = 0; !inquiry->failure && id < timeline_track_count(timeline); id++) {
		const struct track *track = timeline_track_at(timeline, id);

		if ((track->kind != TRACK_THREAD && track->kind != TRACK_DEVICE) ||
		    !timeline_track_events(timeline, id))
			continue;

		struct timeline_cursor *cursor = timeline_cursor_open_flat(timeline, id);

		(track->kind == TRACK_THREAD ? read_thread : read_stream)(&gathering, track,
									  cursor);
		inquiry->failure = timeline_cursor_close(cursor, &inquiry->error);
	}
}
