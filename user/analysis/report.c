#include "analysis/report.h"

#include "analysis/report_styles.h"

int report_print(struct timeline *timeline, enum report_style style, struct op_view view, FILE *out,
		 struct error *error)
{
	struct summary summary;
	int failure = summary_compute(&summary, timeline, error);

	op_totals_set_view(&summary.totals, view);
	if (!failure && style == REPORT_JSON)
		report_write_json(&summary, out);
	else if (!failure)
		report_write_text(&summary, style == REPORT_FULL, out);
	summary_free(&summary);
	return failure;
}
