#include "gpu/cupti/decoder.h"

#include <string.h>
#include <sys/param.h>

#include "base/table.h"
#include "base/units.h"
#include "gpu/cupti/clock.h"
#include "gpu/cupti/devices.h"
#include "gpu/cupti/work.h"
#include "target/symbol_names.h"
#include "timeline/vocabulary.h"

/* CUPTI's estimate of a GPU's clock is off by microseconds, and at worst by milliseconds. */
#define CLOCK_DOUBT (50 * NS_PER_MS)
#define MAX_DEVICES 64
#define MAX_PROGRAMS 256
#define MAX_TRACKS 65536

struct process {
	uint32_t pid;
	struct gpu_clock clock;
	VEC(struct cupti_started) programs; /* several after an exec */
	VEC(struct cupti_device) devices;
	uint64_t unended;
	name_id first_unended;
};

struct key {
	uint64_t pid, id;
};

struct cupti_decoding {
	struct decoding *decoding;
	struct timeline *timeline;
	struct table processes; /* by pid */
	struct table names;     /* by the agent's id */
	struct table addresses; /* by the ordinal, in its program */
	struct table tracks;
	bool sealed;
};

static void *create(struct decoding *decoding)
{
	struct cupti_decoding *self = xcalloc(1, sizeof(*self));

	*self = (struct cupti_decoding){ decoding,
					 decoding_timeline(decoding),
					 TABLE_OF(uint32_t, struct process),
					 TABLE_OF(struct key, name_id),
					 TABLE_OF(struct key, name_id),
					 TABLE_OF(struct track, bool) };
	return self;
}

static struct process *process_of(struct cupti_decoding *self, uint32_t pid)
{
	struct process *process = table_put(&self->processes, &pid);

	process->pid = pid;
	return process;
}

static bool is_whole(struct cupti_decoding *self, const struct record_header *record, size_t size)
{
	static const size_t sizes[] = {
		[CUPTI_RECORD_STARTED] = sizeof(struct cupti_started),
		[CUPTI_RECORD_DEVICE] = sizeof(struct cupti_device),
		[CUPTI_RECORD_CLOCK] = sizeof(struct cupti_clock),
		[CUPTI_RECORD_NAME] = sizeof(struct cupti_name),
		[CUPTI_RECORD_CALL] = sizeof(struct cupti_call),
		[CUPTI_RECORD_WORK] = sizeof(struct cupti_batch),
	};

	if (record->kind >= ARRAY_SIZE(sizes) || size - sizeof(*record) >= sizes[record->kind])
		return true;
	decoding_malformed(self->decoding);
	return false;
}

static void note_name(struct cupti_decoding *self, uint32_t pid, const struct cupti_name *name,
		      size_t size)
{
	char *linker_name = xstrndup((const char *)(name + 1), size - sizeof(*name));
	char *text = symbol_name(linker_name, NAME_FULL);

	*(name_id *)table_put(&self->names, &(struct key){ pid, name->id }) =
		timeline_intern(self->timeline, text);
	free(text);
	free(linker_name);
}

static void survey(void *context, const struct record_header *record, size_t size)
{
	struct cupti_decoding *self = context;
	struct process *process = process_of(self, record->tid);
	const void *body = record + 1;

	if (!is_whole(self, record, size))
		return;
	if (record->kind == CUPTI_RECORD_STARTED && process->programs.count < MAX_PROGRAMS)
		vec_push(&process->programs, *(const struct cupti_started *)body);
	else if (record->kind == CUPTI_RECORD_DEVICE &&
		 process->devices.count < (size_t)MAX_PROGRAMS * MAX_DEVICES)
		vec_push(&process->devices, *(const struct cupti_device *)body);
	else if (record->kind == CUPTI_RECORD_CLOCK)
		gpu_clock_add(&process->clock, body);
	else if (record->kind == CUPTI_RECORD_NAME)
		note_name(self, record->tid, body, size - sizeof(*record));
}

static int by_beginning(const void *a, const void *b)
{
	return COMPARE(((const struct cupti_started *)a)->began,
		       ((const struct cupti_started *)b)->began);
}

static size_t program_at(const struct process *process, uint64_t time)
{
	size_t index = 0;

	while (index + 1 < process->programs.count &&
	       process->programs.items[index + 1].began <= time)
		index++;
	return index;
}

