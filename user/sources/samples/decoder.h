#pragma once

#include "bpf/samples.h"
#include "importers/decoder.h"
#include "timeline/stacks.h"

extern const struct decoder samples_decoder;

/*
 * For any source's `decode` or `finish`: the stack that a stack_record names. One that the capture
 * does not define comes out as a gap.
 */
stack_id samples_stack(struct decoding *decoding, uint32_t number);
