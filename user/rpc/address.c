#include "rpc/address.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"

#define DIGITS "0123456789"
#define SPACES " \t\r\n"

static void write_text(struct rpc_address *address)
{
	bool is_v6 = strchr(address->host, ':');

	snprintf(address->text, sizeof(address->text), "%s%s%s:%u", is_v6 ? "[" : "", address->host,
		 is_v6 ? "]" : "", address->port);
}

static bool is_host(const char *host)
{
	char bare[INET6_ADDRSTRLEN];
	struct in6_addr number;

	for (const char *at = host; *at; at++)
		if (!isalnum((unsigned char)*at) && !strchr(".-_:%", *at))
			return false;
	snprintf(bare, sizeof(bare), "%.*s", (int)strcspn(host, "%"), host);
	return !strchr(host, ':') || inet_pton(AF_INET6, bare, &number) == 1;
}

static bool split(char *host, struct rpc_address *address)
{
	char *port = NULL, *colon = strchr(host, ':'), *bracket = strchr(host, ']');

	if (*host == '[') {
		if (!bracket || !strchr(":", bracket[1]))
			return false;
		host++;
		port = bracket[1] ? bracket + 2 : NULL;
		*bracket = '\0';
	} else if (colon && colon == strrchr(host, ':')) {
		port = colon + 1;
		*colon = '\0';
	} else if (!host[strspn(host, DIGITS)]) {
		port = host;
		host += strlen(host);
	}

	unsigned long number = port ? strtoul(port, NULL, 10) : RPC_DEFAULT_PORT;

	if (port && (!*port || port[strspn(port, DIGITS)] || number > UINT16_MAX))
		return false;
	if (strlen(host) >= sizeof(address->host) || !is_host(host))
		return false;
	memcpy(address->host, host, strlen(host) + 1);
	address->port = (uint16_t)number;
	return true;
}

int rpc_address_parse(const char *text, struct rpc_address *address, struct error *error)
{
	static const char *const schemes[] = { "grpc://",  "grpcs://", "http://",
					       "https://", "tcp://",   "dns:///" };
	const char *start = text + strspn(text, SPACES);

	for (size_t i = 0; i < ARRAY_SIZE(schemes); i++)
		if (strncasecmp(start, schemes[i], strlen(schemes[i])) == 0)
			start += strlen(schemes[i]);

	size_t length = strlen(start);

	while (length && strchr(SPACES "/", start[length - 1]))
		length--;

	char *copy = xstrndup(start, length);
	bool is_valid = split(copy, address);

	free(copy);
	if (!is_valid)
		return error_usage(error,
				   "'%s' is not an address; write it like node1:6009, 10.0.0.1 or "
				   "[fd00::1]:6009",
				   text);
	write_text(address);
	return 0;
}

bool rpc_is_loopback(const struct sockaddr *address)
{
	if (address->sa_family == AF_INET)
		return ntohl(((const struct sockaddr_in *)address)->sin_addr.s_addr) >> 24 ==
		       IN_LOOPBACKNET;
	if (address->sa_family != AF_INET6)
		return false;

	const struct in6_addr *v6 = &((const struct sockaddr_in6 *)address)->sin6_addr;

	return IN6_IS_ADDR_LOOPBACK(v6) ||
	       (IN6_IS_ADDR_V4MAPPED(v6) && v6->s6_addr[12] == IN_LOOPBACKNET);
}

/* getnameinfo would open a socket for the name of a link-local address's interface. */
struct rpc_address rpc_address_of(const struct sockaddr *address, socklen_t size)
{
	const struct sockaddr_in6 *v6 = (const struct sockaddr_in6 *)address;
	const struct sockaddr_in *v4 = (const struct sockaddr_in *)address;
	struct rpc_address result = { 0 };

	if (address->sa_family == AF_INET && size >= sizeof(*v4)) {
		inet_ntop(AF_INET, &v4->sin_addr, result.host, sizeof(result.host));
		result.port = ntohs(v4->sin_port);
	} else if (address->sa_family == AF_INET6 && size >= sizeof(*v6)) {
		bool is_v4 = IN6_IS_ADDR_V4MAPPED(&v6->sin6_addr);

		inet_ntop(is_v4 ? AF_INET : AF_INET6, &v6->sin6_addr.s6_addr[is_v4 ? 12 : 0],
			  result.host, sizeof(result.host));
		result.port = ntohs(v6->sin6_port);
	}
	write_text(&result);
	return result;
}
