/* A job that steps for ever, and on command slows down, hangs, churns or dies. */
#define _GNU_SOURCE
#include <ebprof/trace.h>
#include <netinet/in.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

static atomic_long usual_ms = 10, next_ms, slow_step = -1, scopes_each_ms;
static atomic_bool hangs, is_hung;
static const char *volatile zone;

__attribute__((noinline)) void compute(long ms)
{
	usleep(ms * 1000);
	while (hangs) {
		is_hung = true;
		usleep(2000);
	}
	is_hung = false;
}

__attribute__((noinline)) void zone_begin(const char *name)
{
	zone = name;
}

__attribute__((noinline)) void zone_end(void)
{
	zone = NULL;
}

static void *train(void *unused)
{
	pthread_setname_np(pthread_self(), "trainer");
	ebprof_metadata("model", "tiny");
	for (long step = 0;; step++) {
		long ms = atomic_exchange(&next_ms, 0);

		{
			EBPROF_STEP("train", step);
			EBPROF_SCOPE("Layer<std::vector<int>>::forward pass");
			zone_begin("zone");
			compute(ms ?: usual_ms);
			zone_end();
		}
		if (ms)
			slow_step = step;
	}
	return NULL;
}

static void *be_busy(void *unused)
{
	for (;; usleep(10000))
		for (long i = 0; i < 10 * scopes_each_ms; i++) {
			EBPROF_SCOPE("work");
		}
	return NULL;
}

static int listener;
static struct sockaddr_in address = { AF_INET, .sin_addr = { 0x0100007f } };

static void *serve_one(void *number)
{
	char name[32], byte = 0;
	int client = socket(AF_INET, SOCK_STREAM, 0);

	snprintf(name, sizeof(name), "req %lu", (unsigned long)number);
	pthread_setname_np(pthread_self(), name);
	EBPROF_SCOPE_NAMED("request", name);
	if (connect(client, (void *)&address, sizeof(address)) != 0)
		abort();

	int server = accept(listener, NULL, NULL);

	if (write(client, &byte, 1) != 1 || read(server, &byte, 1) != 1)
		abort();
	usleep(12000);
	close(server);
	close(client);
	return NULL;
}

/* Each request has a new thread, connection and name, and every tenth a process too. */
static void *churn(void *unused)
{
	socklen_t size = sizeof(address);
	pthread_t thread;

	listener = socket(AF_INET, SOCK_STREAM, 0);
	if (bind(listener, (void *)&address, size) || listen(listener, 8) ||
	    getsockname(listener, (void *)&address, &size))
		abort();
	for (unsigned long number = 0;; number++) {
		struct ebprof_span span = ebprof_begin_async("request", "in flight", NULL, 0);

		pthread_create(&thread, NULL, serve_one, (void *)number);
		pthread_join(thread, NULL);
		ebprof_end(span);
		if (number % 10 == 0 && fork() == 0)
			_exit(0);
		waitpid(-1, NULL, WNOHANG);
	}
	return NULL;
}

static void start(void *(*run)(void *))
{
	pthread_t thread;

	pthread_create(&thread, NULL, run, NULL);
}

/* Returns the answer. */
static long obey(const char *word, long number)
{
	sigset_t blocked;

	if (strcmp(word, "slow") == 0) {
		slow_step = -1;
		next_ms = number;
		while (slow_step < 0)
			usleep(1000);
		return slow_step;
	} else if (strcmp(word, "every") == 0) {
		usual_ms = number;
	} else if (strcmp(word, "hang") == 0) {
		for (hangs = number; is_hung != hangs;)
			usleep(1000);
	} else if (strcmp(word, "busy") == 0) {
		if (!atomic_exchange(&scopes_each_ms, number))
			start(be_busy);
	} else if (strcmp(word, "churn") == 0) {
		start(churn);
	} else if (strcmp(word, "blocked") == 0) {
		sigprocmask(SIG_BLOCK, NULL, &blocked);
		return sigismember(&blocked, SIGUSR1);
	} else if (strcmp(word, "worker") == 0) {
		pid_t child = fork();

		if (!child)
			raise((int)number);
		return waitpid(child, NULL, 0);
	} else if (strcmp(word, "die") == 0) {
		EBPROF_SCOPE("last words");
		if (number > 0)
			exit((int)number);
		raise((int)-number);
	} else if (strcmp(word, "swell") == 0) {
		for (char *volatile block; (block = malloc(1 << 20));)
			memset(block, 1, 1 << 20);
	}
	return 0;
}

int main(void)
{
	char line[64], word[64];

	setrlimit(RLIMIT_CORE, &(struct rlimit){ 0, 0 });
	setvbuf(stdout, NULL, _IOLBF, 0);
	start(train);
	puts("ready");
	while (fgets(line, sizeof(line), stdin) && sscanf(line, "%63s", word) == 1)
		printf("%ld\n", obey(word, strtol(line + strlen(word), NULL, 10)));
	return 0;
}
