#include "inject/hold.h"

#include <errno.h>
#include <linux/perf_event.h>
#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/units.h"
#include "target/process.h"

#define SYSCALL_SIZE 2
#define STOP_LIMIT_NS (200 * NS_PER_MS)
#define STUB_LIMIT_NS (2 * NS_PER_S)

static int get_registers(const struct hold *hold, struct user_regs_struct *registers)
{
	return tracer_request(PTRACE_GETREGS, hold->tid, (long)registers);
}

static int set_registers(const struct hold *hold, const struct user_regs_struct *registers)
{
	return tracer_request(PTRACE_SETREGS, hold->tid, (long)registers);
}

static int set_blocked(const struct hold *hold, uint64_t signals)
{
	return ptrace(PTRACE_SETSIGMASK, hold->tid, sizeof(signals), &signals) ? -ESRCH : 0;
}

static int stop_running(struct hold *hold, const struct candidate *thread)
{
	uint64_t deadline = clock_now() + STOP_LIMIT_NS;
	int failure = tracer_seize(hold->tid);

	if (failure)
		return failure;
	if (ioctl(thread->timer, PERF_EVENT_IOC_REFRESH, 1) != 0)
		return -EAGAIN;
	do {
		failure = tracer_wait(hold->tid, clock_now() + NS_PER_MS / 2, &hold->stop);
		hold->since = clock_now();
	} while (failure == -ETIMEDOUT && hold->since < deadline && thread_is_unchanged(thread));
	if (failure)
		ioctl(thread->timer, PERF_EVENT_IOC_DISABLE, 0);
	/* It would be ignored, whoever sent it. */
	if (!failure && hold->stop.signal == thread->idle_signal)
		hold->stop = (struct stop){ STOP_INTERRUPT };
	return failure;
}

static int stop_waiting(struct hold *hold, const struct candidate *thread)
{
	int failure = tracer_seize(hold->tid);

	if (failure)
		return failure;
	/* The last look, as late as can be. A signal may have stopped it since it was seized. */
	hold->since = clock_now();
	if (!thread_is_unchanged(thread))
		return tracer_wait(hold->tid, 0, &hold->stop);
	return tracer_request(PTRACE_INTERRUPT, hold->tid, 0)
		       ?: tracer_wait(hold->tid, hold->since + STOP_LIMIT_NS, &hold->stop);
}

/*
 * If the thread got into one of these just before it was stopped, it has waited for no time yet and
 * can simply start again. A signal's handler still makes it fail.
 */
static void undo_eintr(struct hold *hold)
{
	if ((long)hold->registers.rax != -EINTR ||
	    !call_may_be_repeated((long)hold->registers.orig_rax))
		return;
	hold->registers.rax = -ERESTARTNOHAND;
	set_registers(hold, &hold->registers);
}

int hold_take(struct hold *hold, const struct program *program, const struct candidate *thread)
{
	struct task_status status;

	*hold = (struct hold){ .program = program, .tid = thread->tid };

	int failure = thread->running ? stop_running(hold, thread) : stop_waiting(hold, thread);

	failure = failure ?: get_registers(hold, &hold->registers);
	if (failure)
		return failure == -EPERM ? failure : -EAGAIN;
	hold->stopped = true;
	undo_eintr(hold);
	if (task_read_status(hold->tid, &status) != 0 ||
	    ptrace(PTRACE_GETSIGMASK, hold->tid, sizeof(uint64_t), &hold->blocked_signals) != 0)
		return -EAGAIN;
	hold->blocked_in_call = status.blocked_signals;
	hold->filtered = status.seccomp_mode;
	return 0;
}

/* What the kernel would do to the registers on the way out, if no handler is to run. */
static struct user_regs_struct restarted(const struct hold *hold)
{
	struct user_regs_struct registers = hold->registers;
	long reason = (long)registers.orig_rax < 0 ? 0 : -(long)registers.rax;

	if (reason == ERESTARTSYS || reason == ERESTARTNOINTR || reason == ERESTARTNOHAND ||
	    reason == ERESTART_RESTARTBLOCK) {
		registers.rax =
			reason == ERESTART_RESTARTBLOCK ? SYS_restart_syscall : registers.orig_rax;
		registers.rip -= SYSCALL_SIZE;
	}
	registers.orig_rax = -1;
	return registers;
}

void hold_avoid_restart_call(struct hold *hold)
{
	if ((long)hold->registers.orig_rax < 0 ||
	    (long)hold->registers.rax != -ERESTART_RESTARTBLOCK)
		return;
	hold->registers.rax = -ERESTARTNOHAND;
	set_registers(hold, &hold->registers);
}

static uint64_t frame_address(const struct hold *hold)
{
	return hold->registers.rsp - STUB_RED_ZONE - sizeof(struct stub_frame);
}

static bool write_frame(const struct hold *hold)
{
	struct user_regs_struct registers = restarted(hold);
	struct stub_frame probe, frame = { .blocked_signals = hold->blocked_signals,
					   .flags = registers.eflags,
					   .ip = registers.rip };

	memcpy(frame.registers, &registers, sizeof(frame.registers));
	/* Unlike the write, this read fails on a guard page. */
	return process_read_memory(hold->tid, frame_address(hold), &probe, sizeof(probe)) == 0 &&
	       program_poke(hold->program, frame_address(hold), &frame, sizeof(frame));
}

/* From this one write on, the stub leads the thread back by itself. */
static int divert(struct hold *hold, uint64_t address, struct user_regs_struct registers)
{
	registers.rip = address;
	registers.rsp = frame_address(hold);
	registers.orig_rax = -1;

	int failure = set_registers(hold, &registers);

	if (failure)
		return failure;
	hold->diverted = true;
	return set_blocked(hold, STUB_BLOCKED_SIGNALS);
}

