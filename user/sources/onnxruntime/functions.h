/* Finds the two functions to probe in a build of ONNX Runtime, which is usually stripped. */
#pragma once

#include "target/symbols.h"

struct ort_functions {
	uint64_t run;  /* InferenceSession::Run, the overload that all the others call */
	uint64_t node; /* LaunchKernelStep::Execute */
};

enum ort_search {
	ORT_FOUND,
	ORT_ABSENT, /* the file is something else, such as a provider or a binding */
	ORT_NO_RUN_FUNCTION,
	ORT_NO_NODE_FUNCTION,
};

enum ort_search ort_find_functions(const struct elf_file *file, struct symbols *symbols,
				   struct ort_functions *functions);
