/* Starts a thread for each kind of wait, named after it. The argument "locks" makes a deadlock. */
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

typedef void *thread_result;

/* The empty statement keeps the last call from becoming a jump. */
#define WAITER(name, ...)                                                      \
	__attribute__((noinline)) static thread_result in_##name(void *unused) \
	{                                                                      \
		__VA_ARGS__;                                                   \
		__asm__ volatile("");                                          \
		return NULL;                                                   \
	}
#define START(name) start(#name, in_##name)

static pthread_mutex_t left = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t right = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static pthread_mutex_t guard = PTHREAD_MUTEX_INITIALIZER, early = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t late = PTHREAD_MUTEX_INITIALIZER, robust, inheriting;
static pthread_cond_t never = PTHREAD_COND_INITIALIZER;
static pthread_barrier_t both, timed_pair;
static sem_t empty;
static pthread_t joined;
static int pipe_ends[2], unix_ends[2], client, listener, poller;
static pid_t child;
static char byte, *absent_page;
static const char lock_path[] = "/proc/self/comm"; /* which no other copy locks */
static const struct timespec far_off = { 4000000000 };

static void check(bool ok, const char *what)
{
	if (!ok) {
		perror(what);
		exit(1);
	}
}

static void hold(pthread_mutex_t *mutex, pthread_barrier_t *barrier)
{
	pthread_mutex_lock(mutex);
	pthread_barrier_wait(barrier);
}

WAITER(left, hold(&left, &both), pthread_mutex_lock(&right))
WAITER(right, hold(&right, &both), pthread_mutex_lock(&left))
WAITER(bystander, pthread_mutex_lock(&left))
WAITER(impatient, hold(&early, &timed_pair), pthread_mutex_timedlock(&late, &far_off))
WAITER(patient, hold(&late, &timed_pair), pthread_mutex_lock(&early))
WAITER(robust, pthread_mutex_lock(&robust))
WAITER(inheriting, pthread_mutex_lock(&inheriting))
WAITER(pool, pthread_mutex_lock(&guard), pthread_cond_wait(&never, &guard))
WAITER(semaphore, sem_wait(&empty))
WAITER(sleep, sleep(100000))
WAITER(join, pthread_join(joined, NULL))
WAITER(pipe, check(read(pipe_ends[0], &byte, 1) == 1, "read"))
WAITER(unix, recv(unix_ends[0], &byte, 1, 0))
WAITER(tcp, recv(client, &byte, 1, 0))
WAITER(poll, poll(&(struct pollfd){ client, POLLIN }, 1, -1))
WAITER(accept, check(accept(listener, NULL, NULL) >= 0, "accept"))
WAITER(epoll, while (true) epoll_wait(poller, &(struct epoll_event){ 0 }, 1, -1))
WAITER(file, flock(open(lock_path, O_RDONLY), LOCK_EX))
WAITER(child, waitpid(child, NULL, 0))
WAITER(signal, pause())
WAITER(fault, byte = *(volatile char *)absent_page)

static pthread_t start(const char *name, void *(*body)(void *))
{
	pthread_t thread;

	check(pthread_create(&thread, NULL, body, NULL) == 0, "pthread_create");
	pthread_setname_np(thread, name);
	return thread;
}

static void start_locks(void)
{
	pthread_barrier_init(&both, NULL, 2);
	START(left);
	START(right);
	while (pthread_mutex_trylock(&left) == 0)
		pthread_mutex_unlock(&left);
	START(bystander);
}

static void hold_special_mutexes(void)
{
	pthread_mutexattr_t kind;

	pthread_mutexattr_init(&kind);
	pthread_mutexattr_setrobust(&kind, PTHREAD_MUTEX_ROBUST);
	pthread_mutex_init(&robust, &kind);
	pthread_mutex_lock(&robust);
	pthread_mutexattr_init(&kind);
	pthread_mutexattr_setprotocol(&kind, PTHREAD_PRIO_INHERIT);
	pthread_mutex_init(&inheriting, &kind);
	pthread_mutex_lock(&inheriting);
}

/* Returns the port. */
static int connect_to_self(void)
{
	struct sockaddr_in address = { AF_INET, 0, { htonl(INADDR_LOOPBACK) } };
	socklen_t size = sizeof(address);

	listener = socket(AF_INET, SOCK_STREAM, 0);
	client = socket(AF_INET, SOCK_STREAM, 0);
	check(bind(listener, &address, size) == 0 && listen(listener, 1) == 0 &&
		      getsockname(listener, &address, &size) == 0 &&
		      connect(client, &address, size) == 0 && accept(listener, NULL, NULL) >= 0,
	      "connect");
	return ntohs(address.sin_port);
}

static void make_absent_page(void)
{
	int faults = (int)syscall(SYS_userfaultfd, 0);

	absent_page = mmap(NULL, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	struct uffdio_register page = { { (uintptr_t)absent_page, 4096 },
					UFFDIO_REGISTER_MODE_MISSING };

	check(ioctl(faults, UFFDIO_API, &(struct uffdio_api){ UFFD_API }) == 0 &&
		      ioctl(faults, UFFDIO_REGISTER, &page) == 0,
	      "userfaultfd");
}

static void start_others(void)
{
	pthread_barrier_init(&timed_pair, NULL, 2);
	sem_init(&empty, 0, 0);
	hold_special_mutexes();
	make_absent_page();
	poller = epoll_create1(0);
	check(pipe(pipe_ends) == 0 && socketpair(AF_UNIX, SOCK_STREAM, 0, unix_ends) == 0, "pipe");
	check(flock(open(lock_path, O_RDONLY), LOCK_EX) == 0, "flock");
	joined = START(sleep);
	for (int i = 0; i < 5; i++)
		START(pool);
	START(impatient), START(patient), START(robust), START(inheriting), START(semaphore);
	START(join), START(pipe), START(unix), START(tcp), START(poll), START(accept);
	START(epoll), START(file), START(child), START(signal), START(fault);
}

int main(int argc, char **argv)
{
	char line[16];

	child = fork();
	if (!child)
		pause();

	int port = connect_to_self();

	start_others();
	if (argc > 1)
		start_locks();
	setlinebuf(stdout);
	puts("ready");
	while (fgets(line, sizeof(line), stdin))
		printf("%d %d\n", port, child);
	return 0;
}
