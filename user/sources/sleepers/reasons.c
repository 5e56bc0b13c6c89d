#include "sources/sleepers/reasons.h"

#include <inttypes.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "base/address.h"

/* How far from the system call a function still tells what the wait is. */
#define TELLING_FRAMES 6

struct telling_function {
	const char *part_of_name, *reason;
};

/* The earlier wins, since one kind of lock is often built on another. */
static const struct telling_function futex_users[] = {
	{ "take_gil", "the GIL" },
	{ "PyEval_RestoreThread", "the GIL" },
	{ "PyEval_AcquireThread", "the GIL" },
	{ "PyGILState_Ensure", "the GIL" },
	{ "PyThread_acquire_lock", "a Python lock" },
	{ "_PyMutex_Lock", "a Python lock" },
	{ "_PyParkingLot_Park", "a Python lock" },
	{ "pthread_mutex_", "a mutex" },
	{ "pthread_cond_", "a condition variable" },
	{ "condition_variable::", "a condition variable" },
	{ "pthread_rwlock_", "a read-write lock" },
	{ "pthread_barrier_", "a barrier" },
	{ "pthread_join", "another thread to end (join)" },
	{ "pthread_clockjoin", "another thread to end (join)" },
	{ "std::thread::join", "another thread to end (join)" },
	{ "sem_wait", "a semaphore" },
	{ "sem_timedwait", "a semaphore" },
	{ "sem_clockwait", "a semaphore" },
	{ "lll_lock_wait_private", "a lock inside the C library" },
};

static bool has_frame(struct timeline *timeline, stack_id stack, enum frame_kind kind,
		      const char *part_of_name)
{
	for (int user_frames = 0; stack != STACK_EMPTY && user_frames < TELLING_FRAMES;) {
		struct stack top = stack_at(timeline, stack);
		const struct stack_frame *frame = stack_frame_at(timeline, top.frame);

		if (frame->kind == kind &&
		    strstr(timeline_text(timeline, frame->function), part_of_name))
			return true;
		user_frames += frame->kind != FRAME_KERNEL;
		stack = top.caller;
	}
	return false;
}

static char *describe_futex(struct timeline *timeline, stack_id stack)
{
	for (size_t i = 0; i < ARRAY_SIZE(futex_users); i++)
		if (has_frame(timeline, stack, FRAME_NATIVE, futex_users[i].part_of_name))
			return xstrdup(futex_users[i].reason);
	return xstrdup("a futex");
}

static char *describe_mutex(struct timeline *timeline, const struct wait_evidence *evidence)
{
	if (evidence->other_tid == evidence->tid)
		return xstrdup("a mutex that it holds itself");
	if (evidence->other_tid)
		return xasprintf("a mutex held by thread %" PRIu32, evidence->other_tid);
	/* As after a fork, or in shared memory. Only the stack can vouch for it then. */
	if (evidence->facts->subject &&
	    has_frame(timeline, evidence->stack, FRAME_NATIVE, "pthread_mutex_"))
		return xasprintf("a mutex whose holder (%" PRIu32 ") is no thread of this process",
				 evidence->facts->subject);
	return describe_futex(timeline, evidence->stack);
}

static char *describe_socket(const struct descriptor_facts *socket)
{
	const char *protocol = socket->protocol == IPPROTO_TCP   ? "a TCP"
			       : socket->protocol == IPPROTO_UDP ? "a UDP"
								 : "an IP";

	if (socket->family == AF_UNIX && socket->peer_pid)
		return xasprintf("a Unix socket whose other end process %" PRIu32 " made",
				 socket->peer_pid);
	if (socket->family != AF_INET && socket->family != AF_INET6)
		return xstrdup(socket->family == AF_UNIX ? "a Unix socket" : "a socket");
	if (socket->ends.peer.port)
		return xasprintf("%s socket with the peer %s", protocol,
				 address_format(&socket->ends.peer).text);
	return xasprintf("%s socket at %s", protocol, address_format(&socket->ends.local).text);
}

