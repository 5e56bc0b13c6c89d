/* The trace.json.gz that JAX and TensorFlow convert from an XSpace: a process for each plane. */
#include <inttypes.h>
#include <stdio.h>

#include "importers/chrome/trace.h"
#include "sources/traceme/meaning.h"
#include "timeline/vocabulary.h"

#define HOST_PLANE "/host:"
#define DEVICE_PLANE "/device:"
#define GPU_PLANE DEVICE_PLANE "GPU:"
#define STREAM_LINE "Stream #"

struct xla {
	struct meanings *meanings;
	uint32_t pid;
};

/* What follows `word` in the text, or NULL. A host's name may come before a plane's. */
static const char *after(const char *text, const char *word)
{
	const char *found = strstr(text, word);

	return found ? found + strlen(word) : NULL;
}

static const struct trace_row *row_in(struct trace *trace, const char *plane)
{
	vec_for_each(row, &trace->rows)
		if (after(trace_process_name(trace, row->pid), plane))
			return row;
	return NULL;
}

/* One of the process that devices' work is given to. */
static const struct trace_row *owner_of(struct trace *trace)
{
	return row_in(trace, HOST_PLANE) ?: row_in(trace, DEVICE_PLANE);
}

static bool recognizes(struct trace *trace)
{
	return owner_of(trace);
}

static void *begin(struct trace *trace)
{
	struct xla *self = xcalloc(1, sizeof(*self));
	const struct trace_row *owner = owner_of(trace);

	self->meanings = meanings_new(trace->timeline);
	self->pid = owner ? trace_process(trace, owner->pid) : HOST_PID;
	return self;
}

static void add_work(struct trace *trace, struct whole_event *whole, struct track track)
{
	static const char *const copies[][2] = { { "MemcpyH2D", "HtoD" },
						 { "MemcpyD2H", "DtoH" },
						 { "MemcpyD2D", "DtoD" },
						 { "MemcpyP2P", "PtoP" } };
	const char *category = CAT_KERNEL;
	char gpu[24];

	for (size_t i = 0; i < ARRAY_SIZE(copies); i++) {
		if (trace_is(trace, whole->event.name, copies[i][0])) {
			category = CAT_TRANSFER;
			trace_set_text(trace, whole, KEY_DIRECTION, copies[i][1]);
		}
	}
	if (trace_is(trace, whole->event.name, "Memset"))
		category = CAT_GPU_MEMSET;
	whole->event.category = timeline_intern(trace->timeline, category);
	trace_rename_arg(trace, whole, "correlation_id", KEY_CORRELATION);
	snprintf(gpu, sizeof(gpu), "cuda:%" PRIu32, track.index);
	trace_add_gpu_work(trace, track, gpu, &whole->event);
}

/* Only a GPU's streams are its work. The other lines repeat that by operator, module or step. */
static void add_on_device(struct trace *trace, struct trace_event *event, const char *plane)
{
	const struct xla *self = trace->dialect_state;
	const char *line = trace_row_name(trace, event->row);
	const char *gpu = after(plane, GPU_PLANE), *stream = after(line, STREAM_LINE);
	char title[256];

	if (gpu && stream && event->phase == 'X') {
		add_work(trace, event->whole,
			 (struct track){ .pid = self->pid,
					 .index = (uint16_t)strtoul(gpu, NULL, 10),
					 .stream = (uint32_t)strtoul(stream, NULL, 10) });
		return;
	}
	snprintf(title, sizeof(title), "%.100s %.100s", after(plane, DEVICE_PLANE), line);
	event->whole->event.category = timeline_intern(trace->timeline, "device");
	trace_add_async(trace, self->pid, title, &event->whole->event);
}

static bool add(struct trace *trace, struct trace_event *event)
{
	const struct xla *self = trace->dialect_state;
	const char *plane = trace_process_name(trace, event->row->pid);
	struct whole_event *whole = event->whole;
	const struct arg *long_name = trace_arg(trace, whole, "long_name");

	if (event->phase == 'C')
		return false;
	trace_unquote_numbers(whole);
	if (after(plane, DEVICE_PLANE)) {
		add_on_device(trace, event, plane);
		return true;
	}
	/* An operator is shown by its type alone. */
	if (long_name && long_name->type == ARG_TEXT) {
		whole->event.name = timeline_intern_bytes(trace->timeline, long_name->text.bytes,
							  long_name->text.length);
		trace_drop_arg(trace, whole, "long_name");
	}
	for (struct arg *arg = whole->args; arg < whole->args + whole->event.arg_count; arg++)
		if (arg->type == ARG_UINT && arg->i >= 0)
			arg->type = ARG_INT;
	if (timeline_text(trace->timeline, whole->event.name)[0] == '$') {
		whole->event.category = timeline_intern(trace->timeline, CAT_PYTHON);
	} else if (trace_arg(trace, whole, "correlation_id")) {
		whole->event.category = timeline_intern(trace->timeline, CAT_GPU_RUNTIME);
		trace_rename_arg(trace, whole, "correlation_id", KEY_CORRELATION);
	} else {
		meanings_complete(self->meanings, &whole->event);
	}
	return false;
}

static void finish(struct trace *trace)
{
	meanings_free(((struct xla *)trace->dialect_state)->meanings);
}

const struct dialect xla_dialect = { "JAX or TensorFlow", recognizes, begin, add, finish };
