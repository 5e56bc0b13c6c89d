#include "rpc/calls.h"

#include <stdarg.h>
#include <stdio.h>
#include <sys/param.h>
#include <unistd.h>

#include "rpc/outbox.h"

#define HEADER_OVERHEAD 32 /* as HTTP/2 counts */
#define MOST_STATUS_BYTES 1024

struct rpc_call {
	TAILQ_ENTRY(rpc_call) peers;
	struct connection *connection;
	int32_t stream;
	uint64_t opened, deadline, progressed;

	const struct rpc_method *method;
	size_t header_bytes;
	bool is_post, is_grpc, is_encoded, has_bad_timeout;
	byte_list request;

	bool is_whole;    /* the request */
	bool is_held;     /* by a handler */
	bool is_answered; /* the reply's headers are on their way */
	bool is_finished, is_closed;
	struct outbox outbox;
	enum rpc_status status;
	char *text; /* percent-encoded */
};

static nghttp2_session *session_of(const struct rpc_call *call)
{
	return call->connection->link.session;
}

static void free_call(struct rpc_call *call)
{
	TAILQ_REMOVE(&call->connection->calls, call, peers);
	outbox_clear(&call->outbox);
	vec_free(&call->request);
	free(call->text);
	free(call);
}

static char *percent_encode(const char *text)
{
	char *encoded = xcalloc(strlen(text) + 1, 3), *out = encoded;

	for (const uint8_t *at = (const uint8_t *)text; *at; at++) {
		/* A header's value may not begin or end with a space. */
		bool is_edge = out == encoded || !at[1];

		if (*at < ' ' || *at > '~' || *at == '%' || (*at == ' ' && is_edge))
			out += snprintf(out, 4, "%%%02X", *at);
		else
			*out++ = (char)*at;
	}
	return encoded;
}

static ssize_t give_reply(nghttp2_session *session, int32_t stream, uint8_t *buffer, size_t room,
			  uint32_t *flags, nghttp2_data_source *source, void *context);

/* The first headers, the last, or both in one block. */
static void submit_headers(struct rpc_call *call, bool first, bool last)
{
	nghttp2_data_provider provider = { { .ptr = call }, give_reply };
	nghttp2_nv headers[5];
	size_t count = 0;
	char status[16];

	snprintf(status, sizeof(status), "%d", call->status);
	if (first) {
		headers[count++] = link_header(":status", !call->is_post  ? "405"
							  : call->is_grpc ? "200"
									  : "415");
		headers[count++] = link_header("content-type", "application/grpc");
		headers[count++] = link_header("grpc-accept-encoding", "identity");
	}
	if (last)
		headers[count++] = link_header("grpc-status", status);
	if (last && call->text)
		headers[count++] = link_header("grpc-message", call->text);
	if (first)
		nghttp2_submit_response(session_of(call), call->stream, headers, count,
					last ? NULL : &provider);
	else
		nghttp2_submit_trailer(session_of(call), call->stream, headers, count);
}

static ssize_t give_reply(nghttp2_session *session, int32_t stream, uint8_t *buffer, size_t room,
			  uint32_t *flags, nghttp2_data_source *source, void *context)
{
	struct rpc_call *call = source->ptr;
	ssize_t size = outbox_take(&call->outbox, buffer, room);

	if (size < 0)
		return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
	call->progressed = link_now();
	if (!outbox_is_empty(&call->outbox))
		return size;
	if (call->is_finished) {
		*flags |= NGHTTP2_DATA_FLAG_EOF | NGHTTP2_DATA_FLAG_NO_END_STREAM;
		submit_headers(call, false, true);
		return size;
	}
	return size ?: NGHTTP2_ERR_DEFERRED;
}

/* Comes before a message or the status is added. */
static void wake(struct rpc_call *call)
{
	if (outbox_is_empty(&call->outbox))
		call->progressed = link_now();
	if (call->is_closed)
		return;
	if (call->is_answered)
		nghttp2_session_resume_data(session_of(call), call->stream);
	else
		submit_headers(call, true, call->is_finished);
	call->is_answered = true;
}

