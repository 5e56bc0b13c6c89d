#include "sources/samples/decoder.h"

#include "base/table.h"
#include "base/varint.h"
#include "sources/samples/definitions.h"
#include "timeline/vocabulary.h"

#define MAX_DEPTH 16384
#define MOST_FIELDS 5

/* Its fields as the capture has them, since what they refer to may be defined later. */
struct definition {
	uint64_t fields[MOST_FIELDS];
	bool is_named;
};

struct defined_stack {
	uint32_t caller, frame;
	stack_id known; /* 0 until it is first needed */
};

struct samples_decoding {
	struct decoding *decoding;
	struct timeline *timeline;
	struct table texts, modules, frames, symbols, stacks; /* each by its number */
	uint64_t period;
	VEC(struct defined_stack *) chain;
	name_id name, category;
};

static const uint8_t field_counts[] = {
	[DEFINE_TEXT] = 1,  [DEFINE_MODULE] = 2, [DEFINE_ADDRESS] = 3,
	[DEFINE_NAMED] = 5, [DEFINE_STACK] = 2,  [DEFINE_SYMBOL] = 2,
};

static void *create(struct decoding *decoding)
{
	struct samples_decoding *self = xcalloc(1, sizeof(*self));
	struct timeline *timeline = decoding_timeline(decoding);

	*self = (struct samples_decoding){
		decoding,
		timeline,
		.texts = TABLE_OF(uint32_t, name_id),
		.stacks = TABLE_OF(uint32_t, struct defined_stack),
		.name = timeline_intern(timeline, SAMPLE_ON_CPU),
		.category = timeline_intern(timeline, CAT_SAMPLE),
	};
	self->modules = self->frames = self->symbols = TABLE_OF(uint32_t, struct definition);
	return self;
}

static bool define(struct samples_decoding *self, uint64_t kind, uint32_t number,
		   const struct definition *item)
{
	const uint64_t *fields = item->fields;
	struct table *table = kind == DEFINE_MODULE   ? &self->modules
			      : kind == DEFINE_SYMBOL ? &self->symbols
						      : &self->frames;

	if (kind == DEFINE_STACK) {
		if (!fields[0] || fields[0] > number)
			return false;
		*(struct defined_stack *)table_put(&self->stacks, &number) =
			(struct defined_stack){ number - (uint32_t)fields[0], (uint32_t)fields[1] };
		return true;
	}
	if (table == &self->frames && fields[0] > FRAME_GAP)
		return false;
	*(struct definition *)table_put(table, &number) = *item;
	return true;
}

static bool read_item(struct samples_decoding *self, const uint8_t **at, const uint8_t *end)
{
	struct definition item = { 0 };
	uint64_t kind, number;

	if (!varint_get(at, end, &kind) || !kind || kind >= ARRAY_SIZE(field_counts) ||
	    !varint_get(at, end, &number) || !number || number > UINT32_MAX)
		return false;
	for (int i = 0; i < field_counts[kind]; i++)
		if (!varint_get(at, end, &item.fields[i]))
			return false;
	item.is_named = kind == DEFINE_NAMED;
	if (kind != DEFINE_TEXT)
		return define(self, kind, (uint32_t)number, &item);
	if (item.fields[0] > (size_t)(end - *at))
		return false;
	*(name_id *)table_put(&self->texts, &(uint32_t){ (uint32_t)number }) =
		timeline_intern_bytes(self->timeline, (const char *)*at, item.fields[0]);
	*at += item.fields[0];
	return true;
}

static void survey(void *context, const struct record_header *header, size_t size)
{
	struct samples_decoding *self = context;
	const uint8_t *at = (const uint8_t *)(header + 1), *end = (const uint8_t *)header + size;

	if (header->kind == SAMPLES_PERIOD && size >= sizeof(struct period_record))
		self->period = ((const struct period_record *)header)->period_ns;
	while (header->kind == SAMPLES_DEFINITIONS && at < end) {
		if (!read_item(self, &at, end)) {
			decoding_malformed(self->decoding);
			return;
		}
	}
}

