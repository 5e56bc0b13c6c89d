/*
 * The interface between the agent and a part of it that serves one source. agent/features.c lists
 * them. The agent is a guest in someone's job: it uses libc alone, and only what glibc 2.17
 * exports, never prints, aborts or keeps a descriptor, and is never unloaded, so a callback stays
 * valid.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "agent/channel.h"

/* All but `forked` run on the agent's thread, which blocks signals and lives for one recording. */
struct feature {
	enum source_id source;
	/*
	 * May be slow. Returns false, with everything undone, after giving the reason to agent_say.
	 * It is called again for each later recording.
	 */
	bool (*start)(const void *settings, size_t size);
	/* Every AGENT_TICK_NS or so. May be NULL. */
	void (*tick)(void);
	/* Sends what is left. After that, ebprof may leave at any moment. */
	void (*flush)(void);
	/*
	 * Undoes `start`; also when ebprof has died. With `exiting`, a thread waits for this in
	 * exit(), for a limited time, before the libraries' destructors run.
	 */
	void (*stop)(bool exiting);
	/* In a forked child, which has no agent thread. Async-signal-safe. May be NULL. */
	void (*forked)(void);
	/* Takes what recorder_extend_agent has added since `start` or the last call. May be NULL.
	 */
	void (*extend)(const void *settings, size_t size);
};

/* These may be called on any thread. Outside a recording, and in a forked child, they do nothing.
 */

/*
 * Becomes a record of the source in the capture, with this kind, the process's id as its `tid`, and
 * `data` after the header. `size` is at most AGENT_MAX_MESSAGE. It never waits: false means that
 * there was no room, and the caller either tries again later or calls agent_lost.
 */
bool agent_send(enum source_id source, uint8_t kind, const void *data, size_t size);
void agent_lost(enum source_id source, uint64_t events);
/* Whether it has sent all that it knows, so that `_exit` or a signal would lose nothing now. */
void agent_set_settled(enum source_id source, bool settled);
/* A line for the user, with the cause and the remedy. */
void agent_say(enum source_id source, enum agent_remark remark, const char *format, ...)
	__attribute__((format(printf, 3, 4)));
/* For a thread that is about to call _exit: ends the recording as exit() would. */
void agent_prepare_exit(void);
/* ebprof's clock, even in a time namespace. */
uint64_t agent_now(void);
