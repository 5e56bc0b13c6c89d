/* --trigger NAME>TIME: notices slow spans, and says when a save would hold one best. */
#pragma once

#include "base/error.h"
#include "base/units.h"
#include "flight/options.h"
#include "rolling/rolling.h"
#include "rolling/spans/watcher.h"

/* A save waits for this much of what follows its cause. */
#define AFTERMATH (NS_PER_S / 2)

struct triggers;

/* A span that passed its limit. */
struct breach {
	const char *trigger; /* as it was given; NULL if there is none */
	char name[256];
	uint32_t pid, tid;
	uint64_t start, end;
	bool is_open;
};

/* `step` is what --step names, or NULL. Free them even if it fails. */
int triggers_new(const struct flight_options *options, const char *step, struct triggers **triggers,
		 struct error *error);
void triggers_free(struct triggers *triggers);

/* For a struct span_watcher, on any thread. triggers_name says whether any is still unseen. */
uint64_t triggers_shortest(const struct triggers *triggers);
bool triggers_name(struct triggers *triggers, const struct span_title *title);
void triggers_lasted(struct triggers *triggers, const struct lasting_span *span);

/* Whether it is time to save this window. */
bool triggers_are_due(struct triggers *triggers, struct rolling_extent window);
/* The earliest start of a span that waits for its save, or 0. */
uint64_t triggers_earliest(struct triggers *triggers);
/* For a window that is being saved, whatever the cause: ends the waits that it answers. */
struct breach triggers_settle(struct triggers *triggers, struct rolling_extent window);
/* On standard error: the names that were not seen, once; and at the end, what was not saved. */
void triggers_remark(struct triggers *triggers, struct rolling_extent window);
