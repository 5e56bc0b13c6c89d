#include "inject/inject.h"

#include <errno.h>

int inject_check(const struct injection *injection, struct error *error)
{
	return error_set(error, ENOSYS, "not written yet");
}

int inject_call(const struct injection *injection, struct injected *injected, struct error *error)
{
	return inject_check(injection, error);
}
