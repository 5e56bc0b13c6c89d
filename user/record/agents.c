#include "record/agents.h"

#include <poll.h>
#include <stdio.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/units.h"
#include "record/agent_link.h"
#include "record/kernel.h"
#include "record/notices.h"
#include "sources/table.h"

/* A first subscription to CUPTI has been known to take 15 s on a busy GPU. */
#define START_PATIENCE (60 * NS_PER_S)
#define START_WORTH_MENTIONING NS_PER_S
#define FLUSH_PATIENCE (10 * NS_PER_S)
/* For what a feature says while it stops. */
#define STOP_PATIENCE NS_PER_S
#define WAIT_STEP_MS 2
/* A target can send any number. Notes must leave a source room to say that it lost events. */
#define MAX_WARNINGS 16
#define MAX_NOTES_PER_SOURCE 8

struct use {
	enum source_id source;
	int slot;
	enum agent_state state; /* as last seen */
	uint64_t lost;          /* already in the capture */
};

struct agent {
	pid_t pid;
	struct agent_link *link; /* NULL if the process was left alone */
	VEC(struct use) uses;
};

struct outcome {
	unsigned asked, running, notes;
	uint64_t longest_hold;
};

struct agents {
	VEC(struct agent) list;
	struct outcome outcomes[SOURCE_ID_LIMIT];
	unsigned warnings;
	bool stopping;
};

static const char *name_of(enum source_id source)
{
	return source_by_id(source)->name;
}

static struct agent *find_agent(struct agents *agents, pid_t pid)
{
	vec_for_each(agent, &agents->list)
		if (agent->pid == pid)
			return agent;
	return NULL;
}

static struct use *find_use(struct agent *agent, unsigned source)
{
	vec_for_each(use, &agent->uses)
		if (use->source == source)
			return use;
	return NULL;
}

static void refuse(struct recorder *recorder, struct use *use, const char *reason)
{
	use->state = AGENT_REFUSED;
	recorder_partial(recorder, use->source, "%s", reason);
}

static void describe_use(struct recorder *recorder, pid_t pid, enum source_id source)
{
	struct error error;

	if (agent_link_check(pid, &error))
		recorder_describe(recorder, "%s: unavailable: %s", name_of(source), error.text);
	else
		recorder_describe(recorder,
				  "pid %d: the agent, loaded by ptrace, for %s; it stays mapped",
				  pid, name_of(source));
}

void recorder_use_agent(struct recorder *recorder, enum source_id source, pid_t pid,
			const void *settings, size_t size)
{
	struct agents *agents = recorder->agents ?: xcalloc(1, sizeof(*agents));

	recorder->agents = agents;
	/* If the pid has gone to a stranger meanwhile, the kernel has cleared its bit. */
	if (agents->stopping || !recorder_is_target(recorder, pid))
		return;
	if (!find_agent(agents, pid))
		vec_push(&agents->list, (struct agent){ pid });

	struct agent *agent = find_agent(agents, pid);
	struct use use = { source, -1, AGENT_REFUSED };

	if (find_use(agent, source))
		return;
	agents->outcomes[source].asked++;
	if (recorder->options->read_only) {
		refuse(recorder, &use, "it needs the agent, which --read-only and --all rule out");
	} else if (recorder->options->dry_run) {
		describe_use(recorder, pid, source);
	} else {
		notice_clear_progress(recorder);
		if (!agent->link)
			fprintf(stderr, "loading the agent into process %d, for %s\n", pid,
				name_of(source));
		agent->link = agent->link ?: agent_link_new(pid);
		use = (struct use){ source, agent_link_ask(agent->link, source, settings, size) };
		if (use.slot < 0)
			refuse(recorder, &use, "its settings do not fit the agent; ask for less");
	}
	vec_push(&agent->uses, use);
}

void recorder_extend_agent(struct recorder *recorder, enum source_id source, pid_t pid,
			   const void *settings, size_t size)
{
	struct agent *agent = recorder->agents ? find_agent(recorder->agents, pid) : NULL;
	struct use *use = agent ? find_use(agent, source) : NULL;

	if (!use)
		recorder_use_agent(recorder, source, pid, settings, size);
	else if (use->slot >= 0 && !agent_link_extend(agent->link, use->slot, settings, size))
		recorder_partial(recorder, source, "its settings do not fit the agent");
}

