#include "record/proc_watch.h"

#include <string.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/units.h"
#include "record/followed.h"
#include "record/kernel.h"

#define LOOK_INTERVAL (50 * NS_PER_MS)

/* A target's thread or child. */
struct sighting {
	uint64_t born_ticks, stack_start; /* of a target's main thread */
	bool is_target;
};

struct proc_watch {
	struct recorder *recorder;
	thread_reporter *report;
	uint64_t now;
	struct table before, seen; /* by id: at the last look, and at this one */
};

struct proc_watch *proc_watch_new(struct recorder *recorder, thread_reporter *report)
{
	struct proc_watch *watch = xcalloc(1, sizeof(*watch));

	*watch = (struct proc_watch){ recorder, report, 0, TABLE_OF(pid_t, struct sighting),
				      TABLE_OF(pid_t, struct sighting) };
	return watch;
}

static void report(struct proc_watch *watch, enum thread_record_kind kind, pid_t pid, pid_t tid,
		   uint32_t other, uint64_t time)
{
	struct thread_record record = {
		{ .kind = kind, .tid = tid, .time = time }, pid, tid, other
	};
	struct task_status status;

	if (task_read_status(tid, &status) == 0) {
		record.inner_tid = status.inner_tid;
		memcpy(record.name, status.name, sizeof(record.name) - 1);
	}
	watch->report(watch->recorder, &record);
}

static bool is_new(struct proc_watch *watch, pid_t id)
{
	table_put(&watch->seen, &id);
	return !table_get(&watch->before, &id);
}

static void look_at_children(struct proc_watch *watch, pid_t pid, pid_t tid, bool follow)
{
	char list[8192], *end;

	if (io_read_text(list, sizeof(list), "/proc/%d/task/%d/children", pid, tid) <= 0)
		return;
	for (const char *at = list;; at = end) {
		pid_t child = (pid_t)strtol(at, &end, 10);

		/* A number without its space was cut off. */
		if (child <= 0 || *end != ' ')
			return;
		if (is_new(watch, child) && follow && !followed_find(watch->recorder, child) &&
		    process_is_alive(child)) {
			kernel_set_target(watch->recorder, child, true);
			report(watch, RECORD_THREAD_FORK, child, child, pid, watch->now);
		}
	}
}

static void look_at_process(struct proc_watch *watch, const struct followed *followed)
{
	pid_t pid = followed->process.pid;
	const struct sighting *last = table_get(&watch->before, &pid);
	struct sighting known = last ? *last : (struct sighting){ 0 };
	/* Children that a process had when it became a target are left alone. */
	bool follow = known.is_target || followed->launching || followed->born == watch->now;
	struct task_status leader, live;
	pid_list tids = { 0 };

	if (followed->launching)
		report(watch, RECORD_THREAD_EXEC, pid, pid, pid, watch->recorder->start);
	if (task_read_status(pid, &leader) || !process_is_alive(pid) ||
	    (known.is_target && leader.born_ticks != known.born_ticks)) {
		kernel_set_target(watch->recorder, pid, false);
		report(watch, RECORD_THREAD_EXIT, pid, pid, true, watch->now);
		return;
	}
	/* An exec puts the stack at a new, random place. */
	if (task_read_status(process_live_thread(pid), &live) || !live.stack_start)
		live.stack_start = known.stack_start;
	if (known.stack_start && live.stack_start != known.stack_start)
		report(watch, RECORD_THREAD_EXEC, pid, pid, pid, watch->now);
	*(struct sighting *)table_put(&watch->seen, &pid) =
		(struct sighting){ leader.born_ticks, live.stack_start, true };

	process_list_threads(pid, &tids);
	vec_for_each(tid, &tids) {
		if (*tid != pid && is_new(watch, *tid))
			report(watch, RECORD_THREAD_FOUND, pid, *tid, 0, watch->now);
		look_at_children(watch, pid, *tid, follow);
	}
	vec_free(&tids);
}

/* Launchers are soon replaced, and the first sight of a stack must come before that. */
static bool has_young_process(const struct recorder *recorder, uint64_t now)
{
	vec_for_each(followed, &recorder->processes)
		if ((*followed)->launching || now < (*followed)->born + 4 * LOOK_INTERVAL)
			return true;
	return false;
}

void proc_watch_look(struct proc_watch *watch)
{
	struct recorder *recorder = watch->recorder;
	uint64_t now = clock_now();

	if (now < watch->now + LOOK_INTERVAL && !has_young_process(recorder, now))
		return;
	watch->now = now;
	/* New children join the end of the list, and the last takes the place of one that ends. */
	for (size_t i = 0; i < recorder->processes.count;) {
		pid_t pid = recorder->processes.items[i]->process.pid;

		look_at_process(watch, recorder->processes.items[i]);
		i += followed_find(recorder, pid) != NULL;
	}
	table_free(&watch->before);
	watch->before = watch->seen;
	watch->seen = TABLE_OF(pid_t, struct sighting);
}

void proc_watch_free(struct proc_watch *watch)
{
	if (watch)
		table_free(&watch->before);
	free(watch);
}
