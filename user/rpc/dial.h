/* Finds a server's addresses and connects to one, without blocking. */
#pragma once

#include <netdb.h>

#include "rpc/client.h"
#include "rpc/link.h"

struct dial {
	struct lookup *lookup; /* while the name is looked up */
	struct addrinfo *addresses, *next;
	struct pollfd watched;
	uint64_t due; /* when to give this address up for the next */
	int last_failure;
};

/* Failures go to the link. */
void dial_start(struct dial *dial, const struct rpc_route *route, struct link *link);
/* Returns the socket once it is connected, and until then -1. */
int dial_advance(struct dial *dial, const struct rpc_route *route, short events, struct link *link);
void dial_end(struct dial *dial);
