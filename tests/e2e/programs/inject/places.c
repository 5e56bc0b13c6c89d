/*
 * Goes to the place that a command names, says "there", and stays until the next line comes. Then
 * it says "back".
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <malloc.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <ucontext.h>

#include "commands.h"

/* The other libraries call it by name. It must not end with a jump. */
__attribute__((noinline)) void stay(void)
{
	static volatile int stays;

	say("there");
	hear();
	stays++;
}

static void on_signal(int number)
{
	stay();
}

static void in_handler(void)
{
	sigaction(SIGUSR1, &(struct sigaction){ .sa_handler = on_signal }, NULL);
	raise(SIGUSR1);
}

static void in_constructor(void)
{
	if (!dlopen(getenv("CONSTRUCTOR"), RTLD_NOW))
		abort();
}

static void with_second_libc(void)
{
	if (!dlmopen(LM_ID_NEWLM, "libm.so.6", RTLD_NOW))
		abort();
	stay();
}

static int on_library(struct dl_phdr_info *library, size_t size, void *unused)
{
	stay();
	return 1;
}

static void in_library_list(void)
{
	dl_iterate_phdr(on_library, NULL);
}

static void in_fork(void)
{
	pthread_atfork(stay, NULL, NULL);
	if (!fork())
		_exit(0);
	wait(NULL);
}

static sem_t locked, over;

static ssize_t on_statistics(void *unused, const char *text, size_t size)
{
	static int calls;

	if (!calls++) {
		sem_post(&locked);
		stay();
	}
	return (ssize_t)size;
}

/* malloc_stats prints with the arena's lock held. */
static void in_malloc(void)
{
	stderr = fopencookie(NULL, "w", (cookie_io_functions_t){ .write = on_statistics });
	setvbuf(stderr, NULL, _IONBF, 0);
	malloc_stats();
}

static void *allocate_later(void *unused)
{
	sem_wait(&locked);
	free(realloc(strdup(""), 100000));
	return NULL;
}

static void beside(void *(*work)(void *), void (*place)(void))
{
	pthread_t thread;

	pthread_create(&thread, NULL, work, NULL);
	place();
	sem_post(&over);
	pthread_join(thread, NULL);
}

static void awaiting_malloc(void)
{
	mallopt(M_ARENA_MAX, 1);
	beside(allocate_later, in_malloc);
}

/* The size at which allocator.c stays. */
static void in_other_malloc(void)
{
	void *volatile memory = malloc(12345);

	free(memory);
}

static void in_exit(void)
{
	atexit(stay);
	exit(0);
}

static void in_fiber(void)
{
	static char stack[1 << 16];
	ucontext_t fiber, back;

	getcontext(&fiber);
	fiber.uc_stack = (stack_t){ stack, 0, sizeof(stack) };
	fiber.uc_link = &back;
	makecontext(&fiber, stay, 0);
	swapcontext(&back, &fiber);
}

static void in_generated_code(void)
{
	/* push %rax; call *%rdi; pop %rax; ret */
	static const char code[] = "\x50\xff\xd7\x58\xc3";
	void *page = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC,
			  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	((void (*)(void (*)(void)))memcpy(page, code, sizeof(code)))(stay);
}

static void in_epoll_wait(void)
{
	struct epoll_event event = { EPOLLIN };
	int poller = epoll_create1(0);

	epoll_ctl(poller, EPOLL_CTL_ADD, 0, &event);
	say("there");
	if (epoll_wait(poller, &event, 1, -1) != 1)
		abort();
	hear();
}

static void *await_semaphore(void *unused)
{
	if (sem_wait(&over) != 0)
		abort();
	return NULL;
}

static void epoll_with_worker(void)
{
	beside(await_semaphore, in_epoll_wait);
}

static void *await_nothing_by_epoll(void *unused)
{
	epoll_wait(epoll_create1(0), &(struct epoll_event){ 0 }, 1, -1);
	abort();
}

static void with_child_beside_epoll(void)
{
	pthread_t thread;

	if (!fork())
		_exit(pause());
	pthread_create(&thread, NULL, await_nothing_by_epoll, NULL);
	stay();
}

static void with_heeded_child_beside_epoll(void)
{
	sigaction(SIGCHLD, &(struct sigaction){ .sa_handler = on_signal }, NULL);
	with_child_beside_epoll();
}

