/* Why a window is saved, in words and as a record of its capture. */
#pragma once

#include "flight/triggers.h"

/* When several hold, the save goes by the last. */
enum reason {
	REASON_STOP,
	REASON_SIGNAL,
	REASON_TRIGGER,
	REASON_EXIT,
	REASON_COUNT,
};

/* What does not apply is zeroed. */
struct cause {
	uint64_t requested; /* when SIGUSR1 came */
	struct breach breach;
	struct thread_record death, crash; /* of the target, and of another recorded process */
	const char *stop;                  /* what ended the recording, in words */
};

enum reason cause_reason(const struct cause *cause);
const char *reason_name(enum reason reason);
/* What follows "because". To be freed. */
char *cause_describe(const struct cause *cause);
/* Adds it to the capture in `fd`. `length` is what was asked for; `warning` may be NULL. */
int cause_write(const struct cause *cause, struct rolling_extent window, uint64_t length,
		const char *warning, int fd);
/* Whether a process that was not named by the user ended in a way that is worth a save. */
bool exit_is_crash(const struct thread_record *last_exit);
