#include "exporters/perfetto/callstacks.h"

#include <ctype.h>

#include "exporters/perfetto/sequence.h"
#include "exporters/stacks/modules.h"

enum {
	INTERNED_FUNCTIONS = 5,
	INTERNED_FRAMES = 6,
	INTERNED_CALLSTACKS = 7,
	INTERNED_BUILD_IDS = 16,
	INTERNED_PATHS = 17,
	INTERNED_SOURCES = 18,
	INTERNED_MAPPINGS = 19,
};
enum {
	MAPPING_BUILD_ID = 2,
	MAPPING_PATH = 7
};
enum {
	FRAME_FUNCTION = 2,
	FRAME_MAPPING = 3,
	FRAME_ADDRESS = 4,
	FRAME_SOURCE = 5,
	FRAME_LINE = 6
};
enum {
	CALLSTACK_FRAMES = 2
};

struct definition {
	uint32_t table, id;
};

struct callstacks {
	struct timeline *timeline;
	struct writer *out;
	struct modules modules;
	struct table defined; /* struct definition */
	VEC(frame_id) frames; /* innermost first */
};

struct callstacks *callstacks_new(struct timeline *timeline, struct writer *out)
{
	struct callstacks *callstacks = xcalloc(1, sizeof(*callstacks));

	*callstacks =
		(struct callstacks){ timeline, out, NO_MODULES, TABLE_OF(struct definition, bool) };
	return callstacks;
}

void callstacks_free(struct callstacks *callstacks)
{
	module_ids_free(&callstacks->modules);
	table_free(&callstacks->defined);
	vec_free(&callstacks->frames);
	free(callstacks);
}

/* True only the first time. */
static bool is_new(struct callstacks *callstacks, uint32_t table, uint32_t id)
{
	bool *defined = table_put(&callstacks->defined, &(struct definition){ table, id });
	bool before = *defined;

	*defined = true;
	return !before;
}

static size_t begin_entry(struct writer *out, uint32_t table, uint32_t id)
{
	size_t entry = pb_begin(out, table);

	pb_int(out, INTERNED_ID, id);
	return entry;
}

static void put_hex_as_bytes(struct writer *out, const char *hex)
{
	size_t start = pb_begin(out, INTERNED_TEXT);

	for (; isxdigit((uint8_t)hex[0]) && isxdigit((uint8_t)hex[1]); hex += 2)
		writer_put(out, &(uint8_t){ strtoul((char[]){ hex[0], hex[1], 0 }, NULL, 16) }, 1);
	pb_end(out, start);
}

static void define_text(struct callstacks *callstacks, uint32_t table, name_id name)
{
	const char *text = timeline_text(callstacks->timeline, name);
	struct writer *out = callstacks->out;

	if (!name || !is_new(callstacks, table, name))
		return;

	size_t entry = begin_entry(out, table, name);

	if (table == INTERNED_BUILD_IDS)
		put_hex_as_bytes(out, text);
	else /* Perfetto puts a slash before a path. */
		pb_text(out, INTERNED_TEXT, text + (table == INTERNED_PATHS && *text == '/'));
	pb_end(out, entry);
}

static uint32_t define_mapping(struct callstacks *callstacks, const struct stack_frame *frame)
{
	uint32_t id = module_id_of(&callstacks->modules, callstacks->timeline, frame);
	const struct module *module = &callstacks->modules.list.items[id - 1];

	if (!is_new(callstacks, INTERNED_MAPPINGS, id))
		return id;
	define_text(callstacks, INTERNED_PATHS, module->path);
	define_text(callstacks, INTERNED_BUILD_IDS, module->build_id);

	size_t entry = begin_entry(callstacks->out, INTERNED_MAPPINGS, id);

	if (module->build_id)
		pb_int(callstacks->out, MAPPING_BUILD_ID, module->build_id);
	pb_int(callstacks->out, MAPPING_PATH, module->path);
	pb_end(callstacks->out, entry);
	return id;
}

static void define_frame(struct callstacks *callstacks, frame_id id)
{
	struct stack_frame frame = *stack_frame_at(callstacks->timeline, id);
	name_id name = stack_frame_name(callstacks->timeline, id);
	struct writer *out = callstacks->out;

	/* Perfetto tells frames apart by name, mapping and address alone. */
	if (frame.kind == FRAME_PYTHON) {
		frame.module = frame.file;
		frame.build_id = 0;
		frame.address = frame.line;
	}

	uint32_t mapping = define_mapping(callstacks, &frame);

	define_text(callstacks, INTERNED_FUNCTIONS, name);
	define_text(callstacks, INTERNED_SOURCES, frame.file);

	size_t entry = begin_entry(out, INTERNED_FRAMES, id);

	pb_int(out, FRAME_FUNCTION, name);
	pb_int(out, FRAME_MAPPING, mapping);
	pb_int(out, FRAME_ADDRESS, frame.address);
	if (frame.file)
		pb_int(out, FRAME_SOURCE, frame.file);
	if (frame.line)
		pb_int(out, FRAME_LINE, frame.line);
	pb_end(out, entry);
}

void callstacks_intern(struct callstacks *callstacks, stack_id stack)
{
	struct writer *out = callstacks->out;

	if (!is_new(callstacks, INTERNED_CALLSTACKS, stack))
		return;

	size_t section = pb_begin(out, PACKET_INTERNED_DATA);

	for (stack_id id = stack; id; id = stack_at(callstacks->timeline, id).caller) {
		frame_id frame = stack_at(callstacks->timeline, id).frame;

		if (is_new(callstacks, INTERNED_FRAMES, frame))
			define_frame(callstacks, frame);
		vec_push(&callstacks->frames, frame);
	}

	size_t entry = begin_entry(out, INTERNED_CALLSTACKS, stack);

	while (callstacks->frames.count)
		pb_int(out, CALLSTACK_FRAMES, callstacks->frames.items[--callstacks->frames.count]);
	pb_end(out, entry);
	pb_end(out, section);
}
