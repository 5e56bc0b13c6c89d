#include "analysis/html/data.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "analysis/display_name.h"
#include "base/memory.h"
#include "base/strings.h"
#include "base/text.h"
#include "exporters/json.h"

#define EXACT_IN_JAVASCRIPT (1LL << 53)
#define TEXT_BYTES 2048
#define BYTES_PER_CHARACTER 8

static void begin_value(struct writer *out, const char *key)
{
	if (out->used && !strchr("[{>", out->bytes[out->used - 1]))
		writer_puts(out, ",");
	if (key) {
		json_text(out, key);
		writer_puts(out, ":");
	}
}

static void put_literal(struct writer *out, const char *key, const char *literal)
{
	begin_value(out, key);
	writer_puts(out, literal);
}

void data_open(struct writer *out, const char *key, char bracket)
{
	put_literal(out, key, (char[]){ bracket, '\0' });
}

void data_close(struct writer *out, char bracket)
{
	writer_put(out, &bracket, 1);
}

void data_null(struct writer *out, const char *key)
{
	put_literal(out, key, "null");
}

void data_bool(struct writer *out, const char *key, bool value)
{
	put_literal(out, key, value ? "true" : "false");
}

void data_uint(struct writer *out, const char *key, uint64_t value)
{
	const char *quote = value < EXACT_IN_JAVASCRIPT ? "" : "\"";

	put_literal(out, key, quote);
	json_uint(out, value);
	writer_puts(out, quote);
}

void data_int(struct writer *out, const char *key, int64_t value)
{
	const char *quote = value > -EXACT_IN_JAVASCRIPT && value < EXACT_IN_JAVASCRIPT ? "" : "\"";

	put_literal(out, key, quote);
	json_int(out, value);
	writer_puts(out, quote);
}

void data_measure(struct writer *out, const char *key, bool known, uint64_t value)
{
	if (known)
		data_uint(out, key, value);
	else
		data_null(out, key);
}

void data_double(struct writer *out, const char *key, double value)
{
	char digits[32];

	snprintf(digits, sizeof(digits), "%.9g", value);
	put_literal(out, key, isfinite(value) ? digits : "null");
}

static char *without_middle(const char *text, size_t most_bytes)
{
	size_t length = strlen(text), head = most_bytes / 2, tail = length - head;

	if (length <= most_bytes)
		return xstrdup(text);
	head = length_within(text, head);
	while ((text[tail] & 0xc0) == 0x80)
		tail++;
	return xasprintf("%.*s...%s", (int)head, text, text + tail);
}

/* Frees `text`. With no '<', neither "</script" nor "<!--" can appear. */
static void put_string(struct writer *out, const char *key, char *text)
{
	char *quoted = text_to_json(text, strlen(text));

	begin_value(out, key);
	for (const char *at = quoted; *at; at++)
		if (*at == '<')
			writer_puts(out, "\\u003c");
		else
			writer_put(out, at, 1);
	free(quoted);
	free(text);
}

void data_name(struct writer *out, const char *key, const char *name, size_t width)
{
	if (!name)
		return data_null(out, key);

	/* Characters can have no width, so the bytes need a limit of their own. */
	char *cut = without_middle(name, BYTES_PER_CHARACTER * width);

	put_string(out, key, display_name(cut, width));
	free(cut);
}

void data_text(struct writer *out, const char *key, const char *text)
{
	if (!text)
		return data_null(out, key);

	char *cut = without_middle(text, TEXT_BYTES);

	put_string(out, key, text_for_terminal(cut));
	free(cut);
}

void data_take(struct writer *out, const char *key, struct writer *json)
{
	begin_value(out, key);
	writer_put(out, json->bytes, json->used);
	writer_free(json);
}

struct data_list data_list_open(struct writer *out, const char *key, const char *keys,
				size_t budget)
{
	data_open(out, key, '{');
	data_text(out, "keys", keys);
	data_open(out, "items", '[');
	return (struct data_list){ out, out->used + budget, out->used };
}

bool data_list_keep(struct data_list *list)
{
	bool fits = list->out->used <= list->limit;

	if (fits)
		list->kept_until = list->out->used;
	else
		list->out->used = list->kept_until;
	return fits;
}

void data_list_close(struct data_list *list, uint64_t total)
{
	data_close(list->out, ']');
	data_uint(list->out, "total", total);
	data_close(list->out, '}');
}
