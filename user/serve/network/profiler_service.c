/* tensorflow.ProfilerService, which XProf, TensorFlow and JAX call. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/memory.h"
#include "exporters/protobuf.h"
#include "serve/network/excuse.h"
#include "serve/network/profile_options.h"
#include "serve/network/services.h"

#define SERVICE "/tensorflow.ProfilerService/"
#define XSPACE_TOOL "xplane.pb"
/* Under names of their own, so that a client never saves them over a real trace. */
#define EXCUSE_TOOL "error.xplane.pb"
#define ERROR_TOOL "error.txt"
/* How long a Terminate waits for its Profile. */
#define EARLY_STOP_LIFE (60 * NS_PER_S)

enum {
	RESPONSE_TOOL_DATA = 6,
	RESPONSE_XSPACE = 8,
	TOOL_NAME = 1,
	TOOL_DATA = 2,
	MONITOR_DATA = 1
};

/* All of a reply but its last `size` bytes. A client saves a tool's data under the tool's name. */
static void put_tool_head(struct writer *out, const char *name, uint64_t size)
{
	struct writer inner = WRITER_IN_MEMORY;

	pb_text(&inner, TOOL_NAME, name);
	pb_tagged(&inner, TOOL_DATA, PB_LENGTH, size);
	pb_tagged(out, RESPONSE_TOOL_DATA, PB_LENGTH, inner.used + size);
	writer_put(out, inner.bytes, inner.used);
	writer_free(&inner);
}

static void send_product(struct rpc_call *call, enum product product, int file, uint64_t size)
{
	struct writer head = WRITER_IN_MEMORY;

	if (product == PRODUCT_XSPACE)
		put_tool_head(&head, XSPACE_TOOL, size);
	else
		pb_tagged(&head, product == PRODUCT_SUMMARY ? MONITOR_DATA : RESPONSE_XSPACE,
			  PB_LENGTH, size);
	rpc_send_file(call, head.bytes, head.used, (struct rpc_file_range){ file, 0, size, true });
	writer_free(&head);
	rpc_finish(call, RPC_OK, NULL);
}

static void send_excuse(const struct session *session, struct rpc_call *call, enum product product,
			const char *reason)
{
	Tensorflow__ProfileResponse reply = TENSORFLOW__PROFILE_RESPONSE__INIT;
	Tensorflow__ToolData trace = TENSORFLOW__TOOL_DATA__INIT, words = trace;
	Tensorflow__ToolData *tools[] = { &trace, &words };
	struct writer space = WRITER_IN_MEMORY;
	char *line = xasprintf("%s\n", reason);

	excuse_encode(&space, session->host, reason);
	trace.name = EXCUSE_TOOL;
	trace.data = (ProtobufCBinaryData){ space.used, space.bytes };
	words.name = ERROR_TOOL;
	words.data = (ProtobufCBinaryData){ strlen(line), (uint8_t *)line };
	if (product == PRODUCT_PART) {
		reply.xspace = trace.data;
	} else {
		reply.tool_data = tools;
		reply.n_tool_data = ARRAY_SIZE(tools);
	}
	rpc_send(call, &reply.base);
	rpc_finish(call, RPC_OK, NULL);
	writer_free(&space);
	free(line);
}

static void succeed(struct rpc_call *call)
{
	rpc_send(call, NULL);
	rpc_finish(call, RPC_OK, NULL);
}

static void take_news(struct session *session, const struct news *news, int file)
{
	if (news->kind == NEWS_PRODUCT)
		send_product(session->call, session->product, file, news->value);
	else if (news->kind == NEWS_FAILED && session->explains)
		send_excuse(session, session->call, session->product, news->error.text);
	else if (news->kind == NEWS_FAILED)
		rpc_finish(session->call, news->status, "%s", news->error.text);
	else
		return;
	session_close(session);
}

/* XLA's clients, which are known by what they ask for, show "no trace" for every status. */
static bool hides_status(const Tensorflow__ProfileRequest *request)
{
	for (size_t i = 0; i < request->n_tools; i++)
		if (strcmp(request->tools[i], XSPACE_TOOL) == 0)
			return true;
	return request->emit_xspace;
}

static bool was_terminated(struct session *session, const char *id)
{
	for (size_t i = 0; i < REMEMBERED_STOPS; i++) {
		struct early_stop *stop = &session->early_stops[i];

		if (stop->until > clock_now() && strcmp(stop->id, id) == 0) {
			stop->until = 0;
			return true;
		}
	}
	return false;
}

/* Those clients do not add a delay to their deadline, and would only say "no trace". */
static int check_deadline(const struct rpc_call *call, uint64_t start, struct error *error)
{
	uint64_t now = clock_now(), left = rpc_call_time_left(call);

	if (start <= now || start - now < left)
		return 0;
	return error_usage(error,
			   "the start is %s away, but the caller waits only %s; shorten the delay, "
			   "or set the two hosts' clocks alike",
			   format_duration(start - now).text, format_duration(left).text);
}

static enum rpc_status begin(struct session *session, struct rpc_call *call,
			     const Tensorflow__ProfileRequest *request, enum product product,
			     news_taker *take, struct error *error)
{
	struct order order = { product };

	if (profile_options_read(request, &order, error) ||
	    check_deadline(call, order.start_at, error)) {
		fprintf(stderr, "refused %s: %s\n", rpc_call_peer(call), error->text);
		return RPC_INVALID_ARGUMENT;
	}

	enum rpc_status status =
		session_open(session, call, request->session_id, &order, take, error);

	if (status == RPC_OK)
		session_start_at(session, order.start_at);
	return status;
}

