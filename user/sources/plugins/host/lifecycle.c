#include "sources/plugins/host/lifecycle.h"

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/units.h"
#include "sources/plugins/file.h"
#include "sources/plugins/host/services.h"

#define LONG_WAIT (3600 * NS_PER_S)

struct life {
	struct plugin_channel *channel;
	struct ebprof_plugin plugin;
	void *self;
	uint64_t polled_at;
};

static void enter(struct life *life, enum plugin_call call)
{
	life->channel->shared->call_began = clock_now();
	life->channel->shared->call = call;
}

static int leave(struct life *life, int result)
{
	/* It forked, and the child came back here too. */
	if (services_are_in_child())
		_exit(0);
	life->channel->shared->call = CALL_NONE;
	return result;
}

static int load(struct life *life, const char *path)
{
	void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
	const struct ebprof_plugin *entry = library ? dlsym(library, PLUGIN_ENTRY) : NULL;

	/* An older plugin's is shorter, and a newer one's longer. */
	if (entry)
		memcpy(&life->plugin, entry, MIN(entry->size, sizeof(life->plugin)));
	if (life->plugin.open)
		return EBPROF_PLUGIN_OK;
	services.remark(&services, EBPROF_PLUGIN_PROBLEM,
			xasprintf("it cannot be loaded: %s", entry ? "`open` is NULL" : dlerror()));
	return EBPROF_PLUGIN_FAILED;
}

static void wait_for_order(struct plugin_channel *channel)
{
	for (;;) {
		uint32_t bell = channel->shared->bell;

		if (channel->shared->order != ORDER_WAIT)
			return;
		plugin_channel_wait(channel, bell, LONG_WAIT);
	}
}

static int poll_until_stop(struct life *life)
{
	struct plugin_shared *shared = life->channel->shared;

	for (uint64_t last = clock_now();;) {
		uint32_t bell = shared->bell;
		uint64_t interval = life->plugin.poll ? services_poll_interval() : 0;
		uint64_t now = clock_now(), passed = now - last;

		if (shared->order != ORDER_RECORD)
			return EBPROF_PLUGIN_OK;
		if (!interval || passed < interval) {
			plugin_channel_wait(life->channel, bell,
					    interval ? interval - passed : LONG_WAIT);
			continue;
		}
		/* It keeps its beat, but does not make up for calls that it missed. */
		last = now - passed % interval;
		life->polled_at = now;
		enter(life, CALL_POLL);
		if (leave(life, life->plugin.poll(life->self, now)))
			return EBPROF_PLUGIN_FAILED;
	}
}

static void record(struct life *life)
{
	struct plugin_shared *shared = life->channel->shared;

	enter(life, CALL_START);
	if (leave(life, life->plugin.start ? life->plugin.start(life->self, shared->start) : 0)) {
		services_tell(MESSAGE_FAILED, CALL_START);
		return;
	}
	if (poll_until_stop(life))
		services_tell(MESSAGE_FAILED, CALL_POLL);

	uint64_t end = shared->order == ORDER_STOP ? shared->end : clock_now();

	enter(life, CALL_STOP);
	/* Polls go on until the order comes, and a last reading must not lie before theirs. */
	if (life->plugin.stop)
		life->plugin.stop(life->self, MAX(end, life->polled_at));
	leave(life, 0);
}

void lifecycle_run(struct plugin_channel *channel, const char *path, const char *args)
{
	struct life life = { channel };

	setvbuf(stdout, NULL, _IONBF, 0);
	services_init(channel);
	enter(&life, CALL_LOAD);

	int result = leave(&life, load(&life, path));

	if (!result) {
		enter(&life, CALL_OPEN);
		result = leave(&life, life.plugin.open(&services, args, &life.self));
	}
	services_tell(MESSAGE_OPENED, result);
	if (!result) {
		wait_for_order(channel);
		/* A very short recording may be over by now, and the plugin still has its turn. */
		if (channel->shared->start)
			record(&life);
		enter(&life, CALL_CLOSE);
		if (life.plugin.close)
			life.plugin.close(life.self);
		leave(&life, 0);
	}
	services_tell(MESSAGE_CLOSED, 0);
	/* Its threads may still run, so its destructors do not. */
	_exit(0);
}
