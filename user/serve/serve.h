/*
 * `ebprof serve` is three processes. The supervisor keeps its privileges and never touches the
 * network. The network process has none, and is trusted with nothing. A worker makes one recording.
 */
#pragma once

#include "record/options.h"
#include "record/signals.h"
#include "rpc/tls.h"

struct serve_plan {
	const struct record_options *options; /* the most that a caller can have */
	uint64_t max_duration_ns;
	uint64_t window_ns; /* of continuous profiling */
	const char *listen;
	struct rpc_tls_files tls;
	bool insecure;
};

struct serve_result {
	pid_t command; /* of `-- COMMAND`, which has not been waited for; else 0 */
	struct interruption interruption;
};

/* Returns after a signal, or when the command has ended. */
int serve_run(const struct serve_plan *plan, struct serve_result *result, struct error *error);
/* Refuses a bad address, or a reachable one that nothing protects. It opens no socket. */
int serve_check(const struct serve_plan *plan, struct error *error);
