#include <linux/futex.h>
#include <poll.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "bpf/wait_calls.h"
#include "sources/sleepers/causes.h"
#include "target/process.h"

#define CONTENDED 2
#define KIND_TYPE 0x3
#define KIND_RECURSIVE 0x1
#define KIND_ROBUST 0x10
#define KIND_FLAGS 0x380 /* shared between processes, and two for lock elision */
#define TID_IN_THREAD 0x2d0
#define LARGEST_TID (4 * 1024 * 1024)

/* glibc's. Static initializers are compiled into programs, so it cannot change. */
struct target_mutex {
	uint32_t lock, count, owner, users, kind, spins;
	uint64_t robust_list[2];
};

struct known_call {
	const char *name;
	enum sleep_cause cause;
};

#define CAUSE_BY_DESCRIPTOR SLEEP_DESCRIPTOR
#define CAUSE_BY_FIRST_SECOND SLEEP_IN_CALL
#define CAUSE_BY_FIRST_THIRD SLEEP_IN_CALL
#define CAUSE_BY_PATH SLEEP_IN_CALL
#define CAUSE_CLOSING SLEEP_IN_CALL
#define CAUSE_ANY_MOUNT SLEEP_IN_CALL
#define CAUSE_POLLED SLEEP_POLL
#define CAUSE_EPOLLED SLEEP_POLL
#define FILE_CALL(name, label, finder, group) [SYS_##name] = { label, CAUSE_##finder },
#define OTHER_CALL(name, cause) [SYS_##name] = { #name, SLEEP_##cause }

static const struct known_call calls[] = { OTHER_CALL(nanosleep, TIMER),
					   OTHER_CALL(clock_nanosleep, TIMER),
					   OTHER_CALL(futex, FUTEX),
					   OTHER_CALL(wait4, CHILD),
					   OTHER_CALL(waitid, CHILD),
					   OTHER_CALL(vfork, CHILD),
					   OTHER_CALL(pause, SIGNAL),
					   OTHER_CALL(rt_sigsuspend, SIGNAL),
					   OTHER_CALL(rt_sigtimedwait, SIGNAL),
					   OTHER_CALL(ioctl, DESCRIPTOR),
					   OTHER_CALL(flock, DESCRIPTOR),
					   OTHER_CALL(fcntl, DESCRIPTOR),
					   OTHER_CALL(clone, IN_CALL),
					   OTHER_CALL(clone3, IN_CALL),
					   OTHER_CALL(execve, IN_CALL),
					   OTHER_CALL(mmap, IN_CALL),
					   OTHER_CALL(munmap, IN_CALL),
					   OTHER_CALL(mprotect, IN_CALL),
					   OTHER_CALL(madvise, IN_CALL),
					   OTHER_CALL(semop, IN_CALL),
					   OTHER_CALL(semtimedop, IN_CALL),
					   OTHER_CALL(msgrcv, IN_CALL),
					   OTHER_CALL(mq_timedreceive, IN_CALL),
					   OTHER_CALL(io_getevents, IN_CALL),
					   OTHER_CALL(io_uring_enter, IN_CALL),
					   WAIT_SYSTEM_CALLS(FILE_CALL) };

static bool read_target(const struct sighting *seen, uint64_t address, void *data, size_t size)
{
	return !seen->memory_locked &&
	       process_read_memory((pid_t)seen->taken.header.tid, address, data, size) == 0;
}

/* 0 unless all of it looks like a held mutex, since any word can be a futex. */
static uint32_t mutex_owner(const struct sighting *seen, uint64_t address, uint32_t expected)
{
	struct target_mutex mutex;

	if (!read_target(seen, address, &mutex, sizeof(mutex)) || mutex.lock != expected ||
	    !mutex.users || mutex.owner > LARGEST_TID)
		return 0;
	if (mutex.kind & KIND_ROBUST)
		return expected == (mutex.owner | FUTEX_WAITERS) ? mutex.owner : 0;

	bool is_sound = expected == CONTENDED && !(mutex.kind & ~(KIND_TYPE | KIND_FLAGS)) &&
			!mutex.count == ((mutex.kind & KIND_TYPE) != KIND_RECURSIVE) &&
			!mutex.robust_list[0] && !mutex.robust_list[1];

	return is_sound ? mutex.owner : 0;
}

