/* Reads what a feature records with agent/spans/spans.h. It ignores records of other kinds. */
#pragma once

#include "importers/decoder.h"

extern const struct decoder spans_decoder;
/* Also keeps the spans that began before the window, cut to it and with KEY_BEGAN_EARLIER. */
extern const struct decoder spans_decoder_with_earlier;
