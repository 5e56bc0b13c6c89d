/*
 * The bytes that each part of the page may take. Every part stays within its own, whatever the
 * capture holds, so the file is always under 5 MB.
 */
#pragma once

#define KB 1000UL

#define BUDGET_PAGE (120 * KB) /* the scripts and the styles */
#define BUDGET_LOOSE (90 * KB) /* keys, brackets and the few values that are in no list */

#define BUDGET_FACTS (25 * KB)   /* each of sources, warnings, processes and labels */
#define BUDGET_PRIMARY (25 * KB) /* each of its evidence and its recommendations */
#define BUDGET_OTHERS (70 * KB)
#define BUDGET_STEPS (140 * KB)
#define BUDGET_OPS (300 * KB)
#define BUDGET_THREADS (60 * KB)
#define BUDGET_GPUS (20 * KB)
#define BUDGET_RANKS (20 * KB)
#define BUDGET_FLOWS (80 * KB)
#define BUDGET_PCIE (55 * KB) /* each of devices, bridges and findings */
#define BUDGET_GROUPS (20 * KB)
#define BUDGET_GROUP_NOTES (10 * KB)
#define BUDGET_GROUP_OPS (70 * KB)
#define BUDGET_FLAME (200 * KB) /* each of three */

#define BUDGET_SPANS (1880 * KB)
#define BUDGET_SPAN_NAMES (200 * KB)
#define BUDGET_LABELS (100 * KB)
#define BUDGET_ARGUMENTS (250 * KB)
#define BUDGET_PLOTS (600 * KB)
#define BUDGET_CROWDS (40 * KB)

_Static_assert(BUDGET_PAGE + BUDGET_LOOSE + 4 * BUDGET_FACTS + 2 * BUDGET_PRIMARY + BUDGET_OTHERS +
			       BUDGET_STEPS + BUDGET_OPS + BUDGET_THREADS + BUDGET_GPUS +
			       BUDGET_RANKS + BUDGET_FLOWS + 3 * BUDGET_PCIE + 3 * BUDGET_FLAME +
			       BUDGET_SPANS + BUDGET_SPAN_NAMES + BUDGET_LABELS + BUDGET_ARGUMENTS +
			       BUDGET_PLOTS + BUDGET_CROWDS + BUDGET_GROUPS + BUDGET_GROUP_NOTES +
			       BUDGET_GROUP_OPS <
		       5000 * KB,
	       "the page must stay under 5 MB");
