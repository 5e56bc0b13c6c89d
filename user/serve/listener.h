/* The listening socket, and who may be given one. */
#pragma once

#include "rpc/address.h"
#include "serve/serve.h"

struct listener {
	int fd;
	struct rpc_tls *tls; /* may be NULL */
	struct rpc_address address;
	bool is_loopback;
	bool is_for_loopback; /* nothing else keeps strangers out */
};

/* Call listener_close even if it fails. */
int listener_open(struct listener *listener, const struct serve_plan *plan, struct error *error);
void listener_close(struct listener *listener);
