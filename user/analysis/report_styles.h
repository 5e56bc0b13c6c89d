/* The two ways to write a summary. */
#pragma once

#include <stdio.h>

#include "analysis/json_printer.h"
#include "analysis/summary.h"

void report_write_text(struct summary *summary, bool full, FILE *out);
void report_write_json(struct summary *summary, FILE *out);

/* Keys of an op, into an object that is open: its mean and percentiles, and those with its sums. */
void report_print_durations(struct json_printer *json, struct op *op);
void report_print_times(struct json_printer *json, struct op *op);
