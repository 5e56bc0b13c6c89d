/* ebprof's gRPC transport with a service that does as it is told, and prints what befalls it. */
#include <fcntl.h>
#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "profiler.pb-c.h"
#include "rpc/server.h"

static struct rpc_call *held;

static const char *text_of(const ProtobufCMessage *request)
{
	return ((const Tensorflow__MonitorResponse *)request)->data;
}

static void echo(void *context, struct rpc_call *call, const ProtobufCMessage *request)
{
	rpc_send(call, request);
	rpc_finish(call, RPC_OK, NULL);
}

static void fail(void *context, struct rpc_call *call, const ProtobufCMessage *request)
{
	rpc_finish(call, RPC_NOT_FOUND, "%s", text_of(request));
}

/* Until a line comes. */
static void hold(void *context, struct rpc_call *call, const ProtobufCMessage *request)
{
	held = call;
	puts("held");
}

static void send_file(void *context, struct rpc_call *call, const ProtobufCMessage *request)
{
	int fd = open(text_of(request), O_RDONLY);
	struct stat status;

	fstat(fd, &status);
	rpc_send_file(call, "head", 4, (struct rpc_file_range){ fd, 1, status.st_size - 1, true });
	rpc_finish(call, RPC_OK, NULL);
}

static void count(void *context, struct rpc_call *call, const ProtobufCMessage *request)
{
	for (unsigned long left = strtoul(text_of(request), NULL, 10); left; left--)
		rpc_send(call, NULL);
	rpc_finish(call, RPC_OK, NULL);
}

static void gone(void *context, struct rpc_call *call, const char *why)
{
	held = NULL;
	printf("gone: %s\n", why);
}

static void refused(void *context, const char *peer, const char *why)
{
	printf("refused: %s\n", why);
}

int main(int argc, char **argv)
{
	const ProtobufCMessageDescriptor *text = &tensorflow__monitor_response__descriptor;
	const struct rpc_method methods[] = {
		{ "/test/Echo", text, echo },   { "/test/Fail", text, fail },
		{ "/test/Hold", NULL, hold },   { "/test/File", text, send_file },
		{ "/test/Count", text, count }, { 0 },
	};
	struct sockaddr_in address = { AF_INET, 0, { htonl(INADDR_LOOPBACK) } };
	int listener = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0);
	struct pollfd input = { STDIN_FILENO, POLLIN };
	struct rpc_tls *tls = NULL;
	struct error error;
	char line[64];

	if (argc == 4 && rpc_tls_load(&(struct rpc_tls_files){ argv[1], argv[2], argv[3] },
				      RPC_SERVER, &tls, &error) != 0)
		return error_report(&error);
	if (bind(listener, (struct sockaddr *)&address, sizeof(address)) != 0 ||
	    listen(listener, SOMAXCONN) != 0 ||
	    getsockname(listener, (struct sockaddr *)&address, &(socklen_t){ sizeof(address) }) !=
		    0)
		return 1;
	setlinebuf(stdout);
	printf("ready\n%d\n", ntohs(address.sin_port));

	struct rpc_server *server = rpc_server_new(
		listener, tls, &(struct rpc_service){ methods, NULL, gone, refused });

	while (rpc_server_wait(server, &input, 1, -1) == 0) {
		if (!input.revents)
			continue;
		if (read(STDIN_FILENO, line, sizeof(line)) <= 0)
			break;
		rpc_send(held, NULL);
		rpc_finish(held, RPC_OK, NULL);
	}
	rpc_server_free(server);
	rpc_tls_free(tls);
	return 0;
}
