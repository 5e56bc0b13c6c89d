/* A trace that says why there is none, for the clients that would hide an error's words. */
#pragma once

#include "exporters/writer.h"

/* Appends an XSpace that has the reason as its error, and as the name of its one span. */
void excuse_encode(struct writer *out, const char *host, const char *reason);
