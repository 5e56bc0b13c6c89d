#include "record/window.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/units.h"
#include "record/agents.h"
#include "record/checkpoint.h"
#include "record/cue.h"
#include "record/disk.h"
#include "record/followed.h"
#include "record/journal.h"
#include "record/kernel.h"
#include "record/late_starts.h"
#include "record/notices.h"
#include "record/rings.h"
#include "record/sampling.h"
#include "record/standby.h"
#include "record/targets.h"

#define TICK (50 * NS_PER_MS)
/* A wake-up costs more than the work, so a tick waits this long to share one with a reading. */
#define TICK_SLACK (TICK / 4)
#define POLL_INTERVAL NS_PER_S

static struct pollfd tap_end(const struct recorder *recorder)
{
	return (struct pollfd){ recorder->tap ? recorder->tap->end_fd : -1, POLLIN };
}

bool recorder_is_interrupted(const struct recorder *recorder)
{
	struct pollfd ends[] = { { recorder->signal_fd, POLLIN },
				 tap_end(recorder),
				 cue_hangup(recorder->options) };

	return poll(ends, ARRAY_SIZE(ends), 0) > 0;
}

static bool disk_is_nearly_full(int fd)
{
	struct stat status;

	return fstat(fd, &status) == 0 && S_ISREG(status.st_mode) && disk_shortfall(fd, 0);
}

static void announce(struct recorder *recorder)
{
	uint64_t duration = recorder->options->duration_ns;
	char *name = targets_name(recorder);

	if (duration)
		fprintf(stderr, "recording %s for %s\n", name, format_duration(duration).text);
	else
		fprintf(stderr, "recording %s; Ctrl-C to finish\n", name);
	free(name);
}

static int open_window(struct recorder *recorder, uint64_t start_at, struct error *error)
{
	int failure =
		recorder->without_bpf ? 0 : rings_start(recorder->rings, recorder->writer, error);

	if (failure)
		return failure;
	notice_clocks(recorder);
	standby_last_moment(start_at);
	__atomic_store_n(&recorder->shared->armed, 1, __ATOMIC_SEQ_CST);
	recorder->start = clock_now();
	notice_moment(recorder, RECORD_START, recorder->start);
	cue_say_time(recorder->options, recorder->start);
	vec_for_each(active, &recorder->sources)
		if (active->source->start)
			active->source->start(active->self, recorder->start);
	sampling_read(recorder, true);

	failure = recorder->launch ? launch_release(recorder->launch, error) : 0;
	if (failure)
		return failure;
	journal_release(recorder->journal);
	standby_mention_delay(recorder, start_at);
	announce(recorder);
	return 0;
}

static bool out_of_room(struct recorder *recorder, int capture_fd)
{
	struct capture_progress progress = capture_writer_progress(recorder->writer);

	if (progress.failure)
		return true;
	if (progress.nearly_full)
		recorder_warn(recorder,
			      "the recording ended early, at its limit of %s; raise --max-size",
			      format_size(recorder->options->max_size).text);
	else if (disk_is_nearly_full(capture_fd))
		recorder_warn(recorder,
			      "the recording ended early, because the disk is nearly full; "
			      "choose another with -o");
	else
		return false;
	return true;
}

static uint64_t deadline(const struct recorder *recorder)
{
	uint64_t duration = recorder->options->duration_ns;

	return duration ? recorder->start + duration : UINT64_MAX;
}

