/* What a capture cannot show, and what to record instead. */
#pragma once

#include "analysis/verdict/verdict.h"

/* True if no verdict can rest on this capture. Then `unknown` has been given the reason. */
bool doubts_refuse(const struct summary *summary, const struct verdict *verdict,
		   struct finding *unknown);
/* Explains the time that has no known cause. */
void doubts_explain_unknown(const struct summary *summary, const struct verdict *verdict,
			    struct finding *unknown);
/* Adds the lesser doubts to the primary's evidence. */
void doubts_add(const struct summary *summary, struct verdict *verdict);
