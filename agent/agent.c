/*
 * The agent's life. Its thread exists only during a recording: one that stayed would keep a process
 * alive after its last own thread, and make unshare and setns fail.
 */
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "agent/features.h"
#include "agent/loader.h"
#include "agent/sending.h"

#define STACK_BYTES (8UL << 20)
/* After this long without a beat, ebprof is probably gone. */
#define QUIET_TICKS 25
/* A library that is still starting may crash the exit if its destructors run beneath it. */
#define EXIT_PATIENCE_TICKS 500
#define EXIT_PATIENCE_WHILE_STARTING_TICKS 3000
#define GUARDED_TICKS 30000

/* What atexit and pthread_atfork call. Those two are not in the shared libc. */
int at_exit(void (*handler)(void *), void *argument, void *library) __asm__("__cxa_atexit");
int at_fork(void (*before)(void), void (*parent)(void), void (*child)(void),
	    void *library) __asm__("__register_atfork");

__attribute__((visibility("default"))) uint64_t ebprof_agent_open(void);

static struct {
	pid_t owner; /* the process in which a recording runs, or 0 */
	struct agent_channel *channel;
	int fd; /* the channel's, until ebprof has opened it */
	pthread_t thread;
	uint32_t last_beat;
	unsigned quiet_ticks, exit_ticks, exit_ticks_while_starting;
	bool starting, exiting, watching_forks;
} agent = { .fd = -1 };

/* The target may have closed the descriptor, and been given its number for a file of its own. */
static void close_channel_fd(void)
{
	int fd = __atomic_exchange_n(&agent.fd, -1, __ATOMIC_RELAXED);

	if (fd >= 0 && fcntl(fd, F_GET_SEALS) == AGENT_SEALS &&
	    lseek(fd, 0, SEEK_END) == sizeof(struct agent_channel))
		close(fd);
}

static bool is_recording(void)
{
	return __atomic_load_n(&agent.owner, __ATOMIC_ACQUIRE) == getpid();
}

/* It is registered many times, and they all share one limit. */
static void on_exit_call(void *unused)
{
	__atomic_store_n(&agent.exiting, true, __ATOMIC_SEQ_CST);
	while (is_recording() && !pthread_equal(pthread_self(), agent.thread)) {
		bool starting = __atomic_load_n(&agent.starting, __ATOMIC_RELAXED);
		unsigned *waited = starting ? &agent.exit_ticks_while_starting : &agent.exit_ticks;

		if (__atomic_add_fetch(waited, 1, __ATOMIC_RELAXED) >
		    (starting ? EXIT_PATIENCE_WHILE_STARTING_TICKS : EXIT_PATIENCE_TICKS))
			return;
		sleep_one_tick();
	}
}

void agent_prepare_exit(void)
{
	on_exit_call(NULL);
}

static void in_forked_child(void)
{
	int saved = errno;

	close_channel_fd();
	sending_abandon();
	loader_in_child();
	agent.owner = 0;
	agent.starting = false;
	for (const struct feature *const *feature = all_features; *feature; feature++)
		if ((*feature)->forked)
			(*feature)->forked();
	errno = saved;
}

static void set_state(struct agent_slot *slot, enum agent_state state)
{
	__atomic_store_n(&slot->state, state, __ATOMIC_RELEASE);
}

/* NULL unless ebprof has asked for the feature, and it has got this far. */
static struct agent_slot *slot_in(enum agent_state state, const struct feature *feature)
{
	for (struct agent_slot *slot = agent.channel->slots;
	     slot < agent.channel->slots + AGENT_SLOTS; slot++)
		if (__atomic_load_n(&slot->source, __ATOMIC_ACQUIRE) == feature->source)
			return slot->state == state ? slot : NULL;
	return NULL;
}

/* Exit handlers run last first, and ours must precede those of a library that a feature uses. */
static void precede_exit_handlers(void)
{
	at_exit(on_exit_call, NULL, NULL);
}

/* Once a tick. False if ebprof has been quiet for too long. */
static bool hear_beat(void)
{
	uint32_t beat = __atomic_load_n(&agent.channel->beat, __ATOMIC_ACQUIRE);
	unsigned quiet = beat == agent.last_beat ? agent.quiet_ticks + 1 : 0;

	__atomic_store_n(&agent.quiet_ticks, quiet, __ATOMIC_RELAXED);
	agent.last_beat = beat;
	if (beat)
		close_channel_fd();
	return quiet <= AGENT_LEASE_TICKS;
}

static bool is_power_of_two(uint64_t number)
{
	return !(number & (number - 1));
}

/* Stands in for the agent's thread. A start may never end, and each handler takes memory. */
static void *guard_start(void *unused)
{
	for (uint64_t ticks = 1; __atomic_load_n(&agent.starting, __ATOMIC_RELAXED); ticks++) {
		if (ticks < GUARDED_TICKS || is_power_of_two(ticks))
			precede_exit_handlers();
		hear_beat();
		sleep_one_tick();
	}
	return NULL;
}

static void start_feature(const struct feature *feature, struct agent_slot *slot)
{
	pthread_t guard;

	agent_set_clock_shift(agent.channel->clock_shift);
	__atomic_store_n(&agent.starting, true, __ATOMIC_RELAXED);

	bool guarded = !pthread_create(&guard, NULL, guard_start, NULL);

	slot->settings_taken = __atomic_load_n(&slot->settings_size, __ATOMIC_ACQUIRE);

	bool started = feature->start(slot->settings, slot->settings_taken);

	precede_exit_handlers();
	set_state(slot, started ? AGENT_RUNNING : AGENT_REFUSED);
	__atomic_store_n(&agent.starting, false, __ATOMIC_RELAXED);
	if (guarded)
		pthread_join(guard, NULL);
}

