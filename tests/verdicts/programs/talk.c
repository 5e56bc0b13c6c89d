/*
 * One end of a TCP connection, which does a list of things again and again.
 *
 *	talk listen|connect ADDRESS PORT [OPTION | ACTION]...
 *
 * Actions: send=BYTES recv=BYTES work=MICROSECONDS rest=MICROSECONDS redial.
 * Options: steps, poll (never block in send or recv), cubic, bbr, sndbuf=BYTES, rcvbuf=BYTES.
 */
#include <arpa/inet.h>
#include <err.h>
#include <errno.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include <ebprof/trace.h>

static char buffer[256 << 10], **words;
static struct sockaddr_in address = { AF_INET };
static int listener = -1, peer = -1;
static bool polls;

/* 0 unless the word has this name; 1 if it has no number. */
static long value_of(const char *word, const char *name)
{
	size_t length = strlen(name);

	if (strncmp(word, name, length) != 0)
		return 0;
	return word[length] == '=' ? strtol(word + length + 1, NULL, 10) : !word[length];
}

static int option(const char *name)
{
	for (char **word = words; *word; word++)
		if (value_of(*word, name))
			return (int)value_of(*word, name);
	return 0;
}

static int new_socket(void)
{
	int fd = socket(AF_INET, SOCK_STREAM, 0), sndbuf = option("sndbuf"),
	    rcvbuf = option("rcvbuf");
	const char *control = option("cubic") ? "cubic" : option("bbr") ? "bbr" : NULL;

	setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
	if (sndbuf)
		setsockopt(fd, SOL_SOCKET, SO_SNDBUF, &sndbuf, sizeof(int));
	if (rcvbuf)
		setsockopt(fd, SOL_SOCKET, SO_RCVBUF, &rcvbuf, sizeof(int));
	if (control && setsockopt(fd, IPPROTO_TCP, TCP_CONGESTION, control, strlen(control)))
		err(1, "%s", control);
	return fd;
}

static void join(void)
{
	if (peer >= 0)
		close(peer);
	peer = listener >= 0 ? accept(listener, NULL, NULL) : new_socket();
	if (peer < 0 || (listener < 0 && connect(peer, (void *)&address, sizeof(address))))
		err(1, "joining");
}

static void transfer(long bytes, bool sends)
{
	int flags = polls ? MSG_DONTWAIT : 0;

	while (bytes) {
		size_t piece = bytes < (long)sizeof(buffer) ? (size_t)bytes : sizeof(buffer);
		ssize_t size = sends ? send(peer, buffer, piece, flags | MSG_NOSIGNAL)
				     : recv(peer, buffer, piece, flags);

		if (size > 0)
			bytes -= size;
		else if (size < 0 && errno == EAGAIN)
			poll(&(struct pollfd){ peer, sends ? POLLOUT : POLLIN }, 1, 1000);
		else
			exit(0);
	}
}

static long long cpu_time_us(void)
{
	struct timespec now;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return now.tv_sec * 1000000LL + now.tv_nsec / 1000;
}

static void work(long microseconds)
{
	EBPROF_SCOPE("middle");

	for (long long end = cpu_time_us() + microseconds; cpu_time_us() < end;)
		for (size_t i = 0; i < 16384; i++)
			buffer[i] = (char)(buffer[i] * 3 + 1);
}

static void act(void)
{
	for (char **word = words; *word; word++) {
		transfer(value_of(*word, "send"), true);
		transfer(value_of(*word, "recv"), false);
		if (value_of(*word, "work"))
			work(value_of(*word, "work"));
		if (value_of(*word, "rest"))
			usleep(value_of(*word, "rest"));
		if (value_of(*word, "redial"))
			join();
	}
}

int main(int argc, char **argv)
{
	if (argc < 5 || !inet_aton(argv[2], &address.sin_addr))
		errx(2, "usage: talk listen|connect ADDRESS PORT [OPTION | ACTION]...");
	address.sin_port = htons(strtol(argv[3], NULL, 10));
	words = argv + 4;
	polls = option("poll");
	if (strcmp(argv[1], "listen") == 0) {
		listener = new_socket();
		if (bind(listener, (void *)&address, sizeof(address)) || listen(listener, 16))
			err(1, "listening");
	}
	puts("ready");
	fflush(stdout);
	join();
	if (!option("steps"))
		for (;;)
			act();
	for (long step = 0;; step++) {
		EBPROF_STEP("round", step);

		act();
	}
}
