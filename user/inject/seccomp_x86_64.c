#include "inject/seccomp.h"

#include <errno.h>
#include <linux/audit.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/ptrace.h>

#include "inject/filter.h"
#include "inject/tracer.h"

#define THREAD_FLAGS                                                                        \
	(CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD | CLONE_SYSVSEM | \
	 CLONE_SETTLS | CLONE_PARENT_SETTID | CLONE_CHILD_CLEARTID)
#define NUMBER_AND_ARCHITECTURE 3
#define FIRST_ARGUMENT_WORD 4

struct filter {
	struct sock_filter *code;
	size_t length;
};

typedef VEC(struct filter) filter_list;

/* The stub's, and those that pthread_create, malloc, dlopen and a thread's end make in any glibc.
 */
static const struct system_call own_calls[] = {
	{ SYSTEM_CALL(mmap), .needed = true, WITH_ARGUMENT(2, PROT_READ | PROT_EXEC) },
	{ SYSTEM_CALL(mmap), .needed = true, WITH_ARGUMENT(2, PROT_READ | PROT_WRITE) },
	{ SYSTEM_CALL(mmap), .needed = true, WITH_ARGUMENT(2, PROT_READ) },
	{ SYSTEM_CALL(mmap), .needed = true, WITH_ARGUMENT(2, PROT_NONE) },
	{ SYSTEM_CALL(mprotect), .needed = true, WITH_ARGUMENT(2, PROT_READ | PROT_WRITE) },
	{ SYSTEM_CALL(mprotect), .needed = true, WITH_ARGUMENT(2, PROT_READ) },
	{ SYSTEM_CALL(mprotect), .needed = true, WITH_ARGUMENT(2, PROT_NONE) },
	{ SYSTEM_CALL(munmap), .needed = true },
	{ SYSTEM_CALL(rt_sigprocmask), .needed = true },
	{ SYSTEM_CALL(futex), .needed = true },
	{ SYSTEM_CALL(exit), .needed = true },
	{ SYSTEM_CALL(clone), .needed = true, WITH_ARGUMENT(0, THREAD_FLAGS) },
	{ SYSTEM_CALL(memfd_create), .needed = true },
	{ SYSTEM_CALL(pwrite64), .needed = true },
	{ SYSTEM_CALL(fstat), .needed = true },
	{ SYSTEM_CALL(read), .needed = true },
	{ SYSTEM_CALL(close), .needed = true },
	{ SYSTEM_CALL(openat) },
	{ SYSTEM_CALL(pread64) },
	{ SYSTEM_CALL(newfstatat) },
	{ SYSTEM_CALL(brk) },
	{ SYSTEM_CALL(madvise) },
	{ SYSTEM_CALL(getrandom) },
	{ SYSTEM_CALL(sched_getaffinity) },
	{ SYSTEM_CALL(set_robust_list) },
	{ SYSTEM_CALL(rt_sigaction) },
	{ SYSTEM_CALL(rt_sigreturn) },
};

static const struct system_call calls_since_2_34[] = { { SYSTEM_CALL(clone3) } };
static const struct system_call calls_before_2_34[] = {
	{ SYSTEM_CALL(open) },
	{ SYSTEM_CALL(stat) },
	{ SYSTEM_CALL(lseek) },
	{ SYSTEM_CALL(access) },
};
/* If its creator has an area, glibc aborts when a thread cannot register one. */
static const struct system_call rseq_call = { SYSTEM_CALL(rseq), .needed = true };
static const struct system_call restart_call = { SYSTEM_CALL(restart_syscall), .needed = true };

static int read_filters(pid_t tid, filter_list *filters)
{
	for (;;) {
		long length = ptrace(PTRACE_SECCOMP_GET_FILTER, tid, filters->count, NULL);

		if (length <= 0)
			return errno == ENOENT && filters->count ? 0 : -errno;

		/* Counted from the oldest, so it is the same filter even if one is added now. */
		struct filter filter = { xcalloc(BPF_MAXINSNS, sizeof(*filter.code)), length };

		vec_push(filters, filter);
		if (ptrace(PTRACE_SECCOMP_GET_FILTER, tid, filters->count - 1, filter.code) < 0)
			return -errno;
	}
}

/* What the filters would do, as it comes before the call's name, or NULL if that is harmless. */
static const char *find_harm(const filter_list *filters, const struct system_call *call)
{
	struct seccomp_data data = { call->number, AUDIT_ARCH_X86_64 };
	uint16_t known = NUMBER_AND_ARCHITECTURE;
	unsigned any = 0, all = FILTER_ALLOWS;

	if (call->has_argument) {
		data.args[call->argument] = call->value;
		known |= 3 << (FIRST_ARGUMENT_WORD + 2 * call->argument);
	}
	vec_for_each(filter, filters) {
		unsigned answers = filter_answers(filter->code, filter->length, &data, known);

		any |= answers;
		all &= answers;
	}
	if (any & FILTER_KILLS)
		return "would kill it for";
	if (any & FILTER_DEFERS)
		return "asks a supervisor about";
	return call->needed && !all ? "denies" : NULL;
}

/* The first harm that was found, and all the calls that meet it. */
struct finding {
	const char *harm;
	char names[768];
	const char *last;
};

static void check_calls(const filter_list *filters, const struct system_call *calls, size_t count,
			struct finding *finding)
{
	for (const struct system_call *call = calls; call < calls + count; call++) {
		const char *harm = find_harm(filters, call);
		size_t used = strlen(finding->names);

		finding->harm = finding->harm ?: harm;
		if (!harm || harm != finding->harm || !strcmp(call->name, finding->last))
			continue;
		snprintf(finding->names + used, sizeof(finding->names) - used, "%s%s",
			 used ? ", " : "", call->name);
		finding->last = call->name;
	}
}

int seccomp_check(const struct injection *injection, const struct program *program, pid_t tid,
		  bool *may_restart, struct error *error)
{
	bool is_old = program->is_before_2_34;
	const struct {
		const struct system_call *calls;
		size_t count;
	} lists[] = {
		{ &restart_call, 1 },
		{ own_calls, ARRAY_SIZE(own_calls) },
		{ calls_since_2_34, is_old ? 0 : ARRAY_SIZE(calls_since_2_34) },
		{ calls_before_2_34, is_old ? ARRAY_SIZE(calls_before_2_34) : 0 },
		{ &rseq_call, tracer_rseq_area(tid) != 0 },
		{ injection->calls, injection->call_count },
	};
	filter_list filters = { 0 };
	struct finding finding = { .last = "" };
	int failure = read_filters(tid, &filters);

	*may_restart = failure || !find_harm(&filters, &restart_call);
	if (failure == -ESRCH)
		failure = -EAGAIN;
	else if (failure)
		failure =
			error_set(error, EACCES,
				  "cannot read the seccomp filter of process %d: %s; ebprof needs "
				  "CAP_SYS_ADMIN and a kernel with CONFIG_CHECKPOINT_RESTORE",
				  program->pid, strerror(-failure));
	for (size_t i = 0; i < ARRAY_SIZE(lists) && !failure; i++)
		check_calls(&filters, lists[i].calls, lists[i].count, &finding);
	if (finding.harm)
		failure = error_set(error, EACCES,
				    "the seccomp filter of process %d %s %s; allow that, since the "
				    "agent needs it",
				    program->pid, finding.harm, finding.names);
	vec_for_each(filter, &filters)
		free(filter->code);
	vec_free(&filters);
	return failure;
}
