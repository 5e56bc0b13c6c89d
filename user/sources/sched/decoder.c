#include "sources/sched/decoder.h"

#include <string.h>
#include <sys/param.h>

#include "base/table.h"
#include "bpf/sched.h"
#include "timeline/vocabulary.h"

struct thread_summary {
	uint64_t last_cycle_end;
	struct sched_record open; /* the latest */
};

struct names {
	name_id category, running, runnable, blocked;
	name_id cpu, state, woken_by, waker_tid, waker_cpu, preempted_by, preempter_tid;
	name_id pid, tid, priority, blocked_in, futex, throttled;
};

struct sched_decoder {
	struct decoding *decoding;
	struct timeline *timeline;
	struct names names;
	struct table threads; /* by pid and tid */
};

struct arg_list {
	struct arg items[5];
	uint32_t count;
};

/* A turn of a thread, and the part of it that may be shown. */
struct turn {
	const struct sched_cycle *cycle;
	uint32_t tid;
	track_id track;
	uint64_t from, to;
};

static void *create(struct decoding *decoding)
{
	struct sched_decoder *decoder = xcalloc(1, sizeof(*decoder));
	struct timeline *timeline = decoding_timeline(decoding);

#define NAME(text) timeline_intern(timeline, text)
	*decoder = (struct sched_decoder){
		decoding,
		timeline,
		{ NAME(CAT_SCHED), NAME(STATE_RUNNING), NAME(STATE_RUNNABLE), NAME(STATE_BLOCKED),
		  NAME(KEY_CPU), NAME(KEY_STATE), NAME(KEY_WOKEN_BY), NAME(KEY_WAKER_TID),
		  NAME(KEY_WAKER_CPU), NAME(KEY_PREEMPTED_BY), NAME(KEY_PREEMPTER_TID),
		  NAME(KEY_PID), NAME(KEY_TID), NAME(KEY_PRIORITY), NAME(KEY_BLOCKED_IN),
		  NAME(KEY_FUTEX), NAME(KEY_THROTTLED) },
		TABLE_OF(uint32_t[2], struct thread_summary),
	};
#undef NAME
	return decoder;
}

static void put_number(struct arg_list *args, name_id key, uint64_t number)
{
	args->items[args->count++] = (struct arg){ key, ARG_UINT, .u = number };
}

static void put_text(struct arg_list *args, name_id key, const char *text, size_t size)
{
	size_t length = strnlen(text, size);

	if (length)
		args->items[args->count++] =
			(struct arg){ key, ARG_TEXT, .text = { text, length } };
}

/* False if none of it lies within the turn's part. */
static bool fit_span(const struct turn *turn, uint64_t start, uint64_t end, struct event *event)
{
	event->start = MAX(start, turn->from);
	event->unfinished = end > turn->to;
	event->duration = MIN(end, turn->to) - event->start;
	return MIN(end, turn->to) > event->start;
}

static void add_state(struct sched_decoder *decoder, const struct turn *turn, name_id state,
		      uint64_t start, uint64_t end, const struct arg_list *args)
{
	struct event event = { EVENT_SPAN, .name = state, .category = decoder->names.category,
			       .args = args->items, .arg_count = args->count };

	if (fit_span(turn, start, end, &event))
		decoding_add(decoder->decoding, turn->track, &event);
}

static void put_other_thread(struct sched_decoder *decoder, struct arg_list *args, name_id key,
			     const struct sched_other *other)
{
	/* The idle thread, and one outside ebprof's pid namespace, have no id. */
	if (!other->tid)
		return;
	put_number(args, key, other->tid);
	if (timeline_thread(decoder->timeline, other->pid, other->tid)->name)
		return;

	name_id name = timeline_intern_bytes(decoder->timeline, other->name,
					     strnlen(other->name, sizeof(other->name)));

	timeline_thread(decoder->timeline, other->pid, other->tid)->name = name;
	if (other->pid == other->tid)
		timeline_process(decoder->timeline, other->pid)->name = name;
}

static void put_cause(struct sched_decoder *decoder, struct arg_list *args,
		      const struct sched_other *other)
{
	const struct names *names = &decoder->names;

	if (other->cause == CAUSE_PREEMPTED) {
		put_text(args, names->preempted_by, other->name, sizeof(other->name));
		put_other_thread(decoder, args, names->preempter_tid, other);
		return;
	}
	if (other->cause != CAUSE_UNKNOWN)
		put_number(args, names->waker_cpu, other->cpu);
	if (other->cause == CAUSE_WOKEN_BY_INTERRUPT)
		put_text(args, names->woken_by, "interrupt", sizeof("interrupt"));
	if (other->cause == CAUSE_WOKEN_BY_SOFTIRQ)
		put_text(args, names->woken_by, "softirq", sizeof("softirq"));
	if (other->cause == CAUSE_WOKEN_BY_THREAD)
		put_text(args, names->woken_by, other->name, sizeof(other->name));
	if (other->cause == CAUSE_WOKEN_BY_THREAD || other->cause == CAUSE_WOKEN_BY_SOFTIRQ)
		put_other_thread(decoder, args, names->waker_tid, other);
}

