/* pprof's profile.proto, gzipped. A location is a frame of the timeline, under the same id. */
#include <sys/param.h>

#include "exporters/format.h"
#include "exporters/gzip.h"
#include "exporters/notes.h"
#include "exporters/protobuf.h"
#include "exporters/stacks/modules.h"
#include "exporters/stacks/samples.h"
#include "timeline/vocabulary.h"

enum {
	PROFILE_SAMPLE_TYPE = 1,
	PROFILE_SAMPLE = 2,
	PROFILE_MAPPING = 3,
	PROFILE_LOCATION = 4,
	PROFILE_FUNCTION = 5,
	PROFILE_STRING = 6,
	PROFILE_TIME = 9,
	PROFILE_DURATION = 10,
	PROFILE_PERIOD_TYPE = 11,
	PROFILE_PERIOD = 12,
	PROFILE_COMMENT = 13,
	PROFILE_DEFAULT_TYPE = 14,
};
enum {
	VALUE_TYPE = 1,
	VALUE_UNIT = 2
};
enum {
	SAMPLE_LOCATIONS = 1,
	SAMPLE_VALUES = 2,
	SAMPLE_LABEL = 3
};
enum {
	LABEL_KEY = 1,
	LABEL_TEXT = 2,
	LABEL_NUMBER = 3
};
enum {
	MAPPING_ID = 1,
	MAPPING_LIMIT = 3,
	MAPPING_FILE = 5,
	MAPPING_BUILD_ID = 6,
	MAPPING_HAS_FUNCTIONS = 7,
};
enum {
	LOCATION_ID = 1,
	LOCATION_MAPPING = 2,
	LOCATION_ADDRESS = 3,
	LOCATION_LINE = 4
};
enum {
	LINE_FUNCTION = 1,
	LINE_NUMBER = 2
};
enum {
	FUNCTION_ID = 1,
	FUNCTION_NAME = 2,
	FUNCTION_FILE = 4,
	FUNCTION_FIRST_LINE = 5
};

/* Each kind has two values: how many, and how long. */
static const struct {
	const char *count, *time;
} sample_types[] = {
	[SAMPLE_KIND_ON_CPU] = { "samples", "cpu" },
	[SAMPLE_KIND_OFF_CPU] = { "waits", "off_cpu" },
};

struct function {
	name_id name, file;
	uint32_t first_line;
};

struct profile {
	struct timeline *timeline;
	struct gzip gzip;
	struct writer *out;
	struct modules modules;
	VEC(uint64_t) limits;      /* of each module: past its highest address */
	bool *used;                /* by frame */
	struct table function_ids; /* struct function: uint32_t */
	struct table string_ids;   /* name_id: uint32_t */
	VEC(name_id) strings;
};

static void put_name(struct profile *profile, uint32_t field, name_id name)
{
	uint32_t *place = table_put(&profile->string_ids, &name);

	if (name && !*place) {
		*place = profile->strings.count;
		vec_push(&profile->strings, name);
	}
	pb_int(profile->out, field, *place);
}

static void put_text(struct profile *profile, uint32_t field, const char *text)
{
	put_name(profile, field, timeline_intern(profile->timeline, text));
}

static void put_value_type(struct profile *profile, uint32_t field, const char *type,
			   const char *unit)
{
	size_t start = pb_begin(profile->out, field);

	put_text(profile, VALUE_TYPE, type);
	put_text(profile, VALUE_UNIT, unit);
	pb_end(profile->out, start);
}

