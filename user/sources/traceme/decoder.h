#pragma once

#include "importers/decoder.h"

extern const struct decoder traceme_decoder;
