/*
 * Runs the `work` of this program, if it was linked with one, and of the libraries that it loads.
 * It prints "ready", then obeys one command a line. With arguments, it obeys those and exits.
 */
#include <dlfcn.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define SYSCALL_URETPROBE 335

__attribute__((weak)) long work(void);

static void *libraries[8];
static int library_count;

static long run_work(void)
{
	long result = work ? work() : 0;

	for (int i = 0; i < library_count; i++)
		result = ((long (*)(void))dlsym(libraries[i], "work"))();
	return result;
}

static long time_work(long count)
{
	struct timespec start, end;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &start);
	while (count--)
		run_work();
	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &end);
	return (end.tv_sec - start.tv_sec) * 1000000000L + end.tv_nsec - start.tv_nsec;
}

/* Answers with the address of the library's `work`. */
static long load(Lmid_t namespace, const char *path)
{
	void *library = dlmopen(namespace, path, RTLD_NOW);

	if (!library)
		abort();
	libraries[library_count++] = library;
	return (long)dlsym(library, "work");
}

static long forbid_return_probes(void)
{
	struct sock_filter rules[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYSCALL_URETPROBE, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	struct sock_fprog filter = { sizeof(rules) / sizeof(rules[0]), rules };

	return prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter);
}

/* The child takes over the commands, and answers this one with its pid. */
static long hand_to_child(void)
{
	int status;

	if (!fork())
		return getpid();
	wait(&status);
	exit(status != 0);
}

static long obey(const char *line)
{
	char command[32] = "", word[4096] = "";

	sscanf(line, "%31s %4095s", command, word);
	if (!strcmp(command, "work"))
		return run_work();
	if (!strcmp(command, "time"))
		return time_work(atol(word));
	if (!strcmp(command, "load"))
		return load(LM_ID_BASE, word);
	if (!strcmp(command, "isolate"))
		return load(LM_ID_NEWLM, word);
	if (!strcmp(command, "unload"))
		return dlclose(libraries[--library_count]);
	if (!strcmp(command, "confine"))
		return forbid_return_probes();
	if (!strcmp(command, "fork"))
		return hand_to_child();
	abort();
}

int main(int count, char **words)
{
	char line[4200];

	setvbuf(stdout, NULL, _IOLBF, 0);
	puts("ready");
	for (int i = 1; i < count; i++)
		printf("%ld\n", obey(words[i]));
	while (count == 1 && fgets(line, sizeof(line), stdin))
		printf("%ld\n", obey(line));
	return 0;
}
