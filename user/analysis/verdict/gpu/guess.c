/* Where no work was traced: says what a wait was for, as far as the calls before it tell. */
#include <math.h>
#include <sys/param.h>

#include "analysis/verdict/gpu/inquiry.h"

/* No copy is faster than PCIe 5 x16, and none that takes longer than this is all that ran. */
#define FASTEST_BYTES_PER_NS 64.0
#define SLOWEST_BYTES_PER_NS 0.1
/* Less, beside other work, is a scalar or an index and not what is waited for. */
#define NOTABLE_BYTES MIB
#define FULL_QUEUE 512
#define BUSY 0.8

/* What may still be queued. */
struct backlog {
	uint64_t count[WORK_CLASSES], name[WORK_CLASSES]; /* the name is 0 unless all have it */
	uint64_t bytes;                                   /* of the host copies */
	uint64_t copy_start, copy_end;                    /* when one must have been under way */
	uint64_t stream;
	bool has_stream, has_many_streams;
	uint64_t first, last; /* the start and the end of the launching since the last wait */
};

struct guessing {
	struct inquiry *inquiry;
	const struct process *process;
	double bytes_per_ns;
	bool is_saturated, is_busy; /* by NVML */
};

static void enqueue(const struct guessing *guessing, struct backlog *backlog,
		    const struct call *call)
{
	uint64_t name = call->class == COMPUTE ? call->kernel : call->name;
	uint64_t *common = &backlog->name[call->class];

	if (call->stream) {
		backlog->has_many_streams |= backlog->has_stream && backlog->stream != call->stream;
		backlog->has_stream = true;
		backlog->stream = call->stream;
	}
	if (call->role == CALL_COLLECTIVE && !call->bytes)
		return;
	*common = !backlog->count[call->class]++ || *common == name ? name : 0;
	if (call->class != HOST_COPY)
		return;
	add_saturating(&backlog->bytes, call->bytes);
	if (call->start > backlog->copy_end)
		backlog->copy_start = backlog->copy_end = call->start;
	add_saturating(&backlog->copy_end,
		       (uint64_t)fmin((double)call->bytes / guessing->bytes_per_ns, 1e15));
}

/* COMPUTE with no name stands for work of any kind. */
static struct piece likely_work(const struct backlog *backlog, uint64_t ns)
{
	const uint64_t *count = backlog->count;
	bool copies_matter = backlog->bytes >= NOTABLE_BYTES;

	if (count[COMPUTE])
		return (struct piece){ .name = count[COLLECTIVE] || copies_matter
						       ? 0
						       : backlog->name[COMPUTE] };
	if (count[COLLECTIVE] && !copies_matter)
		return (struct piece){ .class = COLLECTIVE, .name = backlog->name[COLLECTIVE] };
	if (count[HOST_COPY] && !count[COLLECTIVE] &&
	    (double)ns <= (double)(count[HOST_COPY] * QUEUED_GAP) +
				  (double)backlog->bytes / SLOWEST_BYTES_PER_NS)
		return (struct piece){ .class = HOST_COPY, .name = backlog->name[HOST_COPY] };
	return (struct piece){ 0 };
}

/* Work that outlasts a wait's start was there since the last launch, and may have been for longer.
 */
static uint64_t busy_since(const struct guessing *guessing, const struct backlog *backlog,
			   const struct call *wait)
{
	if (!backlog->last || backlog->last > wait->start)
		return wait->start;
	if (guessing->is_saturated)
		return backlog->first;
	if (wait->role == CALL_LAUNCH || wait->role == CALL_FREE ||
	    (wait->role != CALL_SYNC && wait->bytes >= NOTABLE_BYTES))
		return wait->start;

	uint64_t launching = (backlog->last - backlog->first) / (guessing->is_busy ? 10 : 1);

	return wait->end - wait->start >= launching ? backlog->first : backlog->last;
}

static void put_part(const struct guessing *guessing, enum queue_kind queue, struct piece piece,
		     uint64_t start, uint64_t end)
{
	piece.start = start;
	piece.end = end;
	put_piece(guessing->inquiry, queue, guessing->process->place, &piece);
}

