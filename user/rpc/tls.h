/* Mutual TLS: each side shows a certificate, and trusts only one authority. */
#pragma once

#include "base/error.h"

/* --tls-cert, --tls-key and --tls-ca: PEM files. */
struct rpc_tls_files {
	const char *cert, *key, *ca;
};

enum rpc_side {
	RPC_CLIENT,
	RPC_SERVER
};

struct rpc_tls;

/*
 * Leaves `*tls` NULL if no file is named; some but not all is a usage error. Nothing is read from
 * disk afterwards.
 */
int rpc_tls_load(const struct rpc_tls_files *files, enum rpc_side side, struct rpc_tls **tls,
		 struct error *error);
void rpc_tls_free(struct rpc_tls *tls);
