#include "serve/allowed.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "gpu/nvml/channel.h"
#include "record/groups.h"
#include "target/cgroup.h"
#include "target/container_finder.h"

#define GPU_PATIENCE (10 * NS_PER_S)
#define MOST_GENERATIONS 256

bool identities_add(identity_list *identities, pid_t pid)
{
	struct task_status status;

	if (task_read_status(pid, &status) != 0)
		return false;
	vec_push(identities, (struct identity){ pid, status.born_ticks });
	return true;
}

static bool lives(const struct identity *identity)
{
	struct task_status status;

	return task_read_status(identity->pid, &status) == 0 &&
	       status.born_ticks == identity->born_ticks && process_is_alive(identity->pid);
}

int identities_check(const identity_list *identities, struct error *error)
{
	vec_for_each(identity, identities)
		if (!lives(identity) && process_is_alive(identity->pid))
			return error_set(error, ESRCH, "process %d has just ended; ask again",
					 identity->pid);
	return 0;
}

static bool has(const pid_list *pids, pid_t wanted)
{
	vec_for_each(pid, pids)
		if (*pid == wanted)
			return true;
	return false;
}

static void list_descendants(pid_t ancestor, pid_list *pids)
{
	pid_list all = { 0 };

	process_list_all(&all);
	vec_for_each(pid, &all) {
		struct task_status status = { .parent = *pid };

		for (int up = 0; up < MOST_GENERATIONS && status.parent != ancestor; up++)
			if (task_read_status(status.parent, &status) != 0)
				break;
		if (*pid != ancestor && status.parent == ancestor && process_is_alive(*pid))
			vec_push(pids, *pid);
	}
	vec_free(&all);
}

static int list_gpu_users(pid_list *pids, struct error *error)
{
	uint64_t deadline = clock_now() + GPU_PATIENCE;
	struct monitor_channel channel;
	union health_message message;
	int failure = channel_open(&channel, true, error);

	if (failure)
		return failure;
	for (size_t size; (size = channel_receive(&channel, &message, deadline));) {
		unsigned kind = message.common.header.kind;
		const struct health_user *user = message.users.users;

		if (kind == HEALTH_READY)
			break;
		for (; (kind == HEALTH_USERS || kind == HEALTH_FOUND) &&
		       (const char *)(user + 1) <= (const char *)&message + size;
		     user++)
			vec_push(pids, (pid_t)user->pid);
	}
	channel_close(&channel, clock_now());
	return 0;
}

static int list_cgroup(const char *path, pid_list *pids, struct error *error)
{
	char *folder = NULL;
	int failure = cgroup_find(path, &folder, error);

	if (!failure)
		cgroup_list(folder, pids);
	free(folder);
	return failure;
}

static void list_contained(const char *pod, const char *container, pid_list *pids)
{
	struct container_finder *finder = container_finder_new();

	container_finder_list(finder, pod, container, pids);
	container_finder_free(finder);
}

static int list_allowed(const struct allowed *allowed, pid_list *pids, struct error *error)
{
	const struct record_options *options = allowed->options;

	if (options->cgroup)
		return list_cgroup(options->cgroup, pids, error);
	if (target_is_in_containers(options)) {
		list_contained(options->pod, options->container, pids);
		return 0;
	}
	if (options->gpu_processes)
		return list_gpu_users(pids, error);
	if (options->all)
		process_list_all(pids);
	vec_for_each(identity, &allowed->named)
		if (lives(identity))
			vec_push(pids, identity->pid);
	if (options->command && pids->count)
		list_descendants(pids->items[0], pids);
	if (!pids->count)
		return error_set(error, ESRCH,
				 "the processes that this server was started for have ended; start "
				 "it again, or with a target that lasts, such as --cgroup");
	return 0;
}

/* The same words whether or not it exists, so that a caller learns nothing of other processes. */
static int refuse(const char *what, struct error *error)
{
	return error_set(error, EACCES,
			 "%s is not among this server's targets; choose one that its command line "
			 "allows, or none for all of them",
			 what);
}

