/* What kind of call a thread sleeps in, from its saved registers. It reads no user memory. */
#pragma once

#include <linux/fcntl.h>
#include <linux/futex.h>
#include <linux/sched.h>

#include "bpf/sched_switch.bpf.h"
#include "bpf/waits_descriptors.bpf.h"
#include "vmlinux/sched.h"
#include "vmlinux/sleepers.h"

#define NR_FUTEX_WAIT 455 /* from Linux 6.7 */
#define CONTENDED 2
#define LARGEST_TID (4 * 1024 * 1024)
#define THREAD_BLOCK_SIZE 4096

struct sleep {
	__u8 kind; /* enum sched_sleep */
	__u16 futex;
};

/* glibc has the kernel clear a word in the thread's own block as it ends; musl, a global one. */
static __always_inline bool uses_glibc(struct task_struct *task)
{
	struct task_struct___joinable *joinable = (void *)task;

	return (__u64)BPF_CORE_READ(joinable, clear_child_tid) - task->thread.fsbase <
	       THREAD_BLOCK_SIZE;
}

/* The kernel does not know what a futex is for, but each library waits for a telling value. */
static __always_inline bool is_mutex(struct task_struct *task, const struct pt_regs *registers)
{
	__u32 operation = registers->rsi & FUTEX_CMD_MASK, value = registers->rdx;
	bool has_timeout = registers->r10;

	if (operation == FUTEX_LOCK_PI || operation == FUTEX_LOCK_PI2)
		return true;
	if (operation != FUTEX_WAIT && operation != FUTEX_WAIT_BITSET)
		return false;
	/* Robust mutexes, and all of musl's, hold their owner or a small number below this flag. */
	if (value & FUTEX_WAITERS)
		return value != FUTEX_WAITERS && value - FUTEX_WAITERS <= LARGEST_TID;
	if (value != CONTENDED)
		return false;
	/* glibc's timed mutexes and Rust's, but not a join of a container's thread number 2. */
	if (operation == FUTEX_WAIT_BITSET)
		return has_timeout || registers->rsi & FUTEX_PRIVATE_FLAG;
	/* musl's conditions and joins wait for 2, and so can the second word of glibc's barrier. */
	return !has_timeout && registers->rdi % 8 == 0 && uses_glibc(task);
}

static __always_inline struct sleep futex_sleep(__u64 address)
{
	return (struct sleep){ ASLEEP_FUTEX, address * 0x9e3779b97f4a7c15 >> 48 };
}

static __always_inline bool waits_for_io(struct task_struct *task)
{
	return BPF_CORE_READ_BITFIELD_PROBED(waiting(task), in_iowait);
}

static __always_inline enum sched_sleep descriptor_sleep(struct task_struct *task, __u8 call,
							 __u32 descriptor, bool interruptible)
{
	__u64 file = file_of_descriptor(task, descriptor);
	struct inode *inode = READ_AS(file, file, f_inode);
	__u32 type = BPF_CORE_READ(inode, i_mode) & S_IFMT;

	if (!file)
		return ASLEEP_UNKNOWN;
	/* FUSE sleeps as a pipe does, and some kernels call an eventfd a regular file. */
	if (is_stored_type(type) && stores_files(READ_AS(file, file, f_path.mnt, mnt_sb)))
		return ASLEEP_FILE;
	/* No peer is awaited in this way: it is a lock in the kernel, or the buffer's pages. */
	if (!interruptible)
		return waits_for_io(task) ? ASLEEP_FAULT : ASLEEP_UNKNOWN;
	if (call == CALL_accept || call == CALL_accept4)
		return ASLEEP_ACCEPT;
	if (type != S_IFSOCK || !network_socket(file))
		return ASLEEP_PIPE;
	return traits[call].group == GROUP_READ ? ASLEEP_RECV : ASLEEP_SEND;
}

/* Opening a FIFO waits for its other end. */
static __always_inline enum sched_sleep path_sleep(struct task_struct *task)
{
	struct nameidata *lookup = waiting(task)->nameidata;
	__u32 type = BPF_CORE_READ(lookup, path.dentry, d_inode, i_mode) & S_IFMT;

	return !type || is_stored_type(type) ? ASLEEP_FILE : ASLEEP_PIPE;
}

