/* Reads an XSpace, as TensorFlow, JAX and ebprof write it. */
#pragma once

#include "importers/importer.h"

/* Its format, and the source of its events and series. */
#define XSPACE_SOURCE "xspace"

extern const struct importer xspace_importer;
