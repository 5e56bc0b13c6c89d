/* Checks a release's layout against a live process, before anything relies on it. */
#pragma once

#include "sources/python/interpreter.h"
#include "sources/python/layouts.h"

enum check_result {
	CHECK_PASSED,
	CHECK_TOO_EARLY, /* the interpreter is not running */
	CHECK_FAILED,    /* which may be only because the process was busy changing things */
};

/*
 * `mapping` is the interpreter's, and `program` the main program's. On CHECK_FAILED, *problem
 * names what was not as expected.
 */
enum check_result python_check(pid_t pid, const struct python_interpreter *interpreter,
			       const struct mapping *mapping, const struct mapping *program,
			       struct python_process *process, const char **problem);
