#include "target/launch.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <limits.h>
#include <pwd.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/invoker.h"
#include "base/io.h"

#define DEFAULT_PATH "/usr/local/bin:/usr/bin:/bin"

struct launch {
	char **command;
	char *program;
	struct inherited inherited;
	VEC(char *) environment; /* ends with NULL */
	bool change_user;
	uid_t uid;
	gid_t gid;
	VEC(gid_t) groups;
	pid_t pid;
	int channel; /* to the waiting process, or -1 */
};

static cpu_set_t given_cpus;
static bool has_left_cpus;

void launch_leave_cpus_to_command(void)
{
	cpu_set_t all;

	memset(&all, 0xff, sizeof(all));
	has_left_cpus = sched_getaffinity(0, sizeof(given_cpus), &given_cpus) == 0 &&
			sched_setaffinity(0, sizeof(all), &all) == 0;
}

static bool is_program(const char *path)
{
	struct stat status;

	return stat(path, &status) == 0 && S_ISREG(status.st_mode) && status.st_mode & 0111;
}

static char *find_program(const char *name)
{
	if (strchr(name, '/'))
		return is_program(name) ? xstrdup(name) : NULL;

	char *folders = xstrdup(getenv("PATH") ?: DEFAULT_PATH), *rest = folders, *found = NULL;

	for (char *folder; !found && (folder = strsep(&rest, ":"));) {
		found = xasprintf("%s/%s", *folder ? folder : ".", name);
		if (!is_program(found)) {
			free(found);
			found = NULL;
		}
	}
	free(folders);
	return found;
}

static int refuse_program(const char *name, struct error *error)
{
	if (strchr(name, '/') && access(name, F_OK) == 0)
		return error_set(error, EACCES,
				 "'%s' is not an executable file; give a program, or chmod +x it",
				 name);
	if (strchr(name, '/'))
		return error_set(error, ENOENT, "'%s' does not exist; check the path", name);
	if (is_program(name))
		return error_set(error, ENOENT, "'%s' is not in PATH; write ./%s", name, name);
	return error_set(error, ENOENT, "'%s' is not in PATH%s; give its full path", name,
			 getenv("SUDO_UID") ? ", which sudo resets" : "");
}

/* Takes `variable`, which is NAME=VALUE. */
static void set_variable(struct launch *launch, char *variable)
{
	size_t name_length = strcspn(variable, "=") + 1;

	vec_for_each(old, &launch->environment) {
		if (!*old || strncmp(*old, variable, name_length) == 0) {
			bool last = !*old;

			free(*old);
			*old = variable;
			if (last)
				vec_push(&launch->environment, NULL);
			return;
		}
	}
}

void launch_set_variable(struct launch *launch, const char *variable)
{
	set_variable(launch, xstrdup(variable));
}

/* Looked up before the fork, because in the child of a threaded process that could deadlock. */
static void find_user(struct launch *launch)
{
	launch->change_user = invoker_find(&launch->uid, &launch->gid);

	const struct passwd *user = launch->change_user ? getpwuid(launch->uid) : NULL;
	int count = NGROUPS_MAX;

	if (!user)
		return;
	set_variable(launch, xasprintf("HOME=%s", user->pw_dir));
	set_variable(launch, xasprintf("USER=%s", user->pw_name));
	set_variable(launch, xasprintf("LOGNAME=%s", user->pw_name));
	vec_reserve(&launch->groups, count);
	if (getgrouplist(user->pw_name, launch->gid, launch->groups.items, &count) >= 0)
		launch->groups.count = count;
}

int launch_new(char **command, const struct inherited *inherited, struct launch **result,
	       struct error *error)
{
	char *program = find_program(command[0]);

	if (!program)
		return refuse_program(command[0], error);

	struct launch *launch = xcalloc(1, sizeof(*launch));

	*launch = (struct launch){ command, program, *inherited, .channel = -1 };
	for (char **variable = environ; *variable; variable++)
		vec_push(&launch->environment, xstrdup(*variable));
	vec_push(&launch->environment, NULL);
	find_user(launch);
	*result = launch;
	return 0;
}

static bool become_user(const struct launch *launch)
{
	return !launch->change_user ||
	       (setgroups(launch->groups.count, launch->groups.items) == 0 &&
		setgid(launch->gid) == 0 && setuid(launch->uid) == 0);
}

static void expect(mapping_list *files, struct mapped_file *file)
{
	vec_for_each(known, files)
		if (known->file == file)
			return;
	if (file)
		vec_push(files, (struct mapping){ .file = file });
}

/* The loader's own listing, which runs none of the program. Its lines end "PATH (0x...)". */
static void expect_libraries(struct launch *launch, char *loader, char *program,
			     struct file_cache *cache, mapping_list *files)
{
	char *arguments[] = { loader, "--list", program, NULL }, *line = NULL;
	size_t capacity = 0;
	int ends[2];

