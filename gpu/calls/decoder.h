#pragma once

#include "importers/decoder.h"

extern const struct decoder gpu_calls_decoder;
