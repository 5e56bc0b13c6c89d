#include "agent/loader.h"

#include <dlfcn.h>
#include <link.h>

#include "agent/sending.h"

/* The forking thread may hold a lock that the loader needs. */
#define FORK_PATIENCE_TICKS 300
#define LOADER_PATIENCE_TICKS 1000

#define WRAPPED(name)                                      \
	typeof(name) real_##name __asm__("__real_" #name); \
	typeof(name) gated_##name __asm__("__wrap_" #name)

WRAPPED(dlopen);
WRAPPED(dlclose);
WRAPPED(dl_iterate_phdr);

typedef int exit_registration(void (*handler)(void *), void *argument, void *library);

exit_registration real_at_exit __asm__("__real___cxa_atexit");
exit_registration gated_at_exit __asm__("__wrap___cxa_atexit");

static _Atomic int loading, forking;

void loader_before_fork(void)
{
	forking++;
	for (int tick = 0; loading && tick < FORK_PATIENCE_TICKS; tick++) {
		forking--;
		sleep_one_tick();
		forking++;
	}
}

void loader_in_parent(void)
{
	forking--;
}

void loader_in_child(void)
{
	loading = forking = 0;
}

void loader_keep_forks_out(void)
{
	loading++;
	for (int tick = 0; forking > 0 && tick < LOADER_PATIENCE_TICKS; tick++)
		sleep_one_tick();
}

void loader_let_forks_in(void)
{
	loading--;
}

void *gated_dlopen(const char *path, int mode)
{
	loader_keep_forks_out();

	void *handle = real_dlopen(path, mode);

	loader_let_forks_in();
	return handle;
}

int gated_dlclose(void *handle)
{
	loader_keep_forks_out();

	int result = real_dlclose(handle);

	loader_let_forks_in();
	return result;
}

int gated_dl_iterate_phdr(int (*visit)(struct dl_phdr_info *, size_t, void *), void *context)
{
	loader_keep_forks_out();

	int result = real_dl_iterate_phdr(visit, context);

	loader_let_forks_in();
	return result;
}

/* A child would inherit the lock on the list of handlers, and hang in its own exit. */
int gated_at_exit(void (*handler)(void *), void *argument, void *library)
{
	loader_keep_forks_out();

	int result = real_at_exit(handler, argument, library);

	loader_let_forks_in();
	return result;
}
