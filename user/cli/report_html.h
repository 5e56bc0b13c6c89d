/* `ebprof report --html FILE`: where the page goes. */
#pragma once

#include "importers/import.h"

/* Writes the page of one input to `path`. With `json`, it also prints the report as JSON. */
int report_html(const char *input, const struct import_options *import, const char *path, bool json,
		struct error *error);
