/* TLS for one connection. It works on memory, and the link moves the bytes. */
#pragma once

#include <openssl/ssl.h>

#include "rpc/tls.h"

/* `server` is the name or address that the peer's certificate must have; NULL on a server. */
SSL *tls_session_new(struct rpc_tls *tls, const char *server);
/* After a call on it has failed: the cause and the remedy. */
void tls_session_explain(SSL *session, char *text, size_t size);