static void profile(void *context, struct rpc_call *call, const ProtobufCMessage *message)
{
	const Tensorflow__ProfileRequest *request = (const void *)message;
	enum product product = request->emit_xspace ? PRODUCT_PART : PRODUCT_XSPACE;
	struct session *session = context;
	struct error error = { STOPPED_EARLY };
	enum rpc_status status =
		was_terminated(session, request->session_id)
			? RPC_CANCELLED
			: begin(session, call, request, product, take_news, &error);

	if (status == RPC_OK)
		session->explains = hides_status(request);
	else if (hides_status(request))
		send_excuse(session, call, product, error.text);
	else
		rpc_finish(call, status, "%s", error.text);
}

static void terminate(void *context, struct rpc_call *call, const ProtobufCMessage *message)
{
	const char *id = ((const Tensorflow__TerminateRequest *)message)->session_id;
	struct session *session = context;
	bool is_last = (session->product == PRODUCT_XSPACE || session->product == PRODUCT_PART) &&
		       strcmp(id, session->id) == 0;

	if (is_last && session->take) {
		session_stop_early(session);
	} else if (!is_last && strlen(id) < SESSION_ID_SIZE) {
		struct early_stop *stop =
			&session->early_stops[session->early_stop_count++ % REMEMBERED_STOPS];

		memcpy(stop->id, id, strlen(id) + 1);
		stop->until = clock_now() + EARLY_STOP_LIFE;
	}
	succeed(call);
}

static void monitor(void *context, struct rpc_call *call, const ProtobufCMessage *message)
{
	const Tensorflow__MonitorRequest *request = (const void *)message;
	struct order order = { PRODUCT_SUMMARY, OMIT_PYTHON_CALLS,
			       .duration_ns = profile_duration(request->duration_ms),
			       .detailed = request->monitoring_level >= 2,
			       .dated = request->timestamp };
	struct error error;
	enum rpc_status status = session_open(context, call, "", &order, take_news, &error);

	if (status == RPC_OK)
		session_start_at(context, 0);
	else
		rpc_finish(call, status, "%s", error.text);
}

/* The call that waits is the one that starts it, and after that each one for a snapshot. */
static void take_continuous_news(struct session *session, const struct news *news, int file)
{
	struct rpc_call *call = session->call;

	if (news->kind == NEWS_FAILED) {
		session->ending = news->error;
		session_finish(session, news->status, news->error.text);
		return;
	}
	if (news->kind == NEWS_STARTED)
		succeed(call);
	else if (news->kind == NEWS_PRODUCT && call)
		send_product(call, PRODUCT_SNAPSHOTS, file, news->value);
	else if (news->kind == NEWS_PRODUCT)
		close(file);
	else if (news->kind != NEWS_NO_SNAPSHOT)
		return;
	else if (call)
		rpc_finish(call, news->status, "%s", news->error.text);
	session->is_rolling = true;
	session->awaits_snapshot = false;
	session->call = NULL;
}

static void start_continuous(void *context, struct rpc_call *call, const ProtobufCMessage *message)
{
	struct session *session = context;
	struct error error;
	enum rpc_status status = begin(session, call, (const void *)message, PRODUCT_SNAPSHOTS,
				       take_continuous_news, &error);

	if (status == RPC_OK)
		session->ending.text[0] = '\0';
	else
		rpc_finish(call, status, "%s", error.text);
}

static bool check_continuous(const struct session *session, struct rpc_call *call)
{
	if (session->take == take_continuous_news)
		return true;
	rpc_finish(call, RPC_NOT_FOUND, "%s",
		   session->ending.text[0] ? session->ending.text
					   : "continuous profiling is not running; start it first");
	return false;
}

static void get_snapshot(void *context, struct rpc_call *call, const ProtobufCMessage *message)
{
	struct session *session = context;
	struct error error;

	if (!check_continuous(session, call))
		return;
	if (session->call) {
		rpc_finish(call, RPC_ALREADY_EXISTS, "%s; ask again when that call has returned",
			   session->is_rolling ? "another snapshot is being taken"
					       : "continuous profiling is still starting");
		return;
	}

	enum rpc_status status = session_check_room(session, &error);

	if (status != RPC_OK) {
		rpc_finish(call, status, "%s", error.text);
		return;
	}
	fprintf(stderr, "%s asks for a snapshot\n", rpc_call_peer(call));
	session->call = call;
	session_ask_for_snapshot(session);
}

static void stop_continuous(void *context, struct rpc_call *call, const ProtobufCMessage *message)
{
	if (!check_continuous(context, call))
		return;
	session_finish(context, RPC_CANCELLED, "continuous profiling was stopped; start it again");
	succeed(call);
}

const struct rpc_method profiler_methods[] = {
	{ SERVICE "Profile", &tensorflow__profile_request__descriptor, profile },
	{ SERVICE "Terminate", &tensorflow__terminate_request__descriptor, terminate },
	{ SERVICE "Monitor", &tensorflow__monitor_request__descriptor, monitor },
	{ SERVICE "StartContinuousProfiling", &tensorflow__profile_request__descriptor,
	  start_continuous },
	{ SERVICE "GetSnapshot", NULL, get_snapshot },
	{ SERVICE "StopContinuousProfiling", NULL, stop_continuous },
	{ 0 },
};