/* After an exec, the numbers of devices and calls begin again. */
static uint64_t in_program(const struct process *process, uint64_t time, uint32_t number)
{
	return (uint64_t)program_at(process, time) << 32 | number;
}

static void report_late_start(struct cupti_decoding *self, const struct process *process,
			      const struct cupti_started *program)
{
	const struct timeline_info *info = timeline_info(self->timeline);

	if (program->ready <= info->start)
		return;

	char *reason = xasprintf("work that process %u launched in the first %s may be missing, as "
				 "CUPTI was not ready",
				 process->pid, format_duration(program->ready - info->start).text);

	decoding_partial(self->decoding, reason);
	free(reason);
}

static void seal_process(struct cupti_decoding *self, struct process *process)
{
	vec_sort(&process->programs, by_beginning);
	gpu_clock_seal(&process->clock);
	if (gpu_clock_was_set(&process->clock))
		timeline_warn(self->timeline,
			      "the wall clock, which CUPTI uses, was set during the recording; GPU "
			      "work around that moment may be misplaced");
	vec_for_each(device, &process->devices) {
		struct key key = { process->pid,
				   in_program(process, device->time, device->ordinal) };

		*(name_id *)table_put(&self->addresses, &key) =
			device_describe(self->timeline, device);
		if (device->has_context && process->programs.count)
			report_late_start(
				self, process,
				&process->programs.items[program_at(process, device->time)]);
	}
}

static void seal(struct cupti_decoding *self)
{
	struct process *process;

	for (size_t at = 0; (process = table_next(&self->processes, &at, NULL));)
		seal_process(self, process);
	self->sealed = true;
}

static name_id name_of(struct cupti_decoding *self, const struct process *process, uint64_t id,
		       const char *fallback)
{
	const name_id *name = table_get(&self->names, &(struct key){ process->pid, id });

	return name && *name ? *name : timeline_intern(self->timeline, fallback);
}

static void decode_call(struct cupti_decoding *self, const struct process *process,
			const struct cupti_call *call)
{
	uint32_t tid = decoding_find_thread(self->decoding, process->pid, call->inner_tid);
	struct event span = { EVENT_SPAN, .name = name_of(self, process, call->name, "CUDA call"),
			      .category = timeline_intern(self->timeline, CAT_GPU_CALL_ECHO),
			      .start = call->start, .duration = call->end - call->start };
	const struct timeline_info *info = timeline_info(self->timeline);

	if (call->start < info->start || call->start > info->end)
		return;
	if (!tid || call->end < call->start) {
		decoding_lost(self->decoding, call->start, 1);
		timeline_warn(self->timeline,
			      "some CUDA calls of process %u had an unknown thread or impossible "
			      "times; they are counted as lost",
			      process->pid);
		return;
	}
	decoding_add_with(
		self->decoding,
		timeline_track(self->timeline, (struct track){ TRACK_THREAD, process->pid, tid }),
		&span,
		FIELDS(field_uint(KEY_CORRELATION,
				  in_program(process, call->start, call->correlation)),
		       field_int(KEY_RESULT, call->result)));
}

/* False if it has no times, or they cannot be true. */
static bool place(const struct process *process, const struct cupti_batch *batch,
		  const struct cupti_work *work, struct event *span)
{
	const struct cupti_started *programs = process->programs.items;
	uint64_t began = programs ? programs[program_at(process, batch->delivered)].began : 0;
	uint64_t earliest = MAX(work->launched ?: began, CLOCK_DOUBT) - CLOCK_DOUBT;
	uint64_t latest = MIN(batch->delivered, INT64_MAX) + CLOCK_DOUBT;

	span->start =
		work->start ? gpu_clock_time(&process->clock, work->start, earliest, latest) : 0;
	if (!span->start)
		return false;
	if (!work->end) {
		span->unfinished = true;
		span->duration = MAX(batch->delivered, span->start) - span->start;
		return batch->forced;
	}

	uint64_t end = gpu_clock_time(&process->clock, work->end, span->start, latest);

	span->duration = end - span->start;
	return end;
}