static char *describe_file(const struct descriptor_record *file)
{
	int length = file ? (int)strnlen(file->path, SLEEPER_PATH_SIZE) : 0;

	if (file && file->facts.type == S_IFSOCK)
		return describe_socket(&file->facts);
	if (file && file->facts.type == S_IFIFO && file->path[0] != '/')
		return xstrdup("a pipe");
	if (!length)
		return xstrdup("a file");

	const char *kind = file->facts.type == S_IFIFO   ? "the pipe "
			   : file->facts.type == S_IFCHR ? "the device "
			   : file->path[0] == '/'        ? "the file "
							 : "";

	return xasprintf("%s%.*s", kind, length, file->path);
}

static char *describe_descriptor(const struct wait_evidence *evidence)
{
	char *file = describe_file(evidence->descriptor);
	char *text = xasprintf("%s (%.*s, descriptor %" PRId32 ")", file, SLEEPER_CALL_SIZE,
			       evidence->facts->call, (int32_t)evidence->facts->subject);

	free(file);
	return text;
}

/* The registers no longer say which call it was. */
static char *describe_resumed(struct timeline *timeline, stack_id stack)
{
	/* The kernel leaves its scheduling functions out of a stack, and a timer's is one. */
	if (has_frame(timeline, stack, FRAME_NATIVE, "nanosleep"))
		return xstrdup("sleep");
	if (has_frame(timeline, stack, FRAME_KERNEL, "futex"))
		return describe_futex(timeline, stack);
	if (has_frame(timeline, stack, FRAME_KERNEL, "poll"))
		return xstrdup("any of its descriptors (poll)");
	return xstrdup("a system call that was resumed");
}

static char *describe_cause(struct timeline *timeline, const struct wait_evidence *evidence)
{
	const struct sleeper_facts *facts = evidence->facts;

	switch (facts->cause) {
	case SLEEP_TIMER:
		return xstrdup("sleep");
	case SLEEP_GIL:
		return xstrdup("the GIL");
	case SLEEP_MUTEX:
		return describe_mutex(timeline, evidence);
	case SLEEP_JOIN:
		if (evidence->other_tid)
			return xasprintf("thread %" PRIu32 " to end (join)", evidence->other_tid);
		return xstrdup("another thread to end (join)");
	case SLEEP_FUTEX:
		return describe_futex(timeline, evidence->stack);
	case SLEEP_DESCRIPTOR:
		return describe_descriptor(evidence);
	case SLEEP_POLL:
		if (facts->subject > 1)
			return xasprintf("any of %" PRIu32 " descriptors (poll)", facts->subject);
		return xasprintf("any of its descriptors (%.*s)", SLEEPER_CALL_SIZE, facts->call);
	case SLEEP_CHILD:
		return facts->subject ? xasprintf("its child %" PRIu32, facts->subject)
				      : xstrdup("a child");
	case SLEEP_SIGNAL:
		return xstrdup("a signal");
	case SLEEP_FAULT:
		/* Or any other way into the kernel that is no call, such as a freezer's interrupt.
		 */
		return xstrdup(has_frame(timeline, evidence->stack, FRAME_KERNEL, "fault")
				       ? "a page fault"
				       : "the kernel, outside any system call");
	case SLEEP_RESUMED:
		return describe_resumed(timeline, evidence->stack);
	case SLEEP_IN_CALL:
		if (facts->call[0])
			return xasprintf("the system call %.*s", SLEEPER_CALL_SIZE, facts->call);
		return xasprintf("system call number %" PRIu32, facts->number);
	default:
		return xstrdup("the kernel");
	}
}

name_id wait_reason(struct timeline *timeline, const struct wait_evidence *evidence)
{
	char state = evidence->facts->state;

	if (evidence->facts->lack == LACKS_RUNNING || evidence->facts->lack == LACKS_RESTLESS)
		return 0;
	if (state == 'R')
		return timeline_intern(timeline, "a CPU");
	if (state == 'T' || state == 't')
		return timeline_intern(timeline, state == 'T' ? "stopped by a signal"
							      : "stopped by a debugger");
	if (evidence->facts->cause == SLEEP_FROZEN ||
	    has_frame(timeline, evidence->stack, FRAME_KERNEL, "refrigerator"))
		return timeline_intern(timeline, "frozen with its cgroup");

	char *text = describe_cause(timeline, evidence);
	name_id reason = timeline_intern(timeline, text);

	free(text);
	return reason;
}
