#pragma once

#include "importers/decoder.h"

extern const struct decoder plugins_decoder;