static int keep_contained(const char *pod, const char *container, pid_list *pids,
			  struct error *error)
{
	pid_list inside = { 0 };
	size_t kept = 0;

	list_contained(pod, container, &inside);
	vec_for_each(pid, pids)
		if (has(&inside, *pid))
			pids->items[kept++] = *pid;
	pids->count = kept;
	vec_free(&inside);
	return kept ? 0 : refuse(container ? "that container" : "that pod", error);
}

/* The target that has that pid in a caller's pid namespace, or 0. */
static pid_t translate(const pid_list *targets, uint64_t namespace, pid_t inner)
{
	struct task_status status;

	vec_for_each(pid, targets)
		if (process_pid_namespace(*pid) == namespace &&
		    task_read_status(*pid, &status) == 0 && status.inner_tid == inner)
			return *pid;
	return 0;
}

static int keep_pids(const struct order *order, pid_list *pids, struct error *error)
{
	pid_list kept = { 0 };
	int failure = 0;

	for (size_t i = 0; i < order->pid_count && !failure; i++) {
		pid_t pid = (pid_t)order->pids[i];
		char *what = xasprintf("process %u", order->pids[i]);

		if (order->pid_namespace)
			pid = translate(pids, order->pid_namespace, pid);
		if (!has(pids, pid) || pid == getpid())
			failure = refuse(what, error);
		else if (!has(&kept, pid))
			vec_push(&kept, pid);
		free(what);
	}
	vec_free(pids);
	*pids = kept;
	return failure;
}

static bool ends_in_uid(const char *pod)
{
	size_t length = strlen(pod), wanted = POD_UID_SIZE - 1;

	return length >= wanted &&
	       strspn(pod + length - wanted, "0123456789abcdefABCDEF-") == wanted;
}

/* Whether whatever these patterns match, now or later, is allowed. */
static bool can_only_narrow(const struct record_options *options, const char *pod,
			    const char *container)
{
	bool takes_any_pod =
		!options->pod || !strcmp(options->pod, "*/*") || !strcmp(options->pod, "*");
	/* A uid would also match a pod whose name is not known, which no glob does. */
	bool is_uid = pod && ends_in_uid(pod);

	return options->all ||
	       (target_is_in_containers(options) && (!pod || (takes_any_pod && !is_uid)) &&
		(!container || !options->container));
}

int allowed_choose(const struct allowed *allowed, const struct order *order,
		   struct record_options *options, identity_list *chosen, struct error *error)
{
	const char *pod = order->pod[0] ? order->pod : NULL;
	const char *container = order->container[0] ? order->container : NULL;
	bool names_container = pod || container;
	pid_list pids = { 0 };

	options->pids = pids;
	if (!allowed->named.count && !names_container && !order->pid_count)
		return 0;

	/* The recorder can then follow its processes as they come and go. */
	if (!order->pid_count && can_only_narrow(options, pod, container)) {
		options->all = false;
		options->pod = pod ?: options->pod;
		options->container = container ?: options->container;
		return 0;
	}

	int failure = container_check_patterns(pod, container, error)
			      ?: list_allowed(allowed, &pids, error);

	if (!failure && names_container)
		failure = keep_contained(pod, container, &pids, error);
	if (!failure && order->pid_count)
		failure = keep_pids(order, &pids, error);
	vec_for_each(pid, &pids)
		if (!failure && *pid != getpid() && identities_add(chosen, *pid))
			vec_push(&options->pids, *pid);
	vec_free(&pids);
	if (!failure && !chosen->count)
		return error_set(error, ESRCH, "the chosen processes have just ended; ask again");
	/* `read_only` stays as --all set it. */
	options->cgroup = options->pod = options->container = NULL;
	options->all = options->gpu_processes = false;
	options->command = NULL;
	return failure;
}
