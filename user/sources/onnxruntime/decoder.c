/* Names runs and nodes as ONNX Runtime's own profiler does. */
#include "sources/onnxruntime/decoder.h"

#include <stdio.h>
#include <sys/param.h>

#include "base/units.h"
#include "bpf/onnxruntime.h"
#include "sources/user_text.h"
#include "timeline/vocabulary.h"

#define NAME_RUN "model_run"
/* Ten times what a node's probes cost in a virtual machine. */
#define BRIEF_NODE_NS 40000
/* Fewer cost too little to matter. */
#define MANY_NODES 10000

struct ort_decoding {
	struct decoding *decoding;
	struct timeline *timeline;
	name_id run, run_category, node_category;
	name_id session_key, type_key, provider_key, index_key;
	uint64_t nodes, node_ns; /* of those that returned */
};

static void *create(struct decoding *decoding)
{
	struct ort_decoding *self = xcalloc(1, sizeof(*self));
	struct timeline *timeline = decoding_timeline(decoding);

	*self = (struct ort_decoding){
		decoding,
		timeline,
		.run = timeline_intern(timeline, NAME_RUN),
		.run_category = timeline_intern(timeline, CAT_SCOPE),
		.node_category = timeline_intern(timeline, CAT_CPU_OP),
		.session_key = timeline_intern(timeline, "session"),
		.type_key = timeline_intern(timeline, KEY_OP_TYPE),
		.provider_key = timeline_intern(timeline, "provider"),
		.index_key = timeline_intern(timeline, "node_index"),
	};
	return self;
}

static void add(struct ort_decoding *self, const struct ort_span *span, struct event event)
{
	struct track thread = { .kind = TRACK_THREAD, .pid = span->pid, .tid = span->header.tid };

	event.kind = EVENT_SPAN;
	event.start = span->header.time;
	event.duration = span->duration;
	event.unfinished = span->ending != ORT_RETURNED;
	if (span->ending == ORT_OPEN) {
		uint64_t end = decoding_thread_end(self->decoding, thread.tid, event.start);

		event.duration = end > event.start ? end - event.start : 0;
	}
	decoding_add(self->decoding, timeline_track(self->timeline, thread), &event);
}

static void add_run(struct ort_decoding *self, const struct ort_span *span)
{
	char session[24];

	timeline_suggest_step(self->timeline, NAME_RUN);
	snprintf(session, sizeof(session), "%#llx", span->subject);

	struct arg arg = arg_of_text(self->session_key, session);

	add(self, span,
	    (struct event){ .name = self->run,
			    .category = self->run_category,
			    .args = &arg,
			    .arg_count = 1 });
}

static name_id node_name(struct ort_decoding *self, const struct ort_span *span, const char *text)
{
	struct user_text name;

	if (span->name_length)
		user_text_set(&name, text, span->name_length, span->name_is_cut);
	else
		name.length = snprintf(name.bytes, sizeof(name.bytes), "%.*s_%llu",
				       MIN(span->type_length, ORT_WORD_LIMIT), text, span->subject);
	return timeline_intern_bytes(self->timeline, name.bytes, name.length);
}

static void add_node(struct ort_decoding *self, const struct ort_span *span)
{
	const char *text = (const char *)(span + 1), *type = text + span->name_length;
	const struct arg args[] = {
		{ self->type_key, ARG_TEXT, .text = { type, span->type_length } },
		{ self->provider_key, ARG_TEXT,
		  .text = { type + span->type_length, span->provider_length } },
		{ self->index_key, ARG_UINT, .u = span->subject },
	};

	if (span->ending == ORT_RETURNED) {
		self->nodes++;
		self->node_ns += span->duration;
	}
	add(self, span,
	    (struct event){ .name = node_name(self, span, text),
			    .category = self->node_category,
			    .args = args,
			    .arg_count = ARRAY_SIZE(args) });
}

static void decode(void *context, const struct record_header *header, size_t size)
{
	struct ort_decoding *self = context;
	const struct ort_span *span = (const void *)header;

	if (header->kind != ORT_RUN && header->kind != ORT_NODE)
		return;
	if (size < sizeof(*span) || ort_text_size(span) > size - sizeof(*span))
		decoding_malformed(self->decoding);
	else if (header->kind == ORT_RUN)
		add_run(self, span);
	else
		add_node(self, span);
}

static void finish(void *context)
{
	struct ort_decoding *self = context;

	if (self->nodes >= MANY_NODES && self->node_ns / self->nodes < BRIEF_NODE_NS)
		timeline_warn(self->timeline,
			      "ONNX Runtime's nodes took %s on average, and the probes add a few "
			      "microseconds to each, so its runs were slower than usual; "
			      "--sources -onnxruntime leaves the probes out",
			      format_duration(self->node_ns / self->nodes).text);
	free(self);
}

const struct decoder onnxruntime_decoder = { create, NULL, decode, finish };
