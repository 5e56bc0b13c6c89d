#include "record/cue.h"

#include <sys/socket.h>

struct pollfd cue_hangup(const struct record_options *options)
{
	return (struct pollfd){ options->cue_fd ?: -1, POLLRDHUP };
}

/* A failure means that the other end has gone, which cue_hangup shows. */
static void say(const struct record_options *options, const void *data, size_t size)
{
	if (options->cue_fd)
		send(options->cue_fd, data, size, MSG_NOSIGNAL | MSG_DONTWAIT);
}

void cue_say_prepared(const struct record_options *options)
{
	say(options, "", 1);
}

bool cue_take_time(const struct record_options *options, uint64_t *time)
{
	uint64_t peeked;

	return options->cue_fd &&
	       recv(options->cue_fd, &peeked, sizeof(peeked), MSG_PEEK | MSG_DONTWAIT) ==
		       sizeof(peeked) &&
	       recv(options->cue_fd, time, sizeof(*time), MSG_DONTWAIT) == sizeof(*time);
}

void cue_say_time(const struct record_options *options, uint64_t time)
{
	say(options, &time, sizeof(time));
}