static void pass_on_remark(struct recorder *recorder, pid_t pid, struct agent_message message,
			   const char *text)
{
	char *line = xasprintf("process %d: %.*s", pid, (int)message.size, text);
	unsigned *warnings = &recorder->agents->warnings;
	unsigned *notes = &recorder->agents->outcomes[message.source].notes;
	size_t known = recorder->notices.count; /* repeats do not add to it */

	if (message.kind == AGENT_WARNING) {
		if (*warnings < MAX_WARNINGS)
			recorder_warn(recorder, "%s", line);
		*warnings += recorder->notices.count - known;
	} else if (message.kind == AGENT_NOTE) {
		if (*notes < MAX_NOTES_PER_SOURCE)
			recorder_note(recorder, message.source, "%.*s", (int)message.size, text);
		*notes += recorder->notices.count - known;
	} else if (message.kind == AGENT_LIMITED) {
		recorder_limited(recorder, message.source, "%s", line);
	} else {
		recorder_partial(recorder, message.source, "%s", line);
	}
	free(line);
}

static void receive(struct recorder *recorder, struct agent *agent)
{
	struct agent_message message;
	char body[AGENT_MAX_MESSAGE];
	uint64_t now = clock_now();

	/* An agent that never stops sending must not keep the main thread. */
	for (uint64_t bytes = 0;
	     bytes < AGENT_RING_BYTES && agent_link_receive(agent->link, &message, body);
	     bytes += agent_message_bytes(message.size)) {
		struct record_header header = { message.source, message.kind, 0, agent->pid, now };

		if (!find_use(agent, message.source))
			continue;
		if (message.is_remark)
			pass_on_remark(recorder, agent->pid, message, body);
		else
			recorder_write(recorder, &header, sizeof(header), body, message.size);
	}
}

static void follow_slot(struct recorder *recorder, struct agent *agent, struct use *use,
			const struct agent_slot *slot)
{
	struct outcome *outcome = &recorder->agents->outcomes[use->source];
	uint32_t state = __atomic_load_n(&slot->state, __ATOMIC_ACQUIRE);
	uint64_t lost = __atomic_load_n(&slot->lost, __ATOMIC_RELAXED);

	state = MIN(state, AGENT_REFUSED);
	if (use->state == AGENT_STARTING && state != AGENT_STARTING && state != AGENT_REFUSED) {
		outcome->running++;
		outcome->longest_hold =
			MAX(outcome->longest_hold, agent_link_entry(agent->link)->held_ns);
	}
	use->state = MAX(use->state, state);
	if (lost > use->lost)
		recorder_warn(
			recorder,
			"events were dropped inside a target, as they came faster than they were "
			"collected; record fewer processes, or give ebprof more CPU time");
	notice_loss(recorder, use->source, clock_now(), lost, &use->lost);
}

/* States first: what was sent before a change of state is then sure to be received. */
static void tend_agent(struct recorder *recorder, struct agent *agent)
{
	struct agent_channel *channel = agent->link ? agent_link_channel(agent->link) : NULL;
	const char *failure = agent->link ? agent_link_failure(agent->link) : NULL;

	vec_for_each(use, &agent->uses) {
		if (use->state == AGENT_REFUSED)
			continue;
		if (failure)
			refuse(recorder, use, failure);
		else if (channel)
			follow_slot(recorder, agent, use, &channel->slots[use->slot]);
	}
	if (channel)
		receive(recorder, agent);
}

void agents_tend(struct recorder *recorder)
{
	if (recorder->agents)
		vec_for_each(agent, &recorder->agents->list)
			tend_agent(recorder, agent);
}

/* One whose agent may yet take a feature as far as `state`, or NULL. */
static struct agent *find_laggard(struct agents *agents, enum agent_state state)
{
	vec_for_each(agent, &agents->list) {
		struct agent_channel *channel =
			agent->link ? agent_link_channel(agent->link) : NULL;

		if (channel && __atomic_load_n(&channel->ended, __ATOMIC_ACQUIRE))
			continue;
		vec_for_each(use, &agent->uses)
			/* A feature that never started has nothing to flush. */
			if (use->state < state && (state == AGENT_RUNNING || use->state) &&
			    process_is_alive(agent->pid))
				return agent;
	}
	return NULL;
}

