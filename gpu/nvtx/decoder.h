#pragma once

#include "importers/decoder.h"

extern const struct decoder nvtx_decoder;
