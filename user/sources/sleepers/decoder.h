/* Joins each sleep's length with its stack, and adds the stacks at the start and the end. */
#pragma once

#include "importers/decoder.h"

extern const struct decoder sleepers_decoder;
