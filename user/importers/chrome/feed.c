#include "importers/chrome/feed.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <strings.h>
#include <sys/param.h>

#include "base/utf8.h"
#include "timeline/timeline.h"

#define TEXT_SIZE ((size_t)64 * 1024)
/* More than the longest word or escape that is mended. */
#define LOOKAHEAD 16
/* yajl would hold a number whole, however long. */
#define LONGEST_NUMBER 4096

enum encoding {
	UTF8,
	UTF16_LITTLE,
	UTF16_BIG,
};

struct feed {
	struct import_stream *stream;
	struct feed_state *state;
	yajl_handle parser;
	enum encoding encoding;
	uint64_t offset, line; /* of text[0], in the stream */
	size_t size, fed;      /* of `text`; after a failure, `fed` is where it was */
	yajl_status status;
	bool in_string, owes_comma;
	bool dropping;       /* the rest of a string that is too long */
	size_t token_length; /* of that string, or of the number that is being read */
	char text[TEXT_SIZE + LOOKAHEAD];
};

static bool is_space(unsigned character)
{
	return character == ' ' || (character >= '\t' && character <= '\r');
}

/* Returns the length of the byte-order mark. */
static size_t find_encoding(const uint8_t *head, size_t size, enum encoding *encoding)
{
	*encoding = UTF8;
	if (size < 3)
		return 0;
	if (memcmp(head, "\xef\xbb\xbf", 3) == 0)
		return 3;
	if (memcmp(head, "\xff\xfe", 2) == 0 || !head[1])
		*encoding = UTF16_LITTLE;
	else if (memcmp(head, "\xfe\xff", 2) == 0 || !head[0])
		*encoding = UTF16_BIG;
	return *encoding != UTF8 && head[0] && head[1] ? 2 : 0;
}

static unsigned unit_at(const uint8_t *bytes, enum encoding encoding)
{
	if (encoding == UTF8)
		return bytes[0];
	return encoding == UTF16_BIG ? bytes[0] << 8 | bytes[1] : bytes[1] << 8 | bytes[0];
}

bool feed_looks_like_json(const uint8_t *head, size_t size)
{
	enum encoding encoding;
	size_t at = find_encoding(head, size, &encoding), width = encoding == UTF8 ? 1 : 2;

	for (; at + width <= size; at += width) {
		unsigned unit = unit_at(head + at, encoding);

		if (!is_space(unit))
			return unit == '{' || unit == '[';
	}
	return false;
}

static void fill_from_utf16(struct feed *feed)
{
	const uint8_t *bytes;
	size_t size = import_stream_peek(feed->stream, TEXT_SIZE / 2, &bytes), at = 0;

	/* A pair is never split: what is left of it here is taken next time. */
	for (size_t stop = MIN(size, TEXT_SIZE / 2 - 2); at + 2 <= stop; at += 2) {
		uint32_t character = unit_at(bytes + at, feed->encoding);
		uint32_t low = at + 4 <= size ? unit_at(bytes + at + 2, feed->encoding) : 0;

		if ((character & 0xfc00) == 0xd800 && (low & 0xfc00) == 0xdc00) {
			character = 0x10000 + ((character & 0x3ff) << 10 | (low & 0x3ff));
			at += 2;
		}
		feed->size += utf8_encode(character, feed->text + feed->size);
	}
	import_stream_read(feed->stream, NULL, at);
}

/* False if there was no more. */
static bool fill(struct feed *feed)
{
	size_t before = feed->size;

	if (feed->encoding == UTF8)
		feed->size += import_stream_read(feed->stream, feed->text + feed->size,
						 TEXT_SIZE - feed->size);
	else
		fill_from_utf16(feed);
	memset(feed->text + feed->size, 0, LOOKAHEAD);
	return feed->size > before;
}

/* Moves the offset and the line past that much of the text. */
static void count_text(struct feed *feed, size_t length)
{
	const char *end = feed->text + length;

	for (const char *at = feed->text; (at = memchr(at, '\n', end - at)); at++)
		feed->line++;
	if (feed->encoding == UTF8) {
		feed->offset += length;
		return;
	}
	for (const char *at = feed->text; at < end; at++)
		feed->offset += (uint8_t)*at >= 0xf0 ? 4 : (*at & 0xc0) == 0x80 ? 0 : 2;
}

static void parse(struct feed *feed, const char *text, size_t length)
{
	if (!feed->status && !feed->dropping)
		feed->status = yajl_parse(feed->parser, (const unsigned char *)text, length);
}

static void feed_up_to(struct feed *feed, size_t end)
{
	if (feed->status)
		return;
	parse(feed, feed->text + feed->fed, end - feed->fed);
	if (feed->status)
		end = MIN(end, feed->fed + MAX(yajl_get_bytes_consumed(feed->parser), 1) - 1);
	feed->fed = end;
}

static void refuse(struct feed *feed, size_t at, const char *cause)
{
	feed_up_to(feed, at);
	if (feed->status)
		return;
	feed->status = yajl_status_client_canceled;
	feed->state->refusal = cause;
}

/* Returns where to go on. */
static size_t replace(struct feed *feed, size_t at, size_t length, const char *with)
{
	feed_up_to(feed, at);
	parse(feed, with, strlen(with));
	if (!feed->status)
		feed->fed = at + length;
	return at + length;
}

