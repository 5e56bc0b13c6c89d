/* A server's address, as people type it. */
#pragma once

#include <stdint.h>
#include <sys/socket.h>

#include "base/error.h"

#define RPC_DEFAULT_PORT 6009

struct rpc_address {
	char host[256]; /* a name or a number, without brackets; empty for ":6009" */
	uint16_t port;  /* may be 0 */
	char text[272]; /* host:port or [v6]:port */
};

/* host:port, [v6]:port, host, v6, :port or a bare port, with or without grpc:// or the like. */
int rpc_address_parse(const char *text, struct rpc_address *address, struct error *error);
bool rpc_is_loopback(const struct sockaddr *address);
/* As numbers. */
struct rpc_address rpc_address_of(const struct sockaddr *address, socklen_t size);
