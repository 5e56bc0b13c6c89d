/* Starts a plugin's processes, and says how they ended. */
#include <ebprof/plugin.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "host/helper.h"
#include "sources/plugins/host/guard.h"
#include "sources/plugins/plugin.h"

#define SLOW_CALL (5 * NS_PER_S)

int plugin_launch(struct plugin *plugin, size_t event_room, bool verbose, struct error *error)
{
	int fd = plugin_channel_create(&plugin->channel, event_room), failure = -fd;
	char own_pid[16];

	snprintf(own_pid, sizeof(own_pid), "%d", getpid());
	if (fd >= 0) {
		const char *words[] = { PLUGIN_COMMAND, own_pid, plugin->file.path,
					plugin->file.args, NULL };

		failure =
			helper_start(&(struct helper){ words, NULL, fd, verbose }, &plugin->guard);
		close(fd);
	}
	if (failure) {
		plugin->guard = 0;
		return error_set(error, failure,
				 "cannot start a process for the plugin %s: %s; check the limits "
				 "with ulimit -a",
				 plugin->name, strerror(failure));
	}
	plugin->failed_in = CALL_NONE;
	plugin_write(plugin, PLUGIN_NAME, 0, plugin->name);
	return 0;
}

static const char *place_of(uint32_t call)
{
	static const char *const places[] = {
		[CALL_LOAD] = "while loading", [CALL_OPEN] = "in open", [CALL_START] = "in start",
		[CALL_POLL] = "in poll",       [CALL_STOP] = "in stop", [CALL_CLOSE] = "in close",
		[CALL_NONE] = "between calls",
	};

	return places[MIN(call, CALL_NONE)];
}

static void tell(struct plugin *plugin, enum plugin_remark kind, const char *text)
{
	plugin_write(plugin, PLUGIN_REMARK, kind, text);
	warn_user(PLUGIN_PREFIX "%s%s: %s", plugin->name,
		  kind == REMARK_UNAVAILABLE ? " is unavailable" : "", text);
}

/* It frees `what`. */
static void settle_failed(struct plugin *plugin, char *what, uint32_t call, uint64_t since)
{
	bool has_lost_nothing = call == CALL_CLOSE && plugin->failed_in == CALL_NONE;
	bool never_ran = !plugin->answered || call == CALL_LOAD || call == CALL_OPEN;
	char *text = xasprintf(
		"%s%s", what, never_ran || has_lost_nothing ? "" : "; what it sent before is kept");

	tell(plugin,
	     never_ran && !plugin->has_timely ? REMARK_UNAVAILABLE
	     : has_lost_nothing               ? REMARK_PROBLEM
					      : REMARK_CUT_SHORT,
	     text);
	plugin->silent_since = has_lost_nothing ? 0 : since;
	free(text);
	free(what);
}

static char *describe_death(const struct plugin_shared *shared)
{
	const char *place = place_of(shared->call);
	int status = shared->wait_status;

	if (shared->ending == ENDING_MEMORY)
		return xasprintf("it was ended for using more than %s of memory",
				 format_size(PLUGIN_MOST_MEMORY).text);
	if (shared->ending == ENDING_PROCESSES)
		return xasprintf("it was ended for having more than %d processes",
				 PLUGIN_MOST_PROCESSES);
	if (shared->ending != ENDING_BY_ITSELF)
		return xasprintf("its process was ended %s", place);
	if (WIFSIGNALED(status))
		return xasprintf("it died %s, of signal %d (%s)", place, WTERMSIG(status),
				 strsignal(WTERMSIG(status)));
	return xasprintf("it exited %s, with status %d", place, WEXITSTATUS(status));
}

bool plugin_refuses_args(const struct plugin *plugin)
{
	return plugin->answered && plugin->result == EBPROF_PLUGIN_INVALID && !plugin->start;
}

static void settle(struct plugin *plugin)
{
	const struct plugin_shared *shared = plugin->channel.shared;
	uint64_t began = shared->call_began, now = clock_now();
	uint32_t call = shared->call;

	if (plugin->damaged)
		settle_failed(plugin, xstrdup("it overwrote the memory that it shares with ebprof"),
			      CALL_NONE, now);
	else if (plugin->answered && plugin->result)
		tell(plugin, REMARK_UNAVAILABLE,
		     *plugin->last_remark                     ? plugin->last_remark
		     : plugin->result == EBPROF_PLUGIN_ABSENT ? "this host lacks its device"
							      : "it failed in open");
	else if (plugin->failed_in != CALL_NONE)
		settle_failed(plugin, xasprintf("it failed %s", place_of(plugin->failed_in)),
			      plugin->failed_in, now);
	else if (!plugin->closed && !plugin->guard)
		settle_failed(plugin, describe_death(shared), call, now);
	else if (!plugin->closed)
		settle_failed(plugin, xasprintf("it hung %s, and was ended", place_of(call)), call,
			      MAX(MIN(began, now), 1));
	else if (plugin->has_ancient && !plugin->has_timely)
		tell(plugin, REMARK_PROBLEM,
		     "all of its events lie before the recording; is it on ebprof's clock?");
	plugin_write_losses(plugin);
	plugin->settled = true;
	if (plugin->guard)
		kill(plugin->guard, SIGTERM);
}

static void reap(struct plugin *plugin)
{
	if (plugin->guard && waitpid(plugin->guard, NULL, WNOHANG) != 0)
		plugin->guard = 0;
}

/* For a recording that is read while it goes on. */
static void check_pace(struct plugin *plugin)
{
	uint32_t call = plugin->channel.shared->call;
	uint64_t began = plugin->channel.shared->call_began, now = clock_now();

	if (plugin->was_slow || call >= CALL_NONE || !began || began > now ||
	    now - began < SLOW_CALL || !plugin->start || plugin->end)
		return;

	char *text =
		xasprintf("it spent over %s %s", format_duration(SLOW_CALL).text, place_of(call));

	plugin->was_slow = true;
	tell(plugin, REMARK_PROBLEM, text);
	free(text);
}

bool plugin_tend(struct plugin *plugin, size_t most)
{
	reap(plugin);
	if (plugin->settled)
		return false;

	bool any = plugin_take(plugin, most);

	if (plugin_refuses_args(plugin))
		plugin->settled = true;
	else if (plugin->damaged || plugin->closed || (!plugin->guard && !any))
		settle(plugin);
	else
		check_pace(plugin);
	return any;
}

void plugin_give_up(struct plugin *plugin)
{
	if (!plugin->settled)
		plugin_take(plugin, plugin->channel.capacity);
	if (!plugin->settled)
		settle(plugin);
}

void plugin_free(struct plugin *plugin, uint64_t deadline)
{
	for (reap(plugin); plugin->guard && clock_now() < deadline; reap(plugin))
		usleep(1000);
	if (plugin->guard)
		kill(plugin->guard, SIGKILL);
	plugin_channel_close(&plugin->channel);
	vec_free(&plugin->counters);
}
