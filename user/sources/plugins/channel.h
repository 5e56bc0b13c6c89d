/*
 * The memory that ebprof shares with a plugin's process. What was sent is still there after a
 * crash, and nothing that the plugin does can make ebprof wait. The plugin can overwrite all of it,
 * so ebprof keeps its own copy of what it wrote, and checks what it reads.
 */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#include "sources/plugins/records.h"

#define PLUGIN_MOST_COUNTERS 1024
#define PLUGIN_MOST_REMARKS 16
#define PLUGIN_MOST_TARGETS 32768
#define PLUGIN_MOST_ARGS 16
/* With the NUL. */
#define PLUGIN_NAME_SIZE 256
#define PLUGIN_KEY_SIZE 64 /* also of a unit */
#define PLUGIN_TEXT_SIZE 1024

enum plugin_order {
	ORDER_WAIT,
	ORDER_RECORD,
	ORDER_STOP
};

enum plugin_call {
	CALL_LOAD,
	CALL_OPEN,
	CALL_START,
	CALL_POLL,
	CALL_STOP,
	CALL_CLOSE,
	CALL_NONE
};

enum plugin_ending {
	ENDING_UNKNOWN,
	ENDING_BY_ITSELF, /* see `wait_status` */
	ENDING_MEMORY,
	ENDING_PROCESSES,
};

enum plugin_message_kind {
	MESSAGE_TRACK = 1, /* text: the name */
	MESSAGE_COUNTER,   /* subject: its kind; text: the name, then the unit */
	MESSAGE_REMARK,    /* subject: its kind; text */
	MESSAGE_OPENED,    /* subject: what `open` returned */
	MESSAGE_FAILED,    /* subject: the enum plugin_call */
	MESSAGE_CLOSED,
	/* The events. Their subject is the number of a track or a counter, in order of adding. */
	MESSAGE_SPAN, /* text: as in struct plugin_record, like the next */
	MESSAGE_INSTANT,
	MESSAGE_SAMPLE,
};

struct plugin_message {
	uint16_t kind, text_size;
	uint32_t subject;
	uint64_t start, end;
	double value;
	char text[PLUGIN_NAME_SIZE + PLUGIN_MOST_ARGS * (PLUGIN_KEY_SIZE + 1 + PLUGIN_TEXT_SIZE)];
};

#define MESSAGE_HEAD_SIZE offsetof(struct plugin_message, text)

struct plugin_shared {
	/* ebprof writes these. */
	_Atomic uint32_t order;
	_Atomic uint32_t bell;            /* a futex: it rises when there is news for the host */
	_Atomic uint32_t targets_version; /* odd while they change */
	uint32_t target_count;
	uint64_t start, end;
	_Atomic uint64_t taken;
	int32_t targets[PLUGIN_MOST_TARGETS];

	/* The plugin's process writes these. */
	_Atomic uint64_t sent;
	_Atomic uint64_t lost[LOSS_CAUSES];
	_Atomic uint64_t call_began;
	_Atomic uint32_t call;

	/* The guard writes these, last of all. */
	uint32_t ending;
	int wait_status;

	char ring[];
};

/* One end. */
struct plugin_channel {
	struct plugin_shared *shared;
	size_t capacity; /* of the ring */
	uint64_t at;     /* the bytes that this end has sent or taken */
};

/* Events may fill `event_room` bytes. Returns the other end's descriptor, or a negative errno. */
int plugin_channel_create(struct plugin_channel *channel, size_t event_room);
bool plugin_channel_join(struct plugin_channel *channel, int fd);
void plugin_channel_close(struct plugin_channel *channel);

/* For ebprof. Returns the message's size, 0 if there is none, or -1 if the ring is damaged. */
ssize_t plugin_channel_take(struct plugin_channel *channel, struct plugin_message *message);
void plugin_channel_order(struct plugin_channel *channel, enum plugin_order order);
void plugin_channel_set_targets(struct plugin_channel *channel, const pid_t *pids, size_t count);

/* For the plugin's process, one thread at a time. False if there is no room. */
bool plugin_channel_send(struct plugin_channel *channel, const struct plugin_message *message);
/* These three are for any thread. Read `bell` first, then look for news, then wait. */
void plugin_channel_wait(struct plugin_channel *channel, uint32_t bell, uint64_t most_ns);
void plugin_channel_ring(struct plugin_channel *channel);
size_t plugin_channel_targets(struct plugin_channel *channel, int32_t *pids, size_t capacity);