static void *look_up(const struct table *table, uint64_t number)
{
	return table_get(table, &(uint32_t){ (uint32_t)number });
}

static name_id text_of(const struct samples_decoding *self, uint64_t number)
{
	const name_id *name = look_up(&self->texts, number);

	return name ? *name : 0;
}

static struct stack_frame missing_frame(struct samples_decoding *self)
{
	decoding_malformed(self->decoding);
	return (struct stack_frame){ FRAME_GAP,
				     timeline_intern(self->timeline, "[not in the capture]") };
}

static struct stack_frame frame_of(struct samples_decoding *self, uint32_t number)
{
	const struct definition *defined = look_up(&self->frames, number);

	if (!defined)
		return missing_frame(self);

	const uint64_t *fields = defined->fields;
	struct stack_frame frame = { (uint32_t)fields[0] };

	if (defined->is_named) {
		frame.function = text_of(self, fields[1]);
		frame.file = text_of(self, fields[2]);
		frame.line = (uint32_t)fields[3];
		frame.first_line = (uint32_t)fields[4];
		return frame;
	}

	const struct definition *module = look_up(&self->modules, fields[1]);
	const struct definition *symbol = look_up(&self->symbols, number);

	frame.address = fields[2];
	if (module) {
		frame.module = text_of(self, module->fields[0]);
		frame.build_id = text_of(self, module->fields[1]);
	}
	if (symbol) {
		frame.function = text_of(self, symbol->fields[0]);
		frame.module = frame.module ?: text_of(self, symbol->fields[1]);
	}
	return frame;
}

static stack_id resolve(struct samples_decoding *self, uint32_t number)
{
	struct defined_stack *defined = NULL;
	struct stack_frame frame;

	self->chain.count = 0;
	while (number && self->chain.count < MAX_DEPTH &&
	       (defined = look_up(&self->stacks, number)) && !defined->known) {
		vec_push(&self->chain, defined);
		number = defined->caller;
	}

	stack_id stack = number && defined ? defined->known : STACK_EMPTY;

	if (number && !stack) {
		frame = missing_frame(self);
		stack = stack_push(self->timeline, STACK_EMPTY, &frame);
	}
	while (self->chain.count) {
		defined = self->chain.items[--self->chain.count];
		frame = frame_of(self, defined->frame);
		stack = defined->known = stack_push(self->timeline, stack, &frame);
	}
	return stack;
}

stack_id samples_stack(struct decoding *decoding, uint32_t number)
{
	return resolve(decoding_peer(decoding, SOURCE_ID_SAMPLES), number);
}

static void decode(void *context, const struct record_header *header, size_t size)
{
	struct samples_decoding *self = context;
	const struct stack_record *record = (const void *)header;

	if (header->kind != SAMPLES_ON_CPU)
		return;
	if (size < sizeof(*record) || !self->period) {
		decoding_malformed(self->decoding);
		return;
	}

	struct track track = { TRACK_SAMPLES, record->pid, header->tid };
	struct event event = { EVENT_INSTANT, .name = self->name, .category = self->category,
			       .start = header->time };

	decoding_add_with(self->decoding, timeline_track(self->timeline, track), &event,
			  FIELDS(field_uint(KEY_STACK, resolve(self, record->stack)),
				 field_uint(KEY_WEIGHT_NS, self->period),
				 field_uint(KEY_CPU, header->cpu)));
}

static void destroy(void *context)
{
	struct samples_decoding *self = context;

	table_free(&self->texts);
	table_free(&self->modules);
	table_free(&self->frames);
	table_free(&self->symbols);
	table_free(&self->stacks);
	vec_free(&self->chain);
	free(self);
}

const struct decoder samples_decoder = { create, survey, decode, .destroy = destroy };
