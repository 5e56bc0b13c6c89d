#include "record/standby.h"

#include <errno.h>
#include <stdio.h>
#include <sys/param.h>
#include <time.h>

#include "base/clock.h"
#include "base/moment.h"
#include "base/units.h"
#include "record/agents.h"
#include "record/cue.h"
#include "record/followed.h"
#include "record/targets.h"

/* How long before the start time the preparing begins. CUPTI has been known to take 15 s. */
#define LEAD (10 * NS_PER_S)
#define LEAD_WITH_GPU (30 * NS_PER_S)
#define STEP (50 * NS_PER_MS)
/* Placing probes can take long, so none is begun after this much before the start. */
#define QUIET_TIME (50 * NS_PER_MS)
#define LAST_MOMENT (5 * NS_PER_MS)
/* Before the window, sources take each process for one that has long been running. */
#define AGE_TO_ATTACH (250 * NS_PER_MS)
#define DELAY_WORTH_MENTIONING (10 * NS_PER_MS)

static int interrupted(struct error *error)
{
	return error_set(error, EINTR, "interrupted before the recording began");
}

static void drop_ended(pid_list *pids)
{
	size_t kept = 0;

	vec_for_each(pid, pids)
		if (process_is_alive(*pid))
			pids->items[kept++] = *pid;
	pids->count = kept;
}

static int wait_unattached(struct record_options *options, int signal_fd, int end_fd,
			   struct error *error)
{
	struct pollfd ends[] = { { signal_fd, POLLIN }, { end_fd, POLLIN }, cue_hangup(options) };
	uint64_t lead = options->gpu || options->gpu_counters.count ? LEAD_WITH_GPU : LEAD;
	struct clock_snapshot now = clock_take_snapshot();
	bool has_pids = options->pids.count;

	if (options->start_at > now.boot_ns)
		fprintf(stderr, "waiting until %s, which is in %s\n",
			format_moment(options->start_at - now.boot_ns + now.unix_ns).text,
			format_duration(options->start_at - now.boot_ns).text);
	while (clock_now() + lead < options->start_at) {
		if (poll(ends, ARRAY_SIZE(ends), STEP / NS_PER_MS) > 0)
			return interrupted(error);
		drop_ended(&options->pids);
		if (has_pids && !options->pids.count)
			return targets_ended_early(error);
	}
	return 0;
}

/* The other ranks of its job would wait for it, and may give up. */
static int start_command(struct record_options *options, const struct inherited *inherited,
			 bool stdout_is_taken, struct record_result *result, struct error *error)
{
	pid_t pid = launch_at_once(options->command, inherited, stdout_is_taken, error);

	if (pid < 0)
		return pid;
	options->command = NULL;
	result->command = pid;
	vec_push(&options->pids, pid);
	return 0;
}

int standby_afar(struct record_options *options, int end_fd, bool stdout_is_taken,
		 struct record_result *result, struct error *error)
{
	pid_list given = options->pids;
	struct inherited inherited;
	int failure = 0;

	options->pids = (pid_list){ 0 };
	vec_for_each(pid, &given)
		vec_push(&options->pids, *pid);
	if (options->dry_run || (!options->cue_fd && options->start_at <= clock_now()))
		return 0;

	int signal_fd = signals_catch(&inherited.blocked_signals);

	getrlimit(RLIMIT_NOFILE, &inherited.open_files);
	if (options->command)
		failure = start_command(options, &inherited, stdout_is_taken, result, error);
	failure = failure ?: wait_unattached(options, signal_fd, end_fd, error);
	result->interruption = signals_release(&signal_fd, &inherited.blocked_signals);
	return result->interruption.number ? interrupted(error) : failure;
}

static void keep_up(struct recorder *recorder, uint64_t start_at)
{
	uint64_t now = clock_now();

	if (now + QUIET_TIME >= start_at)
		return;
	vec_for_each(followed, &recorder->processes)
		if (!(*followed)->scanned)
			(*followed)->next_scan = (*followed)->born + AGE_TO_ATTACH;
	followed_scan_due(recorder, now);
}

/* What was missed before the window is not missing from it. */
static void forget_the_wait(struct recorder *recorder)
{
	recorder->unseen_processes = recorder->unseen_programs = 0;
	vec_for_each(followed, &recorder->processes) {
		(*followed)->unseen_since = clock_now();
		if (!(*followed)->scanned)
			(*followed)->next_scan = 0;
	}
}

static void doze(struct recorder *recorder, bool awaits_cue, uint64_t until)
{
	struct pollfd waits[] = { { recorder->signal_fd, POLLIN },
				  { targets_fd(recorder), POLLIN },
				  { awaits_cue ? recorder->options->cue_fd : -1, POLLIN } };
	uint64_t now = clock_now();

	if (until > now)
		ppoll(waits, ARRAY_SIZE(waits),
		      &(struct timespec){ 0, (long)MIN(until - now, STEP) }, NULL);
}

int standby_prepared(struct recorder *recorder, uint64_t *start_at, struct error *error)
{
	const struct record_options *options = recorder->options;
	bool awaits_cue = options->cue_fd, has_waited = false;
	bool awaits_target = targets_mention_absence(recorder) && !awaits_cue && !options->start_at;

	*start_at = options->start_at;
	cue_say_prepared(options);
	for (;; has_waited = true) {
		if (recorder_is_interrupted(recorder))
			return interrupted(error);
		awaits_cue = awaits_cue && !cue_take_time(options, start_at);

		uint64_t due = awaits_cue || awaits_target ? UINT64_MAX : *start_at;

		if (clock_now() + LAST_MOMENT >= due)
			break;
		targets_update(recorder, false);
		if (targets_ended(recorder))
			return targets_ended_early(error);
		agents_tend(recorder);
		if (awaits_target && recorder->processes.count) {
			followed_scan_due(recorder, clock_now());
			agents_wait_until_ready(recorder);
			awaits_target = false;
			continue;
		}
		keep_up(recorder, due);
		doze(recorder, awaits_cue, due - LAST_MOMENT);
	}
	if (has_waited)
		forget_the_wait(recorder);
	return 0;
}

void standby_last_moment(uint64_t start_at)
{
	for (uint64_t now; (now = clock_now()) < start_at;)
		nanosleep(&(struct timespec){ 0, (long)MIN(start_at - now, STEP) }, NULL);
}

void standby_mention_delay(struct recorder *recorder, uint64_t start_at)
{
	/* Such a time is from before the boot. */
	if (start_at == 1)
		recorder_warn(recorder, "the start time was long past, so the recording began at "
					"once; check the time, and this host's clock");
	else if (start_at && recorder->start > start_at + DELAY_WORTH_MENTIONING)
		recorder_warn(recorder,
			      "the recording began %s after its start time; give a later one, and "
			      "check this host's clock",
			      format_duration(recorder->start - start_at).text);
}
