#include "analysis/json_printer.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"

#define DEEPEST_LINE 2
#define INDENT 2

static void put_quoted(struct json_printer *json, const char *text)
{
	char *quoted = text_to_json(text, strlen(text));

	fputs(quoted, json->out);
	free(quoted);
}

static void begin_value(struct json_printer *json, const char *key)
{
	if (json->after_value)
		fputs(json->depth > DEEPEST_LINE ? ", " : ",", json->out);
	if (json->depth && json->depth <= DEEPEST_LINE)
		fprintf(json->out, "\n%*s", json->depth * INDENT, "");
	if (key) {
		put_quoted(json, key);
		fputs(": ", json->out);
	}
	json->after_value = true;
}

void json_print_open(struct json_printer *json, const char *key, char bracket)
{
	begin_value(json, key);
	fputc(bracket, json->out);
	json->depth++;
	json->after_value = false;
}

void json_print_close(struct json_printer *json, char bracket)
{
	if (--json->depth < DEEPEST_LINE && json->after_value)
		fprintf(json->out, "\n%*s", json->depth * INDENT, "");
	fputc(bracket, json->out);
	if (!json->depth)
		fputc('\n', json->out);
	json->after_value = true;
}

static void put_literal(struct json_printer *json, const char *key, const char *literal)
{
	begin_value(json, key);
	fputs(literal, json->out);
}

void json_print_null(struct json_printer *json, const char *key)
{
	put_literal(json, key, "null");
}

void json_print_bool(struct json_printer *json, const char *key, bool value)
{
	put_literal(json, key, value ? "true" : "false");
}

void json_print_int(struct json_printer *json, const char *key, int64_t value)
{
	begin_value(json, key);
	fprintf(json->out, "%" PRId64, value);
}

void json_print_uint(struct json_printer *json, const char *key, uint64_t value)
{
	begin_value(json, key);
	fprintf(json->out, "%" PRIu64, value);
}

void json_print_measure(struct json_printer *json, const char *key, bool known, uint64_t value)
{
	if (known)
		json_print_uint(json, key, value);
	else
		json_print_null(json, key);
}

void json_print_double(struct json_printer *json, const char *key, double value)
{
	char digits[32];

	snprintf(digits, sizeof(digits), "%.15g", value);
	if (strtod(digits, NULL) != value)
		snprintf(digits, sizeof(digits), "%.17g", value);
	put_literal(json, key, isfinite(value) ? digits : "null");
}

void json_print_text(struct json_printer *json, const char *key, const char *text)
{
	if (!text)
		return json_print_null(json, key);
	begin_value(json, key);
	put_quoted(json, text);
}