/* Returns who is still behind when the time is up or the user interrupts. */
static struct agent *wait_for(struct recorder *recorder, enum agent_state state, uint64_t patience)
{
	struct pollfd interruption = { recorder->start ? -1 : recorder->signal_fd, POLLIN };
	uint64_t limit = clock_now() + patience;

	for (;;) {
		struct agent *laggard = find_laggard(recorder->agents, state);

		agents_tend(recorder);
		if (!laggard || clock_now() >= limit || poll(&interruption, 1, WAIT_STEP_MS) > 0)
			return laggard;
	}
}

void agents_wait_until_ready(struct recorder *recorder)
{
	struct agent *slow =
		recorder->agents ? wait_for(recorder, AGENT_RUNNING, START_WORTH_MENTIONING) : NULL;

	if (!slow)
		return;
	fprintf(stderr, "waiting for the agent to start in process %d\n", slow->pid);
	if (!wait_for(recorder, AGENT_RUNNING, START_PATIENCE))
		return;
	vec_for_each(agent, &recorder->agents->list)
		vec_for_each(use, &agent->uses)
			if (use->state == AGENT_STARTING)
				recorder_partial(recorder, use->source,
						 "it had not started in process %d when the "
						 "recording began",
						 agent->pid);
}

static const char *what_went_wrong(struct agent *agent, const struct use *use)
{
	struct agent_channel *channel = agent_link_channel(agent->link);

	if (channel && channel->lease_ran_out)
		return "stopped early, because ebprof was suspended";
	if (use->state == AGENT_STARTING)
		return "had not started when the process or the recording ended";
	if ((use->state == AGENT_RUNNING && !(channel && channel->slots[use->slot].settled)) ||
	    agent_link_has_more(agent->link))
		return "could not send its last events";
	return NULL;
}

static void take_leave(struct recorder *recorder, struct agent *agent)
{
	tend_agent(recorder, agent);
	vec_for_each(use, &agent->uses) {
		const char *problem =
			use->state == AGENT_REFUSED ? NULL : what_went_wrong(agent, use);

		if (problem)
			recorder_partial(recorder, use->source, "the agent in process %d %s",
					 agent->pid, problem);
	}
	agent_link_free(agent->link);
	vec_free(&agent->uses);
}

void agents_forget(struct recorder *recorder, pid_t pid)
{
	struct agents *agents = recorder->agents;
	struct agent *agent = agents ? find_agent(agents, pid) : NULL;

	if (!agent)
		return;
	take_leave(recorder, agent);
	*agent = agents->list.items[--agents->list.count];
}

void agents_ask_to_stop(struct recorder *recorder)
{
	recorder->agents = recorder->agents ?: xcalloc(1, sizeof(*recorder->agents));
	agents_tend(recorder);
	recorder->agents->stopping = true;
	vec_for_each(agent, &recorder->agents->list)
		if (agent->link)
			agent_link_stop(agent->link);
}

void agents_finish(struct recorder *recorder)
{
	struct agents *agents = recorder->agents;

	if (!wait_for(recorder, AGENT_FLUSHED, FLUSH_PATIENCE))
		wait_for(recorder, AGENT_STOPPED, STOP_PATIENCE);
	vec_for_each(agent, &agents->list)
		take_leave(recorder, agent);
	agents->list.count = 0;
	for (unsigned source = 0; source < SOURCE_ID_LIMIT; source++) {
		const struct outcome *outcome = &agents->outcomes[source];

		if (outcome->running)
			recorder_note(recorder, source,
				      "the agent ran in %u process%s, and held a thread for %s",
				      outcome->running, outcome->running == 1 ? "" : "es",
				      format_duration(outcome->longest_hold).text);
		else if (outcome->asked)
			recorder_unavailable(recorder, source, "");
	}
}

void agents_free(struct recorder *recorder)
{
	if (!recorder->agents)
		return;
	vec_for_each(agent, &recorder->agents->list) {
		agent_link_free(agent->link);
		vec_free(&agent->uses);
	}
	vec_free(&recorder->agents->list);
	free(recorder->agents);
	recorder->agents = NULL;
}
