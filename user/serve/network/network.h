/* The network process: it speaks gRPC, and asks the privileged ones for each recording. */
#pragma once

#include "serve/listener.h"
#include "serve/sandbox.h"

#define LEAVING "the server is shutting down; ask again when it is back"

/* Its first message, sent before it takes any connection. */
struct greeting {
	int failure;
	struct error error;
	struct sandbox sandbox;
};

/* `serial` is that of the last order so far. */
_Noreturn void network_run(const struct listener *listener, int channel, uint32_t serial);
