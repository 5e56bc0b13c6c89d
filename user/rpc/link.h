/* One connection, of either side: moves bytes between a socket, TLS and an HTTP/2 session. */
#pragma once

#include <nghttp2/nghttp2.h>
#include <string.h>

#include "base/vec.h"
#include "rpc/tls.h"

#define NEVER UINT64_MAX

struct link {
	int fd;
	struct ssl_st *tls;
	nghttp2_session *session;
	byte_list unsent;
	uint64_t heard, pinged;
	bool is_greeted;   /* the peer's HTTP/2 settings have come */
	char failure[256]; /* empty while it lives */
};

/* Takes a connected socket. `server` is as for tls_session_new. */
void link_start(struct link *link, int fd, struct rpc_tls *tls, const char *server);
/* The first cause stands. */
void link_fail(struct link *link, const char *format, ...) __attribute__((format(printf, 2, 3)));
short link_events(const struct link *link);
/* Each moves a bounded amount, so that other links get their turn. */
void link_receive(struct link *link);
void link_send(struct link *link);
/* Pings a silent peer, and fails if it stays silent. Returns when to call it again. */
uint64_t link_keep_alive(struct link *link, uint64_t now);
void link_close(struct link *link);

/* The transport's own clock, which needs no file. */
uint64_t link_now(void);
/* Shortens a timeout for poll, so that it ends by `until`. */
int link_timeout(int timeout_ms, uint64_t until);

static inline nghttp2_nv link_header(const char *name, const char *value)
{
	return (nghttp2_nv){ (uint8_t *)name, (uint8_t *)value, strlen(name), strlen(value) };
}

bool link_is_grpc(const char *content_type);
