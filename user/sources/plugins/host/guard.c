#include "sources/plugins/host/guard.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/child.h"
#include "base/clock.h"
#include "base/io.h"
#include "sources/plugins/host/lifecycle.h"
#include "target/descendants.h"

#define WATCH_INTERVAL (100 * NS_PER_MS)

/* Files and a device's own memory are not counted. */
static uint64_t memory_of(pid_t pid)
{
	static const char *const keys[] = { "\nRssAnon:", "\nRssShmem:", "\nVmSwap:" };
	char status[8192];
	uint64_t bytes = 0;

	io_read_text(status, sizeof(status), "/proc/%d/status", pid);
	for (size_t i = 0; i < ARRAY_SIZE(keys); i++) {
		const char *line = strstr(status, keys[i]);

		bytes += line ? strtoull(line + strlen(keys[i]), NULL, 10) * KIB : 0;
	}
	return bytes;
}

static enum plugin_ending check_limits(pid_t plugin)
{
	pid_list family = { 0 };
	uint64_t memory = memory_of(plugin);

	descendants_list(getpid(), &family);

	size_t count = family.count;

	vec_for_each(pid, &family)
		memory += *pid == plugin ? 0 : memory_of(*pid);
	vec_free(&family);
	return count > PLUGIN_MOST_PROCESSES ? ENDING_PROCESSES
	       : memory > PLUGIN_MOST_MEMORY ? ENDING_MEMORY
					     : ENDING_UNKNOWN;
}

/* The plugin is not reaped here, so that its pid still stands for its process group. */
static bool reap_until(pid_t plugin)
{
	for (;;) {
		siginfo_t child = { 0 };

		waitid(P_ALL, 0, &child, WEXITED | WNOHANG | WNOWAIT);
		if (!child.si_pid || child.si_pid == plugin)
			return child.si_pid;
		waitpid(child.si_pid, NULL, 0);
	}
}

static enum plugin_ending watch(pid_t plugin, const sigset_t *signals)
{
	enum plugin_ending ending = ENDING_UNKNOWN;

	while (!ending &&
	       sigtimedwait(signals, NULL, &(struct timespec){ 0, WATCH_INTERVAL }) != SIGTERM)
		ending = reap_until(plugin) ? ENDING_BY_ITSELF : check_limits(plugin);
	return ending;
}

/* Orphans come to the guard, so it has children until the last is gone. */
static int end_family(pid_t plugin)
{
	int plugin_status = 0;

	kill(-plugin, SIGKILL);
	kill(plugin, SIGKILL);
	for (uint64_t deadline = clock_now() + GUARD_PATIENCE;; usleep(1000)) {
		pid_list family = { 0 };
		pid_t ended;
		int status;

		descendants_list(getpid(), &family);
		vec_for_each(pid, &family)
			kill(*pid, SIGKILL);
		vec_free(&family);
		while ((ended = waitpid(-1, &status, WNOHANG)) > 0)
			plugin_status = ended == plugin ? status : plugin_status;
		if (ended < 0 || clock_now() >= deadline)
			return plugin_status;
	}
}

static void become_plugin(pid_t guard)
{
	sigset_t none;

	if (!child_follow_parent(guard, SIGKILL))
		_exit(1);
	setpgid(0, 0);
	prctl(PR_SET_NAME, "ebprof-plugin");
	child_offer_to_oom_killer();
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
}

int command_plugin(char **argv, struct error *error)
{
	struct plugin_channel channel;
	pid_t guard = getpid();
	sigset_t signals;

	if (!argv[1] || !argv[2] || !argv[3] || !plugin_channel_join(&channel, STDIN_FILENO))
		return error_usage(error, "ebprof runs this command itself; see 'ebprof --help'");
	closefrom(STDERR_FILENO + 1);
	close(STDIN_FILENO);
	open("/dev/null", O_RDONLY);
	signal(SIGCHLD, SIG_DFL);
	sigemptyset(&signals);
	sigaddset(&signals, SIGTERM);
	sigaddset(&signals, SIGCHLD);
	sigprocmask(SIG_BLOCK, &signals, NULL);
	prctl(PR_SET_CHILD_SUBREAPER, 1);
	prctl(PR_SET_NAME, "ebprof-guard");
	setrlimit(RLIMIT_CORE, &(struct rlimit){ 0, 0 });
	if (!child_follow_parent((pid_t)strtol(argv[1], NULL, 10), SIGTERM))
		return 0;

	pid_t plugin = fork();

	if (plugin < 0)
		return error_set(error, errno, "cannot fork: %s", strerror(errno));
	if (!plugin) {
		become_plugin(guard);
		lifecycle_run(&channel, argv[2], argv[3]);
	}

	enum plugin_ending ending = watch(plugin, &signals);

	channel.shared->wait_status = end_family(plugin);
	channel.shared->ending = ending;
	return 0;
}
