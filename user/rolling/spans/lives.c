/* Which threads and processes live, since a span ends with its thread. */
#include <sys/param.h>

#include "rolling/spans/state.h"

struct life {
	uint32_t pid, inner_tid;
	uint64_t ended, last_exec;
	uint64_t checkpoints; /* when it ended */
};

struct inner_key {
	uint32_t pid, inner_tid;
};

void lives_init(struct lives *lives)
{
	*lives = (struct lives){ TABLE_OF(uint32_t, struct life),
				 TABLE_OF(struct inner_key, uint32_t),
				 TABLE_OF(uint32_t, struct life) };
}

static void end_life(struct life *life, uint64_t time, uint64_t checkpoints)
{
	if (!life)
		return;
	life->ended = time;
	life->checkpoints = checkpoints;
}

static void forget_inner_tid(struct lives *lives, uint32_t tid, const struct life *life)
{
	if (lives_find(lives, life->pid, life->inner_tid) == tid)
		table_remove(&lives->inner_tids, &(struct inner_key){ life->pid, life->inner_tid });
}

void lives_take(struct lives *lives, const struct thread_record *record, uint64_t checkpoints)
{
	uint32_t tid = record->header.tid, pid = record->pid;
	uint64_t time = record->header.time;
	unsigned kind = record->header.kind;

	if (kind == RECORD_THREAD_EXIT) {
		end_life(table_get(&lives->threads, &tid), time, checkpoints);
		if (record->other)
			end_life(table_get(&lives->processes, &pid), time, checkpoints);
	}
	if (kind == RECORD_THREAD_EXIT || kind == RECORD_THREAD_RENAME)
		return;
	if (kind == RECORD_THREAD_EXEC && record->other != tid)
		end_life(table_get(&lives->threads, &record->other), time, checkpoints);

	struct life *thread = table_put(&lives->threads, &tid);
	struct life *process = table_put(&lives->processes, &pid);

	forget_inner_tid(lives, tid, thread);
	*thread = (struct life){ pid, record->inner_tid };
	*(uint32_t *)table_put(&lives->inner_tids, &(struct inner_key){ pid, record->inner_tid }) =
		tid;
	if (kind == RECORD_THREAD_EXEC)
		process->last_exec = time;
	if (tid == pid)
		process->ended = 0;
}

bool lives_have_all_ended(const struct lives *lives)
{
	const struct life *process;

	for (size_t at = 0; (process = table_next(&lives->processes, &at, NULL));)
		if (!process->ended)
			return false;
	return true;
}

static bool is_long_gone(const struct life *life, uint64_t checkpoints)
{
	return life->ended && life->checkpoints + LINGER < checkpoints;
}

void lives_sweep(struct lives *lives, uint64_t checkpoints)
{
	VEC(uint32_t) gone = { 0 };
	const struct life *life;
	uint32_t id;

	for (size_t at = 0; (life = table_next(&lives->threads, &at, &id));) {
		if (!is_long_gone(life, checkpoints) && table_get(&lives->processes, &life->pid))
			continue;
		forget_inner_tid(lives, id, life);
		vec_push(&gone, id);
	}
	vec_for_each(tid, &gone)
		table_remove(&lives->threads, tid);
	gone.count = 0;
	for (size_t at = 0; (life = table_next(&lives->processes, &at, &id));)
		if (is_long_gone(life, checkpoints))
			vec_push(&gone, id);
	vec_for_each(pid, &gone)
		table_remove(&lives->processes, pid);
	vec_free(&gone);
}

uint32_t lives_find(const struct lives *lives, uint32_t pid, uint32_t inner_tid)
{
	const uint32_t *tid = table_get(&lives->inner_tids, &(struct inner_key){ pid, inner_tid });

	return tid ? *tid : 0;
}

uint64_t lives_end(const struct lives *lives, uint32_t pid, uint32_t tid, uint64_t time)
{
	const struct life *process = table_get(&lives->processes, &pid);
	const struct life *thread = tid ? table_get(&lives->threads, &tid) : process;

	if (!process || !thread)
		return 0;
	return MIN(MIN(thread->ended ?: UINT64_MAX, process->ended ?: UINT64_MAX),
		   process->last_exec > time ? process->last_exec : UINT64_MAX);
}

void lives_free(struct lives *lives)
{
	table_free(&lives->threads);
	table_free(&lives->inner_tids);
	table_free(&lives->processes);
}
