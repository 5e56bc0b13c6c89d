/* ONNX Runtime's profiler. Runs and nodes get the names that the source `onnxruntime` gives them.
 */
#include <inttypes.h>
#include <stdio.h>
#include <time.h>

#include "base/units.h"
#include "importers/chrome/trace.h"
#include "timeline/vocabulary.h"

#define NAME_RUN "model_run"
#define NODE_SUFFIX "_kernel_time"
/* It names a kernel's node, but not the call that launched it. This takes no time. */
#define NAME_LAUNCH "(launch by a node)"
/* It records no more than this, unless it was built or told otherwise. */
#define MOST_EVENTS 1000000

static const char *const host_categories[] = { "Session", "Node", NULL };

struct onnxruntime {
	uint32_t pid;
	uint64_t host_events, launches;
	/* The latest of the host's events. A provider's kernels follow their parent in the file. */
	struct trace_row *parent_row;
	name_id parent_name;
	uint64_t parent_start;
	bool has_launched;
};

static bool recognizes(struct trace *trace)
{
	return trace_row_with(trace, host_categories);
}

/* As in "onnxruntime_profile__2026-03-01_12-30-45_123.json". Older ones have no milliseconds. */
static void read_anchor(struct trace *trace)
{
	const char *slash = strrchr(trace->name, '/');

	for (const char *at = slash ?: trace->name; (at = strchr(at, '_')); at++) {
		struct tm fields = { .tm_isdst = -1 };
		const char *rest = strptime(at, "_%Y-%m-%d_%H-%M-%S", &fields);
		time_t seconds = rest ? mktime(&fields) : 0;

		if (seconds <= 0 || seconds > UINT32_MAX)
			continue;

		bool is_exact = rest[0] == '_' && strspn(rest + 1, "0123456789") == 3;

		trace_set_anchor(trace,
				 seconds * NS_PER_S +
					 (is_exact ? strtoul(rest + 1, NULL, 10) * NS_PER_MS : 0),
				 "the time in its name, taken as local time",
				 is_exact ? NS_PER_MS : NS_PER_S);
	}
}

static void *begin(struct trace *trace)
{
	struct onnxruntime *self = xcalloc(1, sizeof(*self));

	self->pid = trace_process(trace, trace_row_with(trace, host_categories)->pid);
	timeline_suggest_step(trace->timeline, NAME_RUN);
	if (!timeline_info(trace->timeline)->anchor)
		read_anchor(trace);
	return self;
}

/* Without the suffix; 0 if it is no node's. */
static name_id node_name(struct trace *trace, const char *name, size_t length)
{
	size_t suffix = strlen(NODE_SUFFIX);

	if (length <= suffix || memcmp(name + length - suffix, NODE_SUFFIX, suffix) != 0)
		return 0;
	return timeline_intern_bytes(trace->timeline, name, length - suffix);
}

static void note_host_event(struct trace *trace, struct trace_event *event, bool is_node)
{
	struct onnxruntime *self = trace->dialect_state;
	struct event *span = &event->whole->event;
	const char *name = timeline_text(trace->timeline, span->name);
	name_id node = is_node ? node_name(trace, name, strlen(name)) : 0;

	self->host_events++;
	self->parent_row = event->row;
	self->parent_name = span->name;
	self->parent_start = span->start;
	self->has_launched = false;
	span->name = node ?: span->name;
	span->category =
		node ? timeline_intern(trace->timeline, CAT_CPU_OP) : trace->default_category;
}

/* Then sealing gives the kernel its node and its run, as it does for any launch. */
static void link_to_parent(struct trace *trace, struct whole_event *whole)
{
	struct onnxruntime *self = trace->dialect_state;
	struct timeline *timeline = trace->timeline;

	if (!self->parent_row ||
	    !event_has_text(&whole->event, timeline_intern(timeline, "parent_name"),
			    timeline_text(timeline, self->parent_name)))
		return;
	self->launches += !self->has_launched;

	struct arg correlation = { timeline_intern(timeline, KEY_CORRELATION), ARG_UINT,
				   .u = self->launches };
	struct event launch = { EVENT_SPAN,
				.name = timeline_intern(timeline, NAME_LAUNCH),
				.category = timeline_intern(timeline, CAT_GPU_RUNTIME),
				.start = self->parent_start,
				.args = &correlation,
				.arg_count = 1 };

	if (!self->has_launched)
		timeline_add(timeline, self->parent_row->thread - 1, &launch);
	self->has_launched = true;
	event_set_arg(whole, correlation);
}

