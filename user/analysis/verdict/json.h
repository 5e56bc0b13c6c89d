/* The verdict, for scripts. */
#pragma once

#include "analysis/json_printer.h"
#include "analysis/summary.h"

/* The whole object, as the member `key`. */
void verdict_print_json(struct json_printer *json, const char *key, const struct summary *summary);
