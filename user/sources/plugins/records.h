/* The records of SOURCE_ID_PLUGINS. Counters go through record/readings.h. */
#pragma once

#include "bpf/record.h"

#define MOST_PLUGINS 16
#define PLUGIN_MOST_TRACKS 1024
/* Before a plugin's name, as a source and as a category. No built-in name has a colon. */
#define PLUGIN_PREFIX "plugin:"

enum plugin_record_kind {
	PLUGIN_NAME = 1,  /* text: without the prefix */
	PLUGIN_TRACK = 2, /* subject: its number, from 0; text: its name */
	PLUGIN_SPAN = 3, /* subject: the track; number: its duration; text: its name, then fields */
	PLUGIN_INSTANT = 4, /* the same, with no duration */
	PLUGIN_LOSS = 5,    /* subject: an enum plugin_loss; number: how many since the last */
	PLUGIN_REMARK = 6,  /* subject: an enum plugin_remark; text */
};

enum plugin_loss {
	LOSS_REPORTED = 0,  /* by the plugin */
	LOSS_UNCOUNTED = 1, /* the same, but `number` is only how often it said so */
	LOSS_TOO_FAST = 2,
	LOSS_INVALID = 3,
	LOSS_NO_SPACE = 4,
	LOSS_CAUSES,
};

enum plugin_remark {
	REMARK_NOTE = 0,
	REMARK_PROBLEM = 1,
	REMARK_CUT_SHORT = 2, /* what it would have sent is unknown */
	REMARK_UNAVAILABLE = 3,
};

struct plugin_record {
	struct record_header header;
	__u32 plugin; /* its place on the command line, from 0 */
	__u32 subject;
	__u64 number;
	char text[]; /* ends with NUL */
};