/* False if it was lost. */
static bool decode_work(struct cupti_decoding *self, struct process *process,
			const struct cupti_batch *batch, const struct cupti_work *work)
{
	const struct timeline_info *info = timeline_info(self->timeline);
	struct key device = { process->pid, in_program(process, batch->delivered, work->device) };
	const name_id *address = table_get(&self->addresses, &device);
	struct event span = { EVENT_SPAN };

	if (work->launched > info->end)
		return true;
	if (!work->type || work->type > CUPTI_WORK_MEMSET || work->device >= MAX_DEVICES)
		return false;
	if (work->type == CUPTI_WORK_KERNEL)
		span.name = name_of(self, process, work->kernel.name, "unnamed kernel");
	/* It may not even have begun. */
	if (batch->forced && !work->start && !work->end && batch->delivered > info->end) {
		process->unended++;
		process->first_unended = process->first_unended ?: span.name;
		return true;
	}
	if (!place(process, batch, work, &span))
		return false;
	/* Or the GPU would seem idle while it finishes what it had begun. */
	if (span.start < info->start && span.start + span.duration > info->start) {
		span.duration -= info->start - span.start;
		span.start = info->start;
		span.unfinished = true;
	}
	if (span.start < info->start || span.start > info->end)
		return true;

	struct track track = {
		TRACK_DEVICE, process->pid, .index = work->device, .stream = work->stream,
		.name = address && *address ? *address : timeline_intern(self->timeline, "unknown")
	};

	if (self->tracks.count == MAX_TRACKS && !table_get(&self->tracks, &track))
		return false;
	table_put(&self->tracks, &track);
	work_add(self->decoding, timeline_track(self->timeline, track), span, work,
		 in_program(process, batch->delivered, work->correlation));
	return true;
}

static void decode_batch(struct cupti_decoding *self, struct process *process,
			 const struct cupti_batch *batch, size_t size)
{
	const char *items = (const char *)(batch + 1);
	uint64_t lost = 0;

	if (batch->item_size < sizeof(struct cupti_work) || batch->item_size % 8 ||
	    (size_t)batch->count * batch->item_size > size - sizeof(*batch)) {
		decoding_malformed(self->decoding);
		return;
	}
	for (size_t i = 0; i < batch->count; i++)
		lost += !decode_work(self, process, batch,
				     (const void *)(items + i * batch->item_size));
	if (!lost)
		return;
	decoding_lost(self->decoding, batch->delivered, lost);
	if (batch->forced && batch->delivered <= timeline_info(self->timeline)->end)
		timeline_warn(self->timeline,
			      "unfinished GPU work of process %u was given up, as it held too many "
			      "of CUPTI's buffers or the process ended; it is counted as lost",
			      process->pid);
	else
		timeline_warn(self->timeline,
			      "CUPTI gave some work of process %u no times, or impossible ones; "
			      "that work is counted as lost",
			      process->pid);
}

static void decode(void *context, const struct record_header *record, size_t size)
{
	struct cupti_decoding *self = context;
	const void *body = record + 1;

	if (!self->sealed)
		seal(self);
	if (!is_whole(self, record, size))
		return;
	if (record->kind == CUPTI_RECORD_CALL)
		decode_call(self, process_of(self, record->tid), body);
	else if (record->kind == CUPTI_RECORD_WORK)
		decode_batch(self, process_of(self, record->tid), body, size - sizeof(*record));
}

static void report_unended(struct cupti_decoding *self, const struct process *process)
{
	if (process->unended)
		timeline_warn(self->timeline,
			      "process %u had GPU work queued or running well after the recording, "
			      "which is not shown: %llu in all%s%.200s",
			      process->pid, (unsigned long long)process->unended,
			      process->first_unended ? ", beginning with " : "",
			      timeline_text(self->timeline, process->first_unended));
}

static void finish(void *context)
{
	struct cupti_decoding *self = context;
	struct process *process;

	for (size_t at = 0; (process = table_next(&self->processes, &at, NULL));) {
		report_unended(self, process);
		gpu_clock_free(&process->clock);
		vec_free(&process->programs);
		vec_free(&process->devices);
	}
	table_free(&self->processes);
	table_free(&self->names);
	table_free(&self->addresses);
	table_free(&self->tracks);
	free(self);
}

const struct decoder cupti_decoder = { create, survey, decode, finish };
