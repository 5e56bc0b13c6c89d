/* For a decoder whose records come from several sources, each a row of its own in the report. */
#pragma once

#include "importers/decoder.h"

/* The result stands for that row in the calls of decoder.h. The decoder's own row is left out. */
struct decoding *decoding_open_row(struct decoding *decoding, const char *name);
/* It accepts NULL. */
void decoding_close_row(struct decoding *row);
/* The worst status stands, and the reasons add up. */
void decoding_set_status(struct decoding *decoding, enum source_status status, const char *reason);
