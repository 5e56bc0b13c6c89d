#include "sources/samples/definitions.h"

#include <sys/param.h>

#include "base/clock.h"
#include "base/table.h"
#include "base/units.h"
#include "base/varint.h"
#include "bpf/samples.h"
#include "record/tap.h"
#include "timeline/names.h"

/* At these sizes a table is emptied, and what is met again gets a new number. */
#define MAX_STACKS (1 << 20)
#define MAX_FRAMES (1 << 19)
#define MAX_TEXT_BYTES (32 * MIB)
#define RECORD_BYTES (64 * KIB)
/* A tap holds them too, for as long as they may be referred to. */
#define TAP_SHARE 8
/* Unasked, reading one module's names for a tap takes no more than this part of a CPU. */
#define TIMES_ITS_COST 200
#define NAMING_INTERVAL (250 * NS_PER_MS)

/* Either an address in a module, or texts and lines. */
struct frame_key {
	uint64_t address;
	uint32_t kind, module;
	uint32_t function, source, line, first_line;
};

struct unnamed {
	uint64_t address;
	uint32_t module, frame;
};

struct definitions {
	struct recorder *recorder;
	struct modules *modules;
	struct symbolizer *symbolizer;
	byte_list pending;

	struct names texts;
	uint32_t texts_before; /* in the tables that were emptied */
	size_t text_bytes;
	struct table frames, stacks;
	uint32_t frame_count, stack_count, numbering;
	uint64_t naming_due;
	VEC(struct unnamed) unnamed;
	uint64_t written, names_until; /* in bytes */
	bool lacked_room;
	const struct module *overwritten;
	struct error kernel_failure, map_failure;
};

struct definitions *definitions_new(struct recorder *recorder, struct modules *modules,
				    struct symbolizer *symbolizer)
{
	struct definitions *self = xcalloc(1, sizeof(*self));

	*self = (struct definitions){ recorder,
				      modules,
				      symbolizer,
				      .numbering = 1,
				      .frames = TABLE_OF(struct frame_key, uint32_t),
				      .stacks = TABLE_OF(struct stack, uint32_t) };
	names_init(&self->texts);
	return self;
}

void definitions_free(struct definitions *self)
{
	names_free(&self->texts);
	table_free(&self->frames);
	table_free(&self->stacks);
	vec_free(&self->unnamed);
	vec_free(&self->pending);
	free(self);
}

static void flush(struct definitions *self)
{
	if (!self->pending.count)
		return;

	struct record_header header = { SOURCE_ID_SAMPLES, SAMPLES_DEFINITIONS };

	recorder_write(self->recorder, &header, sizeof(header), self->pending.items,
		       self->pending.count);
	self->written += self->pending.count;
	self->pending.count = 0;
}

static void put_numbers(struct definitions *self, const uint64_t *numbers, size_t count)
{
	byte_list *out = &self->pending;

	if (out->count >= RECORD_BYTES)
		flush(self);
	vec_reserve(out, count * VARINT_MAX_BYTES);
	for (size_t i = 0; i < count; i++)
		out->count = varint_put(out->items + out->count, numbers[i]) - out->items;
}

#define DEFINE(self, ...) \
	put_numbers(self, (uint64_t[]){ __VA_ARGS__ }, ARRAY_SIZE(((uint64_t[]){ __VA_ARGS__ })))

static uint32_t text_number(struct definitions *self, const char *text)
{
	size_t length = text ? strnlen(text, RECORD_BYTES) : 0, known = self->texts.texts.count;

	if (!length)
		return 0;

	name_id name = names_intern(&self->texts, text, length);

	if (name >= known) {
		DEFINE(self, DEFINE_TEXT, self->texts_before + name, length);
		vec_reserve(&self->pending, length);
		memcpy(self->pending.items + self->pending.count, text, length);
		self->pending.count += length;
		self->text_bytes += length;
	}
	return self->texts_before + name;
}

static void define_module(struct definitions *self, struct module *module)
{
	if (module->defined_in == self->numbering)
		return;

	char *build_id = module->file ? symbolizer_build_id(module->file->elf) : NULL;
	uint32_t path = text_number(self, module->path), build = text_number(self, build_id);

	DEFINE(self, DEFINE_MODULE, module->id, path, build);
	module->defined_in = self->numbering;
	free(build_id);
}

static uint32_t frame_number(struct definitions *self, const struct unwound_frame *frame)
{
	struct frame_key key = { frame->address, frame->kind, frame->module };

	if (!frame->module) {
		key.function = text_number(self, frame->function);
		key.source = text_number(self, frame->source);
		key.line = frame->line;
		key.first_line = frame->first_line;
	}

	uint32_t *number = table_put(&self->frames, &key);

	if (*number)
		return *number;
	*number = ++self->frame_count;
	if (frame->module) {
		define_module(self, modules_at(self->modules, frame->module));
		DEFINE(self, DEFINE_ADDRESS, *number, key.kind, key.module, key.address);
		vec_push(&self->unnamed, (struct unnamed){ key.address, key.module, *number });
	} else {
		DEFINE(self, DEFINE_NAMED, *number, key.kind, key.function, key.source, key.line,
		       key.first_line);
	}
	return *number;
}

static void tell_tap(struct definitions *self, uint32_t named, bool renumbered)
{
	struct named_record record = { { SOURCE_ID_SAMPLES, SAMPLES_NAMED }, named, renumbered };

	recorder_write(self->recorder, &record.header, sizeof(record), NULL, 0);
}

