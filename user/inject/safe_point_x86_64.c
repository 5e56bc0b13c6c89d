/*
 * It lists what is safe, because a stripped libc has no names for what is not: the program's own
 * code, or a plain wait, with nothing of libc or the loader further out but the thread's start.
 */
#include "inject/safe_point.h"

#include <linux/futex.h>
#include <linux/rseq.h>
#include <sys/syscall.h>

#include "inject/threads.h"
#include "inject/tracer.h"

/* What a lock of glibc's holds while it is waited for. */
#define LOCK_CONTENDED 2
/* More than glibc's syscall(), whose next function makes no futex call. */
#define SYSCALL_FUNCTION_SIZE 64
/* start_thread and clone, or __libc_start_main and its helper. exit() would add to them. */
#define STARTING_FRAMES 2

enum activity {
	WORKING,
	WAITING,     /* in a way that no allocator does */
	SLEEPING,    /* as another allocator's lock may, but none of glibc's */
	MAY_BE_LOCK, /* glibc's own */
};

static enum activity futex_activity(const struct program *program, const struct frame *top,
				    const struct user_regs_struct *registers)
{
	if ((registers->rsi & FUTEX_CMD_MASK) == FUTEX_WAIT_BITSET)
		return WAITING;
	if (!program_is_libc(program, top->mapping) ||
	    registers->rip - program->syscall_function < SYSCALL_FUNCTION_SIZE)
		return SLEEPING;
	/* Before 2.34, conditions and semaphores wait in this way too. */
	if (top->mapping->file == program->libpthread.file &&
	    (uint32_t)registers->rdx != LOCK_CONTENDED &&
	    top[1].mapping->file != program->libc.file)
		return SLEEPING;
	return MAY_BE_LOCK;
}

static enum activity activity_of(const struct program *program, const frame_list *frames,
				 const struct user_regs_struct *registers)
{
	long call = (long)registers->orig_rax, result = -(long)registers->rax;

	if (result != ERESTARTSYS && result != ERESTARTNOHAND && result != ERESTART_RESTARTBLOCK)
		return WORKING;
	if (call == SYS_futex)
		return futex_activity(program, frames->items, registers);
	if (call == SYS_nanosleep || call == SYS_clock_nanosleep || call == SYS_restart_syscall)
		return SLEEPING;
	return call_awaits_event(call) ? WAITING : WORKING;
}

/* The kernel would not abort the sequence, since it would find the thread in the stub. */
static bool is_in_restartable_sequence(const struct program *program, pid_t tid, uint64_t ip)
{
	uint64_t area = tracer_rseq_area(tid), address;
	struct rseq_cs sequence;

	return area &&
	       program_peek(program, area + offsetof(struct rseq, rseq_cs), &address,
			    sizeof(address)) &&
	       address && program_peek(program, address, &sequence, sizeof(sequence)) &&
	       ip - sequence.start_ip < sequence.post_commit_offset;
}

static const char *judge_files(const struct program *program, const frame_list *frames,
			       enum activity activity)
{
	vec_for_each(frame, frames) {
		bool in_main_program = frame->mapping->file == program->files.items[0].file;

		if (frame->mapping->file == program->loader.file)
			return "is inside the loader";
		if (program_is_libc(program, frame->mapping) ||
		    !program_studied(program, frame->mapping)->has_malloc)
			continue;
		/* Nothing tells the allocator's code from the rest of a program. */
		if (!in_main_program || activity != WAITING)
			return "may be inside the program's own malloc";
	}
	return NULL;
}

static const char *judge_libc(const struct program *program, const frame_list *frames,
			      enum activity activity)
{
	const struct frame *inner = frames->items, *end = inner + frames->count;
	bool is_main = !program_is_libc(program, end[-1].mapping);
	const struct frame *start = end -= is_main; /* _start is in the program */

	while (start > inner && program_is_libc(program, start[-1].mapping))
		start--;
	/* Such as a fiber's, or that of a bare clone, which shares another thread's variables. */
	if (end - start < (is_main ? 1 : STARTING_FRAMES))
		return "runs on a stack that glibc did not start";
	if (program_is_libc(program, inner->mapping) &&
	    (activity == WORKING || activity == MAY_BE_LOCK))
		return "is inside malloc, fork or another part of libc";
	while (inner < start && program_is_libc(program, inner->mapping))
		inner++;
	/* The thread's function ended with a jump to the wait. */
	if (inner == start)
		return NULL;
	while (inner < start && !program_is_libc(program, inner->mapping))
		inner++;
	if (inner < start || end - start > STARTING_FRAMES)
		return "is in a callback from libc, which may hold a lock";
	return NULL;
}

struct objection safe_point_judge(const struct program *program, pid_t tid,
				  const struct user_regs_struct *registers)
{
	frame_list frames = { 0 };
	struct objection objection = {
		"has a stack that cannot be followed; ebprof needs a thread whose code has frame "
		"information, which Go's and a JIT compiler's lack",
		unwind(program, registers, &frames)
	};

	if (objection.stack == STACK_IN_HANDLER)
		objection.reason = "is in a signal handler";
	if (objection.stack == STACK_WHOLE && frames.count > 1) {
		enum activity activity = activity_of(program, &frames, registers);

		objection.reason = judge_files(program, &frames, activity)
					   ?: judge_libc(program, &frames, activity);
	}
	if (!objection.reason && is_in_restartable_sequence(program, tid, registers->rip))
		objection.reason = "is in a restartable sequence";
	vec_free(&frames);
	return objection;
}

void safe_point_prepare(struct program *program, const struct user_regs_struct *registers)
{
	frame_list frames = { 0 };

	while (unwind(program, registers, &frames) == STACK_UNREAD_FILE)
		program_study(program, frames.items[frames.count - 1].mapping);
	vec_free(&frames);
}
