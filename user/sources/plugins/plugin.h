/* One plugin, as the recorder sees it. Nothing here waits for it. */
#pragma once

#include "record/readings.h"
#include "sources/plugins/channel.h"
#include "sources/plugins/file.h"

struct plugin_counter {
	struct recorded_series *series;
	bool is_level;
	double level;
	uint64_t until; /* the end of its last sample */
};

struct plugin {
	struct recorder *recorder;
	uint32_t place; /* on the command line */
	struct plugin_file file;
	char name[40]; /* unique in the recording */
	struct plugin_channel channel;
	pid_t guard; /* 0 once it has ended */

	uint64_t start, end; /* of the window; 0 until then */
	uint64_t allowance;  /* the bytes that its events may still add to the capture */
	uint32_t track_count, remark_count;
	VEC(struct plugin_counter) counters;
	bool has_timely, has_ancient;     /* events, in the window and long before it */
	uint64_t lost_there[LOSS_CAUSES]; /* as its process last counted them */
	uint64_t unwritten[LOSS_CAUSES];

	bool answered; /* `open` has returned `result` */
	uint32_t result;
	char last_remark[PLUGIN_TEXT_SIZE];
	uint32_t failed_in;    /* the callback that returned a failure, or CALL_NONE */
	uint64_t silent_since; /* 0 unless it has failed */
	bool opens_late, was_slow, closed, damaged;
	bool settled; /* its status is final, and nothing more is read */
};

/* In intake.c. */

/* Moves up to about `most` bytes of messages into the capture. Returns whether there were any. */
bool plugin_take(struct plugin *plugin, size_t most);
void plugin_write_losses(struct plugin *plugin);
void plugin_write(struct plugin *plugin, enum plugin_record_kind kind, uint32_t subject,
		  const char *text);
/* Once it will send no more: its counters hold up to `now`, or are unknown if it has failed. */
void plugin_extend_counters(struct plugin *plugin, uint64_t now);

/* In process.c. */

int plugin_launch(struct plugin *plugin, size_t event_room, bool verbose, struct error *error);
/* Takes messages as plugin_take does, and notices its end. */
bool plugin_tend(struct plugin *plugin, size_t most);
/* Before the recording, that ends the command. */
bool plugin_refuses_args(const struct plugin *plugin);
/* It has had its time: it is ended, and its status says where it hung. */
void plugin_give_up(struct plugin *plugin);
/* Waits for the guard until the deadline. */
void plugin_free(struct plugin *plugin, uint64_t deadline);
