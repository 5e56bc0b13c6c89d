#pragma once

#include "importers/decoder.h"

extern const struct decoder mpi_decoder;
