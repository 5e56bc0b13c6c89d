#include "exporters/perfetto/samples.h"

#include "exporters/perfetto/callstacks.h"
#include "exporters/perfetto/descriptors.h"
#include "exporters/stacks/samples.h"
#include "timeline/sorter.h"
#include "timeline/vocabulary.h"

enum {
	PERF_CPU = 1,
	PERF_PID = 2,
	PERF_TID = 3,
	PERF_CALLSTACK = 4,
	PERF_MODE = 5,
	PERF_TIME_SO_FAR = 6,
};
enum {
	MODE_KERNEL = 1,
	MODE_USER = 2
};

#define ON_CPU_QUEUE ((struct queue){ 0 })

struct on_cpu_sample {
	uint64_t pid, tid, cpu, stack, weight_ns;
};

struct writing {
	struct sequence *sequence;
	struct sorter sorter;
	name_id key_cpu;
	struct table rows;  /* a thread's uuid: that of its row of stacks */
	struct table texts; /* stack_id: name_id */
};

/* A frame on each line, the innermost first. */
static name_id text_of(struct writing *writing, stack_id stack)
{
	struct timeline *timeline = writing->sequence->timeline;
	name_id *known = table_put(&writing->texts, &stack);
	struct writer text = WRITER_IN_MEMORY;

	if (*known)
		return *known;
	for (stack_id id = stack; id && text.used < ARG_MAX_TEXT;
	     id = stack_at(timeline, id).caller) {
		char *label = samples_frame_label(timeline, stack_at(timeline, id).frame);

		writer_puts(&text, id == stack ? "" : "\n");
		writer_puts(&text, label);
		free(label);
	}
	*known = timeline_intern_bytes(timeline, (char *)text.bytes, text.used);
	writer_free(&text);
	return *known;
}

static uint64_t row_of(struct writing *writing, const struct track *track)
{
	uint64_t thread = uuid_of_thread(track->pid, track->tid);
	uint64_t *row = table_put(&writing->rows, &thread);

	*row = *row ?: describe_track(writing->sequence, thread, "stacks", NULL);
	return *row;
}

static void put_instant(struct writing *writing, const struct track *track,
			const struct sample *sample)
{
	struct event instant = *sample->event;
	struct arg args[EVENT_MAX_ARGS + 1];
	name_id key_stack = writing->sequence->key_interned;
	uint32_t count = 0;

	for (uint32_t i = 0; i < instant.arg_count; i++)
		if (instant.args[i].key != key_stack)
			args[count++] = instant.args[i];
	args[count++] = (struct arg){ key_stack, ARG_UINT, .u = text_of(writing, sample->stack) };
	instant.args = args;
	instant.arg_count = count;
	sequence_put_event(writing->sequence, row_of(writing, track), &instant);
}

static void take_sample(void *context, const struct track *track, const struct sample *sample)
{
	struct writing *writing = context;
	struct on_cpu_sample taken = { track->pid, track->tid, 0, sample->stack,
				       sample->weight_ns };

	if (sample->kind != SAMPLE_KIND_ON_CPU) {
		put_instant(writing, track, sample);
		return;
	}
	event_number(sample->event, writing->key_cpu, &taken.cpu);
	sorter_put(&writing->sorter, ON_CPU_QUEUE, sample->event->start, &taken, sizeof(taken),
		   NULL);
}

static bool is_in_kernel(const struct timeline *timeline, stack_id stack)
{
	return stack_frame_at(timeline, stack_at(timeline, stack).frame)->kind == FRAME_KERNEL;
}

/* Perfetto makes a counter of each CPU's sampled time, so the samples must be in order. */
static void put_on_cpu(struct writing *writing)
{
	struct sequence *sequence = writing->sequence;
	struct writer *out = sequence->out;
	struct callstacks *callstacks = callstacks_new(sequence->timeline, out);
	struct table times = TABLE_OF(uint64_t, uint64_t);
	struct on_cpu_sample sample;
	struct sorter_reader reader;

	sequence_restart_for_samples(sequence, "sampled CPU time (ns)");
	sorter_open(&reader, &writing->sorter, ON_CPU_QUEUE, &sample, sizeof(sample));
	for (; reader.valid && !out->failure; sorter_next(&reader)) {
		struct packet packet = { .start = sequence_begin_packet(sequence, reader.key) };
		uint64_t *time = table_put(&times, &sample.cpu);

		callstacks_intern(callstacks, sample.stack);
		packet.payload = pb_begin(out, PACKET_PERF_SAMPLE);
		pb_int(out, PERF_CPU, sample.cpu);
		pb_int(out, PERF_PID, sample.pid);
		pb_int(out, PERF_TID, sample.tid);
		pb_int(out, PERF_CALLSTACK, sample.stack);
		pb_int(out, PERF_MODE,
		       is_in_kernel(sequence->timeline, sample.stack) ? MODE_KERNEL : MODE_USER);
		pb_int(out, PERF_TIME_SO_FAR, *time += sample.weight_ns);
		packet_end(out, packet);
	}
	sorter_close(&reader);
	table_free(&times);
	callstacks_free(callstacks);
}

int samples_put_all(struct sequence *sequence, struct error *error)
{
	struct writing writing = { .sequence = sequence,
				   .key_cpu = timeline_intern(sequence->timeline, KEY_CPU),
				   .rows = TABLE_OF(uint64_t, uint64_t),
				   .texts = TABLE_OF(stack_id, name_id) };

	sorter_init(&writing.sorter, sequence->timeline);
	sequence_restart(sequence, 0);
	sequence->key_interned = timeline_intern(sequence->timeline, KEY_STACK);

	int failure = samples_visit(sequence->timeline, take_sample, &writing, error);

	sequence->key_interned = 0;
	if (!failure && sorter_has(&writing.sorter, ON_CPU_QUEUE))
		put_on_cpu(&writing);
	failure = failure ?: sorter_check(&writing.sorter, error);
	sorter_free(&writing.sorter);
	table_free(&writing.rows);
	table_free(&writing.texts);
	return failure;
}
