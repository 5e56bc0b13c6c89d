/* What the user is told about the target: its name, and what is missing from it. */
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/io.h"
#include "base/text.h"
#include "record/groups.h"
#include "record/targets.h"

/* As many as fit. */
static void append_pid(char *list, size_t size, pid_t pid)
{
	size_t used = strlen(list);

	if (used + sizeof(",4194304") <= size)
		snprintf(list + used, size - used, "%s%d", used ? "," : "", pid);
}

/* They are left alone, which a user who gave a launcher's pid would not expect. */
void targets_mention_children(struct recorder *recorder, pid_t pid)
{
	char children[256], missing[256] = "";
	char *rest = NULL;

	if (io_read_text(children, sizeof(children), "/proc/%d/task/%d/children", pid, pid) <= 0)
		return;

	char *last_space = strrchr(children, ' ');

	if (last_space)
		*last_space = '\0';
	for (char *word = strtok_r(children, " ", &rest); word; word = strtok_r(NULL, " ", &rest)) {
		pid_t child = (pid_t)strtol(word, NULL, 10);

		if (!recorder_is_target(recorder, child) && child != getpid() &&
		    process_is_alive(child))
			append_pid(missing, sizeof(missing), child);
	}
	if (missing[0])
		recorder_warn(recorder,
			      "children that process %d already had are not recorded; to include "
			      "them, add --pid %s",
			      pid, missing);
}

/* The caller frees it. */
static char *group_name(const struct record_options *options)
{
	if (options->container && options->pod)
		return xasprintf("container %s of pod %s", options->container, options->pod);
	if (options->cgroup)
		return xstrdup(options->cgroup);
	return xasprintf("%s %s", options->pod ? "pod" : "container",
			 options->pod ?: options->container);
}

static const char *hint_at_cause(const struct record_options *options)
{
	return options->pod && access("/var/log/pods", R_OK) != 0
		       ? " (pods' names are in /var/log/pods, which cannot be read here)"
		       : "";
}

bool targets_mention_absence(const struct recorder *recorder)
{
	const struct record_options *options = recorder->options;

	if (!target_is_in_containers(options) || recorder->had_process)
		return false;

	char *name = group_name(options), *safe = text_for_terminal(name);

	fprintf(stderr, "waiting for %s, which has no process on this host yet%s\n", safe,
		hint_at_cause(options));
	free(safe);
	free(name);
	return true;
}

void targets_warn_if_none_came(struct recorder *recorder)
{
	if (!target_is_in_containers(recorder->options) || recorder->had_process)
		return;

	char *name = group_name(recorder->options);

	recorder_warn(recorder, "%s had no process on this host%s; check the name and the node",
		      name, hint_at_cause(recorder->options));
	free(name);
}

void targets_mention_survivors(struct recorder *recorder)
{
	char survivors[256] = "";

	vec_for_each(followed, &recorder->processes)
		if (process_is_alive((*followed)->process.pid))
			append_pid(survivors, sizeof(survivors), (*followed)->process.pid);
	if (survivors[0])
		recorder_warn(recorder,
			      "the recording ended with the target, but children of it live on; to "
			      "record them, use --pid %s",
			      survivors);
}

char *targets_name(const struct recorder *recorder)
{
	const struct record_options *options = recorder->options;
	size_t count = recorder->processes.count;
	struct task_status status;
	char *name, *group = target_is_group(options) ? group_name(options) : NULL;

	if (options->command)
		name = xasprintf("%s (pid %d)", options->command[0], recorder->command);
	else if (options->pids.count == 1 && task_read_status(options->pids.items[0], &status) == 0)
		name = xasprintf("pid %d (%s)", status.pid, status.name);
	else if (options->gpu_processes)
		name = xasprintf("%zu GPU process%s", count, count == 1 ? "" : "es");
	else
		name = xasprintf("%s%zu process%s%s%s", options->all ? "all " : "", count,
				 count == 1 ? "" : "es", group ? " in " : "", group ?: "");

	char *safe = text_for_terminal(name);

	free(group);
	free(name);
	return safe;
}

int targets_ended_early(struct error *error)
{
	return error_set(error, ESRCH,
			 "the target ended before the recording was to begin; give an earlier "
			 "start time");
}
