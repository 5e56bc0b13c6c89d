#include "record/targets.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/units.h"
#include "lifecycle.skel.h"
#include "record/followed.h"
#include "record/groups.h"
#include "record/identify.h"
#include "record/journal.h"
#include "record/kernel.h"
#include "record/notices.h"
#include "record/proc_watch.h"
#include "target/cgroup.h"
#include "target/container_finder.h"

/* Finding containers takes a look at every process on the host, so it gets a 20th of the time. */
#define TIMES_A_SEARCH 20
#define SEARCH_INTERVAL (100 * NS_PER_MS)

int targets_check(const struct record_options *options, struct error *error)
{
	char *folder = NULL, own[16] = "";
	int failure = options->cgroup ? cgroup_find(options->cgroup, &folder, error) : 0;

	free(folder);
	failure = failure ?: container_check_patterns(options->pod, options->container, error);
	if (readlink("/proc/self", own, sizeof(own) - 1) < 0 || strtol(own, NULL, 10) != getpid())
		return error_set(error, ENOENT,
				 "/proc is not that of ebprof's pid namespace; mount it with "
				 "'mount -t proc proc /proc'");
	vec_for_each(pid, &options->pids)
		failure = failure ?: process_check(*pid, error);
	return failure;
}

static void write_command_line(struct recorder *recorder, pid_t pid)
{
	char *line = process_command_line(pid);

	notice_text(recorder, RECORD_COMMAND_LINE, pid, line, NULL);
	free(line);
}

/* Not from /proc, where it is ebprof's own until the exec, and gone when the command is. */
static void write_launched_command_line(struct recorder *recorder, pid_t pid)
{
	char *line = xstrdup(recorder->options->command[0]);

	for (char **word = recorder->options->command + 1; *word && strlen(line) < MAX_COMMAND_LINE;
	     word++) {
		char *longer = xasprintf("%s %s", line, *word);

		free(line);
		line = longer;
	}
	notice_text(recorder, RECORD_COMMAND_LINE, pid, line, NULL);
	free(line);
}

static void write_threads(struct recorder *recorder, pid_t pid, enum thread_record_kind kind,
			  uint64_t time)
{
	pid_list tids = { 0 };
	struct task_status status;

	process_list_threads(pid, &tids);
	vec_for_each(tid, &tids) {
		if (task_read_status(*tid, &status) != 0)
			continue;

		struct thread_record record = { { .kind = kind, .tid = *tid, .time = time },
						pid,
						status.inner_tid };

		/* Or a rolling window would keep the process for ever. */
		record.other = kind == RECORD_THREAD_EXIT && tid == &tids.items[tids.count - 1];
		memcpy(record.name, status.name, sizeof(record.name) - 1);
		recorder_write(recorder, &record.header, sizeof(record), NULL, 0);
	}
	vec_free(&tids);
}

/* For a process that was already running. */
static struct followed *adopt(struct recorder *recorder, pid_t pid)
{
	uint64_t now = clock_now();

	/* Before its threads are listed, so that each is either on the list or reported. */
	kernel_set_target(recorder, pid, true);
	write_threads(recorder, pid, RECORD_THREAD_FOUND, now);
	if (recorder->launch && !recorder->command)
		write_launched_command_line(recorder, pid);
	else
		write_command_line(recorder, pid);
	recorder->had_process = true;

	struct followed *followed = followed_add(recorder, pid, now);

	identify_process(recorder, pid);
	return followed;
}

static void on_thread_record(struct recorder *recorder, const struct thread_record *record)
{
	const struct record_header *header = &record->header;
	pid_t pid = (pid_t)record->pid;
	struct followed *followed = followed_find(recorder, pid);

	switch (header->kind) {
	case RECORD_THREAD_FORK:
		if (header->tid == record->pid && pid) {
			followed_add(recorder, pid, header->time);
			write_command_line(recorder, pid);
			identify_child(recorder, pid, (pid_t)record->other);
		}
		break;
	case RECORD_THREAD_EXEC:
		/* What the process did before was ebprof's doing. */
		if (followed && followed->launching)
			notice_moment(recorder, RECORD_START, recorder->start = header->time);
		else
			write_command_line(recorder, pid);
		followed_restart(recorder, followed_add(recorder, pid, header->time), header->time,
				 record->other != record->pid);
		identify_process(recorder, pid);
		break;
	case RECORD_THREAD_EXIT:
		if (followed && record->other)
			followed_remove(recorder, followed);
		else if (followed)
			followed_thread_ended(recorder, followed, (pid_t)header->tid, header->time);
		break;
	case RECORD_LIBRARIES_CHANGED:
		if (followed && followed->next_scan) {
			followed->unseen_since = MAX(followed->unseen_since, header->time);
			followed->next_scan = 0;
		}
		return;
	case RECORD_CGROUPS_CHANGED:
		recorder->rescan_due = true;
		return;
	default:
		break;
	}
	recorder_write(recorder, header, sizeof(*record), NULL, 0);
}

