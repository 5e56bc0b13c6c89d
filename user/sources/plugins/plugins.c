/* The plugins source: runs each --plugin in a process of its own, and shares out the room. */
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/strings.h"
#include "record/tap.h"
#include "sources/plugins/decoder.h"
#include "sources/plugins/host/guard.h"
#include "sources/plugins/plugin.h"
#include "target/descendants.h"

/* One that takes longer to open joins the recording late. */
#define OPEN_PATIENCE (3 * NS_PER_S)
/* For `stop` and `close`, from the release of the target. */
#define STOP_PATIENCE (3 * NS_PER_S)

/* All plugins share these evenly. The rate bounds how long the main thread is busy with them. */
#define MOST_RATE (8 * MIB)
#define CAPTURE_PARTS 4       /* they get one */
#define WINDOW_SECONDS 64     /* at the least, for them to fill a rolling window */
#define LAST_BYTES (64 * MIB) /* what they may hand over at the end */

/* A burst may wait in the ring for this long. */
#define RING_SECONDS 2
#define LEAST_RING (32 * KIB)
#define LONGEST_TICK (100 * NS_PER_MS)

struct plugins {
	struct recorder *recorder;
	struct plugin all[MOST_PLUGINS];
	size_t count;
	bool is_rolling, were_stopped;
	uint64_t rate; /* of each, in bytes a second */
	uint64_t last_tick;
	pid_list targets;
};

#define for_each_plugin(item, plugins)                             \
	for (__typeof__ (&*(plugins)->all)(item) = (plugins)->all; \
	     (item) < (plugins)->all + (plugins)->count; (item)++)

static bool requested(const struct record_options *options)
{
	return options->plugins.count;
}

static int validate(const struct record_options *options, struct error *error)
{
	struct plugin_file file;
	int failure = 0;

	if (options->plugins.count > MOST_PLUGINS)
		return error_usage(error, "there are too many of --plugin; give at most %d",
				   MOST_PLUGINS);
	vec_for_each(option, &options->plugins)
		failure = failure ?: plugin_file_find(*option, &file, error);
	return failure;
}

static void choose_name(struct plugins *plugins, struct plugin *plugin)
{
	unsigned namesakes = 0;

	for_each_plugin(other, plugins)
		namesakes += strcmp(other->file.name, plugin->file.name) == 0;

	size_t length = copy_cut(plugin->name, sizeof(plugin->name), plugin->file.name);

	if (namesakes)
		snprintf(plugin->name + length, sizeof(plugin->name) - length, "#%u",
			 namesakes + 1);
}

static int add_plugin(struct plugins *plugins, const struct record_options *options,
		      const char *option, struct error *error)
{
	struct plugin *plugin = &plugins->all[plugins->count];
	int failure = plugin_file_find(option, &plugin->file, error);

	if (failure)
		return failure;
	choose_name(plugins, plugin);
	plugin->recorder = plugins->recorder;
	plugin->place = plugins->count++;
	plugin->allowance = plugins->is_rolling
				    ? UINT64_MAX
				    : options->max_size / CAPTURE_PARTS / options->plugins.count;
	recorder_describe(plugins->recorder,
			  PLUGIN_PREFIX "%s: a process with ebprof's privileges runs %s%s%s; what "
					"that changes is up to the plugin",
			  plugin->name, plugin->file.path, *plugin->file.args ? " with " : "",
			  plugin->file.args);
	if (options->dry_run)
		return 0;
	return plugin_launch(plugin, MAX(plugins->rate * RING_SECONDS, LEAST_RING),
			     options->verbose, error);
}

/* They are in ebprof's cgroup, which may be the one that is recorded. */
static void exclude_processes(struct plugin *plugin)
{
	pid_list family = { 0 };

	if (!plugin->guard)
		return;
	vec_push(&family, plugin->guard);
	descendants_list(plugin->guard, &family);
	vec_for_each(pid, &family)
		recorder_exclude(plugin->recorder, *pid);
	vec_free(&family);
}

static int wait_for_opening(struct plugins *plugins, struct error *error)
{
	uint64_t deadline = clock_now() + OPEN_PATIENCE;

	for (bool waiting = true;
	     waiting && clock_now() < deadline && !recorder_is_interrupted(plugins->recorder);
	     usleep(1000)) {
		waiting = false;
		for_each_plugin(plugin, plugins) {
			plugin_tend(plugin, 64 * KIB);
			if (plugin_refuses_args(plugin))
				return error_usage(error, "--plugin: %s refuses '%s': %s",
						   plugin->name, plugin->file.args,
						   *plugin->last_remark ? plugin->last_remark
									: "see its manual");
			waiting |= !plugin->answered && !plugin->settled;
		}
	}
	for_each_plugin(plugin, plugins)
		exclude_processes(plugin);
	return 0;
}

