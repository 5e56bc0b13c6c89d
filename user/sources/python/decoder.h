#pragma once

#include "importers/decoder.h"

extern const struct decoder python_decoder;
