/*
 * A plugin that sends one span and a reading of each kind, and goes wrong as ARGS say: FAULT@CALL.
 * -DNEEDS, -DNAME and -DGROWN change its entry, and -DAT_LOAD=FAULT is for its constructor.
 */
#define _GNU_SOURCE
#ifdef NEEDS
#define EBPROF_PLUGIN_NEEDS NEEDS
#endif
#ifndef CLOCK_DIVISOR
#define CLOCK_DIVISOR 1
#endif
#ifndef NAME
#define NAME "faulty"
#endif

#include <ebprof/plugin.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static const struct ebprof_plugin_host *host;
static struct ebprof_plugin_track *track;
static struct ebprof_plugin_counter *level, *amount;
static const char *plan;
static uint64_t began;

static void hang(void)
{
	for (;;)
		pause();
}

static void crash(void)
{
	raise(SIGSEGV);
}

static void dawdle(void)
{
	usleep(3500000);
}

static void quit(void)
{
	exit(0);
}

static void *crash_later(void *unused)
{
	usleep(20000);
	abort();
}

static void crash_in_thread(void)
{
	pthread_t thread;

	host->poll_every(host, 0);
	pthread_create(&thread, NULL, crash_later, NULL);
}

static void send_many(int count, int with_new_names)
{
	char name[32] = "flood";

	for (int i = 0; i < count; i++) {
		if (with_new_names)
			snprintf(name, sizeof(name), "name %d", i);
		host->instant(host, track, name, began + i, NULL, 0);
	}
}

static void flood(void)
{
	send_many(100000, 0);
}

static void name_each(void)
{
	send_many(17000, 1);
}

static void scribble(void)
{
	FILE *maps = fopen("/proc/self/maps", "r");
	char line[512], *rest;

	/* ebprof gets to read what came before. */
	usleep(200000);
	while (maps && fgets(line, sizeof(line), maps)) {
		if (!strstr(line, "memfd:"))
			continue;

		size_t start = strtoull(line, &rest, 16), end = strtoull(rest + 1, NULL, 16);

		memset((void *)start, 0xa5, end - start); /* NOLINT(performance-no-int-to-ptr) */
	}
	hang();
}

static void misuse(void)
{
	uint64_t now = host->now(host);

	host->span(host, NULL, "wrong", began, now, NULL, 0);
	host->span(host, (struct ebprof_plugin_track *)level, "wrong", began, now, NULL, 0);
	host->span(host, track, NULL, began, now, NULL, 0);
	host->span(host, track, "wrong", now + 1, began, NULL, 0);
	host->span(host, track, "wrong", now * 1000, now * 1000, NULL, 0);
	host->level(host, amount, now, 1);
	host->level(host, level, began - 1, 1);
}

static void chatter(void)
{
	for (int i = 0; i < 10000; i++)
		fprintf(i % 2 ? stdout : stderr, "chatter from the plugin\n");
}

/* One child leaves the session and is orphaned, and another returns to the caller. */
static void spawn(void)
{
	if (fork() == 0) {
		setsid();
		signal(SIGTERM, SIG_IGN);
		if (fork() == 0)
			hang();
		_exit(0);
	}
	if (fork() == 0)
		host->instant(host, track, "from a child", began, NULL, 0);
}

static void breed(void)
{
	for (int i = 0; i < 70; i++)
		if (fork() == 0)
			hang();
	hang();
}

/* Children share the pages, which count for each of them. */
static void hog(void)
{
	size_t size = 64 << 20;

	memset(mmap(NULL, size, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 1, size);
	for (int i = 0; i < 17 && fork() > 0; i++)
		;
	hang();
}

static void lose(void)
{
	host->lost(host, 12);
	host->lost(host, EBPROF_PLUGIN_UNKNOWN_COUNT);
	host->remark(host, EBPROF_PLUGIN_PROBLEM, "its \033[2Jqueue overflowed");
}

static void exceed(void)
{
	char text[3000] = "";
	int tracks = 0;

	for (int i = 0; i < 2000; i++) {
		snprintf(text, sizeof(text), "track %d", i);
		tracks += host->add_track(host, text) != NULL;
	}
	for (size_t i = 0; i + 2 < sizeof(text); i += 2)
		memcpy(text + i, "é", 3);

	struct ebprof_plugin_arg args[] = { ebprof_plugin_int("tracks", tracks),
					    ebprof_plugin_text("text", text) };

	host->instant(host, track, text, began, args, 2);
}

static const struct {
	const char *name;
	void (*commit)(void);
} faults[] = { { "crash@", crash },       { "abort@", abort },
	       { "exit@", quit },         { "dawdle@", dawdle },
	       { "hang@", hang },         { "flood@", flood },
	       { "scribble@", scribble }, { "misuse@", misuse },
	       { "chatter@", chatter },   { "fork@", spawn },
	       { "breed@", breed },       { "hog@", hog },
	       { "lose@", lose },         { "exceed@", exceed },
	       { "names@", name_each },   { "thread@", crash_in_thread } };

static int reach(const char *call)
{
	const char *at = strchr(plan, '@'), *fault = plan;

	if (!at || strcmp(at + 1, call) != 0)
		return EBPROF_PLUGIN_OK;
	plan = "";
	for (size_t i = 0; i < sizeof(faults) / sizeof(faults[0]); i++) {
		if (strncmp(fault, faults[i].name, strlen(faults[i].name)) == 0) {
			faults[i].commit();
			return EBPROF_PLUGIN_OK;
		}
	}
	host->remark(host, EBPROF_PLUGIN_PROBLEM, "in its own words");
	return (int)strtol(fault, NULL, 10);
}

#ifdef AT_LOAD
__attribute__((constructor)) static void load(void)
{
	AT_LOAD();
}
#endif

static int faulty_open(const struct ebprof_plugin_host *given, const char *args, void **self)
{
	host = given;
	plan = args;
	track = host->add_track(host, "track");
	level = host->add_counter(host, "level", "V", EBPROF_PLUGIN_LEVEL);
	amount = host->add_counter(host, "amount", "J", EBPROF_PLUGIN_AMOUNT);
	host->poll_every(host, 5000000);
	return reach("open");
}

static int faulty_start(void *self, uint64_t start)
{
	began = start /= CLOCK_DIVISOR;
	host->span(host, track, "before", start, start + 1000, NULL, 0);
	host->level(host, level, start, 5);
	host->amount(host, amount, start, start + 1000, 7);
	return reach("start");
}

static int faulty_poll(void *self, uint64_t now)
{
	return reach("poll");
}

static void faulty_stop(void *self, uint64_t end)
{
	reach("stop");
}

static void faulty_close(void *self)
{
	reach("close");
}

#ifdef GROWN
/* As a later header would make it. */
const struct {
	struct ebprof_plugin known;
	void (*later)(void);
} grown __asm__("ebprof_plugin_entry") = { { sizeof(grown), 1, NAME, faulty_open, faulty_start,
					     faulty_poll, faulty_stop, faulty_close },
					   abort };
#else
EBPROF_PLUGIN(NAME, faulty_open, faulty_start, faulty_poll, faulty_stop, faulty_close);
#endif
