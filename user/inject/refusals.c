#include "inject/refusals.h"

#include <cpuid.h>
#include <errno.h>
#include <linux/kcmp.h>
#include <linux/seccomp.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/io.h"
#include "inject/tracer.h"
#include "target/cgroup.h"
#include "target/process.h"

static bool cgroup_is_frozen(const char *line)
{
	const char *version_1 = strstr(line, ":freezer:");
	struct error ignored;
	char text[256] = "", *folder;

	if (version_1) {
		io_read_text(text, sizeof(text), "/sys/fs/cgroup/freezer%s/freezer.state",
			     version_1 + strlen(":freezer:"));
		return text[0] == 'F';
	}
	if (strncmp(line, "0::", 3) != 0 || cgroup_find(line, &folder, &ignored) != 0)
		return false;
	io_read_text(text, sizeof(text), "%s/cgroup.events", folder);
	free(folder);
	return strstr(text, "frozen 1");
}

static bool is_frozen(pid_t tid)
{
	char text[8192] = "", *rest = text;

	io_read_text(text, sizeof(text), "/proc/%d/cgroup", tid);
	for (char *line; (line = strsep(&rest, "\n"));)
		if (cgroup_is_frozen(line))
			return true;
	return false;
}

static int check_thread(pid_t pid, pid_t tid, bool can_read_filters, struct error *error)
{
	struct task_status status, tracer;

	if (task_read_status(tid, &status) != 0)
		return 0;
	/* Another ebprof is gone in a moment. */
	if (status.tracer && task_read_status(status.tracer, &tracer) == 0 &&
	    strcmp(tracer.name, TRACER_NAME) != 0)
		return error_set(error, EBUSY,
				 "process %d is under a debugger, %s (%d); detach that", pid,
				 tracer.name, status.tracer);
	if (status.state == 'T')
		return error_set(error, EBUSY, "process %d is stopped; continue it with kill -CONT",
				 pid);
	if (status.shadow_stack)
		return error_set(error, ENOTSUP,
				 "process %d uses a shadow stack; start it without SHSTK in "
				 "GLIBC_TUNABLES",
				 pid);
	if (status.seccomp_mode == SECCOMP_MODE_STRICT)
		return error_set(
			error, EPERM,
			"process %d is in seccomp's strict mode, which would kill it for the "
			"agent's calls; run it without",
			pid);
	if (status.seccomp_mode && !can_read_filters)
		return error_set(
			error, EPERM,
			"the seccomp filter of process %d cannot be checked while ebprof is "
			"under one itself; run ebprof unconfined",
			pid);
	return 0;
}

/* Its exec would end the agent's threads, and leave their locks held in the parent. */
static bool is_in_parents_memory(pid_t pid)
{
	struct task_status status;

	return task_read_status(pid, &status) == 0 && status.forked_only &&
	       syscall(SYS_kcmp, pid, status.parent, KCMP_VM, 0, 0) == 0;
}

static bool has_xsave(void)
{
	unsigned unused, features = 0;

	__get_cpuid(1, &unused, &unused, &features, &unused);
	return features & bit_OSXSAVE;
}

int refusals_check(pid_t pid, struct error *error)
{
	struct task_status own = { 0 };
	pid_list tids = { 0 };
	int failure = 0;

	if (!process_is_alive(pid))
		return error_set(error, ESRCH, "process %d has ended", pid);
	if (!has_xsave())
		return error_set(error, ENOTSUP, "this CPU lacks XSAVE; use a newer CPU model");
	if (is_frozen(process_live_thread(pid)))
		return error_set(error, EBUSY, "process %d is frozen; thaw its cgroup", pid);
	if (is_in_parents_memory(pid))
		return error_set(error, EBUSY,
				 "process %d shares its parent's memory, as after vfork; record it "
				 "once it runs its own program",
				 pid);
	task_read_status(gettid(), &own);
	process_list_threads(pid, &tids);
	vec_for_each(tid, &tids)
		failure = failure ?: check_thread(pid, *tid, !own.seccomp_mode, error);
	vec_free(&tids);
	return failure;
}
