/* The calls on one connection of the client. */
#pragma once

#include <sys/queue.h>

#include "rpc/dial.h"

struct rpc_channel {
	struct rpc_route route;
	struct dial dial;
	struct link link; /* it has no descriptor while the dial goes on */
	TAILQ_HEAD(, request) requests;
	uint64_t opened, next_ping;
	bool is_closed;
};

/* Makes the HTTP/2 session. */
void requests_open(struct rpc_channel *channel);
/* Ends each with the link's failure, unless the channel is closed. */
void requests_abort(struct rpc_channel *channel);
