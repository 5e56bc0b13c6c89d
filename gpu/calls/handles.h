/* Which kernel a handle stood for at each moment of a capture. */
#pragma once

#include "importers/decoder.h"

struct handles;

struct handles *handles_new(struct decoding *decoding);
void handles_free(struct handles *handles);

/* In any order, before the first handles_name. An empty name says that it is not known. */
void handles_set_name(struct handles *handles, uint32_t pid, uint64_t handle, uint64_t time,
		      uint64_t module, const char *linker_name, size_t length);
void handles_set_alias(struct handles *handles, uint32_t pid, uint64_t handle, uint64_t time,
		       uint64_t original);
#define ALL_MODULES 0
void handles_unload(struct handles *handles, uint32_t pid, uint64_t module, uint64_t time);
/* From then on, only names that belong to no module hold. */
void handles_distrust(struct handles *handles, uint64_t time);

/* Demangled, or NULL. */
const char *handles_name(struct handles *handles, uint32_t pid, uint64_t handle, uint64_t time);
