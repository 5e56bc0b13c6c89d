/* The timeline's plots. Each function adds members to the object that is open in `out`. */
#pragma once

#include "analysis/html/choice.h"
#include "analysis/html/focus.h"

/* The counters. Samples that are too many are merged, and keep their lowest and highest. */
int plots_write(struct summary *summary, const struct focus *focus, struct writer *out,
		struct error *error);
/* Sums up the span tracks from `first` on, which get no rows: how many were busy, over time. */
int crowds_write(struct summary *summary, const choice_list *choices, size_t first,
		 struct writer *out, struct error *error);
