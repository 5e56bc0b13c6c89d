#include "serve/network/excuse.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/text.h"
#include "base/units.h"
#include "exporters/protobuf.h"
#include "exporters/xspace/schema.h"

#define SPAN_NS NS_PER_S

static void put_name(struct writer *out, uint32_t field, uint32_t id, const char *name)
{
	size_t entry = pb_begin(out, field);

	pb_int(out, MAP_KEY, id);

	size_t metadata = pb_begin(out, MAP_VALUE);

	pb_int(out, METADATA_ID, id);
	pb_text(out, METADATA_NAME, name);
	pb_end(out, metadata);
	pb_end(out, entry);
}

static void put_stat(struct writer *out, uint32_t id, const char *name, uint32_t type,
		     uint64_t value)
{
	size_t stat = pb_begin(out, XPLANE_STATS);

	pb_int(out, XSTAT_ID, id);
	pb_int(out, type, value);
	pb_end(out, stat);
	put_name(out, XPLANE_STAT_METADATA, id, name);
}

static void put_span(struct writer *out, const char *name)
{
	size_t plane = pb_begin(out, XSPACE_PLANES);

	pb_text(out, XPLANE_NAME, HOST_PLANE_NAME);

	size_t line = pb_begin(out, XPLANE_LINES);

	pb_text(out, XLINE_NAME, "ebprof");

	size_t event = pb_begin(out, XLINE_EVENTS);

	pb_int(out, XEVENT_ID, 1);
	pb_int(out, XEVENT_OFFSET, 0);
	pb_int(out, XEVENT_DURATION, SPAN_NS * PS_PER_NS);
	pb_end(out, event);
	pb_end(out, line);
	put_name(out, XPLANE_EVENT_METADATA, 1, name);
	put_stat(out, 1, STAT_NAME_PID, XSTAT_INT, getpid());
	pb_end(out, plane);
}

void excuse_encode(struct writer *out, const char *host, const char *reason)
{
	uint64_t now = clock_take_snapshot().unix_ns;
	char *safe = text_for_terminal(reason);
	char *text = xasprintf("ebprof recorded nothing: %s", safe);

	/* XProf takes an error as HTML, and what follows # in a name as arguments. */
	for (char *at = text; (at = strpbrk(at, "<>&#"));)
		*at = '?';
	put_span(out, text);

	size_t plane = pb_begin(out, XSPACE_PLANES);

	pb_text(out, XPLANE_NAME, ENVIRONMENT_PLANE_NAME);
	put_stat(out, 1, STAT_NAME_START, XSTAT_UINT, now);
	put_stat(out, 2, STAT_NAME_STOP, XSTAT_UINT, now + SPAN_NS);
	pb_end(out, plane);
	pb_text(out, XSPACE_ERRORS, text);
	pb_text(out, XSPACE_HOSTNAMES, host);
	free(text);
	free(safe);
}
