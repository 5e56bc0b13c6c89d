/* Writes the planes of timeline/kept.h, with only their lines' timestamps changed. */
#pragma once

#include "exporters/writer.h"
#include "exporters/xspace/shares.h"

int kept_put_planes(struct timeline *timeline, const struct share *share, struct writer *out,
		    struct error *error);
/* Whether one of them has this GPU's number. */
bool kept_has_gpu(struct timeline *timeline, const struct share *share, uint32_t number);
