/* PyTorch's profiler, Kineto. It gives a GPU's number as the pid, and a stream's as the tid. */
#include <inttypes.h>
#include <stdio.h>
#include <strings.h>

#include "importers/chrome/trace.h"
#include "timeline/rows.h"
#include "timeline/vocabulary.h"

/* The process's own number for it. Its PCI address is not in the file. */
#define GPU_KEY "cuda:%" PRIu32

static const char *const host_categories[] = { CAT_CPU_OP,        CAT_USER_ANNOTATION,
					       CAT_GPU_RUNTIME,   CAT_GPU_DRIVER,
					       "python_function", "Operator",
					       "Runtime",         NULL };

enum role {
	ROLE_OTHER,
	ROLE_HOST,
	ROLE_WORK,
	/* These lie over the work, or over the gaps in it, and must not count as the GPU's time. */
	ROLE_BESIDE_WORK,
};

/* Those with capitals are from before PyTorch 1.13. */
static const struct kind {
	const char *theirs, *ours;
	enum role role;
} kinds[] = {
	{ CAT_CPU_OP, CAT_CPU_OP, ROLE_HOST },
	{ "python_function", CAT_PYTHON, ROLE_HOST },
	{ CAT_USER_ANNOTATION, CAT_USER_ANNOTATION, ROLE_HOST },
	{ CAT_GPU_RUNTIME, CAT_GPU_RUNTIME, ROLE_HOST },
	{ CAT_GPU_DRIVER, CAT_GPU_DRIVER, ROLE_HOST },
	{ CAT_KERNEL, CAT_KERNEL, ROLE_WORK },
	{ CAT_TRANSFER, CAT_TRANSFER, ROLE_WORK },
	{ CAT_GPU_MEMSET, CAT_GPU_MEMSET, ROLE_WORK },
	{ "gpu_user_annotation", "gpu_user_annotation", ROLE_BESIDE_WORK },
	{ "cuda_sync", "cuda_sync", ROLE_BESIDE_WORK },
	{ "cuda_profiler_range", "cuda_profiler_range", ROLE_BESIDE_WORK },
	{ "Operator", CAT_CPU_OP, ROLE_HOST },
	{ "Runtime", CAT_GPU_RUNTIME, ROLE_HOST },
	{ "Kernel", CAT_KERNEL, ROLE_WORK },
	{ "Memcpy", CAT_TRANSFER, ROLE_WORK },
	{ "Memset", CAT_GPU_MEMSET, ROLE_WORK },
};

struct pytorch {
	uint64_t owner; /* the pid of the process that was profiled */
	uint32_t pid;   /* and the timeline's for it */
};

static bool recognizes(struct trace *trace)
{
	return trace->headers[HEADER_DEVICES] ||
	       trace_row_with(trace,
			      (const char *[]){ CAT_CPU_OP, CAT_USER_ANNOTATION, CAT_GPU_RUNTIME,
						"python_function", NULL }) ||
	       (trace_row_with(trace, (const char *[]){ "Kernel", NULL }) &&
		trace_row_with(trace, (const char *[]){ "Operator", "Runtime", NULL }));
}

/* From "thread 15434 (python)" to "python". */
static void tidy_thread_name(struct trace *trace, struct trace_row *row)
{
	const char *name = timeline_text(trace->timeline, row->name);
	int first = 0;

	(void)sscanf(name, "thread %*[0-9] (%n", &first);
	if (first && name[strlen(name) - 1] == ')')
		row->name = timeline_intern_bytes(trace->timeline, name + first,
						  strlen(name) - first - 1);
}

static void *begin(struct trace *trace)
{
	static const char *const labels[] = { "rank", "world_size" };
	struct pytorch *self = xcalloc(1, sizeof(*self));
	const struct trace_row *host = trace_row_with(trace, host_categories);

	vec_for_each(row, &trace->rows)
		tidy_thread_name(trace, row);
	self->owner = host ? host->pid : ID_IS_TEXT | timeline_intern(trace->timeline, "PyTorch");
	self->pid = trace_process(trace, self->owner);
	for (size_t i = 0; i < ARRAY_SIZE(labels); i++) {
		uint64_t number;
		char text[24];

		if (!header_number(trace->headers[HEADER_DISTRIBUTED], labels[i], &number))
			continue;
		snprintf(text, sizeof(text), "%" PRIu64, number);
		timeline_set_label(trace->timeline, self->pid,
				   timeline_intern(trace->timeline, labels[i]),
				   timeline_intern(trace->timeline, text));
	}
	return self;
}

struct triple {
	char text[64];
};

/* From "[8, 1, 1]" to "8,1,1". */
static void tidy_triple(struct arg *arg, struct triple *room)
{
	size_t length = 0;

	if (!arg || arg->type != ARG_TEXT || arg->text.length > sizeof(room->text))
		return;
	for (size_t i = 0; i < arg->text.length; i++)
		if (!strchr("[] ", arg->text.bytes[i]))
			room->text[length++] = arg->text.bytes[i];
	arg->text.bytes = room->text;
	arg->text.length = length;
}

static void set_if_among(struct trace *trace, struct whole_event *whole, const char *key,
			 const char *word, const char *const known[])
{
	for (; *known; known++)
		if (strcasecmp(word, *known) == 0)
			trace_set_text(trace, whole, key, *known);
}

