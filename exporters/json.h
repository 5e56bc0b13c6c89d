/* Writes JSON values. The punctuation between them is the caller's, through writer_puts. */
#pragma once

#include <stdint.h>

#include "exporters/writer.h"

void json_uint(struct writer *out, uint64_t value);
void json_int(struct writer *out, int64_t value);
/* Reads back as the same double. JSON has no NaN or infinities, so those become strings. */
void json_double(struct writer *out, double value);
/* Nanoseconds as microseconds, exact to three decimals: 1500 is 1.500. */
void json_microseconds(struct writer *out, uint64_t ns);
void json_bytes(struct writer *out, const char *bytes, size_t length);
void json_text(struct writer *out, const char *text);

/* "NaN", "Infinity" or "-Infinity"; NULL for a finite number. */
const char *json_non_finite_name(double value);
