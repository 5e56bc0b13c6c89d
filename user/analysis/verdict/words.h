/* The pieces that sentences are made of. Returned by value, so that `.text` can go to printf. */
#pragma once

#include "analysis/summary.h"

struct phrase {
	char text[1024];
};

struct phrase phrase_of(const char *format, ...) __attribute__((format(printf, 1, 2)));
/* Adds one of `count` items to a list such as "a, b and c". */
void phrase_list(struct phrase *list, size_t index, size_t count, const char *item);
/* In quotes, and shortened if it is long. */
struct phrase phrase_name(const struct summary *summary, name_id name);
/* "loader (1234)" */
struct phrase phrase_thread(const struct summary *summary, struct thread_id thread);
/* "71%", or "under 1%". */
struct formatted phrase_percent(double share);
/* The kinds that have the most of it, like "idle 80% and disk_io 15%". */
struct phrase phrase_shares(const struct shares *shares);
/* A figure of a row, or words that say it is unknown for NaN. */
struct formatted phrase_count(double count);
struct formatted phrase_ns(double ns);

/* Fills `kinds` with those that have any time, the most first, and returns their number. */
size_t shares_order(const struct shares *shares, enum verdict_kind kinds[VERDICT_KINDS]);
