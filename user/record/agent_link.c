#include "record/agent_link.h"

#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/embed.h"
#include "base/units.h"
#include "target/process.h"

#define SAFE_POINT_PATIENCE (5 * NS_PER_S)
#define BEAT_INTERVAL (50 * NS_PER_MS)
/* Longer than an agent takes to notice that its ebprof has gone quiet. */
#define RETRY_INTERVAL (700 * NS_PER_MS)
#define MAX_TRIES 15

EMBED(agent_image, "agent.so");

static const struct system_call agent_calls[] = {
	{ SYSTEM_CALL(clock_nanosleep), .needed = true },
	{ SYSTEM_CALL(nanosleep), .needed = true },
	{ SYSTEM_CALL(getpid), .needed = true },
	{ SYSTEM_CALL(fcntl), .needed = true, WITH_ARGUMENT(1, F_ADD_SEALS) },
	{ SYSTEM_CALL(fcntl), .needed = true, WITH_ARGUMENT(1, F_GET_SEALS) },
	{ SYSTEM_CALL(ftruncate), .needed = true },
	{ SYSTEM_CALL(lseek), .needed = true },
	{ SYSTEM_CALL(prctl), WITH_ARGUMENT(0, PR_SET_NAME) },
	{ SYSTEM_CALL(prctl), WITH_ARGUMENT(0, PR_GET_NAME) },
	{ SYSTEM_CALL(clock_gettime) },
	{ SYSTEM_CALL(getrlimit) },
	{ SYSTEM_CALL(prlimit64) },
	{ SYSTEM_CALL(gettid) },
	{ SYSTEM_CALL(mprotect), WITH_ARGUMENT(2, PROT_READ | PROT_WRITE | PROT_EXEC) },
	/* NVIDIA lists none for CUPTI. These it makes with no GPU, or imports for use with one. */
	{ SYSTEM_CALL(access) },
	{ SYSTEM_CALL(connect) },
	{ SYSTEM_CALL(fstatfs) },
	{ SYSTEM_CALL(getcwd) },
	{ SYSTEM_CALL(getdents64) },
	{ SYSTEM_CALL(getegid) },
	{ SYSTEM_CALL(geteuid) },
	{ SYSTEM_CALL(getrusage) },
	{ SYSTEM_CALL(getuid) },
	{ SYSTEM_CALL(ioctl) },
	{ SYSTEM_CALL(lstat) },
	{ SYSTEM_CALL(mkdir) },
	{ SYSTEM_CALL(mremap) },
	{ SYSTEM_CALL(pipe2) },
	{ SYSTEM_CALL(poll) },
	{ SYSTEM_CALL(readlink) },
	{ SYSTEM_CALL(recvmsg) },
	{ SYSTEM_CALL(sched_yield) },
	{ SYSTEM_CALL(sendmsg) },
	{ SYSTEM_CALL(setsockopt) },
	{ SYSTEM_CALL(socket) },
	{ SYSTEM_CALL(stat) },
	{ SYSTEM_CALL(statx) },
	{ SYSTEM_CALL(sysinfo) },
	{ SYSTEM_CALL(tgkill) },
	{ SYSTEM_CALL(uname) },
	{ SYSTEM_CALL(unlink) },
	{ SYSTEM_CALL(write) },
};

struct agent_link {
	pid_t pid;
	pthread_t thread;
	bool has_thread;
	struct injected entry;
	struct error error;
	uint64_t read;

	pthread_mutex_t lock; /* for all below */
	pthread_cond_t changed;
	bool stopping, failed;
	struct agent_channel *channel;
	struct agent_slot wanted[AGENT_SLOTS];
	int wanted_count, posted_count;
};

static struct injection injection_into(pid_t pid, const bool *cancelled)
{
	return (struct injection){ .pid = pid,
				   .image = agent_image,
				   .image_size =
					   (uintptr_t)agent_image_end - (uintptr_t)agent_image,
				   .name = "ebprof-agent",
				   .function = AGENT_ENTRY,
				   .calls = agent_calls,
				   .call_count = ARRAY_SIZE(agent_calls),
				   .patience_ns = SAFE_POINT_PATIENCE,
				   .cancelled = cancelled };
}

int agent_link_check(pid_t pid, struct error *error)
{
	struct injection injection = injection_into(pid, NULL);

	return inject_check(&injection, error);
}

