#include "serve/network/network.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/vec.h"
#include "host/boot_id.h"
#include "serve/network/services.h"

#define LEAVING_TICK_MS 50

static void on_gone(void *context, struct rpc_call *call, const char *why)
{
	struct session *session = context;

	if (call != session->call)
		return;
	fprintf(stderr, "%s has gone: %s\n", rpc_call_peer(call), why);
	session->call = NULL;
	if (!session->is_rolling)
		session_close(session);
}

static void on_refused(void *context, const char *peer, const char *why)
{
	fprintf(stderr, "refused %s: %s\n", peer, why);
}

static void take_news(struct session *session, struct news *news, int file)
{
	if (news->kind == NEWS_LEAVING) {
		session->is_leaving = true;
		return;
	}
	if (news->kind == NEWS_WORKER_GONE) {
		session->finished_serial = news->serial;
		news->kind = NEWS_FAILED;
	}
	if (news->kind == NEWS_PRODUCT && file < 0) {
		news->kind = NEWS_FAILED;
		news->status = RPC_RESOURCE_EXHAUSTED;
		error_set(&news->error, 0, "the server has too many files open; raise its limit");
	}
	if (news->status == RPC_CANCELLED && session->is_leaving) {
		news->status = RPC_UNAVAILABLE;
		error_set(&news->error, 0, LEAVING);
	}
	if (session->take && news->serial == session->serial)
		session->take(session, news, file);
	else if (file >= 0)
		close(file);
}

static void serve(struct session *session)
{
	struct rpc_server *server = session->server;

	while (!session->is_leaving || session->take || rpc_server_is_sending(server)) {
		struct pollfd channel = { session->channel, POLLIN };
		struct news news;
		int file, failure = rpc_server_wait(server, &channel, 1,
						    session->is_leaving ? LEAVING_TICK_MS : -1);

		if (failure && failure != -EINTR)
			return;
		if (!channel.revents)
			continue;
		while (!(failure = news_receive(session->channel, &news, &file)))
			take_news(session, &news, file);
		if (failure != -EAGAIN)
			return;
	}
}

/* While there are files to read it from. */
static void learn_host(struct session *session)
{
	gethostname(session->host, sizeof(session->host) - 1);
	boot_id_read(session->boot_id, sizeof(session->boot_id));
	clock_now();
}

void network_run(const struct listener *listener, int channel, uint32_t serial)
{
	struct session session = { channel, .serial = serial, .finished_serial = serial };
	VEC(struct rpc_method) methods = { 0 };
	struct greeting greeting = { 0 };

	prctl(PR_SET_NAME, "ebprof-network", 0, 0, 0);
	learn_host(&session);
	for (const struct rpc_method *method = profiler_methods; method->path; method++)
		vec_push(&methods, *method);
	for (const struct rpc_method *method = recorder_methods; method->path; method++)
		vec_push(&methods, *method);
	vec_push(&methods, (struct rpc_method){ 0 });

	struct rpc_service service = { methods.items, &session, on_gone, on_refused,
				       listener->is_for_loopback };

	session.server = rpc_server_new(listener->fd, listener->tls, &service);
	greeting.failure = sandbox_enter(listener->fd, channel, &greeting.sandbox, &greeting.error);
	if (send(channel, &greeting, sizeof(greeting), MSG_NOSIGNAL) > 0 && !greeting.failure)
		serve(&session);
	rpc_server_free(session.server);
	_exit(0);
}
