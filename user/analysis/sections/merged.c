/* The report's part on what a merge was made of. */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <sys/param.h>

#include "analysis/sections.h"
#include "base/units.h"
#include "importers/merged.h"

#define NAME_WIDTH 60
#define SHORT_INPUTS 16

static const struct section_table tables[] = {
	{ TABLE_MERGED,
	  "number name format host aligned_by aligned_to offset_ns anchor anchor_error_ns "
	  "correction_ns drift_ppm uncertainty_ns start_ns duration_ns duplicates",
	  true },
	{ TABLE_MERGED_MISSING, "name rank reason", true },
	{ 0 },
};

static bool is_aligned_by(const struct row *input, enum alignment alignment)
{
	return strcmp(row_text(input, "aligned_by") ?: "", alignment_name(alignment)) == 0;
}

/* False if no evidence corrected its clock. */
static bool add_refinement(struct columns *table, const struct row *input)
{
	static const char *const titles[REFINEMENTS] = {
		[REFINED_BY_TCP] = "TCP",
		[REFINED_BY_ROUND_TRIPS] = "round trips",
		[REFINED_BY_COLLECTIVES] = "collectives",
	};
	double moved = row_number(input, "correction_ns"), drift = row_number(input, "drift_ppm");
	struct field uncertainty = row_get(input, "uncertainty_ns");
	char rate[32] = "";

	if (fabs(drift) >= 0.05)
		snprintf(rate, sizeof(rate), " and %+.1f ppm", drift);
	for (int i = REFINED_BY_NOTHING + 1; i < REFINEMENTS; i++) {
		if (strcmp(row_text(input, "aligned_by") ?: "", refinement_name(i)) != 0)
			continue;
		columns_add_format(table, "%s, to %" PRIu64 ": moved %s%s%s%s%s", titles[i],
				   row_get(input, "aligned_to").u, moved < 0 ? "-" : "+",
				   format_duration((uint64_t)fabs(moved)).text, rate,
				   uncertainty.type ? ", within " : "",
				   uncertainty.type ? format_duration(uncertainty.u).text : "");
		return true;
	}
	return false;
}

static void add_alignment(struct columns *table, const struct row *input)
{
	int64_t offset = row_get(input, "offset_ns").i;
	uint64_t base = row_get(input, "aligned_to").u, error = row_get(input, "anchor_error_ns").u;
	struct formatted size = format_duration(offset < 0 ? -(uint64_t)offset : (uint64_t)offset);
	const char *sign = offset < 0 ? "-" : "+";
	bool by_wall = is_aligned_by(input, ALIGNED_BY_WALL_CLOCK);

	if (is_aligned_by(input, ALIGNED_AS_REFERENCE))
		columns_add(table, "it is the reference");
	else if (is_aligned_by(input, ALIGNED_BY_NOTHING))
		columns_add(table, "NOT ALIGNED");
	else if (is_aligned_by(input, ALIGNED_BY_OFFSET))
		columns_add_format(table, "--offset %s%s from the start of %" PRIu64, sign,
				   size.text, base);
	else
		columns_add_format(table, "%s clock anchor, to %" PRIu64 "%s%s%s%s%s",
				   by_wall ? "wall" : "boot", base, offset ? ", and --offset " : "",
				   offset ? sign : "", offset ? size.text : "",
				   by_wall && error ? ", within " : "",
				   by_wall && error ? format_duration(error).text : "");
}

static void print_inputs(const struct page *page)
{
	const row_list *inputs = rows_of(page->summary->timeline, TABLE_MERGED);
	size_t limit = page->full ? MOST_PARTS_OF_MERGE : SHORT_INPUTS;
	struct columns table = { 0 };
	uint64_t twins = 0;

	if (!inputs)
		return;
	columns_define(&table, "<Input|<File|<Host|Starts at|Lasts|Duplicates|<Aligned by");
	for (size_t i = 0; i < MIN(inputs->count, limit); i++) {
		const struct row *input = inputs->items[i];

		columns_add_name(&table, input->key, NAME_WIDTH);
		columns_add_name(&table, row_text(input, "name") ?: UNKNOWN, NAME_WIDTH);
		columns_add_name(&table, row_text(input, "host") ?: UNKNOWN, NAME_WIDTH);
		columns_add_ns(&table, row_number(input, "start_ns"));
		columns_add_ns(&table, row_number(input, "duration_ns"));
		columns_add(&table, format_count(row_get(input, "duplicates").u).text);
		if (!add_refinement(&table, input))
			add_alignment(&table, input);
		twins |= row_get(input, "duplicates").u;
	}
	page_finish_table(page, &table, inputs->count, limit);
	if (twins)
		page_print_wrapped(page,
				   "Duplicates are events that another input has too. Each is "
				   "counted once.");
}

const struct section merged_section = { tables, print_inputs };
