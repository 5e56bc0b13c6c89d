#include "serve/sandbox.h"

#include <dirent.h>
#include <errno.h>
#include <grp.h>
#include <linux/capability.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/memory.h"

#define NOBODY 65534

static int close_others(int first, int second)
{
	DIR *open_ones = opendir("/proc/self/fd");

	if (!open_ones)
		return -1;
	for (struct dirent *entry; (entry = readdir(open_ones));) {
		int fd = (int)strtol(entry->d_name, NULL, 10);

		if (fd > STDERR_FILENO && fd != first && fd != second && fd != dirfd(open_ones))
			close(fd);
	}
	/* So that no connection gets their numbers. */
	dup2(STDERR_FILENO, STDIN_FILENO);
	dup2(STDERR_FILENO, STDOUT_FILENO);
	return closedir(open_ones);
}

/* Nothing can be created in a folder that has been removed. */
static bool leave_files(void)
{
	const char *const places[] = { getenv("TMPDIR") ?: "/var/tmp", "/tmp", "/dev/shm" };

	for (size_t i = 0; i < ARRAY_SIZE(places); i++) {
		char name[] = "../ebprof-XXXXXX";

		if (chdir(places[i]) != 0 || !mkdtemp(name + 3))
			continue;
		if (chdir(name + 3) == 0)
			return rmdir(name) == 0 && chroot(".") == 0;
		rmdir(name + 3);
	}
	return false;
}

static bool leave_root(void)
{
	for (int capability = 0; prctl(PR_CAPBSET_DROP, capability, 0, 0, 0) == 0;)
		capability++;

	bool left_groups = setgroups(0, NULL) == 0;

	left_groups &= setresgid(NOBODY, NOBODY, NOBODY) == 0;
	return setresuid(NOBODY, NOBODY, NOBODY) == 0 ? left_groups : getuid() && geteuid();
}

static int drop_capabilities(void)
{
	struct __user_cap_header_struct header = { _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = { 0 };

	return (int)syscall(SYS_capset, &header, none);
}

int sandbox_enter(int first, int second, struct sandbox *sandbox, struct error *error)
{
	int failed = close_others(first, second);

	setsid();
	sandbox->has_no_files = leave_files();
	sandbox->has_no_root = leave_root();
	/* Root's variables may hold secrets. */
	for (char **variable = environ; *variable; variable++)
		memset(*variable, 0, strlen(*variable));
	setrlimit(RLIMIT_NPROC, &(struct rlimit){ 0 });
	setrlimit(RLIMIT_FSIZE, &(struct rlimit){ 0 });
	if (failed || drop_capabilities() || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
	    prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) || prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0))
		return error_set(error, errno,
				 "the network process cannot give up its privileges: %s; allow "
				 "ebprof capset and prctl",
				 strerror(errno));
	sandbox->has_filter = sandbox_filter_calls();
	if (sandbox->has_filter || (sandbox->has_no_files && sandbox->has_no_root))
		return 0;
	return error_set(error, EPERM,
			 "the network process cannot be confined; allow seccomp filters, or give "
			 "ebprof CAP_SETUID, CAP_SETGID and CAP_SYS_CHROOT");
}
