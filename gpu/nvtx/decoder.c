/* Pushed ranges and marks go straight to their thread. Starts and ends are paired at the finish. */
#include "gpu/nvtx/decoder.h"

#include "base/units.h"
#include "base/utf8.h"
#include "base/vec.h"
#include "bpf/nvtx.h"
#include "gpu/nvtx/abi.h"
#include "sources/user_text.h"
#include "timeline/vocabulary.h"

#define KEY_DOMAIN "domain"
#define KEY_CATEGORY "category"
#define KEY_PAYLOAD "payload"
#define KEY_END_GUESSED "end_guessed"
#define NAME_UNKNOWN "(registered string)"
#define NAME_MISSING "(unnamed)"

/* A record with its texts interned. */
struct call {
	uint64_t time, id, payload;
	uint32_t pid, category;
	int32_t payload_type;
	name_id name, domain, category_name;
	uint8_t action, naming;
	bool has_domain, has_category_name, unique_id;
};

struct nvtx_decoding {
	struct decoding *decoding;
	struct timeline *timeline;
	name_id category;
	VEC(struct call) halves;
	uint64_t gap_start, gap_end;
	uint64_t nameless, guessed;
};

static void *create(struct decoding *decoding)
{
	struct nvtx_decoding *self = xcalloc(1, sizeof(*self));

	self->decoding = decoding;
	self->timeline = decoding_timeline(decoding);
	self->category = timeline_intern(self->timeline, CAT_NVTX);
	return self;
}

static name_id intern_name(struct nvtx_decoding *self, const struct nvtx_event_record *record)
{
	const char *bytes = (const char *)(record + 1);
	size_t length = record->name_length;
	char narrow[USER_TEXT_LIMIT];
	struct user_text text;

	if (!length)
		return timeline_intern(self->timeline, record->naming == NVTX_NAME_REGISTERED
							       ? NAME_UNKNOWN
							       : NAME_MISSING);
	if (record->wide) {
		const uint32_t *wide = (const void *)bytes;

		length = 0;
		for (size_t i = 0; i < record->name_length / sizeof(*wide); i++)
			length += utf8_encode(wide[i], narrow + length);
		bytes = narrow;
	}
	user_text_set(&text, bytes, length, record->naming == NVTX_NAME_CUT);
	return timeline_intern_bytes(self->timeline, text.bytes, text.length);
}

static name_id intern_label(struct nvtx_decoding *self, const char *bytes, size_t length)
{
	struct user_text text;

	user_text_set(&text, bytes, length, length >= NVTX_LABEL_LIMIT);
	return timeline_intern_bytes(self->timeline, text.bytes, text.length);
}

static struct call read_call(struct nvtx_decoding *self, const struct nvtx_event_record *record)
{
	const char *domain = (const char *)(record + 1) + record->name_length;
	struct call call = {
		.time = record->header.time,
		.id = record->id,
		.payload = record->payload,
		.pid = record->pid,
		.category = record->category,
		.payload_type = record->payload_type,
		.action = record->header.kind,
		.naming = record->naming,
		.has_domain = record->domain_length,
		.has_category_name = record->category_length,
		.unique_id = record->origin == NVTX_FROM_LIBRARY,
	};

	if (call.action != NVTX_END)
		call.name = intern_name(self, record);
	if (call.has_domain)
		call.domain = intern_label(self, domain, record->domain_length);
	if (call.has_category_name)
		call.category_name =
			intern_label(self, domain + record->domain_length, record->category_length);
	return call;
}

static struct field payload_field(const struct call *call)
{
	union {
		uint64_t bits;
		double wide;
		float narrow;
	} payload = { call->payload };

	switch (call->payload_type) {
	case NVTX_PAYLOAD_TYPE_UNSIGNED_INT64:
		return field_uint(KEY_PAYLOAD, payload.bits);
	case NVTX_PAYLOAD_TYPE_INT64:
		return field_int(KEY_PAYLOAD, (int64_t)payload.bits);
	case NVTX_PAYLOAD_TYPE_DOUBLE:
		return field_double(KEY_PAYLOAD, payload.wide);
	case NVTX_PAYLOAD_TYPE_UNSIGNED_INT32:
		return field_uint(KEY_PAYLOAD, (uint32_t)payload.bits);
	case NVTX_PAYLOAD_TYPE_INT32:
		return field_int(KEY_PAYLOAD, (int32_t)payload.bits);
	case NVTX_PAYLOAD_TYPE_FLOAT:
		return field_double(KEY_PAYLOAD, payload.narrow);
	default:
		return (struct field){ KEY_PAYLOAD };
	}
}

static void add(struct nvtx_decoding *self, struct track track, const struct call *call,
		struct event event, bool guessed)
{
	struct timeline *timeline = self->timeline;
	track_id id = timeline_track(timeline, track);
	const char *domain = call->has_domain ? timeline_text(timeline, call->domain) : NULL;
	struct field category =
		call->has_category_name
			? field_text(KEY_CATEGORY, timeline_text(timeline, call->category_name))
			: field_if(call->category, field_uint(KEY_CATEGORY, call->category));

