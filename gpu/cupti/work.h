/* What a kernel, a copy or a memset is called on the timeline, and what its arguments are. */
#pragma once

#include "bpf/cupti.h"
#include "importers/decoder.h"

/* `span` has the times, and a kernel's name. */
void work_add(struct decoding *decoding, track_id track, struct event span,
	      const struct cupti_work *work, uint64_t correlation);