static void put_sleep(const struct names *names, struct arg_list *args,
		      const struct sched_cycle *cycle)
{
	static const char *const kinds[] = {
		[ASLEEP_LOCK] = BLOCKED_IN_LOCK,   [ASLEEP_GIL] = BLOCKED_IN_GIL,
		[ASLEEP_FUTEX] = BLOCKED_IN_FUTEX, [ASLEEP_TIMER] = BLOCKED_IN_SLEEP,
		[ASLEEP_POLL] = BLOCKED_IN_POLL,   [ASLEEP_ACCEPT] = BLOCKED_IN_ACCEPT,
		[ASLEEP_RECV] = BLOCKED_IN_RECV,   [ASLEEP_SEND] = BLOCKED_IN_SEND,
		[ASLEEP_PIPE] = BLOCKED_IN_PIPE,   [ASLEEP_FILE] = BLOCKED_IN_FILE,
		[ASLEEP_FAULT] = BLOCKED_IN_FAULT, [ASLEEP_CHILD] = BLOCKED_IN_CHILD,
	};
	const char *kind = cycle->asleep_in < ARRAY_SIZE(kinds) ? kinds[cycle->asleep_in] : NULL;

	put_text(args, names->state, &cycle->off_state, 1);
	if (kind)
		put_text(args, names->blocked_in, kind, strlen(kind));
	if (cycle->asleep_in == ASLEEP_FUTEX)
		put_number(args, names->futex, cycle->futex);
}

/* Not counted as an event, since it repeats the running span. */
static void add_to_cpu(struct sched_decoder *decoder, const struct turn *turn, uint64_t end)
{
	const struct sched_cycle *cycle = turn->cycle;
	const struct names *names = &decoder->names;
	struct arg_list args = { 0 };
	struct event event = { EVENT_SPAN, .category = names->category, .args = args.items };

	if (!fit_span(turn, cycle->on, end, &event))
		return;
	put_number(&args, names->pid, cycle->pid);
	put_number(&args, names->tid, turn->tid);
	args.items[args.count++] = (struct arg){ names->priority, ARG_INT, .i = cycle->priority };
	if (!event.unfinished)
		put_text(&args, names->state, &cycle->end_state, 1);
	event.arg_count = args.count;
	event.name =
		timeline_thread(decoder->timeline, cycle->pid, turn->tid)->name ?: names->running;
	timeline_add(
		decoder->timeline,
		timeline_track(decoder->timeline, (struct track){ TRACK_CPU, .index = cycle->cpu }),
		&event);
}

static void add_turn(struct sched_decoder *decoder, const struct sched_record *record)
{
	const struct sched_cycle *cycle = &record->cycle;
	const struct names *names = &decoder->names;
	const struct timeline_info *window = timeline_info(decoder->timeline);
	uint32_t tid = record->header.tid;
	bool open = record->header.kind == SCHED_OPEN;
	uint64_t end = open ? UINT64_MAX : record->header.time;
	uint64_t on = cycle->on || !open ? cycle->on : end;
	uint64_t woken = cycle->woken || on != UINT64_MAX ? MIN(cycle->woken, on) : end;
	struct turn turn = { cycle, tid,
			     timeline_track(decoder->timeline,
					    (struct track){ TRACK_THREAD_STATE, cycle->pid, tid }),
			     cycle->off, MIN(record->header.time, window->end) };
	struct arg_list args = { 0 };

	if (turn.from < window->start)
		turn.from = decoding_thread_start(decoder->decoding, tid, turn.to);
	if (open)
		turn.to = MIN(turn.to, decoding_thread_exit(decoder->decoding, tid, turn.from));

	put_sleep(names, &args, cycle);
	add_state(decoder, &turn, names->blocked, cycle->off, woken, &args);
	args.count = 0;
	if (on != UINT64_MAX)
		put_number(&args, names->cpu, cycle->cpu);
	put_cause(decoder, &args, &cycle->other);
	if (cycle->other.throttled)
		args.items[args.count++] = (struct arg){ names->throttled, ARG_BOOL, .u = true };
	add_state(decoder, &turn, names->runnable, MAX(woken, cycle->off), on, &args);
	args.count = 0;
	put_number(&args, names->cpu, cycle->cpu);
	add_state(decoder, &turn, names->running, on, end, &args);
	if (on != UINT64_MAX)
		add_to_cpu(decoder, &turn, end);
}

static void decode(void *self, const struct record_header *header, size_t size)
{
	struct sched_decoder *decoder = self;
	const struct sched_record *record = (const void *)header;

	if (header->kind != SCHED_CYCLE && header->kind != SCHED_OPEN)
		return;
	if (size < sizeof(*record)) {
		decoding_malformed(decoder->decoding);
		return;
	}

	uint32_t key[] = { record->cycle.pid, header->tid };
	struct thread_summary *thread = table_put(&decoder->threads, key);

	if (header->kind == SCHED_CYCLE) {
		thread->last_cycle_end = MAX(thread->last_cycle_end, header->time);
		add_turn(decoder, record);
	} else if (header->time >= thread->open.header.time) {
		thread->open = *record;
	}
}

static void finish(void *self)
{
	struct sched_decoder *decoder = self;
	const struct thread_summary *thread;

	for (size_t at = 0; (thread = table_next(&decoder->threads, &at, NULL));) {
		const struct sched_cycle *cycle = &thread->open.cycle;

		/* Otherwise the whole of that turn came later. */
		if (thread->open.header.kind &&
		    thread->last_cycle_end <= MAX(cycle->off, MAX(cycle->woken, cycle->on)))
			add_turn(decoder, &thread->open);
	}
	table_free(&decoder->threads);
	free(decoder);
}

const struct decoder sched_decoder = { create, NULL, decode, finish };