static int on_control_record(void *context, void *data, size_t size)
{
	const struct record_header *header = data;

	if (header->source == SOURCE_ID_RECORDER)
		on_thread_record(context, data);
	else
		recorder_write(context, header, size, NULL, 0);
	return 0;
}

int targets_listen(struct recorder *recorder, struct error *error)
{
	LIBBPF_OPTS(bpf_test_run_opts, run);
	struct lifecycle_bpf *lifecycle = recorder->lifecycle =
		lifecycle_bpf__open_opts(recorder_open_options(recorder));

	recorder->control =
		ring_buffer__new(recorder->control_fd, on_control_record, recorder, NULL);
	if (!lifecycle || !recorder->control)
		return error_set(error, errno, "cannot set up BPF: %s; run 'ebprof doctor'",
				 strerror(errno));
	bpf_program__set_autoattach(lifecycle->progs.find_pid_namespace, false);
	bpf_program__set_autoload(lifecycle->progs.on_cgroup_move,
				  target_is_group(recorder->options));

	int failure = recorder_load(recorder, lifecycle->obj, error);

	if (failure)
		return failure;
	failure =
		bpf_prog_test_run_opts(bpf_program__fd(lifecycle->progs.find_pid_namespace), &run);
	if (failure)
		return error_set(error, failure,
				 "cannot run a BPF program: %s; ebprof needs Linux 5.15 or later",
				 strerror(-failure));
	return kernel_attach(recorder, "following threads and children", error);
}

void targets_watch_proc(struct recorder *recorder)
{
	recorder->watch = proc_watch_new(recorder, on_thread_record);
}

static int compare_pids(const void *a, const void *b)
{
	return COMPARE(*(const pid_t *)a, *(const pid_t *)b);
}

static void drop_missing(struct recorder *recorder, pid_list *members)
{
	bool saved = false;

	vec_sort(members, compare_pids);
	for (size_t i = recorder->processes.count; i--;) {
		struct followed *followed = recorder->processes.items[i];
		pid_t pid = followed->process.pid;
		bool member = members->count && bsearch(&pid, members->items, members->count,
							sizeof(pid), compare_pids);

		if (member)
			continue;
		/* One that is exiting stays a target to its end; this one has left the cgroup. */
		if (target_is_group(recorder->options) && process_is_alive(pid)) {
			if (!saved && recorder->start)
				followed_poll_sources(recorder, clock_now());
			saved = true;
			kernel_set_target(recorder, pid, false);
			write_threads(recorder, pid, RECORD_THREAD_EXIT, clock_now());
		}
		followed_remove(recorder, followed);
	}
}

void recorder_exclude(struct recorder *recorder, pid_t pid)
{
	vec_push(&recorder->excluded, pid);
}

static bool may_adopt(const struct recorder *recorder, pid_t pid)
{
	vec_for_each(own, &recorder->excluded)
		if (*own == pid)
			return false;
	return pid != getpid() && !followed_find(recorder, pid) && process_is_alive(pid);
}

void recorder_offer_target(struct recorder *recorder, pid_t pid)
{
	vec_push(&recorder->offered, pid);
}

static void adopt_offered(struct recorder *recorder)
{
	vec_for_each(pid, &recorder->offered)
		if (may_adopt(recorder, *pid))
			adopt(recorder, *pid);
	recorder->offered.count = 0;
}

/* Makes the list of processes agree with the group, or with the kernel's own list of targets. */
static void rescan(struct recorder *recorder)
{
	const struct record_options *options = recorder->options;
	uint64_t began = clock_thread_cpu_time();
	pid_list members = { 0 };

	if (target_is_in_containers(options))
		recorder->container_is_there = container_finder_list(
			recorder->containers, options->pod, options->container, &members);
	else if (recorder->cgroup)
		recorder->cgroup_gone = !cgroup_list(recorder->cgroup, &members);
	else
		process_list_all(&members);
	recorder->rescan_cost = clock_thread_cpu_time() - began;
	recorder->last_rescan = clock_now();
	drop_missing(recorder, &members);

	size_t known = recorder->processes.count;

	vec_for_each(pid, &members)
		if ((target_is_group(options) || recorder_is_target(recorder, *pid)) &&
		    may_adopt(recorder, *pid))
			adopt(recorder, *pid);
	vec_free(&members);
	/* A runtime forks just after it has entered, and may have done so since the search. */
	recorder->rescan_due =
		target_is_in_containers(options) && recorder->processes.count > known;
}

