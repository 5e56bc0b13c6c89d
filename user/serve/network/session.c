#include "serve/network/session.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "serve/network/network.h"

/* An order waits in the channel while the workers of cancelled ones let go. */
#define MOST_UNFINISHED 2
#define MOST_UNSENT 2

static void send_request(struct session *session, struct request request)
{
	request.serial = session->serial;
	/* The supervisor starts afresh. */
	if (!request_send(session->channel, &request))
		_exit(0);
}

enum rpc_status session_check_room(const struct session *session, struct error *error)
{
	if (rpc_server_count_files(session->server) < MOST_UNSENT)
		return RPC_OK;
	error_set(error, 0,
		  "%d earlier replies are still being sent; ask again when their callers have "
		  "taken them",
		  MOST_UNSENT);
	return RPC_RESOURCE_EXHAUSTED;
}

static enum rpc_status find_obstacle(const struct session *session, const char *id,
				     struct error *error)
{
	if (strlen(id) >= SESSION_ID_SIZE) {
		error_usage(error, "the session id is too long; give at most %d bytes",
			    SESSION_ID_SIZE - 1);
		return RPC_INVALID_ARGUMENT;
	}
	if (session->is_leaving) {
		error_set(error, 0, LEAVING);
		return RPC_UNAVAILABLE;
	}
	if (session->take && session->product == PRODUCT_SNAPSHOTS)
		error_set(error, 0,
			  "continuous profiling is already running, for %s; take a snapshot of it, "
			  "or stop it",
			  session->caller);
	else if (session->take || session->serial - session->finished_serial > MOST_UNFINISHED)
		error_set(error, 0,
			  "another capture is already running, for %s; ask again when it has ended",
			  session->caller);
	else
		return session_check_room(session, error);
	return RPC_ALREADY_EXISTS;
}

enum rpc_status session_open(struct session *session, struct rpc_call *call, const char *id,
			     const struct order *order, news_taker *take, struct error *error)
{
	enum rpc_status status = find_obstacle(session, id, error);
	struct request request = { REQUEST_ORDER, .order = *order };

	if (status != RPC_OK) {
		fprintf(stderr, "refused %s: %s\n", rpc_call_peer(call), error->text);
		return status;
	}
	session->serial++;
	session->take = take;
	session->call = call;
	session->product = order->product;
	session->has_start = session->is_stopped = false;
	session->explains = session->is_rolling = session->awaits_snapshot = false;
	snprintf(session->id, sizeof(session->id), "%s", id);
	snprintf(session->caller, sizeof(session->caller), "%s", rpc_call_peer(call));
	memcpy(request.order.caller, session->caller, sizeof(session->caller));
	send_request(session, request);
	return RPC_OK;
}

void session_start_at(struct session *session, uint64_t time)
{
	if (!session->has_start)
		send_request(session, (struct request){ REQUEST_START, .time = time });
	session->has_start = true;
}

void session_stop_early(struct session *session)
{
	if (!session->is_stopped)
		send_request(session, (struct request){ REQUEST_STOP });
	session->is_stopped = true;
}

void session_ask_for_snapshot(struct session *session)
{
	if (!session->awaits_snapshot)
		send_request(session, (struct request){ REQUEST_SNAPSHOT });
	session->awaits_snapshot = true;
}

void session_close(struct session *session)
{
	if (session->take)
		send_request(session, (struct request){ REQUEST_CLOSE });
	session->take = NULL;
	session->call = NULL;
	session->is_rolling = false;
}

void session_finish(struct session *session, enum rpc_status status, const char *text)
{
	if (session->call)
		rpc_finish(session->call, status, "%s", text);
	session_close(session);
}

int order_set_text(char *field, size_t size, const char *what, const char *text,
		   struct error *error)
{
	if (strlen(text) >= size)
		return error_usage(error, "%s is too long; give at most %zu bytes", what, size - 1);
	memcpy(field, text, strlen(text) + 1);
	return 0;
}

int order_add_pid(struct order *order, int64_t pid, struct error *error)
{
	if (pid <= 0 || pid > INT32_MAX)
		return error_usage(error, "%lld is no process id; give one as the server sees it",
				   (long long)pid);
	if (order->pid_count == ORDER_MOST_PIDS)
		return error_usage(error, "too many pids are chosen; give at most %d, or none",
				   ORDER_MOST_PIDS);
	order->pids[order->pid_count++] = (uint32_t)pid;
	return 0;
}
