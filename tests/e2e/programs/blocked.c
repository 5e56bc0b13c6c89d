/*
 * "block NAME..." starts a thread of each name, which sleeps for ever in the call that it is named
 * after. "spin" and "doze" use 50 ms of CPU time, in one piece or between short sleeps.
 */
#define _GNU_SOURCE
#include <fcntl.h>
#include <netinet/in.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/select.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define FUTEX_WAIT_BITSET_PRIVATE 137

static char buffer[1 << 16];
static int given_file;
static volatile char *given_page;
static const char *given_path;

static pthread_t start(void *(*function)(void *), void *argument)
{
	pthread_t thread;

	pthread_create(&thread, NULL, function, argument);
	return thread;
}

static void *hold(void *mutex)
{
	prctl(PR_SET_NAME, "holder");
	pthread_mutex_lock(mutex);
	pause();
	return NULL;
}

static pthread_mutex_t *held_mutex(int (*set)(pthread_mutexattr_t *, int), int value)
{
	pthread_mutex_t *mutex = malloc(sizeof(pthread_mutex_t));
	pthread_mutexattr_t attributes;

	pthread_mutexattr_init(&attributes);
	set(&attributes, value);
	pthread_mutex_init(mutex, &attributes);
	start(hold, mutex);
	while (pthread_mutex_trylock(mutex) == 0) {
		pthread_mutex_unlock(mutex);
		usleep(1000);
	}
	return mutex;
}

static void *meet(void *barrier)
{
	prctl(PR_SET_NAME, "holder");
	pthread_barrier_wait(barrier);
	return NULL;
}

static int listener(struct sockaddr_in *address)
{
	int fd = socket(AF_INET, SOCK_STREAM, 0);

	*address = (struct sockaddr_in){ AF_INET, 0, { htonl(INADDR_LOOPBACK) } };
	if (bind(fd, (void *)address, sizeof(*address)) || listen(fd, 1))
		abort();
	getsockname(fd, (void *)address, &(socklen_t){ sizeof(*address) });
	return fd;
}

static int connection(void)
{
	struct sockaddr_in address;
	int fd = socket(AF_INET, SOCK_STREAM, 0);

	listener(&address);
	if (connect(fd, (void *)&address, sizeof(address)))
		abort();
	return fd;
}

#define CASE(text) if (strcmp(name, text) == 0)

static void block_on_futex(const char *name)
{
	pthread_mutex_t *mutex = calloc(1, sizeof(pthread_mutex_t));
	pthread_barrier_t *barrier = malloc(sizeof(*barrier));
	struct timespec later = { time(NULL) + 3600 };
	int contended = 2;
	sem_t semaphore;

	CASE("mutex") pthread_mutex_lock(held_mutex(pthread_mutexattr_setpshared, 0));
	CASE("shared_mutex") pthread_mutex_lock(held_mutex(pthread_mutexattr_setpshared, 1));
	CASE("robust_mutex") pthread_mutex_lock(held_mutex(pthread_mutexattr_setrobust, 1));
	CASE("pi_mutex") pthread_mutex_lock(held_mutex(pthread_mutexattr_setprotocol, 1));
	CASE("timed_mutex")
	pthread_mutex_timedlock(held_mutex(pthread_mutexattr_setpshared, 0), &later);
	CASE("rust_mutex") syscall(SYS_futex, &contended, FUTEX_WAIT_BITSET_PRIVATE, 2, 0, 0, -1);
	CASE("join") pthread_join(start(hold, mutex), NULL);
	CASE("condition")
	{
		pthread_mutex_lock(mutex);
		pthread_cond_wait(calloc(1, sizeof(pthread_cond_t)), mutex);
	}
	CASE("semaphore")
	{
		sem_init(&semaphore, 0, 0);
		sem_wait(&semaphore);
	}
	/* In its second round, glibc's waits for the same value as a mutex. */
	CASE("barrier")
	{
		pthread_barrier_init(barrier, NULL, 2);
		start(meet, barrier);
		pthread_barrier_wait(barrier);
		pthread_barrier_wait(barrier);
	}
}

static void block_on_file_lock(const char *name)
{
	struct flock whole = { F_WRLCK };
	int first = memfd_create("locked", 0);
	char path[32];

	snprintf(path, sizeof(path), "/proc/self/fd/%d", first);
	flock(first, LOCK_EX);
	fcntl(first, F_OFD_SETLK, &whole);
	CASE("flock") flock(open(path, O_RDWR), LOCK_EX);
	CASE("record_lock") fcntl(open(path, O_RDWR), F_OFD_SETLKW, &whole);
}

static void *block(void *name)
{
	int ends[2], pair[2];

	prctl(PR_SET_NAME, name);
	pipe(ends);
	socketpair(AF_UNIX, SOCK_STREAM, 0, pair);
	block_on_futex(name);
	block_on_file_lock(name);
	CASE("nanosleep") sleep(3600);
	CASE("empty_select") select(0, NULL, NULL, NULL, &(struct timeval){ 3600 });
	CASE("poll") poll(&(struct pollfd){ ends[0], POLLIN }, 1, -1);
	CASE("epoll") epoll_wait(epoll_create1(0), &(struct epoll_event){ 0 }, 1, -1);
	CASE("accept") accept(listener(&(struct sockaddr_in){ 0 }), NULL, NULL);
	CASE("tcp_read") read(connection(), buffer, 1);
	CASE("tcp_write") for (int fd = connection();;) write(fd, buffer, sizeof(buffer));
	CASE("pipe") read(ends[0], buffer, 1);
	CASE("unix_socket") recv(pair[0], buffer, 1, 0);
	CASE("eventfd") read(eventfd(0, 0), buffer, 8);
	CASE("open") open(given_path, O_RDONLY);
	CASE("fsync") fsync(given_file);
	CASE("touch") buffer[0] = *given_page;
	CASE("waitpid") waitpid(fork() ?: pause(), NULL, 0);
	CASE("pause") pause();
	return NULL;
}

static void use_cpu(long slices, long slice_ns, useconds_t sleep_us)
{
	for (long slice = 0; slice < slices; slice++) {
		clock_t end = clock() + slice_ns / 1000;

		while (clock() < end)
			;
		usleep(sleep_us);
	}
}

int main(int argc, char **argv)
{
	char line[1024];

	given_path = argv[1];
	if (argc > 2) {
		given_file = open(argv[2], O_RDWR);
		given_page = mmap(NULL, 1, PROT_READ, MAP_PRIVATE, given_file, 0);
	}
	setvbuf(stdout, NULL, _IOLBF, 0);
	for (puts("ready"); fgets(line, sizeof(line), stdin); puts("done")) {
		const char *name = strtok(line, " \n");

		CASE("spin") use_cpu(1, 50000000, 1);
		CASE("doze") use_cpu(250, 200000, 20);
		while ((name = strtok(NULL, " \n")))
			start(block, strdup(name));
	}
	return 0;
}
