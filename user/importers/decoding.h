/* The state behind importers/decoder.h, for the files in this folder alone. */
#pragma once

#include "capture/records.h"
#include "importers/clock_map.h"
#include "importers/decoder.h"
#include "importers/identities.h"
#include "importers/own_rows.h"
#include "importers/thread_history.h"

/* One for each source. */
struct decoding {
	struct capture_import *import;
	const struct source *source; /* NULL if this release does not know it */
	void *self;                  /* its decoder's, from its first record on */
	name_id name;
	uint64_t events;
	bool announced, unavailable, has_own_rows;
};

struct capture_import {
	struct timeline *timeline;
	struct timeline_info *info;
	struct clock_map clocks;
	struct thread_history threads;
	struct identities identities;
	struct decoding decodings[SOURCE_ID_LIMIT];
	struct table series; /* a series' number to its track_id */
	uint64_t latest;     /* the time of any record */
	bool ended, closed;
	name_id step;
	/* cuts.c */
	bool keeps_earlier, is_in_earlier_span;
	VEC(struct earlier_event *) earlier;
};
