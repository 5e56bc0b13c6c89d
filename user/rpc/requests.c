#include "rpc/requests.h"

#include <ctype.h>
#include <stdio.h>
#include <sys/param.h>

#include "rpc/outbox.h"

#define WINDOW_BYTES (8 * MIB)

struct request {
	TAILQ_ENTRY(request) peers;
	struct rpc_channel *channel;
	const struct rpc_reply *reply;
	void *context;
	struct outbox outbox;

	uint8_t prefix[PREFIX_BYTES];
	size_t prefix_size;
	uint32_t left; /* of the message that is coming */
	byte_list message;

	bool is_grpc, has_status;
	enum rpc_status status;
	char text[1024];
};

static void end(struct request *request, enum rpc_status status, const char *text)
{
	TAILQ_REMOVE(&request->channel->requests, request, peers);
	if (!request->channel->is_closed)
		request->reply->end(request->context, status, text);
	outbox_clear(&request->outbox);
	vec_free(&request->message);
	free(request);
}

static ssize_t give_request(nghttp2_session *session, int32_t stream, uint8_t *buffer, size_t room,
			    uint32_t *flags, nghttp2_data_source *source, void *context)
{
	struct request *request = nghttp2_session_get_stream_user_data(session, stream);

	if (!request)
		return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;

	ssize_t size = outbox_take(&request->outbox, buffer, room);

	if (outbox_is_empty(&request->outbox))
		*flags |= NGHTTP2_DATA_FLAG_EOF;
	return size;
}

void rpc_channel_call(struct rpc_channel *channel, const char *path,
		      const ProtobufCMessage *message, const struct rpc_reply *reply, void *context)
{
	struct request *request = xcalloc(1, sizeof(*request));
	const nghttp2_nv headers[] = {
		link_header(":method", "POST"),
		link_header(":scheme", channel->route.tls ? "https" : "http"),
		link_header(":path", path),
		link_header(":authority", channel->route.address.text),
		link_header("te", "trailers"),
		link_header("content-type", "application/grpc"),
		link_header("user-agent", "ebprof"),
	};

	request->channel = channel;
	request->reply = reply;
	request->context = context;
	outbox_add_message(&request->outbox, message);
	TAILQ_INSERT_TAIL(&channel->requests, request, peers);
	if (!*channel->link.failure &&
	    nghttp2_submit_request(channel->link.session, NULL, headers, ARRAY_SIZE(headers),
				   &(nghttp2_data_provider){ .read_callback = give_request },
				   request) < 0)
		link_fail(&channel->link, "it takes no more calls");
}

static void percent_decode(const char *at, char *text, size_t size)
{
	size_t length = 0;

	for (; *at && length + 1 < size; length++) {
		bool is_coded = *at == '%' && isxdigit((uint8_t)at[1]) && isxdigit((uint8_t)at[2]);

		text[length] = *at;
		if (is_coded)
			text[length] = (char)strtoul((char[]){ at[1], at[2], 0 }, NULL, 16);
		at += is_coded ? 3 : 1;
	}
	text[length] = '\0';
}

static int on_header(nghttp2_session *session, const nghttp2_frame *frame,
		     const uint8_t *name_bytes, size_t name_size, const uint8_t *value_bytes,
		     size_t value_size, uint8_t flags, void *context)
{
	struct request *request =
		nghttp2_session_get_stream_user_data(session, frame->hd.stream_id);
	const char *name = (const char *)name_bytes, *value = (const char *)value_bytes;
	char *rest;

	if (!request)
		return 0;
	if (strcmp(name, "content-type") == 0) {
		request->is_grpc = link_is_grpc(value);
	} else if (strcmp(name, "grpc-message") == 0) {
		percent_decode(value, request->text, sizeof(request->text));
	} else if (strcmp(name, "grpc-status") == 0) {
		unsigned long status = strtoul(value, &rest, 10);

		request->has_status = true;
		request->status =
			*value && !*rest && status <= RPC_UNAUTHENTICATED ? status : RPC_UNKNOWN;
	}
	return 0;
}

