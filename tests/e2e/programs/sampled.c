/* Call paths that are known. Most commands take the milliseconds of processor time to use. */
#define _GNU_SOURCE
#include <alloca.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#include "sampled.h"

static char **arguments;
static volatile long amount;
static char other_stack[128 * 1024];

TIMED long spin(long milliseconds)
{
	BURN(milliseconds, 100000, amount);
	return 0;
}

TIMED long shared(long milliseconds)
{
	return spin(milliseconds) + 1;
}

/* Its rules are DWARF expressions. */
TIMED long realigned(long milliseconds)
{
	_Alignas(64) volatile char fixed[64];
	volatile char *varying = alloca(milliseconds + 1);

	fixed[0] = varying[0] = 0;
	return shared(milliseconds) + fixed[0];
}

/* Most pages of its frame are never touched. */
TIMED long roomy(long milliseconds)
{
	volatile char room[100 * 1024];

	room[0] = 0;
	return shared(milliseconds) + room[0];
}

TIMED long paths(long milliseconds)
{
	for (long done = 0; done < milliseconds; done += 100)
		roomy(60), realigned(30), spin(10);
	return 0;
}

TIMED void *thread_body(void *milliseconds)
{
	return (void *)(shared((long)milliseconds) + 1);
}

TIMED long threads(long milliseconds)
{
	pthread_t thread;

	pthread_create(&thread, NULL, thread_body, (void *)milliseconds);
	return pthread_join(thread, NULL);
}

TIMED void handler(int number)
{
	amount = spin(amount);
}

TIMED long interrupted(long milliseconds, int flags)
{
	amount = milliseconds;
	sigaltstack(&(stack_t){ other_stack, 0, sizeof(other_stack) }, NULL);
	sigaction(SIGUSR1, &(struct sigaction){ .sa_handler = handler, .sa_flags = flags }, NULL);
	return raise(SIGUSR1);
}

TIMED long signalled(long milliseconds)
{
	return interrupted(milliseconds, 0) + 1;
}

TIMED long signalled_aside(long milliseconds)
{
	return interrupted(milliseconds, SA_ONSTACK) + 1;
}

TIMED long signal_storm(long milliseconds)
{
	BURN(milliseconds, 10, interrupted(0, 0));
	return 0;
}

TIMED long clocks(long milliseconds)
{
	struct timespec now;

	BURN(milliseconds, 1000, clock_gettime(CLOCK_MONOTONIC, &now));
	return 0;
}

static void **slot, *slot_before;

static void mend_slot(int number)
{
	*slot = slot_before;
}

/* Has a PLT stub jump to itself for a while. The program must be built at a fixed address. */
TIMED long stubs(long milliseconds)
{
	char *volatile stub = (char *)getppid;
	char *jump = memmem(stub, 16, "\xff\x25", 2);
	int distance;

	memcpy(&distance, jump + 2, sizeof(distance));
	slot = (void **)(jump + 6 + distance);
	slot_before = *slot;
	*slot = stub;
	signal(SIGVTALRM, mend_slot);
	setitimer(ITIMER_VIRTUAL, &(struct itimerval){ .it_value.tv_usec = milliseconds * 1000 },
		  NULL);
	return getppid() > 0;
}

TIMED long zeros(long milliseconds)
{
	int fd = open("/dev/zero", O_RDONLY);

	BURN(milliseconds, 10, amount = read(fd, other_stack, sizeof(other_stack)));
	return close(fd);
}

TIMED long descend(long depth, long bytes)
{
	volatile char *ballast = alloca(bytes);

	ballast[0] = 0;
	return (depth > 1 ? descend(depth - 1, bytes) : spin(100)) + ballast[0];
}

TIMED long deep(long depth)
{
	return descend(depth, 1) + 1;
}

TIMED long tall(long kilobytes)
{
	return descend(kilobytes / 10, 10 * 1024) + 1;
}

TIMED void fiber_body(void)
{
	amount = spin(amount);
}

static long run_fiber(long milliseconds, void *stack, size_t size)
{
	ucontext_t own, other;

	amount = milliseconds;
	getcontext(&other);
	other.uc_stack = (stack_t){ stack, 0, size };
	other.uc_link = &own;
	makecontext(&other, fiber_body, 0);
	return swapcontext(&own, &other);
}

TIMED long fiber(long milliseconds)
{
	return run_fiber(milliseconds, other_stack, sizeof(other_stack));
}