	if (pipe2(ends, O_CLOEXEC) != 0)
		return;

	pid_t pid = fork();

	if (pid == 0) {
		if (dup2(ends[1], STDOUT_FILENO) >= 0 && dup2(ends[1], STDERR_FILENO) >= 0 &&
		    become_user(launch))
			execve(loader, arguments, launch->environment.items);
		_exit(1);
	}
	close(ends[1]);

	FILE *listing = fdopen(ends[0], "r");

	while (listing && getline(&line, &capacity, listing) > 0) {
		char *arrow = strstr(line, " => "), *end = strstr(line, " (0x");

		if (!end || arrow > end)
			continue;
		*end = '\0';
		expect(files,
		       file_cache_open(cache, arrow ? arrow + 4 : line + strspn(line, "\t ")));
	}
	free(line);
	if (listing)
		fclose(listing);
	if (pid > 0)
		waitpid(pid, NULL, 0);
}

/* What a script's first line names, looking through `env`. NULL for anything else. */
static char *find_interpreter(const char *script)
{
	char text[256], *rest;

	if (io_read_text(text, sizeof(text), "%s", script) < 2 || strncmp(text, "#!", 2) != 0)
		return NULL;
	text[strcspn(text, "\n")] = '\0';

	char *word = strtok_r(text + 2, " \t", &rest);

	if (word && strcmp(basename(word), "env") == 0)
		do
			word = strtok_r(NULL, " \t", &rest);
		while (word && (word[0] == '-' || strchr(word, '=')));
	return word ? find_program(word) : NULL;
}

void launch_expected_files(struct launch *launch, struct file_cache *cache, mapping_list *files)
{
	char *interpreter = find_interpreter(launch->program);
	struct mapped_file *program = file_cache_open(cache, interpreter ?: launch->program);
	char *loader = program ? elf_file_interpreter(program->elf) : NULL;

	expect(files, program);
	if (loader && strncmp(basename(loader), "ld", 2) == 0) {
		expect(files, file_cache_open(cache, loader));
		expect_libraries(launch, loader, program->path, cache, files);
	}
	free(loader);
	free(interpreter);
}

static _Noreturn void wait_and_run(const struct launch *launch, int channel, bool stdout_is_taken)
{
	char go;

	if (has_left_cpus)
		sched_setaffinity(0, sizeof(given_cpus), &given_cpus);
	if (become_user(launch) && setrlimit(RLIMIT_NOFILE, &launch->inherited.open_files) == 0 &&
	    (!stdout_is_taken || dup2(STDERR_FILENO, STDOUT_FILENO) >= 0) &&
	    sigprocmask(SIG_SETMASK, &launch->inherited.blocked_signals, NULL) == 0 &&
	    read(channel, &go, 1) == 1)
		execvpe(launch->program, launch->command, launch->environment.items);

	int failure = errno;

	send(channel, &failure, sizeof(failure), MSG_NOSIGNAL);
	_exit(127);
}

pid_t launch_fork(struct launch *launch, bool stdout_is_taken, struct error *error)
{
	int ends[2] = { -1, -1 };

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0 ||
	    (launch->pid = fork()) < 0)
		return error_set(error, errno,
				 "cannot start a process: %s; check the limits with ulimit -a",
				 strerror(errno));
	if (launch->pid == 0) {
		close(ends[0]);
		wait_and_run(launch, ends[1], stdout_is_taken);
	}
	close(ends[1]);
	launch->channel = ends[0];
	return launch->pid;
}

int launch_release(struct launch *launch, struct error *error)
{
	int failure;

	send(launch->channel, "", 1, MSG_NOSIGNAL);
	if (read(launch->channel, &failure, sizeof(failure)) == sizeof(failure))
		return error_set(
			error, failure, "cannot run '%s'%s: %s; check that it runs without ebprof",
			launch->program, launch->change_user ? " as the user who ran sudo" : "",
			strerror(failure));
	close(launch->channel);
	launch->channel = -1;
	return 0;
}

pid_t launch_at_once(char **command, const struct inherited *inherited, bool stdout_is_taken,
		     struct error *error)
{
	struct launch *launch = NULL;
	int failure = launch_new(command, inherited, &launch, error);

	if (!launch)
		return failure;

	pid_t pid = launch_fork(launch, stdout_is_taken, error);

	failure = pid > 0 ? launch_release(launch, error) : pid;
	launch_free(launch);
	return failure ?: pid;
}

void launch_free(struct launch *launch)
{
	if (!launch)
		return;
	if (launch->channel >= 0) {
		close(launch->channel);
		waitpid(launch->pid, NULL, 0);
	}
	vec_for_each(variable, &launch->environment)
		free(*variable);
	vec_free(&launch->environment);
	vec_free(&launch->groups);
	free(launch->program);
	free(launch);
}
