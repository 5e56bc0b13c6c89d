/*
 * The connection to one process's agent. A thread of its own loads the agent and keeps its lease
 * alive, since the main thread may be busy for seconds. The target can write to all of the channel.
 */
#pragma once

#include "agent/channel.h"
#include "inject/inject.h"

struct agent_link;

/* What can be told without touching the process. */
int agent_link_check(pid_t pid, struct error *error);

struct agent_link *agent_link_new(pid_t pid);
/* Returns the feature's slot, or -1 if there is no room for it. */
int agent_link_ask(struct agent_link *link, enum source_id source, const void *settings,
		   size_t size);
/* Appends to the settings in that slot. False if they do not fit. */
bool agent_link_extend(struct agent_link *link, int index, const void *settings, size_t size);
/* The agent stops its features, or is not loaded after all. */
void agent_link_stop(struct agent_link *link);
/* Waits for the thread, which agent_link_stop has cut short. */
void agent_link_free(struct agent_link *link);

/* NULL until the agent runs. */
struct agent_channel *agent_link_channel(struct agent_link *link);
/* With a channel: how the agent got there. */
const struct injected *agent_link_entry(const struct agent_link *link);
/* NULL unless the process could not be entered. */
const char *agent_link_failure(struct agent_link *link);

/*
 * Copies the next message, whose body may take AGENT_MAX_MESSAGE bytes. False if there is none,
 * which is so for ever after a malformed one.
 */
bool agent_link_receive(struct agent_link *link, struct agent_message *message, void *body);
/* The agent has begun a message that was not received. */
bool agent_link_has_more(struct agent_link *link);
