/* Runs `ebprof record` or `ebprof remote` for a program, and reads its standard error. */
#pragma once

#include <sys/types.h>

#include "base/error.h"

struct collector {
	pid_t pid;
	int errors_fd; /* -1 once it has ended */
	bool is_recording;
	void (*warn)(void *context, const char *text);
	void *context;

	char line[1200], last_error[1200];
	size_t length;
};

/* `argv` is the whole command line. The collector stops by itself if the caller dies. */
int collector_start(struct collector *collector, char **argv, struct error *error);
/* Takes what it has written, when errors_fd is readable. */
void collector_read(struct collector *collector);
/* Ends the recording, and does nothing if that has ended already. */
void collector_stop(const struct collector *collector);
/* Waits for it to exit, and fails unless it has recorded and written everything. */
int collector_wait(struct collector *collector, struct error *error);