/* False if the link is stopping. */
static bool pause_for(struct agent_link *link, uint64_t interval)
{
	struct timespec until;

	clock_gettime(CLOCK_MONOTONIC, &until);
	interval += until.tv_nsec;
	until = (struct timespec){ until.tv_sec + (time_t)(interval / NS_PER_S),
				   (long)(interval % NS_PER_S) };
	pthread_mutex_lock(&link->lock);
	if (!link->stopping)
		pthread_cond_clockwait(&link->changed, &link->lock, CLOCK_MONOTONIC, &until);

	bool going_on = !link->stopping;

	pthread_mutex_unlock(&link->lock);
	return going_on;
}

static int explain_refusal(struct agent_link *link, int errnum)
{
	static const struct {
		int errnum;
		const char *text;
	} refusals[] = {
		{ EBUSY, "another ebprof is using its agent; wait for that one to end" },
		{ EAGAIN, "its agent is still busy with an earlier recording; try again later" },
		{ EFBIG,
		  "its file size limit is too low for the agent's buffer; raise it with prlimit" },
		{ ECHILD, "it was cloned from a process whose agent was running; record without "
			  "the agent" },
		{ ESRCH, "it is exiting" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(refusals); i++)
		if (refusals[i].errnum == errnum)
			return error_set(&link->error, errnum, "process %d: %s", link->pid,
					 refusals[i].text);
	return error_set(&link->error, errnum,
			 "the agent cannot start in process %d: %s; check its limits on memory, "
			 "threads and open files",
			 link->pid, strerror(errnum));
}

/* Returns the number of the channel's descriptor in the target. */
static int call_agent(struct agent_link *link)
{
	struct injection injection = injection_into(link->pid, &link->stopping);

	for (int tries = 1;; tries++) {
		int failure = inject_call(&injection, &link->entry, &link->error);
		int result = (int)link->entry.result;

		if (failure || result >= 0)
			return failure ?: result;

		bool may_pass = (result == -EBUSY && tries == 1) || result == -EAGAIN;

		if (!may_pass || tries == MAX_TRIES || !pause_for(link, RETRY_INTERVAL))
			return explain_refusal(link, result < -4095 ? EINVAL : -result);
	}
}

/* The target chose the file. The seals keep it from being cut short beneath our mapping. */
static struct agent_channel *map_channel(pid_t pid, int number)
{
	void *memory = MAP_FAILED;
	struct stat status;
	char path[64];
	int fd = -1;

	snprintf(path, sizeof(path), "/proc/%d/fd/%d", process_live_thread(pid), number);

	int handle = open(path, O_PATH | O_CLOEXEC);

	if (handle < 0)
		return NULL;
	snprintf(path, sizeof(path), "/proc/self/fd/%d", handle);
	if (fstat(handle, &status) == 0 && S_ISREG(status.st_mode) && !status.st_nlink)
		fd = open(path, O_RDWR | O_NONBLOCK | O_CLOEXEC);
	if (fd >= 0 && fcntl(fd, F_GET_SEALS) == AGENT_SEALS && fstat(fd, &status) == 0 &&
	    status.st_size == sizeof(struct agent_channel))
		memory = mmap(NULL, status.st_size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (fd >= 0)
		close(fd);
	close(handle);
	return memory == MAP_FAILED ? NULL : memory;
}

/* With the lock held. */
static void post_wishes(struct agent_link *link)
{
	struct agent_channel *channel = link->channel;

	if (channel && link->stopping)
		__atomic_store_n(&channel->stop, true, __ATOMIC_RELEASE);
	for (; channel && link->posted_count < link->wanted_count; link->posted_count++) {
		const struct agent_slot *wanted = &link->wanted[link->posted_count];
		struct agent_slot *slot = &channel->slots[link->posted_count];

		memcpy(slot->settings, wanted->settings, wanted->settings_size);
		slot->settings_size = wanted->settings_size;
		__atomic_store_n(&slot->source, wanted->source, __ATOMIC_RELEASE);
	}
}

static void *run(void *context)
{
	struct agent_link *link = context;
	int number = call_agent(link);
	struct agent_channel *channel = number < 0 ? NULL : map_channel(link->pid, number);
	uint32_t beat = 0;

	if (channel)
		channel->clock_shift = clock_shift_of(process_live_thread(link->pid));
	else if (number >= 0)
		error_set(&link->error, EBADF,
			  "process %d ended, or closed the agent's buffer before ebprof could open "
			  "it; try again",
			  link->pid);
	pthread_mutex_lock(&link->lock);
	link->channel = channel;
	link->failed = !channel;
	post_wishes(link);
	pthread_mutex_unlock(&link->lock);
	if (!channel)
		return NULL;
	do
		__atomic_store_n(&channel->beat, ++beat, __ATOMIC_RELEASE);
	while (pause_for(link, BEAT_INTERVAL));
	return NULL;
}

struct agent_link *agent_link_new(pid_t pid)
{
	struct agent_link *link = xcalloc(1, sizeof(*link));

	link->pid = pid;
	pthread_mutex_init(&link->lock, NULL);
	pthread_cond_init(&link->changed, NULL);

	int failure = pthread_create(&link->thread, NULL, run, link);

	link->has_thread = !failure;
	if (failure)
		link->failed =
			error_set(&link->error, failure,
				  "cannot start a thread: %s; check the limits with ulimit -a",
				  strerror(failure));
	return link;
}

int agent_link_ask(struct agent_link *link, enum source_id source, const void *settings,
		   size_t size)
{
	if (link->wanted_count == AGENT_SLOTS || size > AGENT_MAX_SETTINGS)
		return -1;
	pthread_mutex_lock(&link->lock);

	int index = link->wanted_count++;

	link->wanted[index].source = source;
	link->wanted[index].settings_size = size;
	if (size)
		memcpy(link->wanted[index].settings, settings, size);
	post_wishes(link);
	pthread_mutex_unlock(&link->lock);
	return index;
}

bool agent_link_extend(struct agent_link *link, int index, const void *settings, size_t size)
{
	struct agent_slot *wanted = &link->wanted[index];
	uint32_t before = wanted->settings_size;

	if (size > AGENT_MAX_SETTINGS - before)
		return false;
	pthread_mutex_lock(&link->lock);
	memcpy((char *)wanted->settings + before, settings, size);
	wanted->settings_size += size;
	if (index < link->posted_count) {
		struct agent_slot *slot = &link->channel->slots[index];

		memcpy((char *)slot->settings + before, settings, size);
		__atomic_store_n(&slot->settings_size, wanted->settings_size, __ATOMIC_RELEASE);
	}
	pthread_mutex_unlock(&link->lock);
	return true;
}

void agent_link_stop(struct agent_link *link)
{
	pthread_mutex_lock(&link->lock);
	__atomic_store_n(&link->stopping, true, __ATOMIC_RELEASE);
	post_wishes(link);
	pthread_cond_signal(&link->changed);
	pthread_mutex_unlock(&link->lock);
}

void agent_link_free(struct agent_link *link)
{
	if (!link)
		return;
	agent_link_stop(link);
	if (link->has_thread)
		pthread_join(link->thread, NULL);
	if (link->channel)
		munmap(link->channel, sizeof(*link->channel));
	free(link);
}

struct agent_channel *agent_link_channel(struct agent_link *link)
{
	pthread_mutex_lock(&link->lock);

	struct agent_channel *channel = link->channel;

	pthread_mutex_unlock(&link->lock);
	return channel;
}

const struct injected *agent_link_entry(const struct agent_link *link)
{
	return &link->entry;
}

const char *agent_link_failure(struct agent_link *link)
{
	pthread_mutex_lock(&link->lock);

	bool failed = link->failed;

	pthread_mutex_unlock(&link->lock);
	return failed ? link->error.text : NULL;
}

/* Leaves zeros, so that old bytes are never taken for a whole message. */
static void take(struct agent_link *link, void *data, size_t size)
{
	uint8_t *ring = link->channel->ring, *from = ring + link->read % AGENT_RING_BYTES;
	size_t first = agent_bytes_before_wrap(link->read, size);

	memcpy(mempcpy(data, from, first), ring, size - first);
	memset(from, 0, first);
	memset(ring, 0, size - first);
	link->read += size;
}

bool agent_link_receive(struct agent_link *link, struct agent_message *message, void *body)
{
	struct agent_message *next = (void *)&link->channel->ring[link->read % AGENT_RING_BYTES];
	struct agent_message ignored;

	if (!__atomic_load_n(&next->is_whole, __ATOMIC_ACQUIRE))
		return false;
	*message = *(volatile struct agent_message *)next;
	if (message->size > AGENT_MAX_MESSAGE)
		return false;
	take(link, &ignored, sizeof(ignored));
	take(link, body, agent_message_bytes(message->size) - sizeof(*message));
	__atomic_store_n(&link->channel->read, link->read, __ATOMIC_RELEASE);
	return true;
}

bool agent_link_has_more(struct agent_link *link)
{
	return __atomic_load_n(&link->channel->reserved, __ATOMIC_RELAXED) != link->read;
}
