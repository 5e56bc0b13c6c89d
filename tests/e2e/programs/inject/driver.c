/*
 * driver PID LIBRARY FUNCTION PATIENCE_MS [STEP SIGNAL]: runs ebprof's injector and prints JSON.
 * After the STEPth ptrace call it is killed, or if SIGNAL is not 0 sends that to the target. With
 * LINGER set, the thread first has time to get to its next stop.
 */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ptrace.h>
#include <unistd.h>

#include "base/text.h"
#include "inject/inject.h"

/* Of the writes of code, which are many and alike, only some count as steps. */
#define WRITES_PER_STEP 32

static long steps, fatal_step, writes;
static int signal_to_send;
static pid_t driver, target;

long real_ptrace(int request, pid_t tid, void *address, void *data) __asm__("__real_ptrace");
long counted_ptrace(int request, pid_t tid, void *address, void *data) __asm__("__wrap_ptrace");

long counted_ptrace(int request, pid_t tid, void *address, void *data)
{
	long result = real_ptrace(request, tid, address, data);

	if ((request == PTRACE_POKETEXT && writes++ % WRITES_PER_STEP) || ++steps != fatal_step)
		return result;
	if (getenv("LINGER"))
		usleep(1000);
	if (signal_to_send) {
		kill(target, signal_to_send);
		return result;
	}
	kill(driver, SIGKILL);
	kill(getpid(), SIGKILL);
	return result;
}

int main(int count, char **arguments)
{
	static const struct system_call calls[] = { { SYSTEM_CALL(getppid) } };
	static char image[1 << 22];
	FILE *file = fopen(arguments[2], "r");
	struct injection injection = { .pid = (pid_t)strtol(arguments[1], NULL, 10),
				       .image = image,
				       .image_size = fread(image, 1, sizeof(image), file),
				       .name = "test-library",
				       .function = arguments[3],
				       .calls = calls,
				       .call_count = 1,
				       .patience_ns = strtol(arguments[4], NULL, 10) * 1000000 };
	struct injected injected = { 0 };
	struct error error = { "" };

	driver = getpid();
	target = injection.pid;
	if (count > 6) {
		fatal_step = strtol(arguments[5], NULL, 10);
		signal_to_send = (int)strtol(arguments[6], NULL, 10);
	}

	int failure =
		inject_check(&injection, &error) ?: inject_call(&injection, &injected, &error);
	const char *text = failure ? error.text : "";

	printf("{\"error\": %s, \"result\": %lu, \"reused\": %d, \"held_ns\": %lu, \"steps\": "
	       "%ld}\n",
	       text_to_json(text, strlen(text)), injected.result, injected.reused, injected.held_ns,
	       steps);
	return 0;
}
