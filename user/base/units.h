/* Durations, sizes and counts, as people type and read them. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define NS_PER_US 1000ULL
#define NS_PER_MS 1000000ULL
#define NS_PER_S 1000000000ULL
#define KIB 1024ULL
#define MIB (1024 * KIB)
#define GIB (1024 * MIB)

/* "500ms", "1.5s", "1m30s", "2 min", or bare seconds. Zero is refused. */
bool parse_duration(const char *text, uint64_t *ns);
/* "256K", "64M", "2G", "1.5GiB", or bare bytes. Zero is refused. */
bool parse_size(const char *text, uint64_t *bytes);

/* Returned by value, so that `format_size(n).text` can be passed straight to printf. */
struct formatted {
	char text[32];
};

struct formatted format_duration(uint64_t ns);       /* 1.25 ms */
struct formatted format_size(uint64_t bytes);        /* 64.0 MiB */
struct formatted format_count(uint64_t count);       /* 1,234,567 */
struct formatted format_bit_rate(double bits_per_s); /* 200 Mb/s */
