/* `ebprof report --html`: one page that holds its scripts, its styles and its data. */
#pragma once

#include "analysis/summary.h"
#include "exporters/writer.h"

/* Adds the whole page to a writer that is in memory. */
int html_encode(struct summary *summary, struct writer *out, struct error *error);
