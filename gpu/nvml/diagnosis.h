/* What `ebprof doctor` says of NVML. */
#pragma once

#include "base/error.h"

/* Asks it, for a limited time. `finding` gets a text whether or not every GPU can be read. */
int nvml_diagnose(struct error *finding);
