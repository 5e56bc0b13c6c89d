/* A job's own profiler server, which TensorFlow and JAX can start. */
#pragma once

#include "remote/peer.h"

struct job {
	struct peer peer;
	size_t server; /* as in struct job_server */
	bool is_started, is_stopped;
};

void job_start(struct job *job);
void job_stop(struct job *job);
/* Once it is done: saves the XSpace that is in its reply, as one of `host` unless that is NULL. */
void job_conclude(struct job *job, const char *host);