static void malloc_with_worker(void)
{
	mallopt(M_ARENA_MAX, 1);
	beside(await_semaphore, in_malloc);
}

static void constructor_with_worker(void)
{
	beside(await_semaphore, in_constructor);
}

/* The parent cannot be woken until the child has ended. */
static void in_vfork(void)
{
	if (!vfork()) { /* NOLINT(clang-analyzer-security.insecureAPI.vfork) */
		stay(); /* NOLINT(clang-analyzer-unix.Vfork) */
		_exit(0);
	}
	wait(NULL);
}

static int has_input(void)
{
	return poll(&(struct pollfd){ 0, POLLIN }, 1, 0);
}

static void *drain(void *end)
{
	static char bytes[1 << 16];

	while (read(*(int *)end, bytes, sizeof(bytes)) > 0)
		;
	return NULL;
}

/* A stop at the wrong moment would cut a write short, or fail an epoll_wait. */
static void in_busy_calls(void)
{
	static char bytes[1 << 20];
	struct epoll_event event;
	int ends[2], poller = epoll_create1(0);

	if (pipe(ends) != 0)
		abort();
	if (!fork()) {
		close(ends[1]);
		_exit(drain(ends) != NULL);
	}
	say("there");
	while (!has_input()) {
		for (volatile int i = 0; i < 1000000; i++)
			;
		if (write(ends[1], bytes, sizeof(bytes)) != sizeof(bytes) ||
		    epoll_wait(poller, &event, 1, 1) != 0)
			abort();
	}
	hear();
}

static void *run_again(void *signals)
{
	sigwaitinfo(signals, NULL);
	execl("/proc/self/exe", "places", NULL);
	abort();
}

/* At SIGUSR1, another thread replaces the program. */
static void before_exec(void)
{
	pthread_t thread;
	sigset_t signals;

	sigemptyset(&signals);
	sigaddset(&signals, SIGUSR1);
	sigprocmask(SIG_BLOCK, &signals, NULL);
	pthread_create(&thread, NULL, run_again, &signals);
	say("there");
	pause();
}

static void on_exec_signal(int number)
{
	execl(program_invocation_name, program_invocation_name, NULL);
}

static int keep_memory(void *unused)
{
	return pause();
}

/* At SIGUSR1 it execs, and its old memory lives on in another process, as after a vfork. */
static void before_exec_from_shared_memory(void)
{
	static char stack[1 << 16];

	clone(keep_memory, stack + sizeof(stack), CLONE_VM, NULL);
	sigaction(SIGUSR1, &(struct sigaction){ .sa_handler = on_exec_signal }, NULL);
	in_epoll_wait();
}

static void *carry_on(void *unused)
{
	stay();
	say("back");
	hear();
	return NULL;
}

static void without_main_thread(void)
{
	pthread_t thread;

	pthread_create(&thread, NULL, carry_on, NULL);
	pthread_exit(NULL);
}

static const struct {
	const char *name;
	void (*go)(void);
} places[] = {
	{ "open", stay },
	{ "handler", in_handler },
	{ "constructor", in_constructor },
	{ "constructor-with-worker", constructor_with_worker },
	{ "second-libc", with_second_libc },
	{ "library-list", in_library_list },
	{ "fork", in_fork },
	{ "vfork", in_vfork },
	{ "malloc", in_malloc },
	{ "awaiting-malloc", awaiting_malloc },
	{ "malloc-with-worker", malloc_with_worker },
	{ "other-malloc", in_other_malloc },
	{ "exit", in_exit },
	{ "fiber", in_fiber },
	{ "generated-code", in_generated_code },
	{ "epoll-with-worker", epoll_with_worker },
	{ "child-beside-epoll", with_child_beside_epoll },
	{ "heeded-child-beside-epoll", with_heeded_child_beside_epoll },
	{ "before-exec", before_exec },
	{ "before-exec-from-shared-memory", before_exec_from_shared_memory },
	{ "busy-calls", in_busy_calls },
	{ "without-main-thread", without_main_thread },
};

int main(void)
{
	sem_init(&locked, 0, 0);
	sem_init(&over, 0, 0);
	install_filters();
	say("ready");
	for (;;) {
		const char *name = hear();
		size_t i = 0;

		while (strcmp(name, places[i].name) != 0)
			i++;
		places[i].go();
		say("back");
	}
}