static void put_header(struct profile *profile, const sample_totals *totals)
{
	const struct timeline_info *info = timeline_info(profile->timeline);
	note_list notes = notes_collect(profile->timeline);
	uint64_t samples = 0, cpu_ns = 0;

	vec_for_each(total, totals) {
		if (total->key.kind == SAMPLE_KIND_ON_CPU) {
			samples += total->count;
			cpu_ns += total->weight_ns;
		}
	}
	for (size_t i = 0; i < ARRAY_SIZE(sample_types); i++) {
		put_value_type(profile, PROFILE_SAMPLE_TYPE, sample_types[i].count, "count");
		put_value_type(profile, PROFILE_SAMPLE_TYPE, sample_types[i].time, "nanoseconds");
	}
	put_text(profile, PROFILE_DEFAULT_TYPE,
		 sample_types[samples ? SAMPLE_KIND_ON_CPU : SAMPLE_KIND_OFF_CPU].time);
	put_value_type(profile, PROFILE_PERIOD_TYPE, sample_types[SAMPLE_KIND_ON_CPU].time,
		       "nanoseconds");
	pb_int(profile->out, PROFILE_PERIOD, samples ? cpu_ns / samples : 0);
	if (info->start_unix_ns)
		pb_int(profile->out, PROFILE_TIME, info->start_unix_ns);
	pb_int(profile->out, PROFILE_DURATION, info->end - info->start);
	vec_for_each(note, &notes)
		put_text(profile, PROFILE_COMMENT, *note);
	notes_free(&notes);
}

/* It has a text or a number; with neither it is left out. */
static void put_label(struct profile *profile, const char *key, name_id text, uint32_t number)
{
	if (!text && !number)
		return;

	size_t start = pb_begin(profile->out, SAMPLE_LABEL);

	put_text(profile, LABEL_KEY, key);
	if (text)
		put_name(profile, LABEL_TEXT, text);
	else
		pb_int(profile->out, LABEL_NUMBER, number);
	pb_end(profile->out, start);
}

static void put_sample(struct profile *profile, const struct sample_total *total)
{
	struct timeline *timeline = profile->timeline;
	const struct sample_key *key = &total->key;
	struct writer *out = profile->out;
	size_t start = pb_begin(out, PROFILE_SAMPLE), list = pb_begin(out, SAMPLE_LOCATIONS);

	for (stack_id id = key->stack; id; id = stack_at(timeline, id).caller) {
		pb_varint(out, stack_at(timeline, id).frame);
		profile->used[stack_at(timeline, id).frame] = true;
	}
	pb_end(out, list);
	list = pb_begin(out, SAMPLE_VALUES);
	for (size_t kind = 0; kind < ARRAY_SIZE(sample_types); kind++) {
		pb_varint(out, kind == key->kind ? total->count : 0);
		pb_varint(out, kind == key->kind ? total->weight_ns : 0);
	}
	pb_end(out, list);
	put_label(profile, "process", timeline_process(timeline, key->pid)->name, 0);
	put_label(profile, "thread", timeline_thread(timeline, key->pid, key->tid)->name, 0);
	put_label(profile, KEY_WAIT_REASON, key->wait_reason, 0);
	put_label(profile, KEY_PID, 0, key->pid);
	put_label(profile, KEY_TID, 0, key->tid);
	pb_end(out, start);
	gzip_end_record(&profile->gzip);
}

/* It has no system name: given one that is the same, pprof cuts "<lambda>" down to nothing. */
static uint32_t function_id(struct profile *profile, struct function function)
{
	uint32_t *id = table_put(&profile->function_ids, &function);

	if (*id)
		return *id;
	*id = profile->function_ids.count;

	size_t start = pb_begin(profile->out, PROFILE_FUNCTION);

	pb_int(profile->out, FUNCTION_ID, *id);
	put_name(profile, FUNCTION_NAME, function.name);
	put_name(profile, FUNCTION_FILE, function.file);
	pb_int(profile->out, FUNCTION_FIRST_LINE, function.first_line);
	pb_end(profile->out, start);
	return *id;
}

static uint32_t mapping_id(struct profile *profile, const struct stack_frame *frame)
{
	uint32_t id = module_id_of(&profile->modules, profile->timeline, frame);

	if (id > profile->limits.count)
		vec_push(&profile->limits, 1);
	profile->limits.items[id - 1] = MAX(profile->limits.items[id - 1], frame->address + 1);
	return id;
}

