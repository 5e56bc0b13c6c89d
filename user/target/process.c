#include "target/process.h"

#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#include "base/io.h"

#define PF_FORKNOEXEC 0x00000040
#define PF_KTHREAD 0x00200000
#define STAT_FLAGS_FIELD 9
#define STAT_USER_TIME_FIELD 14
#define STAT_SYSTEM_TIME_FIELD 15
#define STAT_PRIORITY_FIELD 18
#define STAT_BORN_FIELD 22
#define STAT_STACK_FIELD 28
#define STAT_CPU_FIELD 39

/* The name is field 2, and may hold any character, so fields are counted from its end. */
static const char *stat_field(const char *stat, int field)
{
	const char *at = strrchr(stat, ')');

	for (int i = 2; at && i < field; i++)
		at = strchr(at + 1, ' ');
	return at ? at + 1 : "";
}

static long stat_number(const char *stat, int field)
{
	return strtol(stat_field(stat, field), NULL, 10);
}

static ssize_t read_stat(pid_t tid, char *stat, size_t size)
{
	/* /proc/TID/stat would sum over all the threads of the process. */
	return io_read_text(stat, size, "/proc/%d/task/%d/stat", tid, tid);
}

static void parse_status_line(const char *line, struct task_status *status)
{
	const char *last = strrchr(line, '\t');
	long value = last ? strtol(last, NULL, 10) : 0;

	if (strncmp(line, "Tgid:", 5) == 0)
		status->pid = (pid_t)value;
	else if (strncmp(line, "PPid:", 5) == 0)
		status->parent = (pid_t)value;
	else if (strncmp(line, "NSpid:", 6) == 0)
		status->inner_tid = (pid_t)value;
	else if (strncmp(line, "Threads:", 8) == 0)
		status->threads = value;
	else if (strncmp(line, "SigCgt:", 7) == 0)
		status->caught_signals = strtoull(line + 7, NULL, 16);
	else if (strncmp(line, "SigBlk:", 7) == 0)
		status->blocked_signals = strtoull(line + 7, NULL, 16);
	else if (strncmp(line, "SigPnd:", 7) == 0 || strncmp(line, "ShdPnd:", 7) == 0)
		status->pending_signals |= strtoull(line + 7, NULL, 16);
	else if (strncmp(line, "TracerPid:", 10) == 0)
		status->tracer = (pid_t)value;
	else if (strncmp(line, "x86_Thread_features:", 20) == 0)
		status->shadow_stack = strstr(line, "shstk");
	else if (strncmp(line, "Seccomp:", 8) == 0)
		status->seccomp_mode = (int)value;
}

int task_read_status(pid_t tid, struct task_status *status)
{
	char stat[1024], path[48], *line = NULL;
	size_t capacity = 0;
	ssize_t length = read_stat(tid, stat, sizeof(stat));

	*status = (struct task_status){ .inner_tid = tid };
	if (length < 0)
		return (int)length;

	const char *open = strchr(stat, '('), *close = strrchr(stat, ')');

	if (!open || close < open)
		return -ESRCH;
	snprintf(status->name, sizeof(status->name), "%.*s", (int)(close - open - 1), open + 1);
	status->state = *stat_field(stat, 3);
	status->kernel_thread = stat_number(stat, STAT_FLAGS_FIELD) & PF_KTHREAD;
	status->forked_only = stat_number(stat, STAT_FLAGS_FIELD) & PF_FORKNOEXEC;
	status->cpu = stat_number(stat, STAT_CPU_FIELD);
	status->priority = 100 + stat_number(stat, STAT_PRIORITY_FIELD);
	status->born_ticks = stat_number(stat, STAT_BORN_FIELD);
	status->stack_start = stat_number(stat, STAT_STACK_FIELD);
	status->cpu_time_ticks =
		stat_number(stat, STAT_USER_TIME_FIELD) + stat_number(stat, STAT_SYSTEM_TIME_FIELD);

	snprintf(path, sizeof(path), "/proc/%d/task/%d/status", tid, tid);

	FILE *file = fopen(path, "re");

	if (!file)
		return -errno;
	while (getline(&line, &capacity, file) > 0)
		parse_status_line(line, status);
	free(line);
	fclose(file);
	return status->pid ? 0 : -ESRCH;
}

static bool has_memory(pid_t tid)
{
	char sizes[128];

	return io_read_text(sizes, sizeof(sizes), "/proc/%d/statm", tid) > 0 && sizes[0] != '0';
}

int process_check(pid_t pid, struct error *error)
{
	struct task_status status;

	if (task_read_status(pid, &status) != 0)
		return error_set(error, ESRCH,
				 "no process has pid %d; find the right one with ps or pgrep", pid);
	if (status.pid != pid)
		return error_set(error, EINVAL,
				 "%d is a thread of process %d; use --pid %d, which covers all its "
				 "threads",
				 pid, status.pid, status.pid);
	if (status.kernel_thread)
		return error_set(error, EINVAL,
				 "pid %d (%s) is a kernel thread; give the pid of a user process",
				 pid, status.name);
	if (pid == getpid())
		return error_set(error, EINVAL, "pid %d is ebprof itself; give another process",
				 pid);
	if (!process_is_alive(pid))
		return error_set(error, ESRCH,
				 "process %d (%s) has already exited; give one that is running",
				 pid, status.name);
	return 0;
}

static void list_numbers(const char *path, pid_list *numbers)
{
	DIR *folder = opendir(path);

	if (!folder)
		return;
	for (struct dirent *entry; (entry = readdir(folder));)
		if (entry->d_name[0] >= '1' && entry->d_name[0] <= '9')
			vec_push(numbers, (pid_t)strtol(entry->d_name, NULL, 10));
	closedir(folder);
}

void process_list_all(pid_list *pids)
{
	list_numbers("/proc", pids);
}

void process_list_threads(pid_t pid, pid_list *tids)
{
	char path[32];

	snprintf(path, sizeof(path), "/proc/%d/task", pid);
	list_numbers(path, tids);
}

pid_t process_live_thread(pid_t pid)
{
	pid_list tids = { 0 };
	pid_t live = pid;

	if (has_memory(pid))
		return pid;
	process_list_threads(pid, &tids);
	vec_for_each(tid, &tids) {
		if (has_memory(*tid)) {
			live = *tid;
			break;
		}
	}
	vec_free(&tids);
	return live;
}

bool process_is_alive(pid_t pid)
{
	return has_memory(process_live_thread(pid));
}

uint64_t process_pid_namespace(pid_t pid)
{
	char path[40] = "/proc/self/ns/pid";
	struct stat status;

	if (pid)
		snprintf(path, sizeof(path), "/proc/%d/ns/pid", pid);
	return stat(path, &status) == 0 ? status.st_ino : 0;
}

char *process_command_line(pid_t pid)
{
	char text[MAX_COMMAND_LINE];
	ssize_t length =
		io_read_text(text, sizeof(text), "/proc/%d/cmdline", process_live_thread(pid));

	while (length > 0 && !text[length - 1])
		length--;
	for (ssize_t i = 0; i < length; i++)
		if (!text[i])
			text[i] = ' ';
	return xstrndup(text, length > 0 ? length : 0);
}

int process_read_memory(pid_t tid, uint64_t address, void *data, size_t size)
{
	struct iovec local = { data, size }, remote = { (void *)address, size };
	ssize_t got = process_vm_readv(tid, &local, 1, &remote, 1, 0);

	if (got < 0)
		return -errno;
	return (size_t)got == size ? 0 : -EFAULT;
}
