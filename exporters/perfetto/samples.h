/* Stacks in Perfetto. Its flame graph counts all samples alike, so waits are kept out of it. */
#pragma once

#include "exporters/perfetto/sequence.h"

/* Writes every samples track. */
int samples_put_all(struct sequence *sequence, struct error *error);
