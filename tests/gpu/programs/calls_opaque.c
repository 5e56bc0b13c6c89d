/* Preloaded, it does what the runtime does with a driver: a handle says nothing of its kernel. */
#include <stdlib.h>

/* NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
int __cudaGetKernel(void **handle, const void *stub)
{
	*handle = malloc(64);
	return 0;
}
