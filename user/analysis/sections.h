/* The parts of the report that come from a timeline's rows and series, one for each subject. */
#pragma once

#include "analysis/json_printer.h"
#include "analysis/page.h"
#include "timeline/rows.h"

struct section_table {
	/* "io.mounts" is a list in the JSON. The first row of "io" gives members of `io` itself. */
	const char *name;
	const char *keys; /* those that the JSON has, with spaces between; a missing one is null */
	/* "gpus" is itself a list. Several sections may each add keys to its rows. */
	bool is_list;
};

struct section {
	const struct section_table *tables; /* ends with a zeroed entry; may be NULL */
	void (*print)(const struct page *page);
};

/* Why the flight recorder saved it, which comes before all else. */
void flight_print_cause(const struct page *page);
void sections_print_text(const struct page *page);
/* The object `name`, from the tables under it; null if the timeline has none of them. */
void sections_print_json(struct json_printer *json, struct timeline *timeline, const char *name);
