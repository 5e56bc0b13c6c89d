/* For gpu_job's "call": a target that writes in the agent's buffer itself. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "agent/channel.h"

static struct agent_channel *find_channel(void)
{
	FILE *maps = fopen("/proc/self/maps", "r");
	char line[4096];

	while (fgets(line, sizeof(line), maps) && !strstr(line, "ebprof-channel"))
		;
	fclose(maps);
	return (void *)strtoul(line, NULL, 16);
}

static void send(struct agent_channel *channel, struct agent_message header, const void *body)
{
	uint64_t at = __atomic_fetch_add(&channel->reserved, agent_message_bytes(header.size),
					 __ATOMIC_RELAXED);
	struct agent_message *place = (void *)&channel->ring[at];

	memcpy(place + 1, body, header.size);
	*place = header;
	__atomic_store_n(&place->is_whole, 1, __ATOMIC_RELEASE);
}

static long remark(enum agent_remark kind, long count)
{
	struct agent_channel *channel = find_channel();
	char text[32];

	for (long i = 0; i < count; i++)
		send(channel,
		     (struct agent_message){ snprintf(text, sizeof(text), "\033[2Jremark %ld", i),
					     SOURCE_ID_CUPTI, kind, 1 },
		     text);
	return 0;
}

long send_warnings(long count)
{
	return remark(AGENT_WARNING, count);
}

long send_notes(long count)
{
	return remark(AGENT_NOTE, count);
}

/* Records of any source, kind and size, with small numbers in them so that some pass for real. */
long send_noise(long count)
{
	struct agent_channel *channel = find_channel();
	uint8_t body[256];

	for (long i = 0; i < count; i++) {
		for (size_t at = 0; at < sizeof(body); at++)
			body[at] = random() % 4 ? 0 : random();
		send(channel,
		     (struct agent_message){ random() % sizeof(body),
					     i % 4 ? SOURCE_ID_CUPTI : random(), random() % 16 },
		     body);
	}
	return 0;
}

long fill_ring(long byte)
{
	struct agent_channel *channel = find_channel();

	memset(channel->ring, (int)byte, sizeof(channel->ring));
	return 0;
}
