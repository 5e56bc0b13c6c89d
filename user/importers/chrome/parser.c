/* Follows yajl through the file, and gathers each event and the headers that dialects want. */
#include <math.h>
#include <sys/param.h>

#include "base/text.h"
#include "importers/chrome/feed.h"
#include "importers/chrome/trace.h"

#define MOST_DEPTH 256
/* Below this a header has only bulk, such as the ranks of each process group. */
#define HEADER_DEPTH 3
#define LONGEST_ID 256

enum value_type {
	VALUE_NULL,
	VALUE_BOOL,
	VALUE_NUMBER,
	VALUE_NOT_FINITE,
	VALUE_STRING,
	VALUE_NESTED, /* an object or an array, as JSON */
};

struct value {
	enum value_type type;
	const char *text;
	size_t length;
};

enum event_key {
	EVENT_KEY_OTHER,
	EVENT_KEY_PHASE,
	EVENT_KEY_NAME,
	EVENT_KEY_CATEGORY,
	EVENT_KEY_PID,
	EVENT_KEY_TID,
	EVENT_KEY_TIME,
	EVENT_KEY_DURATION,
	EVENT_KEY_ARGS,
	EVENT_KEY_SCOPE,
	EVENT_KEY_ID,
	EVENT_KEY_ID2,
	EVENT_KEY_USD,
	EVENT_KEYS,
};

struct word {
	const char *text;
	size_t length;
};

#define WORD(text)                     \
	{                              \
		text, sizeof(text) - 1 \
	}

static const struct word event_keys[EVENT_KEYS] = {
	[EVENT_KEY_PHASE] = WORD("ph"),     [EVENT_KEY_NAME] = WORD("name"),
	[EVENT_KEY_CATEGORY] = WORD("cat"), [EVENT_KEY_PID] = WORD("pid"),
	[EVENT_KEY_TID] = WORD("tid"),      [EVENT_KEY_TIME] = WORD("ts"),
	[EVENT_KEY_DURATION] = WORD("dur"), [EVENT_KEY_ARGS] = WORD("args"),
	[EVENT_KEY_SCOPE] = WORD("s"),      [EVENT_KEY_ID] = WORD("id"),
	[EVENT_KEY_ID2] = WORD("id2"),      [EVENT_KEY_USD] = WORD("libTraceCatId"),
};

#define TOP_KEY_EVENTS HEADERS

static const struct word top_keys[] = {
	[HEADER_BASE_TIME] = WORD("baseTimeNanoseconds"),
	[HEADER_DEVICES] = WORD("deviceProperties"),
	[HEADER_DISTRIBUTED] = WORD("distributedInfo"),
	[HEADER_HOST] = WORD("host_name"),
	[HEADER_METADATA] = WORD("metadata"),
	[TOP_KEY_EVENTS] = WORD("traceEvents"),
};

/* Each place is within the one before it. */
enum place {
	AT_START,
	IN_TOP_OBJECT,
	IN_EVENT_LIST,
	IN_EVENT,
	IN_ARGS,
};

struct parser {
	struct trace *trace;
	struct feed_state feed;
	enum place place;
	bool is_bare;
	int top_key; /* -1 for any other */
	enum event_key event_key;
	name_id arg_key;

	/* An object or an array that is no place: written out as JSON, or else passed over. */
	unsigned depth, kept_depth;
	byte_list nested;

	bool has_keys;
	struct parsed_event parsed;
	struct arg args[EVENT_MAX_ARGS];
	byte_list texts[EVENT_MAX_ARGS];
	char id[LONGEST_ID];
};

static int find_word(const struct word *words, size_t count, const void *text, size_t length)
{
	for (size_t i = 0; i < count; i++)
		if (words[i].length == length && length && memcmp(words[i].text, text, length) == 0)
			return (int)i;
	return -1;
}

static void append(byte_list *list, const char *text, size_t length)
{
	length = MIN(length, ARG_MAX_TEXT - list->count);
	vec_reserve(list, length + 1);
	memcpy(list->items + list->count, text, length);
	list->count += length;
	list->items[list->count] = '\0';
}

/* With the spaces that Python puts, as our own source does for PyTorch's shapes. */
static void write_nested(struct parser *parser, struct value value)
{
	byte_list *out = &parser->nested;

	if (out->count && !strchr("[{ ", out->items[out->count - 1]))
		append(out, ", ", 2);
	if (value.type != VALUE_STRING && value.type != VALUE_NOT_FINITE) {
		append(out, value.text, value.length);
		return;
	}

	char *quoted = text_to_json(value.text, value.length);

	append(out, quoted, strlen(quoted));
	free(quoted);
}

static void take_header(struct parser *parser, struct value value)
{
	yajl_val *header = &parser->trace->headers[parser->top_key];

	if (value.type != VALUE_NESTED) {
		parser->nested.count = 0;
		write_nested(parser, value);
	}
	yajl_tree_free(*header);
	*header = yajl_tree_parse((const char *)parser->nested.items, NULL, 0);
}