static void extend_feature(const struct feature *feature, struct agent_slot *slot)
{
	uint32_t taken = slot->settings_taken;

	slot->settings_taken = __atomic_load_n(&slot->settings_size, __ATOMIC_ACQUIRE);
	if (slot->settings_taken > taken)
		feature->extend((const char *)slot->settings + taken, slot->settings_taken - taken);
}

static bool should_stop(void)
{
	return __atomic_load_n(&agent.channel->stop, __ATOMIC_ACQUIRE) ||
	       __atomic_load_n(&agent.exiting, __ATOMIC_SEQ_CST);
}

static void tend_features(void)
{
	for (const struct feature *const *feature = all_features; *feature; feature++) {
		struct agent_slot *slot = slot_in(AGENT_STARTING, *feature);

		if (slot && !should_stop())
			start_feature(*feature, slot);
		if ((*feature)->extend && (slot = slot_in(AGENT_RUNNING, *feature)))
			extend_feature(*feature, slot);
		if ((*feature)->tick && slot_in(AGENT_RUNNING, *feature))
			(*feature)->tick();
	}
}

static void stop_features(void)
{
	const struct feature *const *feature = all_features;
	struct agent_slot *slot;

	for (; *feature; feature++) {
		if ((slot = slot_in(AGENT_RUNNING, *feature))) {
			(*feature)->flush();
			set_state(slot, AGENT_FLUSHED);
		}
	}
	while (feature-- != all_features) {
		if ((slot = slot_in(AGENT_FLUSHED, *feature))) {
			(*feature)->stop(__atomic_load_n(&agent.exiting, __ATOMIC_SEQ_CST));
			set_state(slot, AGENT_STOPPED);
		}
	}
}

static void *run(void *unused)
{
	struct agent_channel *channel = agent.channel;

	prctl(PR_SET_NAME, "ebprof-agent");
	for (uint64_t ticks = 1; !should_stop(); sleep_one_tick(), ticks++) {
		if (!hear_beat()) {
			channel->lease_ran_out = true;
			break;
		}
		tend_features();
		/* A library adds handlers as its parts are first used, and so ever more rarely. */
		if (is_power_of_two(ticks))
			precede_exit_handlers();
	}
	__atomic_store_n(&agent.quiet_ticks, AGENT_LEASE_TICKS, __ATOMIC_RELAXED);
	close_channel_fd();
	stop_features();
	__atomic_store_n(&channel->ended, true, __ATOMIC_RELEASE);
	sending_close();
	__atomic_store_n(&agent.owner, 0, __ATOMIC_RELEASE);
	return NULL;
}

/* Returns its descriptor. */
static int make_channel(void)
{
	struct rlimit file_size;

	/* Going past it would raise SIGXFSZ. */
	if (getrlimit(RLIMIT_FSIZE, &file_size) || file_size.rlim_cur < sizeof(*agent.channel))
		return -EFBIG;

	int fd = (int)syscall(SYS_memfd_create, "ebprof-channel", MFD_CLOEXEC | MFD_ALLOW_SEALING);
	void *memory = MAP_FAILED;

	if (fd < 0)
		return -errno;
	if (!ftruncate(fd, sizeof(*agent.channel)) && !fcntl(fd, F_ADD_SEALS, AGENT_SEALS))
		memory = mmap(NULL, sizeof(*agent.channel), PROT_READ | PROT_WRITE, MAP_SHARED, fd,
			      0);
	if (memory == MAP_FAILED) {
		int failure = -errno;

		close(fd);
		return failure;
	}
	agent.fd = fd;
	agent.channel = memory;
	sending_open(memory);
	return fd;
}

static int start_thread(void)
{
	pthread_attr_t attributes;
	sigset_t all, before;

	pthread_attr_init(&attributes);
	pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
	pthread_attr_setstacksize(&attributes, STACK_BYTES);
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);

	int failure = pthread_create(&agent.thread, &attributes, run, NULL);

	pthread_sigmask(SIG_SETMASK, &before, NULL);
	pthread_attr_destroy(&attributes);
	/* EAGAIN has another meaning for ebprof. */
	return failure ? -ENOMEM : 0;
}

static int open_recording(void)
{
	pid_t owner = 0;

	if (!__atomic_compare_exchange_n(&agent.owner, &owner, getpid(), false, __ATOMIC_SEQ_CST,
					 __ATOMIC_SEQ_CST)) {
		/* A fork that ran no handlers left the features' state unknown. */
		if (owner != getpid())
			return -ECHILD;
		return __atomic_load_n(&agent.quiet_ticks, __ATOMIC_RELAXED) < QUIET_TICKS
			       ? -EBUSY
			       : -EAGAIN;
	}
	if (!agent.watching_forks)
		agent.watching_forks =
			!at_fork(loader_before_fork, loader_in_parent, in_forked_child, NULL) &&
			!at_exit(on_exit_call, NULL, NULL);
	agent.quiet_ticks = agent.last_beat = 0;

	int fd = __atomic_load_n(&agent.exiting, __ATOMIC_SEQ_CST) ? -ESRCH
		 : agent.watching_forks                            ? make_channel()
								   : -ENOMEM;
	int failure = fd < 0 ? fd : start_thread();

	if (!failure)
		return fd;
	if (fd >= 0) {
		close_channel_fd();
		sending_close();
	}
	__atomic_store_n(&agent.owner, 0, __ATOMIC_RELEASE);
	return failure;
}

uint64_t ebprof_agent_open(void)
{
	int saved = errno;
	int64_t result = open_recording();

	errno = saved;
	return result;
}