/* By a name such as "Memcpy HtoD (Pinned -> Device)". */
static void describe_copy(struct trace *trace, struct whole_event *whole)
{
	static const char *const directions[] = { "HtoD", "DtoH", "DtoD", "HtoH", "PtoP", NULL };
	static const char *const places[] = { "pageable", "pinned",  "device",
					      "array",    "managed", NULL };
	char direction[8] = "", from[16] = "", to[16] = "";

	if (sscanf(timeline_text(trace->timeline, whole->event.name),
		   "Memcpy %7s (%15[A-Za-z] -> %15[A-Za-z]", direction, from, to) < 1)
		return;
	set_if_among(trace, whole, KEY_DIRECTION, direction, directions);
	set_if_among(trace, whole, KEY_FROM_KIND, from, places);
	set_if_among(trace, whole, KEY_TO_KIND, to, places);
}

static void add_work(struct trace *trace, struct trace_event *event, uint32_t pid)
{
	struct whole_event *whole = event->whole;
	uint64_t device = event->row->pid, stream = event->row->tid;
	struct triple grid, block;
	char gpu[24];

	/* The exporter derives these again. */
	trace_take_number(trace, whole, "device", &device);
	trace_take_number(trace, whole, "stream", &stream);
	trace_drop_arg(trace, whole, "memory bandwidth (GB/s)");
	trace_rename_arg(trace, whole, "registers per thread", KEY_REGISTERS);
	tidy_triple(trace_arg(trace, whole, KEY_GRID), &grid);
	tidy_triple(trace_arg(trace, whole, KEY_BLOCK), &block);
	describe_copy(trace, whole);

	struct track track = { .pid = pid, .index = (uint16_t)device, .stream = (uint32_t)stream };

	snprintf(gpu, sizeof(gpu), GPU_KEY, track.index);
	trace_add_gpu_work(trace, track, gpu, &whole->event);
}

static void add_beside_work(struct trace *trace, struct trace_event *event, uint32_t pid)
{
	char title[128];

	snprintf(title, sizeof(title), "%.48s (device %" PRIu32 ", stream %" PRId32 ")",
		 timeline_text(trace->timeline, event->whole->event.category),
		 (uint32_t)event->row->pid,
		 event->row->tid < ID_IS_TEXT ? (int32_t)event->row->tid : -1);
	trace_add_async(trace, pid, title, &event->whole->event);
}

static enum role take_role(struct trace *trace, struct event *event)
{
	for (const struct kind *kind = kinds; kind < kinds + ARRAY_SIZE(kinds); kind++) {
		if (!trace_is(trace, event->category, kind->theirs))
			continue;
		if (strcmp(kind->ours, kind->theirs) != 0)
			event->category = timeline_intern(trace->timeline, kind->ours);
		return kind->role;
	}
	return ROLE_OTHER;
}

static bool add(struct trace *trace, struct trace_event *event)
{
	const struct pytorch *self = trace->dialect_state;
	struct event *plain = &event->whole->event;
	enum role role = take_role(trace, plain);
	bool is_step = trace_split_step_name(trace, event->whole);

	if (event->phase == 'C')
		return false;
	if (role == ROLE_OTHER && event->row->pid != self->owner) {
		/* Its own bookkeeping, under pids such as "Spans" and "". */
		if (event->row->pid >= ID_IS_TEXT) {
			trace_add_async(trace, self->pid, "PyTorch Profiler", plain);
			return true;
		}
		if (trace_arg(trace, event->whole, "stream"))
			role = ROLE_BESIDE_WORK;
	}
	if (role == ROLE_WORK && event->phase == 'X')
		add_work(trace, event, self->pid);
	else if (role == ROLE_WORK || role == ROLE_BESIDE_WORK)
		add_beside_work(trace, event, self->pid);
	else if (is_step)
		plain->category = timeline_intern(trace->timeline, CAT_STEP);
	return role == ROLE_WORK || role == ROLE_BESIDE_WORK;
}

/* Only those that did work: the file lists every GPU that the process could see. */
static void describe_gpus(struct trace *trace)
{
	static const char *const numbers[][2] = { { "totalGlobalMem", "memory_bytes" },
						  { "numSms", "sm_count" },
						  { "computeMajor", "compute_major" },
						  { "computeMinor", "compute_minor" } };
	yajl_val device;

	for (size_t i = 0; (device = header_item(trace->headers[HEADER_DEVICES], i)); i++) {
		const char *name = header_text(device, "name");
		uint64_t number = i;
		char gpu[24];

		header_number(device, "id", &number);
		snprintf(gpu, sizeof(gpu), GPU_KEY, (uint32_t)number);

		struct row *row = rows_find(trace->timeline, TABLE_GPUS, gpu);

		if (row && *name)
			row_set(trace->timeline, row, FIELDS(field_text("name", name)));
		for (size_t n = 0; row && n < ARRAY_SIZE(numbers); n++)
			if (header_number(device, numbers[n][0], &number))
				row_set(trace->timeline, row,
					FIELDS(field_uint(numbers[n][1], number)));
	}
}

const struct dialect pytorch_dialect = { "PyTorch", recognizes, begin, add, describe_gpus };
