/*
 * Preloaded in gpu_job. It draws out the time for which the agent has glibc's list of exit handlers
 * locked. A child that is forked then would hang in exit().
 */
#include <dlfcn.h>
#include <poll.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

static _Atomic int locked, additions;

int add_handler(void (*handler)(void *), void *argument, void *library) __asm__("__cxa_atexit");

int add_handler(void (*handler)(void *), void *argument, void *library)
{
	typeof(&add_handler) real = dlsym(RTLD_NEXT, "__cxa_atexit");

	/* Only the agent names no library. */
	if (!library) {
		locked++;
		usleep(5000);
		additions++;
		locked--;
	}
	return real(handler, argument, library);
}

/* Forks until the next line comes, and answers with the number of children that would hang. */
long fork_often(long unused)
{
	long stuck = 0;
	int status;

	additions = 0;
	puts("forking");
	while (poll(&(struct pollfd){ 0, POLLIN }, 1, 1) <= 0) {
		pid_t child = fork();

		if (!child)
			_exit(locked);
		waitpid(child, &status, 0);
		stuck += status != 0;
	}
	return additions ? stuck : -1;
}
