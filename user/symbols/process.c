#include "symbols/process.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/units.h"
#include "symbols/untrusted_path.h"
#include "target/process.h"

#define NS_PER_TICK (10 * NS_PER_MS)
/* Some file systems keep only whole seconds. */
#define TIME_SLACK (2 * NS_PER_S)

/* Takes `fd`, which may be an error. */
static struct held_folder *hold_folder(struct held_processes *held, int fd)
{
	struct held_folder *folder = NULL;
	struct statx status;

	if (fd < 0)
		return NULL;
	if (statx(fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_INO | STATX_MNT_ID, &status)) {
		close(fd);
		return NULL;
	}

	struct held_folder new = { fd, 1, status.stx_mnt_id,
				   (uint64_t)status.stx_dev_major << 32 | status.stx_dev_minor,
				   status.stx_ino };

	vec_for_each(each, &held->folders) {
		struct held_folder *old = *each;

		if (!old->users) {
			folder = old;
		} else if (old->mount == new.mount && old->device == new.device &&
			   old->inode == new.inode) {
			close(fd);
			old->users++;
			return old;
		}
	}
	if (!folder) {
		folder = xcalloc(1, sizeof(*folder));
		vec_push(&held->folders, folder);
	}
	*folder = new;
	return folder;
}

static void release_folder(struct held_folder **folder)
{
	if (*folder && !--(*folder)->users) {
		close((*folder)->fd);
		(*folder)->fd = -1;
	}
	*folder = NULL;
}

struct symbol_process *held_processes_add(struct held_processes *held, pid_t pid)
{
	struct task_status status;
	struct identity identity;
	char path[32];

	if (!identity_read(pid, &identity) || task_read_status(pid, &status) != 0) {
		identity_free(&identity);
		return NULL;
	}

	struct symbol_process *process = xcalloc(1, sizeof(*process));

	*process = (struct symbol_process){ .pid = pid,
					    .inner_pid = status.inner_tid,
					    .identity = identity,
					    .born_ticks = status.born_ticks,
					    .perf_map = -1 };
	snprintf(path, sizeof(path), "/proc/%d/root", process_live_thread(pid));
	process->root = hold_folder(held, open(path, O_PATH | O_DIRECTORY | O_CLOEXEC));
	/* A mount cannot be reached from its parent once their namespace has gone. */
	if (process->root)
		process->tmp =
			hold_folder(held, untrusted_locate(process->root->fd, "/tmp", O_DIRECTORY));
	vec_push(&held->processes, process);
	return process;
}

void held_processes_free(struct held_processes *held)
{
	vec_for_each(each, &held->processes) {
		release_folder(&(*each)->root);
		release_folder(&(*each)->tmp);
		if ((*each)->perf_map >= 0)
			close((*each)->perf_map);
		identity_free(&(*each)->identity);
		free(*each);
	}
	vec_for_each(folder, &held->folders)
		free(*folder);
	vec_free(&held->processes);
	vec_free(&held->folders);
}

const char *held_process_path(const struct symbol_process *process, const char *path)
{
	char link[32], root[PATH_MAX];

	if (!process || !process->root)
		return path;
	snprintf(link, sizeof(link), "/proc/self/fd/%d", process->root->fd);

	ssize_t length = readlink(link, root, sizeof(root));

	return length > 1 && strncmp(path, root, length) == 0 && path[length] == '/' ? path + length
										     : path;
}

/* It may have given up root since it was first seen. */
static bool has_become(const struct symbol_process *process, uid_t user)
{
	struct task_status status;
	struct identity now;
	bool is_user = identity_read(process->pid, &now) && now.user == user;

	identity_free(&now);
	return is_user && task_read_status(process->pid, &status) == 0 &&
	       status.born_ticks == process->born_ticks;
}

/* Root's files count if anyone may read them. */
static bool is_own(const struct symbol_process *process, const struct stat *file)
{
	return file->st_uid == process->identity.user ||
	       (file->st_uid == 0 && file->st_mode & S_IROTH) || has_become(process, file->st_uid);
}

static bool is_older(const struct stat *file, const struct symbol_process *process)
{
	struct clock_snapshot now = clock_take_snapshot();
	uint64_t age = now.boot_ns + clock_shift_of(getpid()) - process->born_ticks * NS_PER_TICK;

	return file->st_mtime < (time_t)((now.unix_ns - age - TIME_SLACK) / NS_PER_S);
}

static const char *refusal_of(const struct symbol_process *process, int located)
{
	struct stat file;

	if (!untrusted_is_ordinary(located, &file))
		return "is not an ordinary file";
	if (!is_own(process, &file))
		return "belongs to another user";
	if (file.st_nlink > 1)
		return "is a link to another file";
	return is_older(&file, process) ? "is older than the process" : NULL;
}

static void open_perf_map(struct symbol_process *process)
{
	char name[32];

	snprintf(name, sizeof(name), "perf-%d.map", process->inner_pid);

	int located = untrusted_locate(process->tmp->fd, name, O_NOFOLLOW);

	if (located == -ENOENT)
		return;
	if (located >= 0) {
		process->refusal = refusal_of(process, located);
		if (!process->refusal)
			process->perf_map = untrusted_reopen(located);
		close(located);
	}
	if (process->perf_map < 0 && !process->refusal)
		process->refusal = "cannot be opened";
}

void symbolizer_process_ended(struct symbol_process *process)
{
	if (!process || !process->tmp)
		return;
	open_perf_map(process);
	release_folder(&process->tmp);
}