/* Just above the stack lie pages that stand in for a device's. The first call only maps them. */
TIMED long fiber_under_device(long milliseconds)
{
	static char *stack;
	size_t size = sizeof(other_stack);

	if (stack)
		return run_fiber(milliseconds, stack, size);
	stack = mmap(NULL, 2 * size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	int device = memfd_create("device", 0);

	return ftruncate(device, (off_t)size) ||
	       mmap(stack + size, size, PROT_READ, MAP_SHARED | MAP_FIXED | MAP_POPULATE, device,
		    0) == MAP_FAILED;
}

TIMED long generated(long milliseconds, const char *code, size_t size)
{
	void *page = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	memcpy(page, code, size);
	mprotect(page, size, PROT_READ | PROT_EXEC);
	FOR_CPU_TIME(milliseconds)
	((void (*)(int))page)(100000);
	return munmap(page, size) + 1;
}

#define COUNT_DOWN "\xff\xcf\x75\xfc"
#define CODE(text) text, sizeof(text) - 1

TIMED long jit_framed(long milliseconds)
{
	return generated(milliseconds, CODE("\x55\x48\x89\xe5" COUNT_DOWN "\x5d\xc3")) + 1;
}

/* It saves the frame pointer, and clears it. */
TIMED long jit_bare(long milliseconds)
{
	return generated(milliseconds, CODE("\x55\x31\xed" COUNT_DOWN "\x5d\xc3")) + 1;
}

/* It leaves the frame pointer alone. */
TIMED long jit_leaf(long milliseconds)
{
	__typeof__(generated) *volatile indirectly = generated;

	return indirectly(milliseconds, CODE(COUNT_DOWN "\xc3")) + 1;
}

TIMED long timed_leaf(long rounds)
{
	for (long i = 0; i < rounds; i++)
		amount = i;
	return rounds;
}

/* The two call nothing else, so they get return probes. */
TIMED long timed_outer(long rounds)
{
	return timed_leaf(rounds) + 1;
}

/* This one has probes at its exits. */
TIMED long timed_open(long rounds)
{
	return timed_outer(rounds) + spin(0) + rounds;
}

TIMED long probed(long milliseconds)
{
	BURN(milliseconds, 10, timed_open(0));
	BURN(milliseconds, 1, timed_open(1000000));
	return 0;
}

/* The arguments are pairs of a library and its function. Returns where that was. */
TIMED long plugin(long number)
{
	void *library = dlopen(arguments[2 * number - 1], RTLD_NOW);
	long (*function)(long) = dlsym(library, arguments[2 * number]);

	function(50);
	dlclose(library);
	return (long)function;
}

TIMED long forks(long count)
{
	for (long i = 0; i < count; i++, wait(NULL))
		if (fork() == 0)
			_exit(shared(5) != 1);
	return 0;
}

TIMED long execs(long count)
{
	for (long i = 0; i < count; i++, wait(NULL))
		if (fork() == 0)
			_exit(spin(3) + execl(arguments[1], arguments[1], "--briefly", NULL));
	return 0;
}

TIMED long clones(long count)
{
	for (long i = 0; i < count; i++)
		threads(0);
	return 0;
}

TIMED long remaps(long count)
{
	for (long i = 0; i < count; i++)
		munmap(mmap(NULL, 1, PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 1);
	return 0;
}

TIMED long secret(long milliseconds)
{
	volatile char text[4096];

	for (size_t i = 0; i < sizeof(text); i++)
		text[i] = 'S';
	return spin(milliseconds) + text[0];
}

TIMED long briefly(void)
{
	return spin(5) != 0;
}

#define COMMAND(name)       \
	{                   \
#name, name \
	}

int main(int count, char **words)
{
	static const struct command commands[] = {
		COMMAND(paths),        COMMAND(threads),
		COMMAND(signalled),    COMMAND(signalled_aside),
		COMMAND(signal_storm), COMMAND(clocks),
		COMMAND(stubs),        COMMAND(zeros),
		COMMAND(deep),         COMMAND(tall),
		COMMAND(fiber),        COMMAND(jit_framed),
		COMMAND(jit_bare),     COMMAND(jit_leaf),
		COMMAND(clones),       COMMAND(probed),
		COMMAND(plugin),       COMMAND(forks),
		COMMAND(execs),        COMMAND(remaps),
		COMMAND(secret),       COMMAND(fiber_under_device),
		COMMANDS_END,
	};

	arguments = words;
	if (count > 1 && strcmp(words[1], "--briefly") == 0)
		return briefly() != 0;
	return serve(commands);
}
