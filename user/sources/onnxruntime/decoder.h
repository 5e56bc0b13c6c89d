#pragma once

#include "importers/decoder.h"

extern const struct decoder onnxruntime_decoder;