void rpc_send(struct rpc_call *call, const ProtobufCMessage *message)
{
	wake(call);
	outbox_add_message(&call->outbox, message);
}

void rpc_send_file(struct rpc_call *call, const void *head, size_t head_size,
		   struct rpc_file_range range)
{
	wake(call);
	outbox_add_file(&call->outbox, head, head_size, range);
}

void rpc_finish(struct rpc_call *call, enum rpc_status status, const char *format, ...)
{
	char text[MOST_STATUS_BYTES];
	va_list args;

	if (call->is_finished)
		return;
	if (format) {
		va_start(args, format);
		vsnprintf(text, sizeof(text), format, args);
		va_end(args);
		call->text = percent_encode(text);
	}
	call->status = status;
	call->is_finished = true;
	call->is_held = false;
	wake(call);
}

const char *rpc_call_peer(const struct rpc_call *call)
{
	return call->connection->peer.text;
}

uint64_t rpc_call_time_left(const struct rpc_call *call)
{
	uint64_t now = link_now();

	return call->deadline == NEVER ? UINT64_MAX : call->deadline - MIN(call->deadline, now);
}

static bool parse_timeout(struct rpc_call *call, const char *text)
{
	static const char units[] = "numSMH";
	static const uint64_t scales[] = { 1,        NS_PER_US,     NS_PER_MS,
					   NS_PER_S, 60 * NS_PER_S, 3600 * NS_PER_S };
	size_t digits = strspn(text, "0123456789");
	const char *unit = digits && text[digits] ? strchr(units, text[digits]) : NULL;

	if (!unit || text[digits + 1])
		return false;
	if (__builtin_mul_overflow(strtoull(text, NULL, 10), scales[unit - units],
				   &call->deadline) ||
	    __builtin_add_overflow(call->deadline, call->opened, &call->deadline))
		call->deadline = NEVER;
	return true;
}

static int on_begin_headers(nghttp2_session *session, const nghttp2_frame *frame, void *context)
{
	struct connection *connection = context;

	if (frame->hd.type != NGHTTP2_HEADERS || frame->headers.cat != NGHTTP2_HCAT_REQUEST)
		return 0;

	struct rpc_call *call = xcalloc(1, sizeof(*call));

	*call = (struct rpc_call){ .connection = connection,
				   .stream = frame->hd.stream_id,
				   .opened = link_now(),
				   .deadline = NEVER };
	TAILQ_INSERT_TAIL(&connection->calls, call, peers);
	nghttp2_session_set_stream_user_data(session, call->stream, call);
	return 0;
}

/* nghttp2 ends both texts with NUL. */
static int on_header(nghttp2_session *session, const nghttp2_frame *frame,
		     const uint8_t *name_bytes, size_t name_size, const uint8_t *value_bytes,
		     size_t value_size, uint8_t flags, void *context)
{
	struct rpc_call *call = nghttp2_session_get_stream_user_data(session, frame->hd.stream_id);
	const char *name = (const char *)name_bytes, *value = (const char *)value_bytes;

	if (!call || frame->headers.cat != NGHTTP2_HCAT_REQUEST)
		return 0;
	call->header_bytes += name_size + value_size + HEADER_OVERHEAD;
	if (strcmp(name, ":path") == 0) {
		for (const struct rpc_method *method = call->connection->service->methods;
		     method->path; method++)
			if (strcmp(method->path, value) == 0)
				call->method = method;
	} else if (strcmp(name, ":method") == 0) {
		call->is_post = strcmp(value, "POST") == 0;
	} else if (strcmp(name, "content-type") == 0) {
		call->is_grpc = link_is_grpc(value);
	} else if (strcmp(name, "grpc-encoding") == 0) {
		call->is_encoded = strcmp(value, "identity") != 0;
	} else if (strcmp(name, "grpc-timeout") == 0) {
		call->has_bad_timeout = !parse_timeout(call, value);
	}
	return 0;
}