	event.name = call->name;
	event.category = self->category;
	event.start = call->time;

	struct fields args = FIELDS(
		field_text(KEY_DOMAIN, domain), category, payload_field(call),
		field_if(guessed, field_bool(KEY_END_GUESSED, true)),
		field_text(KEY_UNREADABLE, call->naming == NVTX_NAME_UNREADABLE ? "name" : NULL));

	if (!decoding_add_with(self->decoding, id, &event, args))
		return;
	self->nameless += call->naming == NVTX_NAME_REGISTERED;
	self->guessed += guessed;
}

static struct event span_until(const struct call *call, uint64_t end, bool ended)
{
	return (struct event){ .kind = EVENT_SPAN,
			       .unfinished = !ended,
			       .duration = end > call->time ? end - call->time : 0 };
}

static void decode_call(struct nvtx_decoding *self, const struct nvtx_event_record *record)
{
	struct track thread = { .kind = TRACK_THREAD,
				.pid = record->pid,
				.tid = record->header.tid };
	struct call call = read_call(self, record);

	if (call.action == NVTX_MARK) {
		add(self, thread, &call, (struct event){ .kind = EVENT_INSTANT }, false);
	} else if (call.action == NVTX_PUSH) {
		uint64_t end = record->ended
				       ? call.time + record->duration
				       : decoding_thread_end(self->decoding, thread.tid, call.time);

		add(self, thread, &call, span_until(&call, end, record->ended), false);
	} else {
		vec_push(&self->halves, call);
	}
}

static void decode(void *context, const struct record_header *header, size_t size)
{
	struct nvtx_decoding *self = context;
	const struct nvtx_event_record *record = (const void *)header;
	const struct nvtx_gap_record *gap = (const void *)header;

	if (header->kind == NVTX_LOST_HALVES && size >= sizeof(*gap)) {
		self->gap_start = gap->since;
		self->gap_end = header->time;
	} else if (header->kind > NVTX_END) {
		return;
	} else if (size < sizeof(*record) || record->name_length > USER_TEXT_LIMIT ||
		   size - sizeof(*record) < (size_t)record->name_length + record->domain_length +
						    record->category_length) {
		decoding_malformed(self->decoding);
	} else {
		decode_call(self, record);
	}
}

static int compare_halves(const void *first, const void *second)
{
	const struct call *a = first, *b = second;

	return COMPARE(a->pid, b->pid)
		       ?: COMPARE(a->id, b->id) ?: COMPARE(a->time, b->time) ?: COMPARE(a->action, b->action);
}

/* The starts of one process that have the same id and have not ended. */
struct open_starts {
	VEC(const struct call *) calls;
	bool overlapped;
};

static void close_latest(struct nvtx_decoding *self, struct open_starts *open,
			 const struct call *end)
{
	const struct call *start = open->calls.items[--open->calls.count];
	uint64_t time =
		end ? end->time : decoding_process_end(self->decoding, start->pid, start->time);
	/* With no id, the end may be that of a range from before the recording. */
	bool guessed =
		!start->unique_id && (open->overlapped || (end && !start->id) ||
				      (start->time <= self->gap_end && time >= self->gap_start));
	struct track track = { .kind = TRACK_ASYNC,
			       .pid = start->pid,
			       .name = start->has_domain ? start->domain : self->category };

	add(self, track, start, span_until(start, time, end), guessed);
	open->overlapped &= open->calls.count > 0;
}

static void pair_halves(struct nvtx_decoding *self)
{
	struct open_starts open = { 0 };

	vec_sort(&self->halves, compare_halves);
	vec_for_each(half, &self->halves) {
		const struct call *first = open.calls.count ? open.calls.items[0] : half;

		if (first->pid != half->pid || first->id != half->id ||
		    decoding_process_end(self->decoding, first->pid, first->time) < half->time)
			while (open.calls.count)
				close_latest(self, &open, NULL);
		if (half->action == NVTX_START) {
			vec_push(&open.calls, half);
		} else if (open.calls.count) {
			open.overlapped |= open.calls.count > 1;
			close_latest(self, &open, half);
		}
	}
	while (open.calls.count)
		close_latest(self, &open, NULL);
	vec_free(&open.calls);
}

static void finish(void *context)
{
	struct nvtx_decoding *self = context;

	pair_halves(self);
	if (self->nameless)
		timeline_warn(self->timeline,
			      "%s NVTX events are shown as \"" NAME_UNKNOWN "\": the program "
			      "registered their names while no tool was listening; to have them, "
			      "start it with 'ebprof -- COMMAND'",
			      format_count(self->nameless).text);
	if (self->guessed)
		timeline_warn(self->timeline,
			      "%s ranges of nvtxRangeStart could not be told from others, and have "
			      "the argument " KEY_END_GUESSED "; to pair them exactly, start the "
			      "program with 'ebprof -- COMMAND'",
			      format_count(self->guessed).text);
	vec_free(&self->halves);
	free(self);
}

const struct decoder nvtx_decoder = { create, NULL, decode, finish };