/* Of a command that was started before the recorder. */
static void adopt_descendants(struct recorder *recorder)
{
	struct task_status status;

	for (size_t known = 0; known != recorder->processes.count;) {
		pid_list all = { 0 };

		known = recorder->processes.count;
		process_list_all(&all);
		vec_for_each(pid, &all)
			if (task_read_status(*pid, &status) == 0 &&
			    followed_find(recorder, status.parent) && may_adopt(recorder, *pid))
				adopt(recorder, *pid);
		vec_free(&all);
	}
}

static bool records_scopes(const struct recorder *recorder)
{
	vec_for_each(active, &recorder->sources)
		if (active->source->id == SOURCE_ID_SCOPES)
			return true;
	return false;
}

static int prepare_command(struct recorder *recorder, bool stdout_is_taken, struct error *error)
{
	char variable[40];
	int failure = launch_new(recorder->options->command, &recorder->inherited,
				 &recorder->launch, error);

	if (failure)
		return failure;
	/* A thread that ends with the recording, so that nothing waits for ebprof after that. */
	snprintf(variable, sizeof(variable), "EBPROF_RECORDER=%d",
		 journal_thread_id(recorder->journal));
	if (records_scopes(recorder))
		launch_set_variable(recorder->launch, variable);
	vec_for_each(active, &recorder->sources) {
		const struct source *source = active->source;
		const char *wanted = source->variable ? source->variable(active->self) : NULL;

		if (wanted)
			launch_set_variable(recorder->launch, wanted);
	}

	pid_t pid = launch_fork(recorder->launch, stdout_is_taken, error);

	if (pid < 0)
		return pid;
	if (records_scopes(recorder))
		recorder_describe(recorder, "pid %d: gets EBPROF_RECORDER in its environment", pid);

	struct followed *followed = adopt(recorder, pid);

	followed->root = followed->launching = true;
	recorder->command = pid;
	return 0;
}

int targets_find(struct recorder *recorder, bool stdout_is_taken, struct error *error)
{
	const struct record_options *options = recorder->options;
	int failure = options->cgroup ? cgroup_find(options->cgroup, &recorder->cgroup, error) : 0;

	if (failure || options->command)
		return failure ?: prepare_command(recorder, stdout_is_taken, error);
	adopt_offered(recorder);
	if (options->gpu_processes && !recorder->processes.count)
		return error_set(error, ESRCH,
				 "the processes that used a GPU have ended; start the job again");
	if (target_is_group(options) || options->all)
		rescan(recorder);
	vec_for_each(pid, &options->pids)
		adopt(recorder, *pid)->root = true;
	if (recorder->command)
		adopt_descendants(recorder);
	vec_for_each(pid, &options->pids)
		targets_mention_children(recorder, *pid);
	/* Again, because the exit of one that has ended since the first check was not reported. */
	if (recorder->command && !process_is_alive(recorder->command))
		return targets_ended_early(error);
	return options->pids.count ? targets_check(options, error) : 0;
}

int targets_fd(const struct recorder *recorder)
{
	return recorder->control_fd;
}

/* A process can be born into a cgroup, which is neither a move nor a target's fork. */
static bool is_time_to_rescan(const struct recorder *recorder, bool thorough)
{
	uint64_t since = clock_now() - recorder->last_rescan;
	/* Nothing is thorough before the window. */
	bool is_stale = thorough || (!recorder->start && since >= NS_PER_S);

	if (!target_is_in_containers(recorder->options))
		return recorder->rescan_due ||
		       (is_stale && (recorder->cgroup || recorder->lost_lifecycle));
	return since >= TIMES_A_SEARCH * recorder->rescan_cost &&
	       (recorder->rescan_due ||
		since >= (recorder->processes.count ? NS_PER_S : SEARCH_INTERVAL));
}

void targets_update(struct recorder *recorder, bool thorough)
{
	if (recorder->watch)
		proc_watch_look(recorder->watch);
	else
		ring_buffer__consume(recorder->control);
	adopt_offered(recorder);
	if (is_time_to_rescan(recorder, thorough))
		rescan(recorder);
	if (thorough)
		identify_again(recorder);
}

bool targets_ended(const struct recorder *recorder)
{
	if (recorder->options->all)
		return false;
	/* With a duration, a group or a GPU is recorded through a restart of its service. */
	if (target_is_group(recorder->options) || recorder->options->gpu_processes)
		return recorder->cgroup_gone ||
		       (recorder->had_process && !recorder->processes.count &&
			!recorder->container_is_there && !recorder->options->duration_ns);
	vec_for_each(followed, &recorder->processes)
		if ((*followed)->root)
			return false;
	return true;
}

void targets_free(struct recorder *recorder)
{
	proc_watch_free(recorder->watch);
	ring_buffer__free(recorder->control);
	lifecycle_bpf__destroy(recorder->lifecycle);
	launch_free(recorder->launch);
	free(recorder->cgroup);
	vec_free(&recorder->offered);
	vec_free(&recorder->excluded);
}
