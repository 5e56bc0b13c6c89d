#include "sources/python/catalog.h"

#include <pthread.h>
#include <string.h>
#include <sys/param.h>

#include "base/table.h"
#include "base/units.h"
#include "base/utf8.h"
#include "base/vec.h"
#include "sources/python/lines.h"

/* A program may compile new code for as long as it runs. */
#define CATALOG_LIMIT (256 * MIB)
#define CUT_MARK "..."

struct code {
	char *texts[PYTHON_PART_LINES];
	byte_list lines;
	uint32_t missing_lines; /* bytes */
	int32_t first_line;
	uint8_t minor;
	/* The outer frames of a stack seldom move, and have the longest tables. */
	int32_t last_instruction;
	uint32_t last_line;
};

struct code_catalog {
	pthread_mutex_t lock;
	struct table codes;
	size_t bytes;
};

struct code_catalog *code_catalog_new(void)
{
	struct code_catalog *catalog = xcalloc(1, sizeof(*catalog));

	*catalog =
		(struct code_catalog){ PTHREAD_MUTEX_INITIALIZER, TABLE_OF(uint64_t, struct code) };
	return catalog;
}

void code_catalog_free(struct code_catalog *catalog)
{
	struct code *code;

	if (!catalog)
		return;
	for (size_t at = 0; (code = table_next(&catalog->codes, &at, NULL));) {
		free(code->texts[PYTHON_PART_NAME]);
		free(code->texts[PYTHON_PART_FILE]);
		vec_free(&code->lines);
	}
	table_free(&catalog->codes);
	free(catalog);
}

static char *to_utf8(const struct python_code_part *part)
{
	char text[(size_t)PYTHON_PIECE_SIZE * UTF8_LONGEST], *end = text;

	for (size_t at = 0; at + part->width <= part->size; at += part->width) {
		uint32_t character = 0;

		memcpy(&character, (const char *)part->bytes + at, part->width);
		end += utf8_encode(character ?: 0xfffd, end);
	}
	return xasprintf("%.*s%s", (int)(end - text), text,
			 part->size < part->whole_size ? CUT_MARK : "");
}

static void add_part(struct code_catalog *catalog, const struct python_code_part *part)
{
	struct code *code = table_put(&catalog->codes, &part->code);

	if (part->part != PYTHON_PART_LINES && !code->texts[part->part]) {
		code->texts[part->part] = to_utf8(part);
	} else if (part->part == PYTHON_PART_LINES && part->offset == code->lines.count) {
		vec_reserve(&code->lines, part->size);
		memcpy(code->lines.items + part->offset, part->bytes, part->size);
		code->lines.count += part->size;
		code->missing_lines = MIN(part->whole_size, PYTHON_MAX_PIECES * PYTHON_PIECE_SIZE) -
				      code->lines.count;
	} else {
		return;
	}
	code->first_line = part->first_line;
	code->minor = part->minor;
	catalog->bytes += sizeof(*code) + part->size;
}

void code_catalog_add(struct code_catalog *catalog, const struct python_code_part *part,
		      size_t size)
{
	size_t head = offsetof(struct python_code_part, bytes);

	if (size < head || size > sizeof(*part) || part->size > size - head ||
	    part->part >= PYTHON_PART_COUNT || !part->width || part->width > sizeof(uint32_t) ||
	    (part->part == PYTHON_PART_LINES && !part->size))
		return;
	pthread_mutex_lock(&catalog->lock);
	if (catalog->bytes < CATALOG_LIMIT)
		add_part(catalog, part);
	pthread_mutex_unlock(&catalog->lock);
}

static bool is_named(const struct code *code)
{
	return code && code->texts[PYTHON_PART_NAME] && code->texts[PYTHON_PART_FILE];
}

bool code_catalog_has(struct code_catalog *catalog, uint64_t digest)
{
	pthread_mutex_lock(&catalog->lock);

	const struct code *code = table_get(&catalog->codes, &digest);
	bool whole = is_named(code) && code->lines.count && !code->missing_lines;

	pthread_mutex_unlock(&catalog->lock);
	return whole;
}

static uint32_t line_of(struct code *code, int32_t instruction)
{
	struct line_table table = { code->minor, code->first_line, code->lines.items,
				    code->lines.count };

	if (!code->last_line || code->last_instruction != instruction)
		code->last_line = line_table_find(&table, instruction);
	code->last_instruction = instruction;
	return code->last_line;
}

bool code_catalog_find(struct code_catalog *catalog, const struct python_frame *frame,
		       struct code_place *place)
{
	pthread_mutex_lock(&catalog->lock);

	struct code *code = table_get(&catalog->codes, &frame->code);
	bool found = is_named(code);

	if (found)
		*place = (struct code_place){ code->texts[PYTHON_PART_NAME],
					      code->texts[PYTHON_PART_FILE],
					      line_of(code, frame->instruction),
					      MAX(code->first_line, 0) };
	pthread_mutex_unlock(&catalog->lock);
	return found;
}
