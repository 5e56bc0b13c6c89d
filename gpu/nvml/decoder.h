#pragma once

#include "importers/decoder.h"

extern const struct decoder nvml_decoder;
