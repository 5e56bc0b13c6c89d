/* Reads an XSpace, as TensorFlow, JAX and ebprof write it. */
#pragma once

#include "importers/importer.h"

extern const struct importer xspace_importer;
