/* Turns a capture's identity records into the labels of timeline/ranks.h. */
#pragma once

#include "base/table.h"
#include "capture/identity.h"
#include "timeline/timeline.h"

struct identities {
	struct table processes;    /* by pid */
	struct table outer_worlds; /* a set of struct identity_world */
};

void identities_init(struct identities *identities);
void identities_read(struct identities *identities, struct timeline *timeline,
		     const struct record_header *header, size_t size);
/* Once all other labels are there, since --label and a program's metadata win. Frees them too. */
void identities_finish(struct identities *identities, struct timeline *timeline);
