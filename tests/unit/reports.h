/* A timeline's report in each style. */
#pragma once

#include "analysis/report.h"
#include "tests/unit/unit.h"

static char *texts[REPORT_JSON + 1];

#define SHORT texts[REPORT_SHORT]
#define FULL texts[REPORT_FULL]
#define JSON texts[REPORT_JSON]

static inline void seal_and_report(struct timeline *filled)
{
	struct error error;
	size_t size;

	assert_int_equal(timeline_seal(filled, &error), 0);
	for (enum report_style style = 0; style <= REPORT_JSON; style++) {
		free(texts[style]);

		FILE *out = open_memstream(&texts[style], &size);

		assert_int_equal(report_print(filled, style, (struct op_view){ 0 }, out, &error),
				 0);
		fclose(out);
	}
	/* So that the tests need no backslashes. */
	for (char *quote = JSON; (quote = strchr(quote, '"'));)
		*quote = '\'';
}
