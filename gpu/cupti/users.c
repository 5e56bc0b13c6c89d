#include "gpu/cupti/users.h"

#include <dirent.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/io.h"
#include "gpu/cupti/folders.h"
#include "record/readings.h"

/* A program is looked at often while it is new. Making a context takes longer than the slowest. */
#define FASTEST_LOOK (5 * NS_PER_MS)
#define SLOWEST_LOOK (100 * NS_PER_MS)

/* It has loaded the driver, which `import torch` and a fork do without using it. */
struct candidate {
	pid_t pid;
	bool reported;
	uint64_t since, next_look;
};

struct cuda_users {
	struct recorder *recorder;
	const struct record_options *options;
	enum source_id source;
	cuda_user_found *found;
	void *context;
	VEC(struct candidate) candidates;
	bool found_any;
};

/* The driver starts "cuda" and 11 hex digits in cuInit, and the other with a context. */
static bool is_driver_thread(const char *name)
{
	return !strcmp(name, "cuda-EvtHandlr\n") ||
	       (!strncmp(name, "cuda", 4) && strspn(name + 4, "0123456789abcdef") == 11);
}

static bool has_driver_thread(pid_t pid)
{
	pid_list threads = { 0 };
	bool found = false;
	char name[32];

	process_list_threads(pid, &threads);
	vec_for_each(tid, &threads)
		found = found ||
			(io_read_text(name, sizeof(name), "/proc/%d/task/%d/comm", pid, *tid) > 0 &&
			 is_driver_thread(name));
	vec_free(&threads);
	return found;
}

/* cuInit opens this device, and NVML does not. */
static bool has_driver_open(pid_t pid)
{
	static const char device[] = "/dev/nvidia-uvm";
	char path[32], link[sizeof(device)];
	bool found = false;

	snprintf(path, sizeof(path), "/proc/%d/fd", process_live_thread(pid));

	DIR *files = opendir(path);

	if (!files)
		return false;
	for (struct dirent *file; !found && (file = readdir(files));)
		found = readlinkat(dirfd(files), file->d_name, link, sizeof(link)) ==
				sizeof(device) - 1 &&
			!memcmp(link, device, sizeof(device) - 1);
	closedir(files);
	return found;
}

/* A forked child has its parent's descriptors but not its threads, and cannot use its CUDA. */
static bool uses_cuda(pid_t pid)
{
	struct task_status status;

	return has_driver_thread(pid) ||
	       (task_read_status(pid, &status) == 0 && !status.forked_only && has_driver_open(pid));
}

static const struct target_process *find_process(struct cuda_users *users, pid_t pid)
{
	for (size_t i = 0; i < recorder_process_count(users->recorder); i++)
		if (recorder_process_at(users->recorder, i)->pid == pid)
			return recorder_process_at(users->recorder, i);
	return NULL;
}

/* After an exec, the mappings may not have been read again yet. */
static bool maps_driver(const struct target_process *process)
{
	vec_for_each(mapping, &process->mappings)
		if (mapping->loaded && cuda_users_inspect(NULL, mapping->file))
			return true;
	return false;
}

static void look_at(struct cuda_users *users, struct candidate *candidate,
		    const struct target_process *process)
{
	struct cupti_search search;

	if (candidate->reported || !process || !maps_driver(process) || !uses_cuda(process->pid))
		return;
	candidate->reported = users->found_any = true;
	cupti_plan_search(process, users->options->cupti, &search);
	users->found(users->context, process->pid, &search);
}

static void look_again(void *context, uint64_t now)
{
	struct cuda_users *users = context;

	vec_for_each(candidate, &users->candidates) {
		if (candidate->reported || now < candidate->next_look)
			continue;
		candidate->next_look = now + MIN((now - candidate->since) / 8, SLOWEST_LOOK);
		look_at(users, candidate, find_process(users, candidate->pid));
	}
}

static struct candidate *find_candidate(struct cuda_users *users, pid_t pid)
{
	vec_for_each(candidate, &users->candidates)
		if (candidate->pid == pid)
			return candidate;
	return NULL;
}

struct cuda_users *cuda_users_new(struct recorder *recorder, const struct record_options *options,
				  enum source_id source, cuda_user_found *found, void *context)
{
	struct cuda_users *users = xcalloc(1, sizeof(*users));

	*users = (struct cuda_users){ recorder, options, source, found, context };
	recorder_every(recorder, FASTEST_LOOK, look_again, users);
	return users;
}

void cuda_users_free(struct cuda_users *users)
{
	if (users)
		vec_free(&users->candidates);
	free(users);
}

void *cuda_users_inspect(void *unused, const struct mapped_file *file)
{
	return strncmp(file->name, "libcuda.so", strlen("libcuda.so")) ? NULL : (void *)file;
}

void cuda_users_attach(struct cuda_users *users, const struct target_process *process)
{
	if (!find_candidate(users, process->pid))
		vec_push(&users->candidates,
			 (struct candidate){ process->pid, .since = clock_now() });
	look_at(users, find_candidate(users, process->pid), process);
}

/* A file is not attached again after an exec, so the process stays a candidate. */
void cuda_users_forget(struct cuda_users *users, pid_t pid)
{
	struct candidate *candidate = find_candidate(users, pid);

	if (candidate && find_process(users, pid))
		*candidate = (struct candidate){ pid, .since = clock_now() };
	else if (candidate)
		*candidate = users->candidates.items[--users->candidates.count];
}

void cuda_users_stop(struct cuda_users *users)
{
	if (users->found_any)
		return;
	recorder_partial(users->recorder, users->source,
			 "no target was seen to use CUDA; choose one that nvidia-smi lists, "
			 "or use --gpu-processes");
	recorder_unavailable(users->recorder, users->source, "");
}
