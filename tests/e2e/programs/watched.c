/*
 * A job to watch for a long time. It steps for ever, has a thread that never wakes and one loopback
 * connection, and obeys these commands, from its input or its arguments:
 *
 *   later       its steps call another function, under another scope
 *   send BYTES  once, over the connection
 *   trickle     10,000 bytes in each step from now on
 *   crawl       each step takes 1.5 s from now on
 *   hang        the next step never ends
 *   churn       threads, processes and connections come and go
 *   flood       a thread emits scopes as fast as it can
 */
#define _GNU_SOURCE
#include <ebprof/trace.h>

#include <arpa/inet.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define TRICKLE_BYTES 10000

static atomic_bool is_later, trickles, crawls, hangs;
static struct sockaddr_in address = { AF_INET };
static int listener, sender, receiver, never[2];
static char bytes[65536];

static inline __attribute__((always_inline)) void spin(void)
{
	struct timespec start, now;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &start);
	do {
		for (volatile int i = 0; i < 20000; i++)
			;
		clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	} while ((now.tv_sec - start.tv_sec) * 1000000000 + now.tv_nsec - start.tv_nsec < 2000000);
}

static __attribute__((noinline)) void earlier_work(void)
{
	EBPROF_SCOPE("earlier");
	spin();
}

static __attribute__((noinline)) void later_work(void)
{
	EBPROF_SCOPE("later \033[31m\xe6\xbc\xa2");
	spin();
}

static void send_bytes(long count)
{
	for (long sent = 0; count > 0 && sent >= 0; count -= sent)
		sent = write(sender, bytes,
			     count < (long)sizeof(bytes) ? count : (long)sizeof(bytes));
}

static void *step(void *unused)
{
	for (int number = 0;; number++) {
		EBPROF_STEP("step", number);
		(is_later ? later_work : earlier_work)();
		send_bytes(trickles ? TRICKLE_BYTES : 0);
		usleep(crawls ? 1500000 : 18000);
		if (hangs)
			pause();
	}
	return NULL;
}

static void *drain(void *fd)
{
	char ignored[sizeof(bytes)];

	while (read(*(int *)fd, ignored, sizeof(ignored)) > 0)
		;
	return NULL;
}

static int dial(void)
{
	int fd = socket(AF_INET, SOCK_STREAM, 0);

	if (connect(fd, (struct sockaddr *)&address, sizeof(address)) != 0)
		abort();
	return fd;
}

static void *visit(void *unused)
{
	EBPROF_SCOPE("visit");

	int near = dial(), far = accept(listener, NULL, NULL);
	char byte = 0;

	if (write(near, &byte, 1) != 1 || read(far, &byte, 1) != 1)
		abort();
	close(far);
	close(near);
	return NULL;
}

static pthread_t start(const char *name, void *(*run)(void *), void *argument)
{
	pthread_t thread;

	pthread_create(&thread, NULL, run, argument);
	pthread_setname_np(thread, name);
	return thread;
}

static void *churn(void *unused)
{
	for (unsigned round = 0;; round++) {
		pthread_join(start("visitor", visit, NULL), NULL);
		if (round % 20 == 0 && fork() == 0)
			_exit(usleep(20000));
		waitpid(-1, NULL, WNOHANG);
		usleep(3000);
	}
	return NULL;
}

static void *flood(void *unused)
{
	for (;;) {
		EBPROF_SCOPE("flood");
	}
	return NULL;
}

static void obey(const char *command)
{
	is_later |= strncmp(command, "later", 5) == 0;
	trickles |= strncmp(command, "trickle", 7) == 0;
	crawls |= strncmp(command, "crawl", 5) == 0;
	hangs |= strncmp(command, "hang", 4) == 0;
	if (strncmp(command, "send ", 5) == 0)
		send_bytes(strtol(command + 5, NULL, 10));
	if (strncmp(command, "churn", 5) == 0)
		start("churner", churn, NULL);
	if (strncmp(command, "flood", 5) == 0)
		start("flooder", flood, NULL);
}

int main(int argc, char **argv)
{
	socklen_t size = sizeof(address);
	char line[64];

	address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
	listener = socket(AF_INET, SOCK_STREAM, 0);
	if (pipe(never) || bind(listener, (struct sockaddr *)&address, size) ||
	    listen(listener, 16) || getsockname(listener, (struct sockaddr *)&address, &size))
		return 1;
	sender = dial();
	receiver = accept(listener, NULL, NULL);
	start("receiver", drain, &receiver);
	start("idle\033]0;x\a", drain, never);
	start("stepper", step, NULL);
	for (int i = 1; i < argc; i++)
		obey(argv[i]);
	setlinebuf(stdout);
	puts("ready");
	while (fgets(line, sizeof(line), stdin)) {
		obey(line);
		puts("done");
	}
	return 0;
}
