/* What the driver loads. Each call returns BASE plus the number of calls so far. */
#include <stdint.h>
#include <stdlib.h>
#include <unistd.h>

#ifndef BASE
#define BASE 0
#endif

static uint64_t calls;
static void *volatile memory;
static volatile double inexact = 1;

uint64_t count_call(void)
{
	memory = malloc(100000);
	free(memory);
	inexact /= 3;
	getppid();
	return BASE + __atomic_add_fetch(&calls, 1, __ATOMIC_RELAXED);
}
