/* Checks a thread's seccomp filters, which the threads that it starts inherit, before any call. */
#pragma once

#include "inject/inject.h"
#include "inject/program.h"

/*
 * For a stopped thread that has filters. Refuses unless the calls of the stub, glibc and the
 * library can all be made. `may_restart` says whether restart_syscall can.
 */
int seccomp_check(const struct injection *injection, const struct program *program, pid_t tid,
		  bool *may_restart, struct error *error);