static void deliver(struct request *request)
{
	const struct rpc_reply *reply = request->reply;

	request->prefix_size = 0;
	if (!reply->type)
		return;

	ProtobufCMessage *message = protobuf_c_message_unpack(
		reply->type, NULL, request->message.count, request->message.items);

	vec_free(&request->message);
	if (!message) {
		link_fail(&request->channel->link, "it sent a malformed message");
		return;
	}
	reply->message(request->context, message);
	protobuf_c_message_free_unpacked(message, NULL);
}

/* Returns how many of the bytes it took. */
static size_t take(struct request *request, const uint8_t *bytes, size_t size)
{
	const struct rpc_reply *reply = request->reply;
	struct link *link = &request->channel->link;

	if (request->prefix_size < PREFIX_BYTES) {
		request->prefix[request->prefix_size++] = *bytes;
		if (request->prefix_size < PREFIX_BYTES)
			return 1;
		request->left = prefix_length(request->prefix);
		if (request->prefix[0])
			link_fail(link, "it sent a compressed message");
		else if (reply->type && request->left > RPC_MOST_MESSAGE_BYTES)
			link_fail(link, "it sent a message of %s", format_size(request->left).text);
		size = 1;
	} else {
		size = MIN(size, request->left);
		request->left -= size;
		if (reply->bytes)
			reply->bytes(request->context, bytes, size);
		if (reply->type) {
			vec_reserve(&request->message, size);
			memcpy(request->message.items + request->message.count, bytes, size);
			request->message.count += size;
		}
	}
	if (!request->left && !*link->failure)
		deliver(request);
	return size;
}

static int on_data(nghttp2_session *session, uint8_t flags, int32_t stream, const uint8_t *bytes,
		   size_t size, void *context)
{
	struct request *request = nghttp2_session_get_stream_user_data(session, stream);
	struct rpc_channel *channel = context;

	if (request && !request->is_grpc)
		link_fail(&channel->link, "it does not speak gRPC");
	for (size_t done = 0; request && done < size && !*channel->link.failure;)
		done += take(request, bytes + done, size - done);
	return 0;
}

static int on_frame(nghttp2_session *session, const nghttp2_frame *frame, void *context)
{
	struct rpc_channel *channel = context;

	channel->link.is_greeted |= frame->hd.type == NGHTTP2_SETTINGS;
	return 0;
}

static int on_close(nghttp2_session *session, int32_t stream, uint32_t code, void *context)
{
	struct request *request = nghttp2_session_get_stream_user_data(session, stream);
	struct rpc_channel *channel = context;

	if (!request || *channel->link.failure)
		return 0;
	nghttp2_session_set_stream_user_data(session, stream, NULL);
	if (!request->has_status)
		end(request, RPC_UNAVAILABLE,
		    code ? "it broke off the call" : "it does not speak gRPC");
	else if (request->status == RPC_OK && request->prefix_size)
		end(request, RPC_INTERNAL, "its reply ends within a message");
	else
		end(request, request->status, request->text);
	return 0;
}

void requests_open(struct rpc_channel *channel)
{
	const nghttp2_settings_entry settings[] = {
		{ NGHTTP2_SETTINGS_ENABLE_PUSH, 0 },
		{ NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, WINDOW_BYTES },
	};
	nghttp2_session_callbacks *callbacks;

	TAILQ_INIT(&channel->requests);
	if (nghttp2_session_callbacks_new(&callbacks) != 0)
		abort();
	nghttp2_session_callbacks_set_on_header_callback(callbacks, on_header);
	nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
	nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, on_frame);
	nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_close);
	if (nghttp2_session_client_new(&channel->link.session, callbacks, channel) != 0)
		abort();
	nghttp2_session_callbacks_del(callbacks);
	nghttp2_submit_settings(channel->link.session, 0, settings, ARRAY_SIZE(settings));
	nghttp2_session_set_local_window_size(channel->link.session, 0, 0, WINDOW_BYTES);
}

void requests_abort(struct rpc_channel *channel)
{
	/* One that a handler adds may be left for the next turn. */
	for (struct request *each = TAILQ_FIRST(&channel->requests), *next; each; each = next) {
		next = TAILQ_NEXT(each, peers);
		end(each, RPC_UNAVAILABLE, channel->link.failure);
	}
}
