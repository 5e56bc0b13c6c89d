#include "sources/scopes/batch.h"

#include <string.h>

#include "base/varint.h"

void batch_start(struct batch_parser *parser, const uint8_t *records, size_t size,
		 uint64_t base_tick)
{
	parser->first = parser->at = records;
	parser->end = records + size;
	parser->tick = base_tick;
	parser->malformed = false;
	parser->names.count = 0;
}

void batch_free(struct batch_parser *parser)
{
	vec_free(&parser->names);
}

const struct batch_name *batch_name(const struct batch_parser *parser, uint64_t number)
{
	return number - 1 < parser->names.count ? &parser->names.items[number - 1] : NULL;
}

/* After a failure these go on with zeroes, and the record is refused at its end. */
static uint64_t take_number(struct batch_parser *parser)
{
	uint64_t number;

	if (varint_get(&parser->at, parser->end, &number))
		return number;
	parser->malformed = true;
	return 0;
}

static const char *take_text(struct batch_parser *parser, size_t *length)
{
	*length = take_number(parser);
	if (*length > (size_t)(parser->end - parser->at)) {
		parser->malformed = true;
		*length = 0;
	}
	parser->at += *length;
	return (const char *)parser->at - *length;
}

static name_id take_name(struct batch_parser *parser)
{
	name_id place = parser->at - parser->first;
	size_t length;
	const char *text = take_text(parser, &length);

	return parser->timeline ? timeline_intern_bytes(parser->timeline, text, length) : place;
}

const char *batch_text(const struct batch_parser *parser, name_id place, size_t *length)
{
	const uint8_t *at = parser->first + place;
	uint64_t number;
	bool fits = varint_get(&at, parser->end, &number) && number <= (size_t)(parser->end - at);

	*length = fits ? number : 0;
	return (const char *)at;
}

static struct batch_name take_category_and_name(struct batch_parser *parser)
{
	name_id category = take_name(parser);

	return (struct batch_name){ category, take_name(parser) };
}

static struct arg take_arg(struct batch_parser *parser)
{
	static const enum arg_type types[] = {
		[EBPROF_ARG_INT] = ARG_INT,       [EBPROF_ARG_UINT] = ARG_UINT,
		[EBPROF_ARG_DOUBLE] = ARG_DOUBLE, [EBPROF_ARG_BOOL] = ARG_BOOL,
		[EBPROF_ARG_TEXT] = ARG_TEXT,
	};
	uint64_t type = take_number(parser);
	struct arg arg = { take_name(parser), types[type % ARRAY_SIZE(types)] };

	parser->malformed |= type >= ARRAY_SIZE(types);
	if (arg.type == ARG_TEXT)
		arg.text.bytes = take_text(parser, &arg.text.length);
	else if (arg.type == ARG_INT)
		arg.i = zigzag_decode(take_number(parser));
	else
		arg.u = take_number(parser);
	return arg;
}

static bool name_scope(struct batch_parser *parser, struct batch_record *record, uint64_t number)
{
	const struct batch_name *name = batch_name(parser, number);

	if (name)
		record->name = *name;
	else
		parser->malformed = true;
	return !parser->malformed;
}

static bool take_packed(struct batch_parser *parser, struct batch_record *record)
{
	uint32_t packed;

	if (parser->end - parser->at < (ptrdiff_t)sizeof(packed)) {
		parser->malformed = true;
		return false;
	}
	memcpy(&packed, parser->at, sizeof(packed));
	parser->at += sizeof(packed);
	record->tag = EBPROF_TAG_SCOPE;
	record->tick = parser->tick += (packed >> 8) % EBPROF_PACKED_TICKS;
	record->duration = packed >> 20;
	return name_scope(parser, record, (packed >> 1) % EBPROF_PACKED_NAMES);
}

static void take_event(struct batch_parser *parser, struct batch_record *record)
{
	record->name = take_category_and_name(parser);

	uint64_t count = take_number(parser);

	parser->malformed |= count > EBPROF_MAX_ARGS;
	for (record->arg_count = 0; record->arg_count < count && !parser->malformed;)
		parser->args[record->arg_count++] = take_arg(parser);
}

bool batch_next(struct batch_parser *parser, struct batch_record *record)
{
	while (parser->at < parser->end && *parser->at == EBPROF_TAG_NAME && !parser->malformed) {
		parser->at++;

		struct batch_name name = take_category_and_name(parser);

		vec_push(&parser->names, name);
	}
	if (parser->at == parser->end || parser->malformed)
		return false;
	if (*parser->at & 1)
		return take_packed(parser, record);
	record->tag = *parser->at++;
	record->tick = parser->tick += take_number(parser);
	if (record->tag == EBPROF_TAG_SCOPE || record->tag == EBPROF_TAG_MOVED_SCOPE) {
		name_scope(parser, record, take_number(parser));
		record->duration = take_number(parser);
		if (record->tag == EBPROF_TAG_MOVED_SCOPE)
			record->origin = take_number(parser);
	} else if (record->tag == EBPROF_TAG_END) {
		record->origin = take_number(parser);
		record->origin_tick = take_number(parser);
	} else if (record->tag > EBPROF_TAG_SCOPE && record->tag < EBPROF_TAG_END) {
		take_event(parser, record);
	} else {
		parser->malformed = true;
	}
	return !parser->malformed;
}
