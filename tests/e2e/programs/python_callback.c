/* C frames for a Python program to call, and to be called from. */
#include <time.h>
#include <unistd.h>

static volatile int sink;
volatile int spinning;

void c_calls_back(void (*callback)(void))
{
	callback();
	sink++;
}

void c_spins(long microseconds)
{
	clock_t end = clock() + microseconds;

	while (clock() < end)
		for (int i = 0; i < 20000; i++)
			sink++;
}

void c_spins_until_told(void)
{
	spinning = 1;
	do
		c_spins(50000);
	while (spinning);
}

void c_wakes_and_sleeps(int pipe, int microseconds)
{
	if (write(pipe, "x", 1) == 1)
		usleep(microseconds);
}
