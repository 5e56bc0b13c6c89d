/*
 * Follows the memory that was allocated during a capture, for the live-bytes tracks and the alloc
 * and free instants. A block from before the capture is unknown, and its free changes nothing.
 */
#pragma once

#include "gpu/calls/values.h"
#include "importers/decoder.h"

struct allocations;

struct allocations *allocations_new(struct decoding *decoding);
/* Any call, in any order. */
void allocations_add(struct allocations *allocations, struct values values);
/* Adds the events, and frees it. */
void allocations_finish(struct allocations *allocations);