static void keep_within_bounds(struct definitions *self)
{
	bool tapped = recorder_tap(self->recorder);
	size_t share = tapped ? TAP_SHARE : 1;
	bool many_stacks = self->stacks.count >= MAX_STACKS / share;

	if (many_stacks)
		table_free(&self->stacks);
	if (self->frames.count < MAX_FRAMES / share && self->text_bytes < MAX_TEXT_BYTES / share &&
	    !(tapped && many_stacks))
		return;
	definitions_name(self);
	if (tapped) {
		table_free(&self->stacks);
		self->numbering++;
		tell_tap(self, self->frame_count, true);
	}
	table_free(&self->frames);
	self->texts_before += (uint32_t)self->texts.texts.count;
	self->text_bytes = 0;
	names_free(&self->texts);
	names_init(&self->texts);
}

uint32_t definitions_add(struct definitions *self, const unwound_list *frames)
{
	uint32_t caller = 0;

	keep_within_bounds(self);
	for (size_t i = frames->count; i--;) {
		struct stack stack = { caller, frame_number(self, &frames->items[i]) };
		uint32_t *number = table_put(&self->stacks, &stack);

		if (!*number) {
			*number = ++self->stack_count;
			DEFINE(self, DEFINE_STACK, *number, *number - caller, stack.frame);
		}
		caller = *number;
	}
	flush(self);
	return caller;
}

struct naming {
	struct definitions *definitions;
	const struct unnamed *frames;
};

static void define_symbol(void *context, size_t index, const struct address_name *name)
{
	const struct naming *naming = context;
	struct definitions *self = naming->definitions;

	self->lacked_room |= self->written + self->pending.count >= self->names_until;
	if (self->lacked_room)
		return;

	uint32_t function = text_number(self, name->function);
	uint32_t module = text_number(self, name->module);

	DEFINE(self, DEFINE_SYMBOL, naming->frames[index].frame, function, module);
}

static void name_module(struct definitions *self, const struct unnamed *frames, size_t count)
{
	const struct module *module = modules_at(self->modules, frames->module);
	uint64_t *addresses = xcalloc(count, sizeof(*addresses));
	struct naming naming = { self, frames };
	struct address_batch batch = { addresses, count, define_symbol, &naming };

	for (size_t i = 0; i < count; i++)
		addresses[i] = frames[i].address;
	if (module->kind == MODULE_FILE && mapped_file_has_changed(module->file))
		self->overwritten = module;
	else if (module->kind == MODULE_FILE)
		symbolizer_name_file(self->symbolizer, module->file, module->process, &batch);
	else if (module->kind == MODULE_VDSO)
		symbolizer_name_vdso(self->symbolizer, &batch);
	else if (module->kind == MODULE_KERNEL)
		symbolizer_name_kernel(&batch, &self->kernel_failure);
	else if (module->kind == MODULE_GENERATED)
		symbolizer_name_generated(module->process, &batch, &self->map_failure);
	free(addresses);
}

static int compare_modules(const void *a, const void *b)
{
	return COMPARE(((const struct unnamed *)a)->module, ((const struct unnamed *)b)->module);
}

/* Unless `all`, a module that is slow to read waits, and does not hold up the others. */
static void name_modules(struct definitions *self, bool all)
{
	struct unnamed *frames = self->unnamed.items;
	uint32_t named = self->frame_count;
	size_t left = 0;

	/* The rest is for what the sources write last, such as their counts of losses. */
	self->names_until = self->written + recorder_room(self->recorder) / 2;
	vec_sort(&self->unnamed, compare_modules);
	for (size_t first = 0, end = 0; first < self->unnamed.count; first = end) {
		struct module *module = modules_at(self->modules, frames[first].module);
		bool waits = !all && clock_now() < module->naming_due;
		uint64_t before = clock_thread_cpu_time();

		for (; end < self->unnamed.count && frames[end].module == module->id; end++) {
			if (waits) {
				named = MIN(named, frames[end].frame - 1);
				frames[left++] = frames[end];
			}
		}
		if (waits)
			continue;
		name_module(self, frames + first, end - first);
		flush(self);
		module->naming_due =
			clock_now() + TIMES_ITS_COST * (clock_thread_cpu_time() - before);
	}
	self->unnamed.count = left;
	if (recorder_tap(self->recorder))
		tell_tap(self, named, false);
}

void definitions_name(struct definitions *self)
{
	name_modules(self, true);
}

void definitions_name_for_tap(struct definitions *self)
{
	struct record_tap *tap = recorder_tap(self->recorder);
	bool is_asked = tap && atomic_exchange(&tap->wants_names, false);

	if (!is_asked && (!tap || !self->unnamed.count || clock_now() < self->naming_due))
		return;
	name_modules(self, is_asked);
	self->naming_due = clock_now() + NAMING_INTERVAL;
}

void definitions_report(const struct definitions *self)
{
	if (self->lacked_room)
		recorder_note(self->recorder, SOURCE_ID_SAMPLES,
			      "the capture had no room for all the names; raise --max-size");
	if (self->overwritten)
		recorder_note(self->recorder, SOURCE_ID_SAMPLES,
			      "%s was overwritten during the recording, so its code has no names",
			      self->overwritten->path);
	if (self->kernel_failure.text[0])
		recorder_note(self->recorder, SOURCE_ID_SAMPLES, "%s", self->kernel_failure.text);
	if (self->map_failure.text[0])
		recorder_note(self->recorder, SOURCE_ID_SAMPLES, "%s", self->map_failure.text);
}
