#include "record/late_starts.h"

#include <string.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/units.h"
#include "record/followed.h"

#define MOST_LATE_FORKS 4096

static void settle_older_forks(struct active_source *active)
{
	pid_list *forks = &active->late_forks;
	size_t half = forks->count / 2;

	for (size_t i = 0; i < half; i++)
		active->started_late |=
			active->source->has_heard_from(active->self, forks->items[i]);
	forks->count -= half;
	memmove(forks->items, forks->items + half, forks->count * sizeof(*forks->items));
}

void late_starts_add(struct recorder *recorder, struct active_source *active,
		     const struct followed *followed)
{
	pid_list *forks = &active->late_forks;
	pid_t pid = followed->process.pid;

	recorder->longest_delay =
		MAX(recorder->longest_delay, clock_now() - followed->unseen_since);
	if (!active->source->has_heard_from || followed->root || followed->replaced)
		active->started_late = true;
	else if (!forks->count || forks->items[forks->count - 1] != pid)
		vec_push(forks, pid);
	if (forks->count == MOST_LATE_FORKS)
		settle_older_forks(active);
}

/* As DataLoader workers are, which inherit CUDA and cannot use it. */
static bool only_silent_forks_were_late(const struct recorder *recorder,
					const struct active_source *active)
{
	vec_for_each(pid, &active->late_forks)
		if (active->source->has_heard_from(active->self, *pid))
			return false;
	return active->late_forks.count && !active->started_late && !recorder->unseen_programs;
}

static void report_source(struct recorder *recorder, const struct active_source *active)
{
	uint64_t unseen = followed_needs_files(recorder) ? recorder->unseen_processes : 0;
	enum source_id id = active->source->id;

	if (only_silent_forks_were_late(recorder, active)) {
		recorder_note(recorder, id,
			      "new processes were not probed for up to %s%s; none of them made a "
			      "call afterwards",
			      format_duration(recorder->longest_delay).text,
			      unseen ? ", and the shortest-lived not at all" : "");
		return;
	}
	if (active->started_late || active->late_forks.count)
		recorder_partial(recorder, id,
				 "new processes or libraries ran for up to %s before their "
				 "probes were in place; calls in that time are not counted",
				 format_duration(recorder->longest_delay).text);
	if (unseen)
		recorder_partial(recorder, id,
				 "%s short-lived processes ended before they could be probed",
				 format_count(unseen).text);
}

void late_starts_report_so_far(struct recorder *recorder)
{
	bool missed_some = followed_needs_files(recorder) && recorder->unseen_processes;

	vec_for_each(active, &recorder->sources) {
		const struct source *source = active->source;

		if (!active->dormant && source->attach && !source->reports_late_starts &&
		    (missed_some || active->started_late || active->late_forks.count) &&
		    !only_silent_forks_were_late(recorder, active))
			recorder_partial(
				recorder, source->id,
				"some new processes or libraries have run before their "
				"probes were in place; calls in that time are not counted");
	}
}

void late_starts_report(struct recorder *recorder)
{
	vec_for_each(active, &recorder->sources) {
		const struct source *source = active->source;

		if (active->dormant)
			continue;
		/* A command's programs wait for their probes. */
		if (source->id == SOURCE_ID_SCOPES && recorder->unseen_programs &&
		    !recorder->launch)
			recorder_warn(recorder,
				      "%s short-lived programs ended before ebprof could look for "
				      "%s in them",
				      format_count(recorder->unseen_programs).text, source->name);
		if (source->attach && !source->reports_late_starts)
			report_source(recorder, active);
	}
}