/* A number in quotes is that number. The formats that we write have no room for larger ones. */
static uint64_t read_id(struct parser *parser, struct value value)
{
	struct arg number;

	if (number_to_arg(value.text, value.length, &number)) {
		if (number.type == ARG_UINT && number.u <= INT32_MAX)
			return number.u;
		if (number.type == ARG_DOUBLE && number.d >= 0 && number.d <= INT32_MAX &&
		    number.d == floor(number.d))
			return (uint64_t)number.d;
	}
	return ID_IS_TEXT |
	       timeline_intern_bytes(parser->trace->timeline, value.text, value.length);
}

static void take_field(struct parser *parser, struct value value)
{
	struct parsed_event *parsed = &parser->parsed;
	struct timeline *timeline = parser->trace->timeline;

	switch (parser->event_key) {
	case EVENT_KEY_PHASE:
		parsed->phase = (char)(value.length == 1 ? value.text[0] : '\0');
		break;
	case EVENT_KEY_SCOPE:
		parsed->scope = (char)(value.length ? value.text[0] : '\0');
		break;
	case EVENT_KEY_NAME:
		parsed->event.name = timeline_intern_bytes(timeline, value.text, value.length);
		break;
	case EVENT_KEY_CATEGORY:
		parsed->event.category = timeline_intern_bytes(timeline, value.text, value.length);
		break;
	case EVENT_KEY_PID:
		parsed->pid = read_id(parser, value);
		break;
	case EVENT_KEY_TID:
		parsed->tid = read_id(parser, value);
		break;
	case EVENT_KEY_TIME:
		parsed->has_time = number_to_ns(value.text, value.length, &parsed->time);
		break;
	case EVENT_KEY_DURATION:
		parsed->has_duration = number_to_ns(value.text, value.length, &parsed->duration);
		break;
	case EVENT_KEY_ID:
	case EVENT_KEY_ID2:
		parsed->id_length = MIN(value.length, sizeof(parser->id));
		memcpy(parser->id, value.text, parsed->id_length);
		break;
	default:
		break;
	}
}

static void take_arg(struct parser *parser, struct value value)
{
	uint32_t *count = &parser->parsed.event.arg_count;

	if (*count == EVENT_MAX_ARGS) {
		parser->trace->omitted[OMITTED_ARGS]++;
		return;
	}

	byte_list *room = &parser->texts[*count];
	struct arg *arg = &parser->args[(*count)++];

	arg->key = parser->arg_key;
	if (value.type == VALUE_BOOL) {
		*arg = (struct arg){ arg->key, ARG_BOOL, .u = value.text[0] == 't' };
	} else if (value.type == VALUE_NOT_FINITE) {
		*arg = (struct arg){ arg->key, ARG_DOUBLE, .d = strtod(value.text, NULL) };
	} else if (value.type != VALUE_NUMBER || !number_to_arg(value.text, value.length, arg)) {
		room->count = 0;
		append(room, value.text, value.length);
		*arg = (struct arg){ arg->key, ARG_TEXT,
				     .text = { (const char *)room->items, room->count } };
	}
}

static int take(struct parser *parser, struct value value)
{
	if (parser->depth) {
		if (parser->depth <= parser->kept_depth)
			write_nested(parser, value);
	} else if (parser->place == IN_EVENT_LIST) {
		parser->trace->omitted[OMITTED_NO_EVENT]++;
	} else if (value.type == VALUE_NULL) {
		return 1;
	} else if (parser->place == IN_EVENT) {
		take_field(parser, value);
	} else if (parser->place == IN_ARGS) {
		take_arg(parser, value);
	} else if (parser->top_key >= 0 && parser->top_key < HEADERS) {
		take_header(parser, value);
	}
	return 1;
}

static int on_null(void *parser)
{
	return take(parser, (struct value){ VALUE_NULL, "null", 4 });
}

static int on_bool(void *parser, int truth)
{
	return take(parser, (struct value){ VALUE_BOOL, truth ? "true" : "false", truth ? 4 : 5 });
}

static int on_number(void *context, const char *text, size_t length)
{
	struct parser *parser = context;
	const char *word = parser->feed.not_finite;

	if (!word)
		return take(parser, (struct value){ VALUE_NUMBER, text, length });
	if (text[0] == '-' && word[0] == 'I')
		word = "-Infinity";
	return take(parser, (struct value){ VALUE_NOT_FINITE, word, strlen(word) });
}

static int on_string(void *parser, const unsigned char *text, size_t length)
{
	return take(parser, (struct value){ VALUE_STRING, (const char *)text, length });
}

