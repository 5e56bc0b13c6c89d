#include "serve/messages.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#define IS_ENDED(text) (memchr(text, '\0', sizeof(text)) != NULL)

union file_room {
	struct cmsghdr header;
	char bytes[CMSG_SPACE(sizeof(int))];
};

bool request_send(int channel, const struct request *request)
{
	return send(channel, request, sizeof(*request), MSG_DONTWAIT | MSG_NOSIGNAL) > 0;
}

static bool is_well_formed(const struct order *order)
{
	for (size_t i = 0; i < ORDER_MOST_LABELS; i++)
		if (!IS_ENDED(order->labels[i]))
			return false;
	return order->product < PRODUCT_COUNT && order->omissions <= OMIT_ALL &&
	       order->pid_count <= ORDER_MOST_PIDS && order->label_count <= ORDER_MOST_LABELS &&
	       IS_ENDED(order->pod) && IS_ENDED(order->container) && IS_ENDED(order->step) &&
	       IS_ENDED(order->host) && IS_ENDED(order->caller) && IS_ENDED(order->events) &&
	       IS_ENDED(order->raw_events);
}

/* With no room for them, the kernel closes any descriptors that came along. */
bool request_receive(int channel, struct request *request)
{
	return TEMP_FAILURE_RETRY(recv(channel, request, sizeof(*request), MSG_TRUNC)) ==
		       sizeof(*request) &&
	       request->kind < REQUEST_KINDS && is_well_formed(&request->order);
}

void news_send(int channel, const struct news *news, int file)
{
	union file_room room = { 0 };
	struct news clean;
	struct iovec body = { &clean, sizeof(clean) };
	struct msghdr message = { .msg_iov = &body, .msg_iovlen = 1 };

	/* Padding, and what follows the text, would show a privileged process's memory. */
	memset(&clean, 0, sizeof(clean));
	clean.kind = news->kind;
	clean.serial = news->serial;
	clean.value = news->value;
	clean.status = news->status;
	memcpy(clean.error.text, news->error.text, strlen(news->error.text));
	if (file >= 0) {
		room.header = (struct cmsghdr){ CMSG_LEN(sizeof(file)), SOL_SOCKET, SCM_RIGHTS };
		memcpy(room.bytes + CMSG_LEN(0), &file, sizeof(file));
		message.msg_control = &room;
		message.msg_controllen = sizeof(room);
	}
	sendmsg(channel, &message, MSG_DONTWAIT | MSG_NOSIGNAL);
}

int news_receive(int channel, struct news *news, int *file)
{
	union file_room room;
	struct iovec body = { news, sizeof(*news) };
	struct msghdr message = { .msg_iov = &body,
				  .msg_iovlen = 1,
				  .msg_control = &room,
				  .msg_controllen = sizeof(room) };
	ssize_t size = recvmsg(channel, &message, MSG_DONTWAIT);

	*file = -1;
	if (size != sizeof(*news))
		return size < 0 && (errno == EAGAIN || errno == EINTR) ? -EAGAIN : -EPIPE;
	if (message.msg_controllen >= CMSG_LEN(sizeof(*file)))
		memcpy(file, room.bytes + CMSG_LEN(0), sizeof(*file));
	return 0;
}
