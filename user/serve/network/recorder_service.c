/* ebprof.Recorder: whole captures, begun at a moment that the caller picks. */
#include <string.h>
#include <sys/param.h>

#include "base/clock.h"
#include "exporters/protobuf.h"
#include "recorder.pb-c.h"
#include "serve/network/services.h"

#define FIELD_CAPTURE_BYTES 5

static void tell_clock(void *context, struct rpc_call *call, const ProtobufCMessage *request)
{
	struct session *session = context;
	Ebprof__ClockReply reply = EBPROF__CLOCK_REPLY__INIT;

	reply.received_boot_ns = clock_now();

	struct clock_snapshot now = clock_take_snapshot();

	reply.replied_boot_ns = clock_now();
	reply.unix_ns = now.unix_ns + (reply.replied_boot_ns - now.boot_ns);
	reply.boot_id = session->boot_id;
	reply.host = session->host;
	rpc_send(call, &reply.base);
	rpc_finish(call, RPC_OK, NULL);
}

static void send_capture(struct rpc_call *call, int file, uint64_t size)
{
	uint64_t offset = 0;

	do {
		uint64_t piece = MIN(size - offset, MIB);
		struct writer head = WRITER_IN_MEMORY;

		pb_tagged(&head, FIELD_CAPTURE_BYTES, PB_LENGTH, piece);
		rpc_send_file(
			call, head.bytes, head.used,
			(struct rpc_file_range){ file, offset, piece, offset + piece == size });
		writer_free(&head);
		offset += piece;
	} while (offset < size);
}

static void take_news(struct session *session, const struct news *news, int file)
{
	Ebprof__RecordEvent event = EBPROF__RECORD_EVENT__INIT;

	switch (news->kind) {
	case NEWS_PREPARED:
		event.event_case = EBPROF__RECORD_EVENT__EVENT_PREPARED;
		event.prepared = true;
		break;
	case NEWS_STARTED:
		event.event_case = EBPROF__RECORD_EVENT__EVENT_STARTED_BOOT_NS;
		event.started_boot_ns = news->value;
		break;
	case NEWS_ENDED:
		event.event_case = EBPROF__RECORD_EVENT__EVENT_ENDED_BOOT_NS;
		event.ended_boot_ns = news->value;
		break;
	case NEWS_WARNING:
		event.event_case = EBPROF__RECORD_EVENT__EVENT_WARNING;
		event.warning = (char *)news->error.text;
		break;
	case NEWS_PRODUCT:
		event.event_case = EBPROF__RECORD_EVENT__EVENT_CAPTURE_SIZE;
		event.capture_size = news->value;
		break;
	default:
		session_finish(session, news->status, news->error.text);
		return;
	}
	rpc_send(session->call, &event.base);
	if (news->kind == NEWS_PRODUCT) {
		send_capture(session->call, file, news->value);
		session_finish(session, RPC_OK, "");
	}
}

static int read_order(const Ebprof__RecordRequest *request, struct order *order,
		      struct error *error)
{
	int failure = ORDER_SET(order->pod, "the pod's name", request->pod, error)
			      ?: ORDER_SET(order->container, "the container's name",
					   request->container, error)
				 ?: ORDER_SET(order->step, "the step's name", request->step, error);

	if (request->n_labels > ORDER_MOST_LABELS)
		return error_usage(error, "there are too many labels; give at most %d",
				   ORDER_MOST_LABELS);
	for (size_t i = 0; i < request->n_labels && !failure; i++)
		failure = ORDER_SET(order->labels[i], "a label", request->labels[i], error);
	for (size_t i = 0; i < request->n_pids && !failure; i++)
		failure = order_add_pid(order, request->pids[i], error);
	order->label_count = request->n_labels;
	order->duration_ns = request->duration_ns;
	order->pid_namespace = request->pid_namespace;
	return failure;
}

static void record(void *context, struct rpc_call *call, const ProtobufCMessage *message)
{
	const Ebprof__RecordRequest *request = (const void *)message;
	const struct session *session = context;
	struct order order = { PRODUCT_CAPTURE };
	struct error error;

	if (request->pid_namespace && strcmp(request->boot_id, session->boot_id) != 0) {
		rpc_finish(call, RPC_INVALID_ARGUMENT,
			   "the process is on another host than this server; call the one on its "
			   "own host");
		return;
	}

	enum rpc_status status = read_order(request, &order, &error)
					 ? RPC_INVALID_ARGUMENT
					 : session_open(context, call, request->session_id, &order,
							take_news, &error);

	if (status != RPC_OK)
		rpc_finish(call, status, "%s", error.text);
}

/* The last one is known after its end, since a Stop may cross its capture on the way. */
static bool check_known(const struct session *session, struct rpc_call *call, const char *id)
{
	if (session->caller[0] && session->product == PRODUCT_CAPTURE &&
	    strcmp(id, session->id) == 0)
		return true;
	rpc_finish(call, RPC_NOT_FOUND,
		   "no recording has that session id; call Record first, and keep that call open");
	return false;
}

static void start(void *context, struct rpc_call *call, const ProtobufCMessage *message)
{
	const Ebprof__StartRequest *request = (const void *)message;
	struct session *session = context;

	if (!check_known(session, call, request->session_id))
		return;
	if (!session->take) {
		rpc_finish(call, RPC_NOT_FOUND, "that recording has ended; its call says why");
	} else if (request->boot_ns > clock_now() + ORDER_MOST_WAIT) {
		rpc_finish(call, RPC_OUT_OF_RANGE, "the start is more than %s away; ask later",
			   format_duration(ORDER_MOST_WAIT).text);
	} else {
		session_start_at(session, request->boot_ns);
		rpc_send(call, NULL);
		rpc_finish(call, RPC_OK, NULL);
	}
}

static void stop(void *context, struct rpc_call *call, const ProtobufCMessage *message)
{
	const Ebprof__StopRequest *request = (const void *)message;
	struct session *session = context;

	if (!check_known(session, call, request->session_id))
		return;
	if (session->take)
		session_stop_early(session);
	rpc_send(call, NULL);
	rpc_finish(call, RPC_OK, NULL);
}

const struct rpc_method recorder_methods[] = {
	{ "/ebprof.Recorder/Clock", NULL, tell_clock },
	{ "/ebprof.Recorder/Record", &ebprof__record_request__descriptor, record },
	{ "/ebprof.Recorder/Start", &ebprof__start_request__descriptor, start },
	{ "/ebprof.Recorder/Stop", &ebprof__stop_request__descriptor, stop },
	{ 0 },
};