static void put_location(struct profile *profile, frame_id id)
{
	const struct stack_frame *frame = stack_frame_at(profile->timeline, id);
	struct writer *out = profile->out;
	uint32_t function =
		function_id(profile, (struct function){ stack_frame_name(profile->timeline, id),
							frame->file, frame->first_line });
	size_t start = pb_begin(out, PROFILE_LOCATION);

	pb_int(out, LOCATION_ID, id);
	pb_int(out, LOCATION_MAPPING, mapping_id(profile, frame));
	pb_int(out, LOCATION_ADDRESS, frame->address);

	size_t line = pb_begin(out, LOCATION_LINE);

	pb_int(out, LINE_FUNCTION, function);
	pb_int(out, LINE_NUMBER, frame->line);
	pb_end(out, line);
	pb_end(out, start);
	gzip_end_record(&profile->gzip);
}

/* pprof takes the first mapping for the program, in which a main thread's stack begins. */
static void number_program(struct profile *profile, const sample_totals *totals)
{
	vec_for_each(total, totals) {
		struct stack stack = { .caller = total->key.stack };

		if (total->key.pid != total->key.tid)
			continue;
		while (stack.caller)
			stack = stack_at(profile->timeline, stack.caller);

		const struct stack_frame *root = stack_frame_at(profile->timeline, stack.frame);

		if (root->kind == FRAME_NATIVE && root->module) {
			mapping_id(profile, root);
			return;
		}
	}
}

/* Each starts at 0, because addresses are the file's own. Its names are final. */
static void put_mappings(struct profile *profile)
{
	for (size_t i = 0; i < profile->limits.count; i++) {
		size_t start = pb_begin(profile->out, PROFILE_MAPPING);

		pb_int(profile->out, MAPPING_ID, i + 1);
		pb_int(profile->out, MAPPING_LIMIT, profile->limits.items[i]);
		put_name(profile, MAPPING_FILE, profile->modules.list.items[i].path);
		put_name(profile, MAPPING_BUILD_ID, profile->modules.list.items[i].build_id);
		pb_int(profile->out, MAPPING_HAS_FUNCTIONS, true);
		pb_end(profile->out, start);
	}
}

static void put_profile(struct profile *profile, const sample_totals *totals)
{
	vec_push(&profile->strings, 0);
	put_header(profile, totals);
	vec_for_each(total, totals)
		put_sample(profile, total);
	number_program(profile, totals);
	for (frame_id id = 1; id < stack_frame_count(profile->timeline); id++)
		if (profile->used[id])
			put_location(profile, id);
	put_mappings(profile);
	vec_for_each(name, &profile->strings) {
		pb_text(profile->out, PROFILE_STRING, timeline_text(profile->timeline, *name));
		gzip_end_record(&profile->gzip);
	}
}

int pprof_encode(struct timeline *timeline, struct writer *out, struct error *error)
{
	sample_totals totals = { 0 };
	int failure = samples_sum(timeline, 1U << SAMPLE_KIND_ON_CPU | 1U << SAMPLE_KIND_OFF_CPU,
				  &totals, error);
	struct profile profile = { .timeline = timeline,
				   .out = &profile.gzip.plain,
				   .modules = NO_MODULES,
				   .used = xcalloc(stack_frame_count(timeline), sizeof(bool)),
				   .function_ids = TABLE_OF(struct function, uint32_t),
				   .string_ids = TABLE_OF(name_id, uint32_t) };

	if (!failure) {
		gzip_open(&profile.gzip, out);
		put_profile(&profile, &totals);
		gzip_close(&profile.gzip);
	}
	vec_free(&totals);
	module_ids_free(&profile.modules);
	vec_free(&profile.limits);
	free(profile.used);
	table_free(&profile.function_ids);
	table_free(&profile.string_ids);
	vec_free(&profile.strings);
	return failure;
}