/* 0 if the backslash begins no escape, as in a Windows path that was written as it is. */
static size_t escape_length(const char *text)
{
	if (text[1] != 'u')
		return text[1] && strchr("\"\\/bfnrt", text[1]) ? 2 : 0;
	for (int i = 2; i < 6; i++)
		if (!isxdigit((unsigned char)text[i]))
			return 0;
	return 6;
}

static size_t scan_string(struct feed *feed, size_t at, size_t end)
{
	const char *text = feed->text;
	size_t first = at;

	while (at < end && text[at] != '"' && !feed->status) {
		uint8_t byte = text[at];
		char escape[8];

		if (byte >= ' ' && byte != '\\') {
			at++;
		} else if (byte == '\n') {
			refuse(feed, at, "a line ends within a string, so a quote is missing");
		} else if (byte == '\\' && escape_length(text + at)) {
			at += escape_length(text + at);
		} else {
			snprintf(escape, sizeof(escape), "\\u%04x", byte);
			at = replace(feed, at, 1, escape);
		}
	}
	feed->token_length += at - first;
	if (at >= end)
		return at;
	if (feed->dropping)
		feed_up_to(feed, at);
	feed->in_string = feed->dropping = false;
	feed->token_length = 0;
	return at + 1;
}

/* As Python writes them, or printf. A minus before it is already on its way. */
static size_t scan_word(struct feed *feed, size_t at)
{
	static const char *const words[] = { "NaN", "Infinity", "inf" };

	for (size_t i = 0; i < ARRAY_SIZE(words); i++) {
		if (strncasecmp(feed->text + at, words[i], strlen(words[i])) != 0)
			continue;
		feed_up_to(feed, at);
		feed->state->not_finite = words[i != 0];
		at = replace(feed, at, strlen(words[i]), "0 ");
		feed->state->not_finite = NULL;
		return at;
	}
	return at + 1;
}

/* What comes after white space; 0 if that is not read yet. */
static char next_sign(const struct feed *feed, size_t at)
{
	while (is_space(feed->text[at]))
		at++;
	return feed->text[at];
}

static bool wants_comma(char next)
{
	return next && next != ']' && next != '}';
}

static size_t scan(struct feed *feed, size_t end)
{
	size_t at = 0;

	if (feed->owes_comma && next_sign(feed, 0)) {
		replace(feed, 0, 0, wants_comma(next_sign(feed, 0)) ? "," : "");
		feed->owes_comma = false;
	}
	if (feed->in_string && !feed->dropping && feed->token_length > ARG_MAX_TEXT) {
		feed->dropping = true;
		feed->state->cut_strings++;
	}
	while (at < end && !feed->status) {
		char sign = feed->text[at];

		if (feed->in_string) {
			at = scan_string(feed, at, end);
		} else if (sign == ',' && !wants_comma(next_sign(feed, at + 1))) {
			feed->owes_comma = !next_sign(feed, at + 1);
			feed->text[at] = ' ';
		} else if ((sign | 0x20) == 'n' || (sign | 0x20) == 'i') {
			at = scan_word(feed, at);
		} else {
			feed->in_string = sign == '"';
			feed->token_length =
				sign >= '0' && sign <= '9' ? feed->token_length + 1 : 0;
			at++;
		}
	}
	feed_up_to(feed, at);
	if (!feed->in_string && feed->token_length > LONGEST_NUMBER)
		refuse(feed, at, "a number has thousands of digits");
	return at;
}

static int report_malformed(struct feed *feed, struct error *error)
{
	char *message = (char *)yajl_get_error(feed->parser, 0, NULL, 0);
	const char *colon = strstr(message, ": ");
	const char *cause = feed->state->refusal ?: colon ? colon + 2 : message;
	size_t length = strlen(cause);

	while (length && strchr(".\n", cause[length - 1]))
		length--;
	count_text(feed, feed->fed);

	int failure =
		error_set(error, EINVAL,
			  "'%s' is malformed at byte %" PRIu64 "%s (line %" PRIu64
			  "): %.*s; mend it there, or cut it off there, and the events before "
			  "that are read",
			  import_stream_name(feed->stream), feed->offset,
			  import_stream_is_gzip(feed->stream) ? " of its unpacked text" : "",
			  feed->line, (int)length, cause);

	yajl_free_error(feed->parser, (unsigned char *)message);
	return failure;
}

int feed_json(struct import_stream *stream, const yajl_callbacks *callbacks, void *context,
	      struct feed_state *state, struct error *error)
{
	struct feed *feed = xcalloc(1, sizeof(*feed));
	const uint8_t *head;
	size_t size = import_stream_peek(stream, 3, &head);

	feed->stream = stream;
	feed->state = state;
	feed->line = 1;
	feed->offset = import_stream_read(stream, NULL, find_encoding(head, size, &feed->encoding));
	feed->parser = yajl_alloc(callbacks, NULL, context);
	/* The timeline mends text that is not UTF-8. */
	yajl_config(feed->parser, yajl_dont_validate_strings, 1);
	for (bool more = true; more;) {
		more = fill(feed);

		size_t done = scan(feed, feed->size - (more ? MIN(feed->size, LOOKAHEAD) : 0));

		if (feed->status)
			break;
		count_text(feed, done);
		feed->size -= done;
		feed->fed = 0;
		memmove(feed->text, feed->text + done, feed->size);
	}

	int failure = feed->status ? report_malformed(feed, error) : 0;

	yajl_free(feed->parser);
	free(feed);
	return failure;
}
