/*
 * A plugin for a made-up device, whose events lie at known times after the recording's start.
 * With ARGS "busy" it also works for as long as it is polled.
 */
#include <ebprof/plugin.h>
#include <pthread.h>
#include <string.h>

#define MS 1000000ULL
#define THREADS 4
#define SPANS_EACH 500
#define MOST_PIDS 16

static const struct ebprof_plugin_host *host;
static struct ebprof_plugin_track *engine, *queue;
static struct ebprof_plugin_counter *heat, *moved, *busy;
static const char *arguments;
static uint64_t began, last_poll;
static size_t most_targets;

static int device_open(const struct ebprof_plugin_host *given, const char *args, void **self)
{
	host = given;
	arguments = args;
	engine = host->add_track(host, "engine");
	queue = host->add_track(host, "queue \033[31m<b>");
	heat = host->add_counter(host, "heat", "C", EBPROF_PLUGIN_LEVEL);
	moved = host->add_counter(host, "moved", "bytes", EBPROF_PLUGIN_AMOUNT);
	busy = host->add_counter(host, "busy", NULL, EBPROF_PLUGIN_BUSY_NS);
	host->level(host, heat, host->now(host), 40);
	host->poll_every(host, 10 * MS);
	return host->add_track(host, "engine") == engine ? EBPROF_PLUGIN_OK : EBPROF_PLUGIN_FAILED;
}

static void *send_spans(void *unused)
{
	for (uint64_t i = 0; i < SPANS_EACH; i++)
		host->span(host, queue, "request", began + i * 1000, began + i * 1000 + 500, NULL,
			   0);
	return NULL;
}

static int device_start(void *self, uint64_t start)
{
	pthread_t threads[THREADS];

	began = last_poll = start;
	for (int i = 0; i < THREADS; i++)
		pthread_create(&threads[i], NULL, send_spans, NULL);
	for (int i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);
	return EBPROF_PLUGIN_OK;
}

static int device_poll(void *self, uint64_t now)
{
	int32_t pids[MOST_PIDS];
	size_t count = host->targets(host, pids, MOST_PIDS);

	for (size_t i = 0; count > most_targets && i < count && i < MOST_PIDS; i++) {
		struct ebprof_plugin_arg pid = ebprof_plugin_int("target", pids[i]);

		host->instant(host, engine, "target seen", now, &pid, 1);
	}
	most_targets = count > most_targets ? count : most_targets;
	if (strcmp(arguments, "busy") == 0) {
		host->span(host, engine, "work", last_poll, now, NULL, 0);
		host->amount(host, busy, last_poll, now, (double)(now - last_poll) / 4);
	}
	last_poll = now;
	return EBPROF_PLUGIN_OK;
}

/* It claims 1 MHz, and runs 1% fast. */
static void send_on_own_clock(void)
{
	struct ebprof_plugin_clock *clock = host->add_clock(host, 1e6);

	host->sync_clock(host, clock, 5000000, began - 1000 * MS);
	host->sync_clock(host, clock, 6010000, began);
	host->span(host, engine, "drifted", host->time_of(host, clock, 6010000 + 20200),
		   host->time_of(host, clock, 6010000 + 30300), NULL, 0);
}

/* All of this comes late. */
static void device_stop(void *self, uint64_t end)
{
	const struct ebprof_plugin_arg args[] = {
		ebprof_plugin_int("offset", -3),       ebprof_plugin_uint("size", 4096),
		ebprof_plugin_double("load", 0.5),     ebprof_plugin_bool("fused", 7),
		ebprof_plugin_text("args", arguments), { "of a later type", 99, { 1 } },
	};

	if (strcmp(arguments, "busy") == 0) {
		device_poll(self, end);
		return;
	}
	host->span(host, engine, "matmul", began + 5 * MS, began + 15 * MS, args, 6);
	host->span(host, engine, "train", began + 6 * MS, began + 17 * MS, NULL, 0);
	host->span(host, engine, "warm-up", began - 9 * MS, began + 2 * MS, NULL, 0);
	host->span(host, engine, "long ago", began - 9 * MS, began - 8 * MS, NULL, 0);
	host->span(host, engine, "still running", end - MS, end + MS, NULL, 0);
	host->instant(host, engine, "reset", began + 3 * MS, NULL, 0);
	send_on_own_clock();
	host->level(host, heat, began + 10 * MS, 60);
	host->amount(host, moved, began - 10 * MS, began + 10 * MS, 2000);
	host->amount(host, moved, began + 10 * MS, began + 20 * MS, 3000);
	host->amount(host, busy, began, began + 20 * MS, 5 * MS);
	host->remark(host, EBPROF_PLUGIN_NOTE, "firmware 1.2");
}

EBPROF_PLUGIN("npu", device_open, device_start, device_poll, device_stop, NULL);
