/* Turns the records of bpf/cupti.h into device tracks, and the calls that started their work. */
#pragma once

#include "importers/decoder.h"

extern const struct decoder cupti_decoder;
