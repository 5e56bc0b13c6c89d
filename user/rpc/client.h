/* A gRPC client for many servers on one thread. Nothing in it waits for any one of them. */
#pragma once

#include <poll.h>
#include <protobuf-c/protobuf-c.h>

#include "base/units.h"
#include "rpc/address.h"
#include "rpc/status.h"
#include "rpc/tls.h"

#define RPC_CONNECT_NS (10 * NS_PER_S) /* to find a server, reach it and be greeted */
#define RPC_MOST_MESSAGE_BYTES (2 * MIB)

struct rpc_client;
struct rpc_channel;

/* These run only inside rpc_client_wait, and may make calls and close channels. */
struct rpc_reply {
	const ProtobufCMessageDescriptor *type; /* NULL if messages are not decoded */
	void (*message)(void *context, const ProtobufCMessage *message);
	/* Instead of those two, for a message of any size: its bytes as they come. */
	void (*bytes)(void *context, const uint8_t *bytes, size_t size);
	/* Once, and last. The text is untrusted. A failed connection is RPC_UNAVAILABLE. */
	void (*end)(void *context, enum rpc_status status, const char *text);
};

struct rpc_route {
	struct rpc_address address;
	struct rpc_tls *tls; /* may be NULL */
	bool loopback_only;
	bool pings; /* to notice a server that vanishes; other gRPC servers hang up on that */
};

struct rpc_client *rpc_client_new(void);
/* One turn, as rpc_server_wait. */
int rpc_client_wait(struct rpc_client *client, struct pollfd *own, size_t own_count,
		    int timeout_ms);
void rpc_client_free(struct rpc_client *client);

/* One connection, which is not made again if it fails. */
struct rpc_channel *rpc_channel_open(struct rpc_client *client, const struct rpc_route *route);
/* A NULL request is the empty one. `reply` must outlast the call. */
void rpc_channel_call(struct rpc_channel *channel, const char *path,
		      const ProtobufCMessage *request, const struct rpc_reply *reply,
		      void *context);
/* Its calls are cancelled, and their handlers run no more. Takes NULL. */
void rpc_channel_close(struct rpc_channel *channel);
