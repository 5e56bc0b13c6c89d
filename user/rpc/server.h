/*
 * A gRPC server on one thread, for calls with one request and one reply or a stream of them. It
 * opens no file: beyond memory, the time and OpenSSL's getpid and getrandom, it needs poll,
 * accept4, setsockopt, recvfrom, sendto, pread64, shutdown and close.
 */
#pragma once

#include <poll.h>
#include <protobuf-c/protobuf-c.h>

#include "base/units.h"
#include "rpc/status.h"
#include "rpc/tls.h"

#define RPC_MOST_REQUEST_BYTES (64 * KIB)
#define RPC_MOST_HEADER_BYTES (16 * KIB)
#define RPC_MOST_REPLY_BYTES INT32_MAX /* of one message */
#define RPC_MOST_CONNECTIONS 64        /* one more replaces the oldest that has no call */
#define RPC_MOST_CALLS 16              /* at once on a connection */
#define RPC_REQUEST_NS (10 * NS_PER_S) /* for a handshake, and for a request to arrive whole */
#define RPC_IDLE_NS (120 * NS_PER_S)   /* a connection without a call */
#define RPC_PING_NS (5 * NS_PER_S)     /* a caller that is silent for this long is pinged */
#define RPC_SILENCE_NS (20 * NS_PER_S) /* and after this long it has vanished */
#define RPC_STALL_NS (30 * NS_PER_S)   /* a caller that takes nothing of a waiting reply */

struct rpc_server;
/* It is the handler's from `begin` until it calls rpc_finish, or `gone` returns. */
struct rpc_call;

struct rpc_method {
	const char *path;                          /* "/package.Service/Method" */
	const ProtobufCMessageDescriptor *request; /* NULL for one that is ignored */
	/* `request` lasts until this returns. The answer may come now or later. */
	void (*begin)(void *context, struct rpc_call *call, const ProtobufCMessage *request);
};

/* These and `begin` run only inside rpc_server_wait, and may use any call. */
struct rpc_service {
	const struct rpc_method *methods; /* ends with a zeroed entry */
	void *context;
	/* An unfinished call was cancelled, passed its deadline or lost its caller. */
	void (*gone)(void *context, struct rpc_call *call, const char *why);
	/* A connection was dropped before it made a call, as for a bad certificate. May be NULL. */
	void (*refused)(void *context, const char *peer, const char *why);
	/* With route_localnet or NAT, other hosts can reach even a loopback address. */
	bool is_for_loopback;
};

/* `listener` must not block, and stays the caller's, like `tls`, which may be NULL. */
struct rpc_server *rpc_server_new(int listener, struct rpc_tls *tls,
				  const struct rpc_service *service);
/*
 * One turn: sends what is queued, waits as poll does, also for the caller's `own` descriptors, and
 * serves what has come. It may return early. Returns a negative errno if poll failed.
 */
int rpc_server_wait(struct rpc_server *server, struct pollfd *own, size_t own_count,
		    int timeout_ms);
/* Whether a finished call has yet to leave: wait on for a while before exiting. */
bool rpc_server_is_sending(const struct rpc_server *server);
/* How many files it has yet to send and close. */
size_t rpc_server_count_files(const struct rpc_server *server);
/* Calls no handler. */
void rpc_server_free(struct rpc_server *server);

/* The caller's address and port. */
const char *rpc_call_peer(const struct rpc_call *call);
/* Until the caller's deadline; UINT64_MAX if it set none. */
uint64_t rpc_call_time_left(const struct rpc_call *call);

/* Each queues one message. NULL is the empty one. */
void rpc_send(struct rpc_call *call, const ProtobufCMessage *message);

struct rpc_file_range {
	int fd;
	uint64_t offset, size;
	bool closes; /* the server closes `fd` when this has left, or the call has gone */
};

/*
 * A message of `head` and then the range, which is read as the caller takes it, even after
 * rpc_finish. Many may be queued at once: give `closes` with the last of a file.
 */
void rpc_send_file(struct rpc_call *call, const void *head, size_t head_size,
		   struct rpc_file_range range);
/* The status follows what is queued. `format` may be NULL. */
void rpc_finish(struct rpc_call *call, enum rpc_status status, const char *format, ...)
	__attribute__((format(printf, 3, 4)));
