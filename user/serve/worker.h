/* The process that carries out one order. It starts with the ending signals blocked. */
#pragma once

#include "serve/allowed.h"

_Noreturn void worker_run(const struct serve_plan *plan, const struct allowed *allowed,
			  const struct request *request, int channel);
