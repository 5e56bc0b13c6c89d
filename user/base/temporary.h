/* Unnamed files in $TMPDIR, or else in /var/tmp: /tmp is often memory. */
#pragma once

#include "base/error.h"

/* Returns a read-write descriptor. */
int temporary_open(struct error *error);
/* Explains a failure to write to one. */
int temporary_failed(int failure, struct error *error);
