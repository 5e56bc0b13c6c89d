/* From a line until SIGUSR1 it reads the clock. It answers with the longest gap, in nanoseconds. */
#include <signal.h>
#include <time.h>

#include "commands.h"

static volatile sig_atomic_t stopped;

static void stop(int number)
{
	stopped = 1;
}

static long now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * 1000000000 + time.tv_nsec;
}

int main(void)
{
	long longest = 0;

	signal(SIGUSR1, stop);
	say("ready");
	hear();
	say("running");
	for (long last = now(), time; !stopped; last = time) {
		for (volatile int i = 0; i < 1000; i++)
			;
		time = now();
		longest = time - last > longest ? time - last : longest;
	}
	printf("%ld\n", longest);
	return 0;
}
