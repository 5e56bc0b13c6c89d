/* The parts of `ebprof report --json` that come from stacks. */
#pragma once

#include "analysis/json_printer.h"
#include "analysis/summary.h"

/* The members `samples` and `deadlocks`. */
void samples_print_json(struct json_printer *json, const struct summary *summary);
/* Members of one of `threads`. */
void thread_stacks_print_json(struct json_printer *json, const struct summary *summary,
			      const struct thread_stacks *stacks);
