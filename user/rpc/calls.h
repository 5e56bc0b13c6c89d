/* The calls on one connection to the server. */
#pragma once

#include <sys/queue.h>

#include "rpc/address.h"
#include "rpc/link.h"
#include "rpc/server.h"

struct connection {
	struct link link;
	const struct rpc_service *service;
	struct rpc_address peer;
	TAILQ_HEAD(, rpc_call) calls;
	uint64_t accepted, last_used;
	bool has_called;
};

/* Makes the HTTP/2 session. */
void calls_open(struct connection *connection);
/* When calls_attend has something to do; 0 for now. */
uint64_t calls_next_due(const struct connection *connection);
/* Runs the handlers, outside nghttp2. If the link has failed, it leaves no call. */
void calls_attend(struct connection *connection, uint64_t now);
/* Whether a whole request is being answered. */
bool calls_are_running(const struct connection *connection);
bool calls_are_sending(const struct connection *connection);
size_t calls_count_files(const struct connection *connection);
/* Calls no handler. */
void calls_close(struct connection *connection);
