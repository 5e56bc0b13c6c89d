/* Reads what a feature records with agent/spans/spans.h. It ignores records of other kinds. */
#pragma once

#include "importers/decoder.h"

extern const struct decoder spans_decoder;
