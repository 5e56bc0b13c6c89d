/* The program that the benchmarks measure. Reads "LOOP COUNT" and answers with the time in ns. */
#include <ebprof/trace.h>

#include <pthread.h>
#include <semaphore.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <x86intrin.h>

#include "functions.h"

#define PACED_RATE 5000000L
#define PACED_BURST 1000

/* Keeps a loop from being removed, and its turns from being merged. */
#define KEEP(value) __asm__ volatile("" : : "r"(value) : "memory")

static long now_ns(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * 1000000000L + time.tv_nsec;
}

static void loop_empty(long count)
{
	for (long i = 0; i < count; i++)
		KEEP(i);
}

static void loop_clocks(long count)
{
	for (long i = 0; i < count; i++) {
		KEEP(__rdtsc());
		KEEP(__rdtsc());
	}
}

static void loop_scopes(long count)
{
	for (long i = 0; i < count; i++) {
		EBPROF_SCOPE("work");
		KEEP(i);
	}
}

/* Spins between bursts, so that it holds its core as a busy program would. */
static void loop_paced(long count)
{
	long start = now_ns();

	for (long done = 0; done < count; done += PACED_BURST) {
		while (now_ns() - start < done * (1000000000L / PACED_RATE))
			continue;
		loop_scopes(count - done < PACED_BURST ? count - done : PACED_BURST);
	}
}

static sem_t asked, answered;

static void *answer(void *unused)
{
	for (;;) {
		sem_wait(&asked);
		loop_scopes(5);
		sem_post(&answered);
	}
	return NULL;
}

/* Each step waits for another thread, so it is the most work for the critical path. */
static void loop_steps(long count)
{
	static pthread_t helper;

	if (!helper)
		pthread_create(&helper, NULL, answer, NULL);
	for (long i = 0; i < count; i++) {
		EBPROF_STEP("step", i);
		loop_scopes(5);
		sem_post(&asked);
		sem_wait(&answered);
	}
}

#define CALLING(name, ...)                       \
	static void loop_##name(long count)      \
	{                                        \
		for (long i = 0; i < count; i++) \
			KEEP(name(__VA_ARGS__)); \
	}

CALLING(calls_others, i)
CALLING(leaf, i)
CALLING(calls_libc, "12345")
CALLING(calls_back, i, mix)

static void loop_many(long count)
{
	for (long i = 0; i < count; i++)
		KEEP(many[i % MANY](i));
}

static const struct {
	const char *name;
	void (*run)(long count);
} loops[] = {
	{ "empty", loop_empty },
	{ "clocks", loop_clocks },
	{ "scopes", loop_scopes },
	{ "paced", loop_paced },
	{ "steps", loop_steps },
	{ "calls_others", loop_calls_others },
	{ "leaf", loop_leaf },
	{ "calls_libc", loop_calls_libc },
	{ "calls_back", loop_calls_back },
	{ "many", loop_many },
};

static long time_loop(const char *name, long count)
{
	for (size_t i = 0; i < sizeof(loops) / sizeof(loops[0]); i++) {
		if (strcmp(name, loops[i].name) == 0) {
			long start = now_ns();

			loops[i].run(count);
			return now_ns() - start;
		}
	}
	abort();
}

int main(void)
{
	static const uint8_t endbr64[] = { 0xf3, 0x0f, 0x1e, 0xfa };
	char name[32];
	long count;

	if (memcmp((const void *)calls_others, endbr64, sizeof(endbr64)) != 0) {
		fputs("calls_others must start with endbr64: use -fcf-protection\n", stderr);
		return 1;
	}
	setlinebuf(stdout);
	puts("ready");
	while (scanf("%31s %ld", name, &count) == 2)
		printf("%ld\n", time_loop(name, count));
	return 0;
}
