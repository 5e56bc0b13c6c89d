#include "sources/plugins/channel.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/futex.h>
#include <sched.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "base/units.h"

/* Events leave this free. It holds all the other messages that a plugin may ever send. */
#define RESERVE                                                             \
	((PLUGIN_MOST_TRACKS + PLUGIN_MOST_COUNTERS) *                      \
		 (MESSAGE_HEAD_SIZE + PLUGIN_NAME_SIZE + PLUGIN_KEY_SIZE) + \
	 (MESSAGE_HEAD_SIZE + PLUGIN_TEXT_SIZE) * 2 * PLUGIN_MOST_REMARKS)
#define SEALS (F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL)

int plugin_channel_create(struct plugin_channel *channel, size_t event_room)
{
	int fd = memfd_create("ebprof-plugin", MFD_CLOEXEC | MFD_ALLOW_SEALING);
	size_t size = sizeof(struct plugin_shared) + RESERVE + event_room;

	if (fd >= 0 && ftruncate(fd, (off_t)size) == 0 && fcntl(fd, F_ADD_SEALS, SEALS) == 0 &&
	    plugin_channel_join(channel, fd))
		return fd;

	int failure = -errno;

	if (fd >= 0)
		close(fd);
	return failure;
}

bool plugin_channel_join(struct plugin_channel *channel, int fd)
{
	int seals = fcntl(fd, F_GET_SEALS);
	struct stat status;

	if (seals < 0 || (seals & SEALS) != SEALS || fstat(fd, &status) != 0 ||
	    (size_t)status.st_size <= sizeof(struct plugin_shared) + RESERVE)
		return false;

	void *memory = mmap(NULL, status.st_size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

	if (memory == MAP_FAILED)
		return false;
	*channel = (struct plugin_channel){ memory, status.st_size - sizeof(struct plugin_shared) };
	return true;
}

void plugin_channel_close(struct plugin_channel *channel)
{
	if (channel->shared)
		munmap(channel->shared, sizeof(*channel->shared) + channel->capacity);
	channel->shared = NULL;
}

static void copy_out(struct plugin_channel *channel, void *data, size_t size)
{
	size_t offset = channel->at % channel->capacity;
	size_t first = MIN(size, channel->capacity - offset);

	memcpy(data, channel->shared->ring + offset, first);
	memcpy((char *)data + first, channel->shared->ring, size - first);
	channel->at += size;
}

ssize_t plugin_channel_take(struct plugin_channel *channel, struct plugin_message *message)
{
	uint64_t waiting = channel->shared->sent - channel->at;

	if (!waiting)
		return 0;
	if (waiting < MESSAGE_HEAD_SIZE || waiting > channel->capacity)
		return -1;
	copy_out(channel, message, MESSAGE_HEAD_SIZE);
	if (message->text_size > MIN(waiting - MESSAGE_HEAD_SIZE, sizeof(message->text)))
		return -1;
	copy_out(channel, message->text, message->text_size);
	atomic_store_explicit(&channel->shared->taken, channel->at, memory_order_release);
	return (ssize_t)(MESSAGE_HEAD_SIZE + message->text_size);
}

bool plugin_channel_send(struct plugin_channel *channel, const struct plugin_message *message)
{
	size_t size = MESSAGE_HEAD_SIZE + message->text_size;
	size_t room = channel->capacity - (message->kind >= MESSAGE_SPAN ? RESERVE : 0);
	size_t offset = channel->at % channel->capacity;
	size_t first = MIN(size, channel->capacity - offset);

	if (channel->at - channel->shared->taken + size > room)
		return false;
	memcpy(channel->shared->ring + offset, message, first);
	memcpy(channel->shared->ring, (const char *)message + first, size - first);
	channel->at += size;
	atomic_store_explicit(&channel->shared->sent, channel->at, memory_order_release);
	return true;
}

void plugin_channel_ring(struct plugin_channel *channel)
{
	channel->shared->bell++;
	syscall(SYS_futex, &channel->shared->bell, FUTEX_WAKE, INT_MAX);
}

void plugin_channel_order(struct plugin_channel *channel, enum plugin_order order)
{
	channel->shared->order = order;
	plugin_channel_ring(channel);
}

void plugin_channel_wait(struct plugin_channel *channel, uint32_t bell, uint64_t most_ns)
{
	struct timespec timeout = { (time_t)(most_ns / NS_PER_S), (long)(most_ns % NS_PER_S) };

	syscall(SYS_futex, &channel->shared->bell, FUTEX_WAIT, bell, &timeout);
}

void plugin_channel_set_targets(struct plugin_channel *channel, const pid_t *pids, size_t count)
{
	struct plugin_shared *shared = channel->shared;

	count = MIN(count, PLUGIN_MOST_TARGETS);
	shared->targets_version++;
	shared->target_count = count;
	for (size_t i = 0; i < count; i++)
		shared->targets[i] = pids[i];
	shared->targets_version++;
}

size_t plugin_channel_targets(struct plugin_channel *channel, int32_t *pids, size_t capacity)
{
	const struct plugin_shared *shared = channel->shared;

	for (;; sched_yield()) {
		uint32_t version = shared->targets_version;
		size_t count = MIN(shared->target_count, PLUGIN_MOST_TARGETS);

		for (size_t i = 0; i < MIN(count, capacity); i++)
			pids[i] = shared->targets[i];
		atomic_thread_fence(memory_order_acquire);
		if (version % 2 == 0 && version == shared->targets_version)
			return count;
	}
}
