#include "sources/sleepers/decoder.h"

#include <sys/param.h>

#include "base/table.h"
#include "bpf/stacks.h"
#include "sources/samples/decoder.h"
#include "sources/sleepers/reasons.h"
#include "timeline/thread_stacks.h"
#include "timeline/vocabulary.h"

struct sleep_key {
	uint64_t tid, since;
};

/* Whichever half of a sleep comes first waits here for the other. */
struct half {
	struct sleep_record length; /* its `until` is 0 if it has not come */
	stack_id stack;
	name_id reason;
};

struct sleeper {
	uint64_t last_sent;
	struct sleep_record open; /* the latest */
	bool has_start, has_end;
};

struct sleepers_decoder {
	struct decoding *decoding;
	struct timeline *timeline;
	struct table descriptors; /* by id */
	struct table halves;
	struct table threads; /* by pid and tid */
};

static void *create(struct decoding *decoding)
{
	struct sleepers_decoder *decoder = xcalloc(1, sizeof(*decoder));

	*decoder = (struct sleepers_decoder){ decoding, decoding_timeline(decoding),
					      TABLE_OF(uint32_t, struct descriptor_record),
					      TABLE_OF(struct sleep_key, struct half),
					      TABLE_OF(uint32_t[2], struct sleeper) };
	return decoder;
}

static void survey(void *self, const struct record_header *header, size_t size)
{
	struct sleepers_decoder *decoder = self;
	const struct descriptor_record *record = (const void *)header;

	if (header->kind == SLEEPER_DESCRIPTOR && size >= sizeof(*record) && record->id)
		memcpy(table_put(&decoder->descriptors, &record->id), record, sizeof(*record));
}

static stack_id gap(struct sleepers_decoder *decoder, const char *why)
{
	struct stack_frame frame = { FRAME_GAP, timeline_intern(decoder->timeline, why) };

	return stack_push(decoder->timeline, STACK_EMPTY, &frame);
}

struct sample {
	const char *name;
	uint64_t time, weight;
	stack_id stack;
	char state;
	name_id reason;
	uint32_t waits_for;
};

static void add_sample(struct sleepers_decoder *decoder, uint32_t pid, uint32_t tid,
		       const struct sample *sample)
{
	struct timeline *timeline = decoder->timeline;
	struct event event = { EVENT_INSTANT, .name = timeline_intern(timeline, sample->name),
			       .category = timeline_intern(timeline, CAT_SAMPLE),
			       .start = sample->time };
	const char state[] = { sample->state, '\0' };

	if (sample->weight && thread_is_agents(timeline, pid, tid))
		return;
	decoding_add_with(
		decoder->decoding,
		timeline_track(timeline, (struct track){ TRACK_SAMPLES, pid, tid }), &event,
		FIELDS(field_uint(KEY_STACK, sample->stack),
		       field_if(sample->weight, field_uint(KEY_WEIGHT_NS, sample->weight)),
		       field_if(sample->state, field_text(KEY_STATE, state)),
		       field_if(sample->reason,
				field_text(KEY_WAIT_REASON,
					   timeline_text(timeline, sample->reason))),
		       field_if(sample->waits_for, field_uint(KEY_WAITS_FOR, sample->waits_for))));
}

static void add_short_sleeps(struct sleepers_decoder *decoder, const struct sleep_record *record,
			     uint64_t ns)
{
	const struct timeline_info *window = timeline_info(decoder->timeline);
	uint64_t time = MAX(MIN(record->header.time, window->end), window->start);

	ns = MIN(ns, window->end - window->start);
	if (ns)
		add_sample(decoder, record->pid, record->header.tid,
			   &(struct sample){ SAMPLE_OFF_CPU, time, ns,
					     gap(decoder, GAP_SHORT_WAITS) });
}

static void add_sleep(struct sleepers_decoder *decoder, const struct half *sleep)
{
	const struct sleep_record *record = &sleep->length;
	const struct timeline_info *window = timeline_info(decoder->timeline);
	uint32_t tid = record->header.tid;
	uint64_t since = record->since, until = MIN(record->until, window->end);

	if (since < window->start)
		since = decoding_thread_start(decoder->decoding, tid, until);
	if (until <= since)
		return;
	if (sleep->stack == STACK_EMPTY && until - since < LONG_SLEEP_NS)
		add_short_sleeps(decoder, record, until - since);
	else
		add_sample(decoder, record->pid, tid,
			   &(struct sample){ SAMPLE_OFF_CPU, since, until - since,
					     sleep->stack ?: gap(decoder, GAP_UNREAD_WAIT),
					     record->state, sleep->reason });
}

static void add_if_whole(struct sleepers_decoder *decoder, const struct sleep_key *key,
			 const struct half *half)
{
	if (half->stack == STACK_EMPTY || !half->length.until)
		return;
	add_sleep(decoder, half);
	table_remove(&decoder->halves, key);
}

static void take_length(struct sleepers_decoder *decoder, const struct sleep_record *record)
{
	struct sleep_key key = { record->header.tid, record->since };

	add_short_sleeps(decoder, record, record->short_ns);
	if (!record->until)
		return;
	if (!record->was_seen && !table_get(&decoder->halves, &key)) {
		add_sleep(decoder, &(struct half){ *record });
		return;
	}

	struct half *half = table_put(&decoder->halves, &key);

	half->length = *record;
	add_if_whole(decoder, &key, half);
}