static void check_headers(struct rpc_call *call)
{
	if (!call->is_post || !call->is_grpc)
		rpc_finish(call, RPC_INTERNAL, "this is a gRPC server");
	else if (call->header_bytes > RPC_MOST_HEADER_BYTES)
		rpc_finish(call, RPC_RESOURCE_EXHAUSTED, "the headers are over the limit of %s",
			   format_size(RPC_MOST_HEADER_BYTES).text);
	else if (!call->method)
		rpc_finish(call, RPC_UNIMPLEMENTED, "ebprof has no such method");
	else if (call->has_bad_timeout)
		rpc_finish(call, RPC_INTERNAL, "grpc-timeout is malformed");
}

static int on_data(nghttp2_session *session, uint8_t flags, int32_t stream, const uint8_t *bytes,
		   size_t size, void *context)
{
	struct rpc_call *call = nghttp2_session_get_stream_user_data(session, stream);

	if (!call || call->is_finished || !size)
		return 0;
	vec_reserve(&call->request, size);
	memcpy(call->request.items + call->request.count, bytes, size);
	call->request.count += size;
	if (call->request.count < PREFIX_BYTES)
		return 0;

	uint32_t length = prefix_length(call->request.items);

	if (call->request.items[0])
		rpc_finish(call, call->is_encoded ? RPC_UNIMPLEMENTED : RPC_INTERNAL,
			   "the request is compressed; send it as it is");
	else if (length > RPC_MOST_REQUEST_BYTES)
		rpc_finish(call, RPC_RESOURCE_EXHAUSTED, "the request is over the limit of %s",
			   format_size(RPC_MOST_REQUEST_BYTES).text);
	else if (call->request.count > PREFIX_BYTES + length)
		rpc_finish(call, RPC_UNIMPLEMENTED, "a call takes one request");
	return 0;
}

static bool ends_stream(const nghttp2_frame *frame)
{
	return (frame->hd.type == NGHTTP2_HEADERS || frame->hd.type == NGHTTP2_DATA) &&
	       (frame->hd.flags & NGHTTP2_FLAG_END_STREAM);
}

static int on_frame(nghttp2_session *session, const nghttp2_frame *frame, void *context)
{
	struct rpc_call *call = nghttp2_session_get_stream_user_data(session, frame->hd.stream_id);
	struct connection *connection = context;

	connection->link.is_greeted |= frame->hd.type == NGHTTP2_SETTINGS;
	if (call && frame->hd.type == NGHTTP2_HEADERS)
		check_headers(call);
	if (call && ends_stream(frame))
		call->is_whole = true;
	return 0;
}

/* A caller that was refused early is told to stop sending. */
static int on_frame_sent(nghttp2_session *session, const nghttp2_frame *frame, void *context)
{
	if (ends_stream(frame) &&
	    nghttp2_session_get_stream_remote_close(session, frame->hd.stream_id) == 0)
		nghttp2_submit_rst_stream(session, 0, frame->hd.stream_id, NGHTTP2_NO_ERROR);
	return 0;
}

static int on_close(nghttp2_session *session, int32_t stream, uint32_t code, void *context)
{
	struct rpc_call *call = nghttp2_session_get_stream_user_data(session, stream);

	if (call)
		call->is_closed = true;
	return 0;
}

void calls_open(struct connection *connection)
{
	const nghttp2_settings_entry settings[] = {
		{ NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, RPC_MOST_CALLS },
		{ NGHTTP2_SETTINGS_MAX_HEADER_LIST_SIZE, RPC_MOST_HEADER_BYTES },
	};
	nghttp2_session_callbacks *callbacks;

	TAILQ_INIT(&connection->calls);
	if (nghttp2_session_callbacks_new(&callbacks) != 0)
		abort();
	nghttp2_session_callbacks_set_on_begin_headers_callback(callbacks, on_begin_headers);
	nghttp2_session_callbacks_set_on_header_callback(callbacks, on_header);
	nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
	nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, on_frame);
	nghttp2_session_callbacks_set_on_frame_send_callback(callbacks, on_frame_sent);
	nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_close);
	if (nghttp2_session_server_new(&connection->link.session, callbacks, connection) != 0)
		abort();
	nghttp2_session_callbacks_del(callbacks);
	nghttp2_submit_settings(connection->link.session, 0, settings, ARRAY_SIZE(settings));
}

