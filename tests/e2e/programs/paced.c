/* Obeys a line, and answers with how long it has slept in each of three places, in nanoseconds. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define ROUNDS 30

static atomic_int spinning;

static long now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_BOOTTIME, &time);
	return time.tv_sec * 1000000000L + time.tv_nsec;
}

#define SLEEPER(name, microseconds)                      \
	__attribute__((noinline)) static long name(void) \
	{                                                \
		long start = now();                      \
                                                         \
		usleep(microseconds);                    \
		return now() - start;                    \
	}

SLEEPER(wait_for_batch, 12000)
SLEEPER(wait_for_peer, 24000)
SLEEPER(doze, 500)
SLEEPER(nap, 400000)

__attribute__((noinline)) static void *spin(void *unused)
{
	while (spinning)
		;
	return NULL;
}

static void *until_told(void *pipe)
{
	char byte;

	return read(*(int *)pipe, &byte, 1) == 1 ? NULL : pipe;
}

int main(void)
{
	char line[16];
	pthread_t other, leaver;
	int told[2];

	if (pipe(told) || pthread_create(&leaver, NULL, until_told, told))
		return 1;
	setlinebuf(stdout);
	puts("ready");
	while (fgets(line, sizeof(line), stdin)) {
		long batch = 0, peer = 0, dozed = 0;

		if (strcmp(line, "spin\n") == 0) {
			spinning = 1;
			pthread_create(&other, NULL, spin, NULL);
		}
		if (strcmp(line, "leave\n") == 0 && write(told[1], "", 1) == 1)
			pthread_join(leaver, NULL);
		if (strcmp(line, "nap\n") == 0)
			batch = nap();
		for (int more = atoi(line); more > 0; more--)
			if (pthread_create(&other, NULL, until_told, told))
				return 1;
		for (int i = 0; i < ROUNDS && strcmp(line, "pace\n") == 0; i++) {
			batch += wait_for_batch();
			peer += wait_for_peer();
			for (int j = 0; j < 10; j++)
				dozed += doze();
		}
		printf("%ld %ld %ld\n", batch, peer, dozed);
	}
	return 0;
}
