/* The verdict, for people. */
#pragma once

#include "analysis/page.h"

/* "KIND: headline", and what to do: the first thing, or on a full page all. */
void verdict_print_opening(const struct page *page);
/* The evidence, every kind's share, the GPU's figures and the slow steps. */
void verdict_print_details(const struct page *page);