static void tend(struct recorder *recorder, int capture_fd)
{
	struct pollfd waits[] = { { recorder->signal_fd, POLLIN },
				  tap_end(recorder),
				  cue_hangup(recorder->options),
				  { targets_fd(recorder), POLLIN } };
	uint64_t next_tick = recorder->start + TICK, next_poll = recorder->start + POLL_INTERVAL;

	while (!waits[0].revents && !waits[1].revents && !waits[2].revents) {
		targets_update(recorder, false);

		uint64_t now = clock_now();

		if (now >= deadline(recorder))
			return;
		if (targets_ended(recorder)) {
			targets_mention_survivors(recorder);
			return;
		}
		if (now >= next_poll) {
			notice_clocks(recorder);
			targets_update(recorder, true);
			followed_poll_sources(recorder, now);
			readings_flush(recorder);
			checkpoint_begin(recorder, now);
			next_poll = now + POLL_INTERVAL;
		}
		if (now >= next_tick) {
			kernel_collect_losses(recorder, now);
			agents_tend(recorder);
			vec_for_each(active, &recorder->sources)
				if (active->source->tick)
					active->source->tick(active->self);
			checkpoint_tend(recorder, now);
			notice_progress(recorder, now,
					capture_writer_progress(recorder->writer).size);
			if (out_of_room(recorder, capture_fd))
				return;
			next_tick = now + TICK;
		}

		uint64_t next_scan = followed_scan_due(recorder, now);
		uint64_t next_reading = sampling_read(recorder, false);
		uint64_t wake = MIN(MIN(next_scan, next_tick + TICK_SLACK),
				    MIN(next_reading, deadline(recorder)));

		now = clock_now();
		wake = wake > now ? wake - now : 0;
		ppoll(waits, ARRAY_SIZE(waits), &(struct timespec){ 0, (long)wake }, NULL);
	}
}

static void close_window(struct recorder *recorder, uint64_t end)
{
	cue_say_time(recorder->options, end);
	agents_ask_to_stop(recorder);
	sampling_read(recorder, true);
	targets_update(recorder, false);
	followed_scan_unsettled(recorder);
	vec_for_each(active, &recorder->sources)
		if (active->source->finish)
			active->source->finish(active->self, end);
	__atomic_store_n(&recorder->shared->armed, 0, __ATOMIC_SEQ_CST);
	notice_moment(recorder, RECORD_END, end);
	notice_clocks(recorder);
	notice_clear_progress(recorder);

	followed_detach_all(recorder);
	link_closer_take(recorder->closer, &recorder->kernel_links, 0);
	link_closer_wait(recorder->closer);
	agents_finish(recorder);

	targets_update(recorder, false);
	vec_for_each(active, &recorder->sources)
		if (active->source->stop)
			active->source->stop(active->self, end);
	readings_end(recorder);
	kernel_collect_losses(recorder, end);
	late_starts_report(recorder);
	targets_warn_if_none_came(recorder);
}

/* The target has been released by now, so this may wait for the disk. */
static int close_capture(struct recorder *recorder, int capture_fd, struct error *error)
{
	rings_free(recorder->rings);
	recorder->rings = NULL;
	if (capture_writer_progress(recorder->writer).nearly_full)
		out_of_room(recorder, capture_fd);
	journal_free(recorder->journal);
	recorder->journal = NULL;
	/* Without its closing record, a capture with holes in it reads as truncated. */
	if (recorder->journal_overflowed)
		warn_user("the output stalled for so long that records were dropped");
	else
		capture_writer_close(recorder->writer, clock_now());

	int failure = capture_writer_progress(recorder->writer).failure;

	if (failure)
		return error_set(error, failure,
				 "cannot write the capture: %s; what was written before is kept",
				 strerror(-failure));
	return 0;
}

int window_run(struct recorder *recorder, int capture_fd, struct record_result *result,
	       struct error *error)
{
	uint64_t start_at;

	agents_wait_until_ready(recorder);
	if (disk_is_nearly_full(capture_fd))
		return error_set(error, ENOSPC,
				 "the output's disk is nearly full; free some space, or choose "
				 "another with -o");

	int failure = standby_prepared(recorder, &start_at, error)
			      ?: open_window(recorder, start_at, error);

	if (failure)
		return failure;

	result->started = true;
	result->command = recorder->command;
	tend(recorder, capture_fd);

	uint64_t now = clock_now();

	close_window(recorder, MIN(now, deadline(recorder)));
	result->interruption =
		signals_release(&recorder->signal_fd, &recorder->inherited.blocked_signals);
	return close_capture(recorder, capture_fd, error);
}