struct triple {
	char text[64];
};

/* From grid_x, grid_y and grid_z. A copy has -1 for each. */
static void join_triple(struct trace *trace, struct whole_event *whole, const char *key,
			struct triple *room)
{
	uint64_t sizes[3] = { 0 };
	bool known = true;

	for (int i = 0; i < 3; i++) {
		snprintf(room->text, sizeof(room->text), "%s_%c", key, 'x' + i);
		known &= trace_take_number(trace, whole, room->text, &sizes[i]);
	}
	snprintf(room->text, sizeof(room->text), "%" PRIu64 ",%" PRIu64 ",%" PRIu64, sizes[0],
		 sizes[1], sizes[2]);
	if (known)
		trace_set_text(trace, whole, key, room->text);
}

/* By a name such as "MemcpyHostToDeviceArray". NULL if it is no copy. */
static const char *direction_of(const char *name)
{
	if (strncmp(name, "MemcpyHost", strlen("MemcpyHost")) == 0)
		return strstr(name, "ToHost") ? "HtoH" : "HtoD";
	if (strncmp(name, "MemcpyDevice", strlen("MemcpyDevice")) == 0)
		return strstr(name, "ToHost") ? "DtoH" : "DtoD";
	return NULL;
}

/* The file does not say which GPU it was. */
static void add_cuda_work(struct trace *trace, struct whole_event *whole, struct track track)
{
	const char *direction = direction_of(timeline_text(trace->timeline, whole->event.name));
	struct triple grid, block;

	join_triple(trace, whole, KEY_GRID, &grid);
	join_triple(trace, whole, KEY_BLOCK, &block);
	if (direction) {
		whole->event.category = timeline_intern(trace->timeline, CAT_TRANSFER);
		trace_set_text(trace, whole, KEY_DIRECTION, direction);
	}
	link_to_parent(trace, whole);
	trace_add_gpu_work(trace, track, "cuda", &whole->event);
}

static bool add(struct trace *trace, struct trace_event *event)
{
	const struct onnxruntime *self = trace->dialect_state;
	struct whole_event *whole = event->whole;
	name_id category = whole->event.category;
	/* WebGPU files its dispatches under "Api". */
	bool is_dispatch = trace_is(trace, category, "Api") && trace_arg(trace, whole, "cache_key");
	struct track device = { TRACK_DEVICE, self->pid };
	uint64_t stream;

	if (event->phase != 'X')
		return false;
	trace_unquote_numbers(whole);
	trace_rename_arg(trace, whole, "op_name", KEY_OP_TYPE);
	if (trace_is(trace, category, "Node") || trace_is(trace, category, "Session")) {
		note_host_event(trace, event, trace_is(trace, category, "Node"));
		return false;
	}
	if (!is_dispatch && !trace_is(trace, category, "Kernel")) {
		if (event->row->pid < ID_IS_TEXT)
			return false;
		trace_add_async(trace, self->pid, "provider calls", &whole->event);
		return true;
	}
	whole->event.category = timeline_intern(trace->timeline, CAT_KERNEL);
	if (is_dispatch) {
		trace_add_gpu_work(trace, device, "webgpu", &whole->event);
	} else if (trace_take_number(trace, whole, "stream", &stream)) {
		device.stream = (uint32_t)stream;
		add_cuda_work(trace, whole, device);
	} else {
		/* Vitis AI's accelerator is no GPU. */
		device.stream = event->row->tid < ID_IS_TEXT ? (uint32_t)event->row->tid : 0;
		trace_add(trace, device, &whole->event);
	}
	return true;
}

static void finish(struct trace *trace)
{
	const struct onnxruntime *self = trace->dialect_state;

	if (self->host_events != MOST_EVENTS)
		return;
	timeline_source(trace->timeline, "chrome")->lost_unknown = true;
	timeline_warn(trace->timeline, "ONNX Runtime stops recording at 1,000,000 events, and this "
				       "trace has that many; profile fewer runs");
}

const struct dialect onnxruntime_dialect = { "ONNX Runtime", recognizes, begin, add, finish };
