/* The methods. Each list ends with a zeroed entry, and their context is the session. */
#pragma once

#include "serve/network/session.h"

extern const struct rpc_method profiler_methods[];
extern const struct rpc_method recorder_methods[];
