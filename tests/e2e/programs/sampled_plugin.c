/* A library whose one function is called NAME. Its frame holds BALLAST bytes. */
#include "sampled.h"

#ifndef BALLAST
#define BALLAST 1
#endif

TIMED long NAME(long milliseconds)
{
	volatile char ballast[BALLAST];

	BURN(milliseconds, 100000, ballast[0] = 0);
	return ballast[0];
}
