#include "rpc/outbox.h"

#include <endian.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/io.h"

struct letter {
	uint8_t *head;
	size_t head_size;
	struct rpc_file_range range;
};

/* Returns the place for the head. */
static uint8_t *add_letter(struct outbox *outbox, size_t head_size, struct rpc_file_range range)
{
	struct letter letter = { xcalloc(1, PREFIX_BYTES + head_size), PREFIX_BYTES + head_size,
				 range };
	uint32_t length = htobe32((uint32_t)(head_size + range.size));

	memcpy(letter.head + 1, &length, sizeof(length));
	vec_push(&outbox->letters, letter);
	outbox->files += range.closes;
	return letter.head + PREFIX_BYTES;
}

void outbox_add_message(struct outbox *outbox, const ProtobufCMessage *message)
{
	uint8_t *head =
		add_letter(outbox, message ? protobuf_c_message_get_packed_size(message) : 0,
			   (struct rpc_file_range){ 0 });

	if (message)
		protobuf_c_message_pack(message, head);
}

void outbox_add_file(struct outbox *outbox, const void *head, size_t head_size,
		     struct rpc_file_range range)
{
	uint8_t *place = add_letter(outbox, head_size, range);

	if (head_size)
		memcpy(place, head, head_size);
}

static void drop_first(struct outbox *outbox)
{
	struct letter *letter = &outbox->letters.items[outbox->first++];

	free(letter->head);
	if (letter->range.closes)
		close(letter->range.fd);
	outbox->files -= letter->range.closes;
	outbox->taken = 0;
	if (outbox->first == outbox->letters.count) {
		vec_free(&outbox->letters);
		outbox->first = 0;
	}
}

ssize_t outbox_take(struct outbox *outbox, uint8_t *buffer, size_t room)
{
	size_t given = 0;

	while (given < room && !outbox_is_empty(outbox)) {
		const struct letter *letter = &outbox->letters.items[outbox->first];
		uint64_t whole = letter->head_size + letter->range.size;
		bool is_head = outbox->taken < letter->head_size;
		size_t size =
			MIN(room - given, (is_head ? letter->head_size : whole) - outbox->taken);

		if (is_head)
			memcpy(buffer + given, letter->head + outbox->taken, size);
		else if (io_read_at(letter->range.fd, buffer + given, size,
				    letter->range.offset + outbox->taken - letter->head_size) !=
			 (ssize_t)size)
			return -1;
		given += size;
		outbox->taken += size;
		if (outbox->taken == whole)
			drop_first(outbox);
	}
	return (ssize_t)given;
}

void outbox_clear(struct outbox *outbox)
{
	while (!outbox_is_empty(outbox))
		drop_first(outbox);
}