/* Runs the thread to the entry or the exit of the system call before `address`. */
static int run_to(struct hold *hold, uint64_t address, bool entry,
		  struct user_regs_struct *registers, pid_t *started)
{
	for (;;) {
		unsigned long child;
		int failure = tracer_step(hold->tid, hold->since + STUB_LIMIT_NS, &hold->stop)
				      ?: get_registers(hold, registers);

		if (failure) {
			hold->stopped = false;
			return failure;
		}
		if (hold->stop.kind == STOP_CLONE &&
		    tracer_request(PTRACE_GETEVENTMSG, hold->tid, (long)&child) == 0)
			*started = (pid_t)child;
		if (hold->stop.kind == STOP_SYSCALL && registers->rip == address &&
		    entry == ((long)registers->rax == -ENOSYS))
			return 0;
	}
}

/* Lets the stub restore the signal mask, and stops the thread where the kernel restarts calls. */
static int finish_stub(struct hold *hold, uint64_t base, struct user_regs_struct *registers,
		       pid_t *started)
{
	int failure = run_to(hold, stub_label_at(base, stub_resume_call), true, registers, started)
			      ?: tracer_request(PTRACE_INTERRUPT, hold->tid, 0)
					 ?: tracer_request(PTRACE_CONT, hold->tid, 0)
						    ?: tracer_wait(hold->tid,
								   clock_now() + STOP_LIMIT_NS,
								   &hold->stop);

	hold->stopped = !failure;
	return failure;
}

static int install_stub(struct hold *hold, struct placement *placement, struct error *error)
{
	struct user_regs_struct registers = hold->registers;
	pid_t unused;

	registers.rax = SYS_mmap;
	registers.rdi = 0;
	registers.rsi = 2UL * STUB_PAGE;
	registers.rdx = PROT_READ | PROT_EXEC;
	registers.r10 = MAP_PRIVATE | MAP_ANONYMOUS;
	registers.r8 = -1;
	registers.r9 = 0;

	int failure = placement_write_boot(hold->tid, placement->boot)
			      ?: divert(hold, placement->boot, registers)
					 ?: run_to(hold, stub_label_at(placement->boot, stub_boot_call),
						   false, &registers, &unused);
	long address = (long)registers.rax;

	if (failure)
		return -EAGAIN;
	if (address > 0 && placement_write_stub(hold->program, hold->tid, address) == 0) {
		placement->stub = address;
		return 0;
	}
	if (finish_stub(hold, placement->boot, &registers, &unused) != 0)
		return -EAGAIN;
	return error_set(error, ENOMEM,
			 "process %d cannot map code: %s; check its limits on memory and its "
			 "security policy",
			 hold->program->pid, strerror(address < 0 ? (int)-address : EACCES));
}

/* A collector that stops the world with a signal may have stopped the owner of malloc's lock. */
static void unblock_signals(struct hold *hold)
{
	tracer_request(PTRACE_INTERRUPT, hold->tid, 0);
	if (tracer_wait(hold->tid, clock_now() + STOP_LIMIT_NS, &hold->stop) == 0)
		set_blocked(hold, hold->blocked_signals);
}

int hold_start_loading(struct hold *hold, struct placement *placement, pid_t *loading,
		       struct error *error)
{
	struct user_regs_struct registers;

	if (hold->stop.kind != STOP_INTERRUPT || !write_frame(hold))
		return -EAGAIN;

	int failure = placement->stub ? 0 : install_stub(hold, placement, error);

	if (failure)
		return failure;
	*loading = 0;
	failure = tracer_request(PTRACE_SETOPTIONS, hold->tid,
				 TRACER_OPTIONS | PTRACE_O_TRACECLONE)
			  ?: divert(hold, stub_label_at(placement->stub, stub_borrow), hold->registers)
				     ?: finish_stub(hold, placement->stub, &registers, loading);
	if (failure)
		hold->stopped = false;
	if (failure == -ETIMEDOUT) {
		unblock_signals(hold);
		return error_set(
			error, ETIMEDOUT,
			"thread %d of process %d took too long to start a thread, and will "
			"go on by itself once it has; record it again later",
			hold->tid, hold->program->pid);
	}
	if (failure)
		return -EAGAIN;
	if (registers.rbx || !*loading)
		return error_set(
			error, ENOMEM,
			"process %d cannot start a thread: %s; check its limits on threads "
			"and memory",
			hold->program->pid, strerror((int)registers.rbx));
	return 0;
}

/*
 * With its own registers back, the kernel fails the interrupted call for a signal that came
 * meanwhile, as it would have. But not for one that the call itself had blocked.
 */
static int restore(const struct hold *hold)
{
	uint64_t deferred = hold->blocked_in_call & ~hold->blocked_signals;
	struct user_regs_struct registers = hold->registers;
	struct task_status status;

	if (deferred && task_read_status(hold->tid, &status) == 0 &&
	    status.pending_signals & deferred && !(status.pending_signals & ~hold->blocked_in_call))
		registers = restarted(hold);
	return set_blocked(hold, hold->blocked_signals) ?: set_registers(hold, &registers);
}

void hold_release(struct hold *hold)
{
	if (hold->stopped && hold->diverted)
		restore(hold);
	if (hold->stopped)
		tracer_request(PTRACE_DETACH, hold->tid, hold->stop.signal);
	if (hold->stopped || hold->diverted)
		hold->held_ns = clock_now() - hold->since;
	hold->stopped = false;
}
