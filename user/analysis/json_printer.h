/*
 * Prints JSON for both scripts and eyes: each member of the root's members has a line of its own.
 * `key` is NULL for the root and within an array.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

struct json_printer {
	FILE *out;
	int depth;
	bool after_value;
};

/* `bracket` is one of { and [, or one of } and ]. */
void json_print_open(struct json_printer *json, const char *key, char bracket);
void json_print_close(struct json_printer *json, char bracket);

void json_print_null(struct json_printer *json, const char *key);
void json_print_bool(struct json_printer *json, const char *key, bool value);
void json_print_int(struct json_printer *json, const char *key, int64_t value);
void json_print_uint(struct json_printer *json, const char *key, uint64_t value);
/* null unless `known`. */
void json_print_measure(struct json_printer *json, const char *key, bool known, uint64_t value);
/* null unless it is finite. */
void json_print_double(struct json_printer *json, const char *key, double value);
/* null for NULL. */
void json_print_text(struct json_printer *json, const char *key, const char *text);