static int on_key(void *context, const unsigned char *text, size_t length)
{
	struct parser *parser = context;

	if (parser->depth) {
		on_string(parser, text, length);
		if (parser->depth <= parser->kept_depth)
			append(&parser->nested, ": ", 2);
	} else if (parser->place == IN_EVENT) {
		int key = find_word(event_keys, EVENT_KEYS, text, length);

		parser->event_key = MAX(key, EVENT_KEY_OTHER);
		parser->trace->has_usd_key |= key == EVENT_KEY_USD;
		parser->has_keys = true;
	} else if (parser->place == IN_ARGS) {
		parser->arg_key =
			timeline_intern_bytes(parser->trace->timeline, (const char *)text, length);
	} else {
		parser->top_key = find_word(top_keys, ARRAY_SIZE(top_keys), text, length);
	}
	return 1;
}

/* False unless the bracket opens the next place. */
static bool enter(struct parser *parser, bool is_object)
{
	if (parser->place == AT_START) {
		parser->is_bare = !is_object;
		parser->place = is_object ? IN_TOP_OBJECT : IN_EVENT_LIST;
	} else if (parser->place == IN_TOP_OBJECT && !is_object &&
		   parser->top_key == TOP_KEY_EVENTS) {
		parser->place = IN_EVENT_LIST;
	} else if (parser->place == IN_EVENT_LIST && is_object) {
		parser->place = IN_EVENT;
		parser->has_keys = false;
		parser->parsed =
			(struct parsed_event){ .id = parser->id, .event.args = parser->args };
	} else if (parser->place == IN_EVENT && is_object && parser->event_key == EVENT_KEY_ARGS) {
		parser->place = IN_ARGS;
	} else {
		return false;
	}
	parser->trace->has_event_list |= parser->place == IN_EVENT_LIST;
	return true;
}

static unsigned depth_to_keep(const struct parser *parser)
{
	if (parser->place == IN_TOP_OBJECT)
		return parser->top_key >= 0 ? HEADER_DEPTH : 0;
	if (parser->place == IN_EVENT)
		return parser->event_key == EVENT_KEY_OTHER ? 0 : MOST_DEPTH;
	return parser->place == IN_ARGS ? MOST_DEPTH : 0;
}

static int on_open(struct parser *parser, const char *bracket)
{
	if (!parser->depth && enter(parser, *bracket == '{'))
		return 1;
	if (parser->depth == MOST_DEPTH) {
		parser->feed.refusal = "a value nests more than 256 deep";
		return 0;
	}
	if (!parser->depth) {
		parser->kept_depth = depth_to_keep(parser);
		parser->nested.count = 0;
		append(&parser->nested, "", 0);
	} else if (parser->depth == parser->kept_depth) {
		on_null(parser);
	}
	parser->depth++;
	return take(parser, (struct value){ VALUE_NESTED, bracket, 1 });
}

static int on_close(struct parser *parser, const char *bracket)
{
	byte_list *nested = &parser->nested;

	if (!parser->depth) {
		/* JAX ends its list with an empty object. */
		if (parser->place == IN_EVENT && parser->has_keys)
			trace_stage(parser->trace, &parser->parsed);
		parser->place = parser->place == IN_EVENT_LIST && parser->is_bare
					? AT_START
					: parser->place - 1;
		return 1;
	}
	if (parser->depth <= parser->kept_depth)
		append(nested, bracket, 1);
	if (--parser->depth)
		return 1;
	parser->trace->omitted[OMITTED_TEXT] += nested->count == ARG_MAX_TEXT;
	return take(parser,
		    (struct value){ VALUE_NESTED, (const char *)nested->items, nested->count });
}

static int on_open_object(void *parser)
{
	return on_open(parser, "{");
}

static int on_close_object(void *parser)
{
	return on_close(parser, "}");
}

static int on_open_array(void *parser)
{
	return on_open(parser, "[");
}

static int on_close_array(void *parser)
{
	return on_close(parser, "]");
}

int trace_parse(struct trace *trace, struct import_stream *stream, struct error *error)
{
	static const yajl_callbacks callbacks = {
		.yajl_null = on_null,
		.yajl_boolean = on_bool,
		.yajl_number = on_number,
		.yajl_string = on_string,
		.yajl_start_map = on_open_object,
		.yajl_map_key = on_key,
		.yajl_end_map = on_close_object,
		.yajl_start_array = on_open_array,
		.yajl_end_array = on_close_array,
	};
	struct parser parser = { trace, .top_key = -1 };
	int failure = feed_json(stream, &callbacks, &parser, &parser.feed, error);

	/* The format lets a bare array lack its bracket. */
	trace->is_unterminated = parser.is_bare && parser.place == IN_EVENT_LIST && !parser.depth;
	timeline_info(trace->timeline)->truncated =
		(parser.place != AT_START && !trace->is_unterminated) ||
		import_stream_was_cut(stream);
	trace->omitted[OMITTED_TEXT] += parser.feed.cut_strings;
	vec_free(&parser.nested);
	for (size_t i = 0; i < EVENT_MAX_ARGS; i++)
		vec_free(&parser.texts[i]);
	return failure;
}