static void begin(struct rpc_call *call)
{
	const ProtobufCMessageDescriptor *type = call->method->request;
	const byte_list *bytes = &call->request;
	bool is_valid = bytes->count >= PREFIX_BYTES &&
			bytes->count == PREFIX_BYTES + prefix_length(bytes->items);
	ProtobufCMessage *request = NULL;

	if (is_valid && type)
		request = protobuf_c_message_unpack(type, NULL, bytes->count - PREFIX_BYTES,
						    bytes->items + PREFIX_BYTES);
	vec_free(&call->request);
	if (!is_valid || (type && !request)) {
		rpc_finish(call, RPC_INTERNAL, "the request is malformed");
		return;
	}
	call->is_held = call->connection->has_called = true;
	call->method->begin(call->connection->service->context, call, request);
	if (request)
		protobuf_c_message_free_unpacked(request, NULL);
}

static void take_back(struct rpc_call *call, const char *why)
{
	const struct rpc_service *service = call->connection->service;

	if (call->is_held)
		service->gone(service->context, call, why);
	call->is_held = false;
}

static void expire(struct rpc_call *call)
{
	call->deadline = NEVER;
	take_back(call, "its deadline passed");
	rpc_finish(call, RPC_DEADLINE_EXCEEDED, "the deadline passed");
	if (!outbox_is_empty(&call->outbox))
		nghttp2_submit_rst_stream(session_of(call), 0, call->stream, NGHTTP2_CANCEL);
}

static bool waits_to_begin(const struct rpc_call *call)
{
	return call->is_whole && !call->is_held && !call->is_finished;
}

/* By when the caller must have done its part. */
static uint64_t patience_ends(const struct rpc_call *call)
{
	if (!call->is_whole)
		return call->opened + RPC_REQUEST_NS;
	return call->is_finished || !outbox_is_empty(&call->outbox)
		       ? call->progressed + RPC_STALL_NS
		       : NEVER;
}

uint64_t calls_next_due(const struct connection *connection)
{
	const struct rpc_call *call;
	uint64_t due = NEVER;

	TAILQ_FOREACH(call, &connection->calls, peers)
	{
		if (call->is_closed || waits_to_begin(call))
			return 0;
		due = MIN(due, MIN(call->deadline, patience_ends(call)));
	}
	return due;
}

static void attend(struct rpc_call *call, uint64_t now)
{
	struct link *link = &call->connection->link;

	if (now >= call->deadline)
		expire(call);
	else if (waits_to_begin(call))
		begin(call);
	else if (now >= patience_ends(call))
		link_fail(link, call->is_whole ? "it stopped taking the reply"
					       : "its request took too long");
}

void calls_attend(struct connection *connection, uint64_t now)
{
	const char *failure = connection->link.failure;
	struct rpc_call *call, *next;

	TAILQ_FOREACH(call, &connection->calls, peers)
	if (!call->is_closed && !*failure)
		attend(call, now);
	for (call = TAILQ_FIRST(&connection->calls); call; call = next) {
		next = TAILQ_NEXT(call, peers);
		connection->last_used = now;
		if (!call->is_closed && !*failure)
			continue;
		call->is_closed = true;
		take_back(call, *failure ? failure : "it cancelled the call");
		free_call(call);
	}
}

bool calls_are_running(const struct connection *connection)
{
	const struct rpc_call *call;

	TAILQ_FOREACH(call, &connection->calls, peers)
	if (call->is_whole)
		return true;
	return false;
}

bool calls_are_sending(const struct connection *connection)
{
	const struct rpc_call *call;

	TAILQ_FOREACH(call, &connection->calls, peers)
	if (call->is_finished && !call->is_closed)
		return true;
	return connection->link.unsent.count;
}

size_t calls_count_files(const struct connection *connection)
{
	const struct rpc_call *call;
	size_t count = 0;

	TAILQ_FOREACH(call, &connection->calls, peers)
	count += call->outbox.files;
	return count;
}

void calls_close(struct connection *connection)
{
	for (struct rpc_call *call = TAILQ_FIRST(&connection->calls), *next; call; call = next) {
		next = TAILQ_NEXT(call, peers);
		free_call(call);
	}
	link_close(&connection->link);
}
