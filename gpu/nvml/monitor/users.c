#include "gpu/nvml/monitor/users.h"

#include <dirent.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "gpu/nvml/monitor/monitor.h"
#include "target/process.h"

#define AMD_PROCESSES "/sys/class/kfd/kfd/proc"
#define AMD_DEVICE "/dev/kfd"
#define ANY_NVIDIA_DEVICE "/dev/nvidia"
/* Only CUDA maps it. Monitors and daemons hold the other devices. */
#define CUDA_DEVICE "/dev/nvidia-uvm"
#define MPS_NAME "nvidia-cuda-mps"
#define HOST_PID_NAMESPACE 0xeffffffc

struct user_set {
	struct health_users record;
	size_t count;
};

static bool in_host_namespace(void)
{
	struct stat status;

	return stat("/proc/self/ns/pid", &status) != 0 || status.st_ino == HOST_PID_NAMESPACE;
}

static bool maps_device(pid_t pid, const char *prefix)
{
	char path[32], *line = NULL;
	size_t capacity = 0;
	bool found = false;

	snprintf(path, sizeof(path), "/proc/%d/maps", process_live_thread(pid));

	FILE *maps = fopen(path, "re");

	while (maps && !found && getline(&line, &capacity, maps) > 0)
		found = strncmp(strchrnul(line, '/'), prefix, strlen(prefix)) == 0;
	free(line);
	if (maps)
		fclose(maps);
	return found;
}

/* `id` may be a thread's: some drivers name the one that opened the GPU. */
static bool add_user(struct user_set *set, pid_t id, uint64_t memory)
{
	struct task_status status;

	if (id <= 0 || task_read_status(id, &status) != 0 || status.kernel_thread)
		return false;
	/* The MPS server runs other processes' work, and they are listed themselves. */
	if (status.pid == getpid() || status.pid == getppid() ||
	    strncmp(status.name, MPS_NAME, strlen(MPS_NAME)) == 0)
		return true;
	for (size_t i = 0; i < set->count; i++)
		if (set->record.users[i].pid == (uint32_t)status.pid)
			return true;
	if (set->count == HEALTH_MAX_USERS)
		return false;
	set->record.users[set->count++] = (struct health_user){ status.pid, .memory = memory };
	return true;
}

static void send_set(enum health_record_kind kind, struct user_set *set)
{
	monitor_send(kind, &set->record.common,
		     offsetof(struct health_users, users) +
			     set->count * sizeof(struct health_user));
}

/*
 * In a container, older drivers give the host's pids and newer ones the container's, and nothing
 * says which. So there a pid counts only if that process really has a GPU.
 */
static nvmlReturn_t add_listed(struct user_set *set, const struct monitored_gpu *gpu,
			       enum user_list list)
{
	nvmlProcessInfo_t entries[HEALTH_MAX_USERS] = { 0 };
	unsigned count = ARRAY_SIZE(entries);
	nvmlReturn_t status = NVML_CALL(gpu->nvml, list_users[list], gpu->handle, &count, entries);
	bool trusted = in_host_namespace();

	for (size_t i = 0; !status && i < count && i < ARRAY_SIZE(entries); i++) {
		pid_t id = (pid_t)entries[i].pid;
		bool plausible = trusted || (id > 0 && maps_device(id, ANY_NVIDIA_DEVICE));

		set->record.unresolved +=
			!plausible || !add_user(set, id, entries[i].usedGpuMemory);
	}
	return status;
}

bool users_send_listed(struct monitored_gpu *gpu)
{
	struct user_set set = { .record.common.gpu = gpu->index };
	uint32_t *status = &set.record.common.status;

	for (enum user_list list = 0; list < USER_LISTS && !gpu->failure; list++) {
		nvmlReturn_t result = gpu->lacks_list[list] ? NVML_ERROR_NOT_SUPPORTED
							    : add_listed(&set, gpu, list);

		gpu->lacks_list[list] = library_refuses(result);
		if (health_status_is_fatal(result))
			*status = gpu->failure = result;
		else if (list == USERS_COMPUTE || !gpu->lacks_list[list])
			*status = *status ?: result;
	}
	send_set(HEALTH_USERS, &set);
	return !*status && !set.record.unresolved;
}

static void add_mappers(struct user_set *set, const char *device)
{
	pid_list pids = { 0 };

	process_list_all(&pids);
	vec_for_each(pid, &pids)
		if (maps_device(*pid, device))
			add_user(set, *pid, UINT64_MAX);
	vec_free(&pids);
}

static void add_amd_users(struct user_set *set)
{
	DIR *folder = opendir(AMD_PROCESSES);

	if (!folder)
		return;
	for (struct dirent *entry; (entry = readdir(folder));)
		add_user(set, (pid_t)strtol(entry->d_name, NULL, 10), UINT64_MAX);
	closedir(folder);
}

bool amd_driver_is_loaded(void)
{
	return access(AMD_PROCESSES, F_OK) == 0;
}

void users_send_found(bool nvidia_too)
{
	struct user_set set = { 0 };

	/* AMD's folder names them as the host does. */
	if (in_host_namespace())
		add_amd_users(&set);
	else if (amd_driver_is_loaded())
		add_mappers(&set, AMD_DEVICE);
	if (nvidia_too && nvidia_driver_is_loaded())
		add_mappers(&set, CUDA_DEVICE);
	send_set(HEALTH_FOUND, &set);
}
