/* The summary of a sealed timeline, for people and for scripts. */
#pragma once

#include <stdio.h>

#include "analysis/ops.h"
#include "base/error.h"
#include "timeline/timeline.h"

enum report_style {
	REPORT_SHORT, /* one screen, printed after a recording */
	REPORT_FULL,
	REPORT_JSON,
};

int report_print(struct timeline *timeline, enum report_style style, struct op_view view, FILE *out,
		 struct error *error);
