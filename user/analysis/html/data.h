/*
 * Writes the JSON that the page reads, into a writer that is in memory. No text can end the script
 * element around it. `key` is NULL within an array.
 */
#pragma once

#include <stdbool.h>

#include "exporters/writer.h"

/* In characters. */
#define NAME_WIDTH 240
#define TITLE_WIDTH 80
/* The most bytes of a value and its comma. */
#define LONGEST_UINT 23
#define LONGEST_DOUBLE 17
#define LONGEST_NAME(width) (14UL * (width) + 16)

/* `bracket` is one of { and [, or one of } and ]. */
void data_open(struct writer *out, const char *key, char bracket);
void data_close(struct writer *out, char bracket);

void data_null(struct writer *out, const char *key);
void data_bool(struct writer *out, const char *key, bool value);
/* One that JavaScript's numbers would round is written as a string. */
void data_uint(struct writer *out, const char *key, uint64_t value);
void data_int(struct writer *out, const char *key, int64_t value);
/* null unless `known`. */
void data_measure(struct writer *out, const char *key, bool known, uint64_t value);
/* Nine digits; null unless it is finite. */
void data_double(struct writer *out, const char *key, double value);
/* Both spell out control characters, shorten what is too long, and write null for NULL. */
void data_name(struct writer *out, const char *key, const char *name, size_t width);
void data_text(struct writer *out, const char *key, const char *text);
/* Moves a whole value out of `json`, and frees that. */
void data_take(struct writer *out, const char *key, struct writer *json);

/* No less than what data_uint writes. */
static inline size_t data_uint_size(uint64_t value)
{
	size_t bits = 64 - __builtin_clzll(value | 1);

	return bits * 1233 / 4096 + (bits > 53 ? 4 : 2);
}

/* A list that ends where its bytes run out, and says how many items there were. */
struct data_list {
	struct writer *out;
	size_t limit, kept_until;
};

/* With `keys`, which has spaces between them, each item is an array of their values. */
struct data_list data_list_open(struct writer *out, const char *key, const char *keys,
				size_t budget);
/* Call after each item. If that did not fit, this takes it back and returns false. */
bool data_list_keep(struct data_list *list);
void data_list_close(struct data_list *list, uint64_t total);
