#include "remote/peer.h"

#include <ctype.h>
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/io.h"

#define MOST_NAME_BYTES 100

static void ignore_end(void *context, enum rpc_status status, const char *text)
{
}

const struct rpc_reply peer_ignored_reply = { .end = ignore_end };

struct peer peer_new(const struct meeting *meeting, const struct rpc_address *address)
{
	return (struct peer){ meeting, address, .fd = -1, .progressed = clock_now() };
}

void peer_hang_up(struct peer *peer)
{
	rpc_channel_close(peer->channel);
	peer->channel = NULL;
	peer->is_done = true;
}

void peer_fail(struct peer *peer, const char *format, ...)
{
	char text[700];
	va_list args;

	peer_hang_up(peer);
	if (peer->failure)
		return;
	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	peer->failure = xstrdup(text);
	warn_user("%s failed: %s", peer->address->text, text);
}

void peer_fail_by_status(struct peer *peer, enum rpc_status status, const char *text)
{
	if (*text)
		peer_fail(peer, "%s", text);
	else
		peer_fail(peer, "it ended the call with gRPC status %d", status);
}

static void fail_by_write(struct peer *peer, int failure)
{
	peer_fail(peer, "cannot write what it sent: %s; free some space", strerror(-failure));
}

/* A server discards what it has sent, so one that fills the disk would cost the others theirs. */
static bool make_room(struct peer *needy, int failure)
{
	struct peer *largest = needy;

	if (!needy->file || (failure != -ENOSPC && failure != -EDQUOT))
		return false;
	vec_for_each(other, &needy->meeting->hosts)
		if ((*other)->received < (*other)->announced &&
		    (*other)->received > largest->received)
			largest = *other;
	if (largest == needy || ftruncate(largest->fd, (off_t)(largest->received / 2)) != 0)
		return false;
	largest->received /= 2;
	fail_by_write(largest, failure);
	return true;
}

void peer_store(struct peer *peer, const uint8_t *bytes, size_t size)
{
	uint64_t most = peer->meeting->options->max_size, kept = MIN(size, most - peer->received);
	int failure = io_write(peer->fd, bytes, kept);

	while (failure && make_room(peer, failure)) {
		lseek(peer->fd, (off_t)peer->received, SEEK_SET);
		failure = io_write(peer->fd, bytes, kept);
	}
	if (failure) {
		fail_by_write(peer, failure);
		return;
	}
	if ((peer->received + kept) / MIB != peer->received / MIB)
		peer->progressed = clock_now();
	peer->received += kept;
	if (kept < size)
		peer_fail(peer, "it sent over %s; raise --max-size", format_size(most).text);
}

uint64_t peer_watch(struct peer *peer, uint64_t since, const char *doing)
{
	uint64_t timeout = peer->meeting->options->timeout, from = MAX(since, peer->progressed);
	uint64_t limit = from + MIN(timeout, NO_TIME - from);

	if (clock_now() >= limit)
		peer_fail(peer,
			  "it got no further in %s for %s; raise --timeout if it is only slow",
			  doing, format_duration(timeout).text);
	return limit;
}

char *peer_file_name(const char *text)
{
	char *name = xstrndup(text, MOST_NAME_BYTES);

	for (char *at = name; *at; at++)
		if (!isalnum((unsigned char)*at) && (at == name || !strchr(".-", *at)))
			*at = '_';
	return name;
}

void peer_free(struct peer *peer)
{
	if (peer->fd >= 0)
		close(peer->fd);
	free(peer->file);
	free(peer->failure);
}