/* A join waits on the id in the other thread's control block, which starts with its own address. */
static bool is_thread_id(const struct sighting *seen, uint64_t address)
{
	uint64_t block = address - TID_IN_THREAD, first;

	return read_target(seen, block, &first, sizeof(first)) && first == block;
}

static void examine_futex(const struct sighting *seen, struct sleeper_facts *facts)
{
	uint32_t operation = seen->arguments[1] & FUTEX_CMD_MASK, word = seen->arguments[2];
	uint64_t address = facts->address = seen->arguments[0];

	facts->has_timeout = seen->arguments[3] != 0;
	if (operation == FUTEX_LOCK_PI || operation == FUTEX_LOCK_PI2) {
		facts->cause = SLEEP_MUTEX;
		if (read_target(seen, address, &word, sizeof(word)))
			facts->subject = word & FUTEX_TID_MASK;
		return;
	}
	if (operation != FUTEX_WAIT && operation != FUTEX_WAIT_BITSET)
		return;
	facts->subject = mutex_owner(seen, address, word);
	if (facts->subject) {
		facts->cause = SLEEP_MUTEX;
	} else if (!(seen->arguments[1] & FUTEX_PRIVATE_FLAG) && is_thread_id(seen, address)) {
		facts->cause = SLEEP_JOIN;
		facts->subject = word;
	}
}

static int examine_poll(const struct sighting *seen, struct sleeper_facts *facts)
{
	bool is_poll = seen->call == SYS_poll || seen->call == SYS_ppoll;
	bool is_select = seen->call == SYS_select || seen->call == SYS_pselect6;
	uint32_t count = seen->arguments[is_poll];
	struct pollfd only;

	if ((is_poll || is_select) && !count)
		facts->cause = SLEEP_TIMER;
	facts->subject = is_poll ? count : 0;
	if (facts->subject != 1 || !read_target(seen, seen->arguments[0], &only, sizeof(only)))
		return NO_DESCRIPTOR;
	facts->cause = SLEEP_DESCRIPTOR;
	facts->subject = only.fd;
	return only.fd;
}

static uint32_t awaited_child(const struct sighting *seen)
{
	int32_t pid = 0;

	if (seen->call == SYS_wait4)
		pid = (int32_t)seen->arguments[0];
	else if (seen->call == SYS_waitid && seen->arguments[0] == P_PID)
		pid = (int32_t)seen->arguments[1];
	return pid > 0 ? pid : 0;
}

int find_cause(const struct sighting *seen, struct sleeper_facts *facts)
{
	facts->cause = seen->call == SIGHTED_IN_FAULT ? SLEEP_FAULT : SLEEP_UNKNOWN;
	/* The kernel also counts a parent that is in vfork as frozen. */
	if (seen->call < 0 && seen->frozen)
		facts->cause = SLEEP_FROZEN;
	if (seen->call < 0)
		return NO_DESCRIPTOR;
	facts->number = seen->call;
	facts->cause = seen->call == SYS_restart_syscall ? SLEEP_RESUMED : SLEEP_IN_CALL;
	if (facts->cause == SLEEP_RESUMED || facts->number >= ARRAY_SIZE(calls) ||
	    !calls[facts->number].name)
		return NO_DESCRIPTOR;
	facts->cause = calls[facts->number].cause;
	snprintf(facts->call, sizeof(facts->call), "%s", calls[facts->number].name);
	if (facts->cause == SLEEP_POLL)
		return examine_poll(seen, facts);
	if (facts->cause == SLEEP_FUTEX)
		examine_futex(seen, facts);
	if (facts->cause == SLEEP_CHILD)
		facts->subject = awaited_child(seen);
	if (facts->cause != SLEEP_DESCRIPTOR)
		return NO_DESCRIPTOR;
	facts->subject = seen->arguments[0];
	return (int)facts->subject;
}
