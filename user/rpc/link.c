#include "rpc/link.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <stdarg.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/deadline.h"
#include "rpc/server.h"
#include "rpc/tls_session.h"

#define PIECE_BYTES (64 * KIB)
#define PIECES_PER_TURN 4

uint64_t link_now(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * NS_PER_S + now.tv_nsec;
}

int link_timeout(int timeout_ms, uint64_t until)
{
	int left = deadline_ms_left(until, link_now());

	return timeout_ms < 0 ? left : MIN(left, timeout_ms);
}

bool link_is_grpc(const char *content_type)
{
	static const char grpc[] = "application/grpc";

	return strncmp(content_type, grpc, strlen(grpc)) == 0 &&
	       strchr("+;", content_type[strlen(grpc)]);
}

void link_fail(struct link *link, const char *format, ...)
{
	va_list args;

	if (*link->failure)
		return;
	va_start(args, format);
	vsnprintf(link->failure, sizeof(link->failure), format, args);
	va_end(args);
}

void link_start(struct link *link, int fd, struct rpc_tls *tls, const char *server)
{
	link->fd = fd;
	link->heard = link_now();
	setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
	/* Or a ping would wait behind megabytes of a reply. */
	setsockopt(fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT, &(int){ 2 * PIECE_BYTES }, sizeof(int));
	link->tls = tls ? tls_session_new(tls, server) : NULL;
	if (tls && server)
		SSL_do_handshake(link->tls);
}

short link_events(const struct link *link)
{
	return link->unsent.count ? POLLIN | POLLOUT : POLLIN;
}

static void fail_by_tls(struct link *link)
{
	if (!*link->failure)
		tls_session_explain(link->tls, link->failure, sizeof(link->failure));
}

static void feed_session(struct link *link, const uint8_t *bytes, size_t size)
{
	ssize_t result = nghttp2_session_mem_recv(link->session, bytes, size);

	if (result == NGHTTP2_ERR_BAD_CLIENT_MAGIC)
		link_fail(link, bytes[0] == SSL3_RT_HANDSHAKE
					? "it speaks TLS, and this side does not"
					: "it does not speak gRPC");
	else if (result < 0)
		link_fail(link, "it broke the rules of HTTP/2 (%s)", nghttp2_strerror((int)result));
}

/* Uses `buffer`, which holds what came, for the plain text too. */
static void feed_tls(struct link *link, uint8_t *buffer, size_t size)
{
	int got = 1;

	ERR_clear_error();
	BIO_write(SSL_get_rbio(link->tls), buffer, (int)size);
	while (!*link->failure && (got = SSL_read(link->tls, buffer, PIECE_BYTES)) > 0)
		feed_session(link, buffer, got);

	int cause = SSL_get_error(link->tls, got);

	if (cause == SSL_ERROR_ZERO_RETURN)
		link_fail(link, "it closed the connection");
	else if (cause != SSL_ERROR_WANT_READ)
		fail_by_tls(link);
}

void link_receive(struct link *link)
{
	uint8_t buffer[PIECE_BYTES];
	ssize_t got = sizeof(buffer);

	for (int i = 0; i < PIECES_PER_TURN && got == sizeof(buffer) && !*link->failure; i++) {
		got = recv(link->fd, buffer, sizeof(buffer), MSG_DONTWAIT);
		if (got > 0)
			link->heard = link_now();
		if (got > 0 && link->tls)
			feed_tls(link, buffer, got);
		else if (got > 0)
			feed_session(link, buffer, got);
		else if (got == 0 || errno == ECONNRESET)
			link_fail(link, "it closed the connection");
		else if (errno != EAGAIN && errno != EINTR)
			link_fail(link, "the connection broke (%s)", strerror(errno));
	}
}

static void collect_from_tls(struct link *link)
{
	size_t size = link->tls ? BIO_ctrl_pending(SSL_get_wbio(link->tls)) : 0;

	if (!size)
		return;
	vec_reserve(&link->unsent, size);
	BIO_read(SSL_get_wbio(link->tls), link->unsent.items + link->unsent.count, (int)size);
	link->unsent.count += size;
}

static void collect(struct link *link)
{
	bool is_open = !link->tls || SSL_is_init_finished(link->tls);
	const uint8_t *bytes;

	collect_from_tls(link);
	while (is_open && !*link->failure && link->unsent.count < PIECE_BYTES) {
		ssize_t size = nghttp2_session_mem_send(link->session, &bytes);

		if (size < 0)
			link_fail(link, "HTTP/2 failed (%s)", nghttp2_strerror((int)size));
		if (size <= 0)
			break;
		if (!link->tls) {
			vec_reserve(&link->unsent, size);
			memcpy(link->unsent.items + link->unsent.count, bytes, size);
			link->unsent.count += size;
		} else if (SSL_write(link->tls, bytes, (int)size) != size) {
			fail_by_tls(link);
		}
		collect_from_tls(link);
	}
}

void link_send(struct link *link)
{
	collect(link);
	for (int i = 0; i < PIECES_PER_TURN && link->unsent.count; i++) {
		ssize_t sent = send(link->fd, link->unsent.items, link->unsent.count,
				    MSG_DONTWAIT | MSG_NOSIGNAL);

		if (sent < 0 && (errno == EAGAIN || errno == EINTR))
			break;
		/* Reading finds any other failure, after the peer's last words, which say why. */
		if (sent < 0)
			sent = (ssize_t)link->unsent.count;
		link->unsent.count -= sent;
		memmove(link->unsent.items, link->unsent.items + sent, link->unsent.count);
		collect(link);
	}
	if (!nghttp2_session_want_read(link->session) && !nghttp2_session_want_write(link->session))
		link_fail(link,
			  link->is_greeted ? "it ended the connection" : "it does not speak gRPC");
}

uint64_t link_keep_alive(struct link *link, uint64_t now)
{
	if (link->pinged <= link->heard) {
		if (now < link->heard + RPC_PING_NS)
			return link->heard + RPC_PING_NS;
		nghttp2_submit_ping(link->session, NGHTTP2_FLAG_NONE, NULL);
		link->pinged = now;
	}

	/* From the ping, since it may be this side that was suspended. */
	uint64_t limit = link->pinged + RPC_SILENCE_NS - RPC_PING_NS;

	if (now >= limit)
		link_fail(link, "it was silent for %llu s", RPC_SILENCE_NS / NS_PER_S);
	return limit;
}

void link_close(struct link *link)
{
	nghttp2_session_del(link->session);
	SSL_free(link->tls);
	vec_free(&link->unsent);
	if (link->fd >= 0)
		close(link->fd);
	link->session = NULL;
	link->tls = NULL;
	link->fd = -1;
}
