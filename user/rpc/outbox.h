/* The messages that wait to leave on one stream, each after its gRPC prefix. */
#pragma once

#include <sys/types.h>

#include "base/vec.h"
#include "rpc/server.h"

/* A flag for compression, and a big-endian length. */
#define PREFIX_BYTES 5

struct outbox {
	VEC(struct letter) letters;
	size_t first;
	uint64_t taken; /* of the first */
	size_t files;   /* that it has yet to close */
};

void outbox_add_message(struct outbox *outbox, const ProtobufCMessage *message);
void outbox_add_file(struct outbox *outbox, const void *head, size_t head_size,
		     struct rpc_file_range range);
/* Returns how many bytes it gave, or -1 if a file cannot be read. */
ssize_t outbox_take(struct outbox *outbox, uint8_t *buffer, size_t room);
void outbox_clear(struct outbox *outbox);

static inline bool outbox_is_empty(const struct outbox *outbox)
{
	return !outbox->letters.count;
}

static inline uint32_t prefix_length(const uint8_t *prefix)
{
	return (uint32_t)prefix[1] << 24 | prefix[2] << 16 | prefix[3] << 8 | prefix[4];
}
