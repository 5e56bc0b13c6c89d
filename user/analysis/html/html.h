/* `ebprof report --html`: one page that holds its scripts, its styles and its data. */
#pragma once

#include "analysis/summary.h"
#include "exporters/writer.h"

struct sweep;

/* Adds the whole page to a writer that is in memory. `sweep` is NULL, or ends with this input. */
int html_encode(struct summary *summary, struct sweep *sweep, struct writer *out,
		struct error *error);