static __always_inline enum sched_sleep poll_sleep(__u8 call, const struct pt_regs *registers)
{
	/* It may as well be a timer's or a futex's. */
	if (call == CALL_restart_syscall)
		return ASLEEP_UNKNOWN;
	if (call == CALL_select || call == CALL_pselect6)
		return first_argument(registers) ? ASLEEP_POLL : ASLEEP_TIMER;
	if (call == CALL_poll || call == CALL_ppoll)
		return second_argument(registers) ? ASLEEP_POLL : ASLEEP_TIMER;
	return ASLEEP_POLL;
}

static __always_inline enum sched_sleep
file_call_sleep(struct task_struct *task, const struct pt_regs *registers, bool interruptible)
{
	__u8 call = calls_by_number[registers->orig_rax % CALL_NUMBER_LIMIT];
	__u8 finder = traits[call].finder;

	if (finder == FIND_BY_DESCRIPTOR)
		return descriptor_sleep(task, call, first_argument(registers), interruptible);
	if (is_poll(finder))
		return interruptible ? poll_sleep(call, registers) : ASLEEP_UNKNOWN;
	if (finder == FIND_BY_PATH)
		return interruptible ? path_sleep(task) : ASLEEP_FILE;
	if (finder == FIND_ANY_MOUNT || (needs_closer_look(finder) && waits_for_io(task)))
		return ASLEEP_FILE;
	return ASLEEP_UNKNOWN;
}

static __always_inline enum sched_sleep
call_sleep(struct task_struct *task, const struct pt_regs *registers, bool interruptible)
{
	__u32 command = second_argument(registers);

	switch (registers->orig_rax) {
	case __NR_nanosleep:
	case __NR_clock_nanosleep:
		return ASLEEP_TIMER;
	case __NR_flock:
		return ASLEEP_LOCK;
	case __NR_fcntl:
		return command == F_SETLKW || command == F_OFD_SETLKW ? ASLEEP_LOCK
								      : ASLEEP_UNKNOWN;
	case __NR_wait4:
	case __NR_waitid:
	case __NR_vfork:
		return ASLEEP_CHILD;
	case __NR_clone:
		return registers->rdi & CLONE_VFORK ? ASLEEP_CHILD : ASLEEP_UNKNOWN;
	case __NR_io_getevents:
	case __NR_io_pgetevents:
		return ASLEEP_FILE;
	default:
		return file_call_sleep(task, registers, interruptible);
	}
}

/* A frozen thread may have come into the kernel by an interrupt, which looks like a fault. */
static __always_inline enum sched_sleep sleep_outside_calls(struct task_struct *task)
{
	struct task_struct___sleeper *sleeper = (void *)task;

	return bpf_core_field_exists(sleeper->frozen) &&
			       BPF_CORE_READ_BITFIELD_PROBED(sleeper, frozen)
		       ? ASLEEP_UNKNOWN
		       : ASLEEP_FAULT;
}

static __always_inline struct sleep sleep_of(struct task_struct *task, unsigned int state)
{
	/* An io_uring worker has a copy of its creator's registers. */
	if (!(state & (TASK_INTERRUPTIBLE | TASK_UNINTERRUPTIBLE)) ||
	    task->flags & (PF_IO_WORKER | PF_EXITING))
		return (struct sleep){ ASLEEP_UNKNOWN };

	const struct pt_regs *registers = saved_registers(task);
	__u64 number = registers->orig_rax;

	if (!is_in_call(registers))
		return (struct sleep){ sleep_outside_calls(task) };
	if (number >= CALL_NUMBER_LIMIT || registers->rax != (__u64)-ENOSYS ||
	    waiting(task)->thread_info.status & TS_COMPAT)
		return (struct sleep){ ASLEEP_UNKNOWN };
	if (number == __NR_futex && is_mutex(task, registers))
		return (struct sleep){ ASLEEP_LOCK };
	if (number == __NR_futex || number == __NR_futex_waitv || number == NR_FUTEX_WAIT)
		return futex_sleep(registers->rdi);
	return (struct sleep){ call_sleep(task, registers, state & TASK_INTERRUPTIBLE) };
}
