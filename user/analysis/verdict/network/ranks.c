#include "analysis/verdict/network/ranks.h"

#include <sys/param.h>

#include "analysis/ranks/lineup.h"

#define MAX_HOPS 64
#define MAX_SCOPES 4096
/* A rank's time is looked at this finely, to see when another starts to wait for it. */
#define LEAST_STRIDE (2 * NS_PER_MS)
#define MAX_STRIDES 10000

static bool is_judged_by_collectives(const struct summary *summary, uint32_t pid)
{
	const struct seat *seat = lineup_find(summary->lineup, pid);

	return seat && seat->attendance.matched;
}

void ranks_init(struct ranks *ranks, const struct summary *summary,
		const struct connections *connections)
{
	*ranks = (struct ranks){ TABLE_OF(uint32_t, struct rank), TABLE_OF(uint32_t[2], uint64_t),
				 MAX(LEAST_STRIDE, summary->duration_ns / MAX_STRIDES) };
	vec_for_each(thread, &summary->threads)
		if (thread->step_ns && !is_judged_by_collectives(summary, thread->pid))
			*(struct rank *)table_put(&ranks->by_pid, &thread->pid) =
				(struct rank){ thread->pid, thread->name };
	vec_for_each(process, &summary->info->processes) {
		struct rank *rank = table_get(&ranks->by_pid, &process->pid);

		if (rank)
			rank->name = process->name ?: rank->name;
	}
	for (size_t i = 0; i < connections->count; i++) {
		const struct connection *near = &connections->all[i];
		struct rank *rank = table_get(&ranks->by_pid, &near->pid);

		if (rank && near->mirror && near->mirror->pid != near->pid)
			rank->has_peer = true;
	}
}

void ranks_free(struct ranks *ranks)
{
	table_free(&ranks->by_pid);
	table_free(&ranks->scopes);
}

/* Two that take turns wait as long as each other, and neither is late. */
static bool is_late(const struct rank *rank)
{
	return rank->awaited_ns / 2 >= rank->waited_ns;
}

struct rank *ranks_note_wait(struct ranks *ranks, const struct connection *connection,
			     struct window wait)
{
	if (!connection->mirror || connection->mirror->pid == connection->pid)
		return NULL;

	struct rank *waiter = table_get(&ranks->by_pid, &connection->pid);
	struct rank *late = table_get(&ranks->by_pid, &connection->mirror->pid);

	if (!late)
		return NULL;
	add_saturating(&late->awaited_ns, wait.end - wait.start);
	if (waiter) {
		add_saturating(&waiter->waited_ns, wait.end - wait.start);
		waiter->last_awaited = late;
	}
	for (int hops = 0; late && late != waiter && hops < MAX_HOPS; hops++) {
		if (is_late(late)) {
			late->late_until = MAX(late->late_until, wait.end);
			add_saturating(&late->blamed_ns, wait.end - wait.start);
			return late;
		}
		late = late->last_awaited;
	}
	return NULL;
}

void ranks_settle(struct ranks *ranks, struct stretch *stretch)
{
	struct rank *rank = table_get(&ranks->by_pid, &stretch->leader.pid);

	if (!rank || !rank->has_peer || !stretch->in_step ||
	    stretch->blame.kind == VERDICT_STRAGGLER)
		return;
	if (stretch->start >= rank->late_until) {
		if (stretch->end - stretch->start > ranks->stride)
			stretch->end = stretch->start + ranks->stride;
		return;
	}
	stretch->end = MIN(stretch->end, rank->late_until);

	uint32_t key[] = { rank->pid, stretch->blame.scope };
	uint64_t ns = stretch->end - stretch->start;
	uint64_t *in_scope = ranks->scopes.count < MAX_SCOPES ? table_put(&ranks->scopes, key)
							      : table_get(&ranks->scopes, key);

	if (in_scope)
		add_saturating(in_scope, ns);
	add_saturating(&rank->meanwhile.total_ns, ns);
	add_saturating(&rank->meanwhile.ns[stretch->blame.kind], ns);
	stretch->blame.kind = VERDICT_STRAGGLER;
}

const struct rank *ranks_latest(const struct ranks *ranks)
{
	const struct rank *latest = NULL;
	size_t position = 0;

	for (const struct rank *rank; (rank = table_next(&ranks->by_pid, &position, NULL));)
		if (rank->blamed_ns > (latest ? latest->blamed_ns : 0))
			latest = rank;
	return latest;
}

name_id ranks_main_scope(const struct ranks *ranks, const struct rank *rank, uint64_t *ns)
{
	uint32_t key[2], scope = 0;
	size_t position = 0;

	*ns = 0;
	for (const uint64_t *time; (time = table_next(&ranks->scopes, &position, key));) {
		if (key[0] == rank->pid && *time > *ns) {
			*ns = *time;
			scope = key[1];
		}
	}
	return scope;
}
