/* A server that `remote` calls, of either kind, and the file that it sends. */
#pragma once

#include "base/folder.h"
#include "remote/options.h"
#include "rpc/client.h"

#define NO_TIME UINT64_MAX

/* What all peers of one run have in common. */
struct meeting {
	const struct remote_options *options;
	struct rpc_client *client;
	struct folder *folder;
	char id[40];
	VEC(struct peer *) hosts; /* whose files share the folder's disk */
};

struct peer {
	const struct meeting *meeting;
	const struct rpc_address *address;
	struct rpc_channel *channel;
	bool is_done;
	char *failure;

	char *file; /* in the folder; NULL if there is none */
	int fd;
	uint64_t announced, received;
	uint64_t progressed; /* when it last took a step, or finished a MiB */
};

struct peer peer_new(const struct meeting *meeting, const struct rpc_address *address);
/* Tells the user and hangs up. The first cause stands. */
void peer_fail(struct peer *peer, const char *format, ...) __attribute__((format(printf, 2, 3)));
void peer_fail_by_status(struct peer *peer, enum rpc_status status, const char *text);
void peer_hang_up(struct peer *peer);
/* Appends to `fd`, up to --max-size. On a full disk, a larger part of a capture makes way. */
void peer_store(struct peer *peer, const uint8_t *bytes, size_t size);
/* Fails it once --timeout has passed, from `since` or its last progress. Returns when that is. */
uint64_t peer_watch(struct peer *peer, uint64_t since, const char *doing);
/* Any text as a plain file name. To be freed. */
char *peer_file_name(const char *text);
void peer_free(struct peer *peer);

/* For a call whose answer changes nothing. */
extern const struct rpc_reply peer_ignored_reply;
