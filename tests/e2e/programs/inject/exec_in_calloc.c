/* Replaces the program from inside the pthread_create that a borrowed thread calls. */
#include <signal.h>
#include <unistd.h>

void *libc_calloc(size_t count, size_t size) __asm__("__libc_calloc");

void *calloc(size_t count, size_t size)
{
	sigset_t blocked;

	sigprocmask(SIG_SETMASK, NULL, &blocked);
	if (sigismember(&blocked, SIGTERM))
		execle("/proc/self/exe", "places", NULL, (char *[]){ NULL });
	return libc_calloc(count, size);
}
