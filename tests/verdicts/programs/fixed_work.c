/* Steps that each do a fixed amount of work. Usage: fixed_work STEPS PERCENT_OF_THE_USUAL_WORK */
#include <ebprof/trace.h>

#include <stdint.h>
#include <stdlib.h>

#define TABLE_SIZE 4096
#define SMALL_OPS 20

static volatile uint64_t table[TABLE_SIZE];

static __attribute__((noinline)) void work(long rounds)
{
	uint64_t state = table[0] | 1;

	for (long i = 0; i < rounds; i++) {
		state = state * 6364136223846793005ULL + 1442695040888963407ULL;
		state ^= state >> 29;
		table[state % TABLE_SIZE] = state;
	}
}

static void step(long number, long percent)
{
	EBPROF_STEP("train", number);
	{
		EBPROF_SCOPE("forward");
		work(3000 * percent);
	}
	{
		EBPROF_SCOPE("backward");
		work(5000 * percent);
	}
	for (int i = 0; i < SMALL_OPS; i++) {
		char name[] = { 'o', 'p', '_', (char)('a' + i), 0 };

		EBPROF_SCOPE_NAMED("scope", name);
		work(10 * percent * (i + 1));
	}
}

int main(int argc, char **argv)
{
	if (argc != 3)
		return 2;

	long steps = strtol(argv[1], NULL, 10), percent = strtol(argv[2], NULL, 10);

	for (long i = 0; i < steps; i++)
		step(i, percent);
	return 0;
}
