#include "inject/loading.h"

#include <errno.h>
#include <sched.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/user.h>
#include <unistd.h>
#include <xxhash.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/units.h"
#include "inject/placement.h"
#include "inject/tracer.h"

#define CANCEL_CHECK_NS (10 * NS_PER_MS)
#define FINISHED 1

struct loading {
	const struct injection *injection;
	const struct library *library;
	const struct program *program;
	struct injected *injected;
	struct error *error;
	pid_t tid;
	long descriptor; /* of the image, while it waits for the loader; else -1 */
};

int library_describe(const struct injection *injection, struct library *library,
		     struct error *error)
{
	int fd = memfd_create("image", MFD_CLOEXEC);
	int failure = fd < 0 ? -errno : io_write(fd, injection->image, injection->image_size);
	struct elf_file *file = failure ? NULL : elf_file_open(fd);

	/* Nothing can be under /dev/null, so the name is never that of another library. */
	*library = (struct library){ .entry = file ? elf_file_find_export(file, injection->function)
						   : 0 };
	snprintf(library->path, sizeof(library->path), "/dev/null/%.80s-%016llx", injection->name,
		 (unsigned long long)XXH3_64bits(injection->image, injection->image_size));
	elf_file_close(file);
	if (fd >= 0)
		close(fd);
	if (failure)
		return error_set(error, failure, "cannot read the agent: %s; check ulimit -a",
				 strerror(-failure));
	if (!library->entry)
		return error_set(error, ENOEXEC, "the agent lacks %s; build ebprof again",
				 injection->function);
	return 0;
}

static int set_result(const struct loading *loading, uint64_t value)
{
	return ptrace(PTRACE_POKEUSER, loading->tid, offsetof(struct user_regs_struct, rax), value)
		       ? -ESRCH
		       : 0;
}

static int fill(const struct loading *loading, uint64_t address, const void *data, size_t size,
		uint64_t answer)
{
	return program_poke(loading->program, address, data, size) ? set_result(loading, answer)
								   : -ESRCH;
}

static int explain_errno(const struct loading *loading, int64_t value)
{
	int number = value < 0 && value > -4096 ? (int)-value : EINVAL;

	if (number == EBUSY)
		return error_set(loading->error, EBUSY,
				 "process %d is in the middle of a fork; record it again later",
				 loading->program->pid);
	return error_set(
		loading->error, EIO,
		"process %d cannot take in the agent: %s; check its limits on memory, open "
		"files and file size, and its seccomp filter",
		loading->program->pid, strerror(number));
}

static int explain_dlerror(const struct loading *loading, uint64_t address)
{
	char text[256] = "";

	io_read_at(loading->program->memory, text, sizeof(text) - 1, address);
	return error_set(loading->error, ELIBBAD,
			 "process %d cannot load the agent (%s); check its limits and its security "
			 "policy",
			 loading->program->pid, *text ? text : "its loader gave no reason");
}

static int answer(struct loading *loading, const struct user_regs_struct *registers)
{
	const struct injection *injection = loading->injection;
	uint64_t value = registers->r9;

	switch (registers->r8) {
	case ASK_NAME:
		loading->injected->reused = true;
		return fill(loading, value, loading->library->path, STUB_TEXT_SIZE,
			    injection->image_size);
	case ASK_IMAGE:
		loading->injected->reused = false;
		loading->descriptor = (int)registers->r13;
		return fill(loading, value, injection->image, injection->image_size, 1);
	case ASK_ENTRY:
		loading->descriptor = -1;
		return set_result(loading, loading->library->entry);
	case TELL_RESULT:
		loading->injected->result = value;
		return FINISHED;
	case TELL_DLERROR:
		return explain_dlerror(loading, value);
	default:
		return explain_errno(loading, (int64_t)value);
	}
}

/* So the library needs neither /proc nor a file system, and keeps a name of its own. */
static int hand_over_image(struct loading *loading, const struct user_regs_struct *registers)
{
	const char *wanted = loading->library->path;
	long call = (long)registers->orig_rax, descriptor = loading->descriptor;
	size_t size = strlen(wanted) + 1;
	char path[STUB_TEXT_SIZE];

	if (descriptor < 0 || (call != SYS_open && call != SYS_openat) ||
	    (long)registers->rax >= 0 ||
	    !program_peek(loading->program, call == SYS_open ? registers->rdi : registers->rsi,
			  path, size) ||
	    memcmp(path, wanted, size) != 0)
		return 0;
	loading->descriptor = -1;
	return set_result(loading, descriptor);
}

static int wait_for_stop(const struct loading *loading, uint64_t deadline, struct stop *stop)
{
	const bool *cancelled = loading->injection->cancelled;

	for (uint64_t now; (now = clock_now()) < deadline;) {
		int failure = tracer_wait(loading->tid, now + CANCEL_CHECK_NS, stop);

		if (failure != -ETIMEDOUT)
			return failure;
		if (cancelled && __atomic_load_n(cancelled, __ATOMIC_RELAXED))
			break;
	}
	return -ETIMEDOUT;
}

int loading_serve(const struct injection *injection, const struct library *library,
		  const struct program *program, pid_t tid, uint64_t stub,
		  struct injected *injected, struct error *error)
{
	struct loading loading = { injection, library, program, injected, error, tid, -1 };
	uint64_t deadline = clock_now() + injection->patience_ns + NS_PER_S;
	struct user_regs_struct registers;
	struct stop stop;
	int failure = wait_for_stop(&loading, deadline, &stop)
			      ?: tracer_request(PTRACE_SETOPTIONS, tid, TRACER_OPTIONS);

	/* It has the borrowed thread's, and would hand a real-time policy on to the agent. */
	if (!failure &&
	    (sched_getscheduler(tid) == SCHED_FIFO || sched_getscheduler(tid) == SCHED_RR))
		sched_setscheduler(tid, SCHED_OTHER, &(struct sched_param){ 0 });
	while (!failure) {
		failure = tracer_request(PTRACE_SYSCALL, tid, stop.signal)
				  ?: wait_for_stop(&loading, deadline, &stop)
					     ?: tracer_request(PTRACE_GETREGS, tid, (long)&registers);
		if (failure || stop.kind != STOP_SYSCALL || (long)registers.rax == -ENOSYS)
			continue;
		if (registers.rip == stub_label_at(stub, stub_ask_call))
			failure = answer(&loading, &registers);
		else
			failure = hand_over_image(&loading, &registers);
	}
	if (failure == -ETIMEDOUT)
		return error_set(
			error, ETIMEDOUT,
			"the loader of process %d stayed busy; record it again once it has "
			"loaded its libraries",
			program->pid);
	if (failure == -EINTR)
		return error_set(error, EBUSY, "process %d is stopped; continue it with kill -CONT",
				 program->pid);
	return failure == FINISHED ? 0 : failure;
}
