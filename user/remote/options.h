/* What `ebprof remote` was asked to do. */
#pragma once

#include "base/vec.h"
#include "rpc/address.h"
#include "rpc/tls.h"
#include "target/process.h"

typedef VEC(struct rpc_address) address_list;

struct job_server {
	struct rpc_address address;
	size_t server; /* the place from 1 of its host's server, if the user said which */
};

struct remote_options {
	address_list servers;
	VEC(struct job_server) job_servers;
	struct rpc_tls *tls;
	bool insecure;

	uint64_t duration, start_at; /* 0: until a signal; as soon as it can */
	uint64_t wait, timeout, max_size;

	pid_list pids;
	bool local_pids;
	const char *pod, *container, *step;
	string_list labels;
};
