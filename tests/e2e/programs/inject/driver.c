/*
 * driver PID LIBRARY FUNCTION PATIENCE_MS [STEP SIGNAL]: runs ebprof's injector and prints JSON.
 * After the STEPth ptrace call it is killed, or if SIGNAL is not 0 sends that to the target.
 */
#include <dlfcn.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/text.h"
#include "inject/inject.h"

static long steps, fatal_step;
static int signal_to_send;
static pid_t driver, target;

long __real_ptrace(int request, pid_t tid, void *address, void *data);
long __wrap_ptrace(int request, pid_t tid, void *address, void *data);

long __wrap_ptrace(int request, pid_t tid, void *address, void *data)
{
	long result = __real_ptrace(request, tid, address, data);

	if (++steps != fatal_step)
		return result;
	if (signal_to_send) {
		sigqueue(target, signal_to_send, (union sigval){ (int)steps });
		return result;
	}
	/* Every other time, the thread first gets to its next stop. */
	if (getenv("LINGER"))
		usleep(1000);
	kill(driver, SIGKILL);
	kill(getpid(), SIGKILL);
	return result;
}

int main(int count, char **arguments)
{
	static const int calls[] = { SYS_getppid };
	static char image[1 << 22];
	FILE *file = fopen(arguments[2], "r");
	struct injection injection = { .pid = atoi(arguments[1]),
				       .image = image,
				       .image_size = fread(image, 1, sizeof(image), file),
				       .name = "test-library",
				       .function = arguments[3],
				       .calls = calls,
				       .call_count = 1,
				       .patience_ns = atol(arguments[4]) * 1000000 };
	struct injected injected = { 0 };
	struct error error = { "" };

	driver = getpid();
	target = injection.pid;
	if (count > 6) {
		fatal_step = atol(arguments[5]);
		signal_to_send = atoi(arguments[6]);
	}

	int checked = inject_check(&injection, &error);
	int failure = checked ?: inject_call(&injection, &injected, &error);
	const char *text = failure ? error.text : "";

	printf("{\"failure\": %d, \"foreseen\": %d, \"error\": %s, \"result\": %lu, \"reused\": "
	       "%d, "
	       "\"held_ns\": %lu, \"steps\": %ld}\n",
	       -failure, checked != 0, text_to_json(text, strlen(text)), injected.result,
	       injected.reused, injected.held_ns, steps);
	return 0;
}