/* The kernel's frames, under a gap that says why the rest is missing. */
static stack_id explain_lack(struct sleepers_decoder *decoder, stack_id stack, unsigned lack)
{
	static const char *const gaps[] = {
		[LACKS_RUNNING] = "[no stack: the thread was running]",
		[LACKS_RESTLESS] = "[no stack: the thread ran each time that it was read]",
		[LACKS_MEMORY_LOCKED] = "[no user stack: the process's memory map was locked]",
		[LACKS_MEMORY_REFUSED] = "[no user stack: the process's memory could not be read]",
	};
	struct stack_frame kernel[STACK_MAX_KERNEL_FRAMES];
	size_t count = 0;

	for (; stack != STACK_EMPTY && count < ARRAY_SIZE(kernel);
	     stack = stack_at(decoder->timeline, stack).caller) {
		kernel[count] = *stack_frame_at(decoder->timeline,
						stack_at(decoder->timeline, stack).frame);
		count += kernel[count].kind == FRAME_KERNEL;
	}
	stack = gap(decoder, lack < ARRAY_SIZE(gaps) ? gaps[lack] : "[no user stack]");
	while (count--)
		stack = stack_push(decoder->timeline, stack, &kernel[count]);
	return stack;
}

static uint32_t other_thread(struct sleepers_decoder *decoder, const struct sleeper_record *record)
{
	const struct sleeper_facts *facts = &record->facts;

	if ((facts->cause != SLEEP_MUTEX && facts->cause != SLEEP_JOIN) || !facts->subject)
		return 0;
	return decoding_find_thread(decoder->decoding, record->stack.pid, facts->subject);
}

/*
 * The threads are read one after another. Waits that were all under way before the first was read
 * were under way together, so a cycle of those is a real one.
 */
static bool can_show_deadlock(const struct sleeper_facts *facts)
{
	return facts->state == 'S' && !facts->has_timeout && facts->since &&
	       facts->since < facts->round_began;
}

static void take_stack(struct sleepers_decoder *decoder, const struct sleeper_record *record,
		       struct sleeper *thread)
{
	const struct timeline_info *window = timeline_info(decoder->timeline);
	const struct sleeper_facts *facts = &record->facts;
	const struct record_header *header = &record->stack.header;
	stack_id stack = samples_stack(decoder->decoding, record->stack.stack);

	if (facts->lack)
		stack = explain_lack(decoder, stack, facts->lack);

	struct wait_evidence evidence = { facts,
					  table_get(&decoder->descriptors, &facts->descriptor),
					  stack, header->tid, other_thread(decoder, record) };
	name_id reason = wait_reason(decoder->timeline, &evidence);
	bool at_start = header->kind == SLEEPER_AT_START, at_end = header->kind == SLEEPER_AT_END;

	thread->has_start |= at_start;
	thread->has_end |= at_end;
	if (at_start || at_end)
		add_sample(decoder, record->stack.pid, header->tid,
			   &(struct sample){ at_start ? SAMPLE_AT_START : SAMPLE_AT_END,
					     at_start ? window->start : window->end, 0, stack,
					     facts->state, reason,
					     can_show_deadlock(facts) ? evidence.other_tid : 0 });
	if (!facts->since)
		return;

	struct sleep_key key = { header->tid, facts->since };
	struct half *half = table_put(&decoder->halves, &key);

	if (half->stack == STACK_EMPTY || !facts->lack) {
		half->stack = stack;
		half->reason = reason;
	}
	add_if_whole(decoder, &key, half);
}

static struct sleeper *sleeper_of(struct sleepers_decoder *decoder, uint32_t pid, uint32_t tid)
{
	return table_put(&decoder->threads, (uint32_t[]){ pid, tid });
}

static void decode(void *self, const struct record_header *header, size_t size)
{
	struct sleepers_decoder *decoder = self;
	const struct sleep_record *length = (const void *)header;
	const struct sleeper_record *seen = (const void *)header;
	bool is_length = header->kind == SLEEP_ENDED || header->kind == SLEEP_OPEN;

	if (!is_length && (header->kind < SLEEPER_MIDWAY || header->kind > SLEEPER_AT_END))
		return;
	if (size < (is_length ? sizeof(*length) : sizeof(*seen))) {
		decoding_malformed(decoder->decoding);
		return;
	}

	struct sleeper *thread =
		sleeper_of(decoder, is_length ? length->pid : seen->stack.pid, header->tid);

	if (!is_length) {
		take_stack(decoder, seen, thread);
	} else if (header->kind == SLEEP_ENDED) {
		thread->last_sent = MAX(thread->last_sent, header->time);
		take_length(decoder, length);
	} else if (header->time >= thread->open.header.time) {
		thread->open = *length;
	}
}

static void finish_thread(struct sleepers_decoder *decoder, uint32_t pid, uint32_t tid,
			  const struct sleeper *thread)
{
	const struct timeline_info *window = timeline_info(decoder->timeline);

	/* Otherwise a later record had all that it has. */
	if (thread->open.header.time > thread->last_sent)
		take_length(decoder, &thread->open);
	if (thread->has_start && !thread->has_end &&
	    decoding_thread_exit(decoder->decoding, tid, window->start) < window->end)
		add_sample(decoder, pid, tid,
			   &(struct sample){ SAMPLE_AT_END, window->end, 0,
					     gap(decoder, "[no stack: the thread had ended]"),
					     'X' });
}

static void finish(void *self)
{
	struct sleepers_decoder *decoder = self;
	const struct sleeper *thread;
	const struct half *half;
	uint32_t ids[2];

	for (size_t at = 0; (thread = table_next(&decoder->threads, &at, ids));)
		finish_thread(decoder, ids[0], ids[1], thread);
	for (size_t at = 0; (half = table_next(&decoder->halves, &at, NULL));)
		if (half->length.until)
			add_sleep(decoder, half);
	table_free(&decoder->descriptors);
	table_free(&decoder->halves);
	table_free(&decoder->threads);
	free(decoder);
}

const struct decoder sleepers_decoder = { create, survey, decode, finish };