static void guess(const struct guessing *guessing, const struct backlog *backlog,
		  const struct call *wait, enum queue_kind queue)
{
	struct piece work = likely_work(backlog, wait->end - wait->start);
	struct piece copy = { .class = HOST_COPY, .name = backlog->name[HOST_COPY] };
	uint64_t start = busy_since(guessing, backlog, wait);
	uint64_t copy_start = MIN(MAX(backlog->copy_start, start), wait->end);
	uint64_t copy_end = MIN(MAX(backlog->copy_end, copy_start), wait->end);

	work.waiter = copy.waiter = wait->tid;
	/* On another stream, a copy may have been hidden. */
	if (work.class != COMPUTE || (backlog->has_many_streams && wait->class != HOST_COPY))
		copy_end = copy_start;
	put_part(guessing, queue, work, start, copy_start);
	put_part(guessing, queue, copy, copy_start, copy_end);
	put_part(guessing, queue, work, copy_end, wait->end);
	if (work.class == HOST_COPY) {
		struct copy_sum *sum = &guessing->process->device->copies[MEMORY_UNKNOWN];

		sum->count += backlog->count[HOST_COPY];
		add_saturating(&sum->bytes, backlog->bytes);
		add_saturating(&sum->ns, wait->end - MIN(backlog->first ?: start, start));
	}
}

static bool has_waited(const struct backlog *backlog, const struct call *call)
{
	const uint64_t *count = backlog->count;

	if (call->role == CALL_COPY && call->class == HOST_COPY && !count[COMPUTE] &&
	    !count[COLLECTIVE])
		return true;
	if (call->role == CALL_COLLECTIVE ||
	    (call->role == CALL_LAUNCH && count[COMPUTE] < FULL_QUEUE) ||
	    (call->role == CALL_FREE && !(count[COMPUTE] + count[COLLECTIVE] + count[HOST_COPY])))
		return false;
	return gpu_call_may_have_waited(call->role, call->end - call->start);
}

static bool drains(const struct guessing *guessing, const struct backlog *backlog,
		   const struct call *call)
{
	const char *name = timeline_text(guessing->inquiry->timeline, (name_id)call->name);

	if (call->role == CALL_FREE || strstr(name, "DeviceSync") || strstr(name, "CtxSync"))
		return true;
	return !backlog->has_many_streams && !strstr(name, "Event") &&
	       (!call->stream || call->stream == backlog->stream);
}

static void take_call(const struct guessing *guessing, struct backlog *backlog,
		      const struct call *call, enum queue_kind queue)
{
	bool blocks = call->role == CALL_SYNC || call->role == CALL_FREE || call->role == CALL_COPY;

	if (call->role != CALL_SYNC && call->role != CALL_FREE)
		enqueue(guessing, backlog, call);

	bool waited = has_waited(backlog, call);

	if (waited)
		guess(guessing, backlog, call, queue);
	if (blocks && drains(guessing, backlog, call)) {
		*backlog = (struct backlog){ 0 };
	} else if (blocks || waited) {
		backlog->first = backlog->last = 0;
		/* They are counted once, and by now are done or nearly so. */
		if (waited && call->role != CALL_LAUNCH && !backlog->count[COMPUTE] &&
		    !backlog->count[COLLECTIVE])
			backlog->bytes = 0;
	} else {
		backlog->first = backlog->first ?: call->start;
		backlog->last = call->end;
	}
}

void gpu_guess_awaited(struct inquiry *inquiry, const struct process *process)
{
	double rate = gpu_path_rate(process->device) / NS_PER_S;
	bool is_busy = row_number(process->device->row, "utilization") >= BUSY;
	/* A GPU that saves power may have had a faster link than was seen. */
	struct guessing guessing = { inquiry, process,
				     rate > 0 && is_busy ? rate : FASTEST_BYTES_PER_NS,
				     gpu_is_saturated(process->device), is_busy };
	struct backlog drivers = { 0 }, others = { 0 };
	struct sorter_reader reader;
	struct call call;

	sorter_open(&reader, &inquiry->sorter, (struct queue){ CALLS, process->place }, &call,
		    sizeof(call));
	for (; reader.valid; sorter_next(&reader))
		if (gpu_is_driver(inquiry, process, (uint32_t)call.tid))
			take_call(&guessing, &drivers, &call, GUESSES);
		else
			take_call(&guessing, &others, &call, SIDE_GUESSES);
	sorter_close(&reader);
}
