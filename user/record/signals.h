/* The signals that end a recording, as a descriptor. */
#pragma once

#include <signal.h>
#include <stdbool.h>

/* The first that came. */
struct interruption {
	int number; /* 0 if none did */
	bool typed; /* at the terminal, so that its other processes got it too */
};

/*
 * First of all: SIGUSR1 asks the flight recorder to save, so it must end no ebprof, whenever it
 * comes. It stays blocked, but not in the `blocked_before` that a command inherits.
 */
void signals_hold_save_requests(void);
/* Between these, a signal that no recording takes waits, even after signals_release. */
void signals_hold_endings(void);
void signals_admit_endings(void);
/* What is blocked now, less what those hold. */
void signals_blocked_for_command(sigset_t *blocked);
/* A descriptor that is readable when one has come. */
int signals_open_save_requests(void);

/* Call it before any thread starts, so that all of them block these signals. */
int signals_catch(sigset_t *blocked_before);
/* Lets the next one end ebprof, and closes `*fd` if it is open. */
struct interruption signals_release(int *fd, const sigset_t *blocked_before);
