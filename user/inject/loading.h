/* Serves the thread that the stub started, while it loads the library and calls the function. */
#pragma once

#include "inject/inject.h"
#include "inject/program.h"

struct library {
	char path[STUB_TEXT_SIZE]; /* what the target's loader knows it by */
	uint64_t entry;
};

int library_describe(const struct injection *injection, struct library *library,
		     struct error *error);
/* `tid` is traced from its birth. Only -ESRCH comes without a text. */
int loading_serve(const struct injection *injection, const struct library *library,
		  const struct program *program, pid_t tid, uint64_t stub,
		  struct injected *injected, struct error *error);