static int prepare(struct recorder *recorder, const struct record_options *options, void **self,
		   struct error *error)
{
	struct plugins *plugins = *self = xcalloc(1, sizeof(*plugins));
	const struct record_tap *tap = recorder_tap(recorder);
	int failure = 0;

	plugins->recorder = recorder;
	plugins->is_rolling = tap;
	plugins->rate = (tap ? MIN(MOST_RATE, tap->space / WINDOW_SECONDS) : MOST_RATE) /
			MAX(options->plugins.count, 1);
	vec_for_each(option, &options->plugins)
		failure = failure ?: add_plugin(plugins, options, *option, error);
	return failure || options->dry_run ? failure : wait_for_opening(plugins, error);
}

static void share_targets(struct plugins *plugins)
{
	pid_list *known = &plugins->targets;
	size_t count = recorder_process_count(plugins->recorder);
	bool changed = count != known->count;

	known->count = 0;
	vec_reserve(known, count);
	for (; known->count < count; known->count++) {
		pid_t pid = recorder_process_at(plugins->recorder, known->count)->pid;

		changed = changed || known->items[known->count] != pid;
		known->items[known->count] = pid;
	}
	for_each_plugin(plugin, plugins)
		if (changed)
			plugin_channel_set_targets(&plugin->channel, known->items, count);
}

static void start(void *self, uint64_t now)
{
	struct plugins *plugins = self;

	plugins->last_tick = now;
	share_targets(plugins);
	for_each_plugin(plugin, plugins) {
		plugin->channel.shared->start = plugin->start = now;
		plugin->opens_late = !plugin->answered;
		plugin_channel_order(&plugin->channel, ORDER_RECORD);
	}
}

/* What is over the rate stays in the ring. Once that is full, the plugin's process drops events. */
static void tick(void *self)
{
	struct plugins *plugins = self;
	uint64_t now = clock_now(), passed = MIN(now - plugins->last_tick, LONGEST_TICK);

	plugins->last_tick = now;
	share_targets(plugins);
	for_each_plugin(plugin, plugins) {
		plugin_tend(plugin, plugins->rate * passed / NS_PER_S + 1);
		if (!plugin->settled)
			plugin_write_losses(plugin);
	}
}

static void poll_plugins(void *self, uint64_t now)
{
	struct plugins *plugins = self;

	tick(plugins);
	for_each_plugin(plugin, plugins)
		if (plugin->settled)
			plugin_extend_counters(plugin, now);
}

static void order_stop(struct plugins *plugins, uint64_t end)
{
	plugins->were_stopped = true;
	for_each_plugin(plugin, plugins) {
		if (!plugin->channel.shared)
			continue;
		plugin->channel.shared->end = plugin->end = end;
		plugin->allowance = MIN(plugin->allowance,
					plugins->is_rolling ? 2 * RING_SECONDS * plugins->rate
							    : LAST_BYTES / plugins->count);
		plugin_channel_order(&plugin->channel, ORDER_STOP);
	}
}

static void finish(void *self, uint64_t end)
{
	order_stop(self, end);
}

static void wait_for_closing(struct plugins *plugins)
{
	uint64_t deadline = clock_now() + STOP_PATIENCE;

	for (bool waiting = true; waiting && clock_now() < deadline;) {
		bool any = false;

		waiting = false;
		for_each_plugin(plugin, plugins) {
			any |= plugin_tend(plugin, 64 * KIB);
			waiting |= plugin->answered && !plugin->settled;
		}
		if (waiting && !any)
			usleep(1000);
	}
}

static void stop(void *self, uint64_t end)
{
	struct plugins *plugins = self;

	wait_for_closing(plugins);
	for_each_plugin(plugin, plugins) {
		plugin_give_up(plugin);
		plugin_extend_counters(plugin, end);
	}
}

static void destroy(void *self)
{
	struct plugins *plugins = self;

	/* The recording never began, but those that have opened their device get to close it. */
	if (!plugins->were_stopped) {
		order_stop(plugins, 0);
		for_each_plugin(plugin, plugins)
			plugin->settled |= !plugin->answered || plugin->result;
		wait_for_closing(plugins);
	}
	for_each_plugin(plugin, plugins)
		if (plugin->guard)
			kill(plugin->guard, SIGTERM);

	uint64_t deadline = clock_now() + 2 * GUARD_PATIENCE;

	for_each_plugin(plugin, plugins)
		plugin_free(plugin, deadline);
	vec_free(&plugins->targets);
	free(plugins);
}

/* It never wakes: each plugin has a row of its own in the report. */
const struct source plugins_source = { .name = "plugins",
				       .id = SOURCE_ID_PLUGINS,
				       .decoder = &plugins_decoder,
				       .dormant = true,
				       .needs_no_bpf = true,
				       .requested = requested,
				       .validate = validate,
				       .prepare = prepare,
				       .start = start,
				       .tick = tick,
				       .poll = poll_plugins,
				       .finish = finish,
				       .stop = stop,
				       .destroy = destroy };
