#include "top/watch.h"

#include <errno.h>
#include <malloc.h>
#include <stdio.h>
#include <sys/param.h>

#include "analysis/path/leaders.h"
#include "base/clock.h"
#include "capture/records.h"
#include "importers/import.h"
#include "rolling/cut.h"
#include "timeline/steppers.h"

/* Of CPU time, for each window. */
#define BUDGET (100 * NS_PER_MS)
#define FIRST_BYTES (2 * MIB)
#define LEAST_BYTES (256 * KIB)

/* In the capture, so that a saved window is judged as it was on the screen. */
static int name_steppers(const struct watch *watch, int fd, uint64_t end)
{
	struct cut cut = { .end = end };

	cut_open(&cut, fd);
	for (size_t i = 0; i < watch->stepper_count; i++) {
		struct text_record fact = { { .kind = RECORD_FACT, .time = end } };
		char text[64];
		int length =
			snprintf(text, sizeof(text), FACT_STEPPER "%c%u", 0, watch->steppers[i]);

		cut_write(&cut, &fact.header, sizeof(fact), text, length);
	}
	return cut_close(&cut);
}

static void follow_steps(struct watch *watch, const struct summary *summary, struct view *view)
{
	if (leaders_have_steps(summary)) {
		watch->stepless_since = watch->stepper_count = 0;
		vec_for_each(thread, &summary->threads)
			if (thread->step_ns && watch->stepper_count < MOST_STEPPERS)
				watch->steppers[watch->stepper_count++] = thread->tid;
	} else {
		watch->stepless_since = watch->stepless_since ?: view->extent.start;
	}
	view->lacks_steps = leaders_lack_whole_step(summary);
	if (!view->lacks_steps)
		return;
	free(view->steps);
	view->steps =
		watch->stepless_since
			? xasprintf("no new step for %s",
				    format_duration(view->extent.end - watch->stepless_since).text)
			: xasprintf("no whole step, so raise %s",
				    view->extent.is_shortened ? "--max-size" : "--window");
}

static int analyze(struct watch *watch, int fd, struct rolling_extent extent, struct view **view,
		   struct error *error)
{
	struct timeline *timeline;
	struct summary summary;

	if (import_capture(fd, "the window", -1, &(struct import_options){ 0 }, &timeline, error))
		return -EIO;

	int failure = summary_compute(&summary, timeline, error);

	if (!failure) {
		*view = view_new(&summary, extent);
		follow_steps(watch, &summary, *view);
	}
	summary_free(&summary);
	timeline_free(timeline);
	return failure ? -EIO : 0;
}

int watch_next(struct watch *watch, int slot, struct view **view, struct error *error)
{
	struct rolling_extent extent;
	uint64_t most = watch->is_thrifty ? watch->most_bytes ?: FIRST_BYTES : UINT64_MAX;
	int failure = session_cut(watch->session, slot, most, &extent);

	if (failure == -ENODATA)
		return error_set(error, ENODATA,
				 "events come too fast for any window; raise --max-size, or choose "
				 "fewer --sources");
	if (failure == -ESRCH)
		return error_set(error, ESRCH, "the recorder has ended");
	failure = failure ?: name_steppers(watch, watch->session->slots[slot], extent.end);
	if (failure)
		return error_set(error, EIO, "cannot hold the window: %s; lower --max-size",
				 strerror(-failure));

	uint64_t before = clock_thread_cpu_time();

	failure = analyze(watch, watch->session->slots[slot], extent, view, error);

	double affordable =
		(double)extent.bytes * BUDGET / (double)MAX(clock_thread_cpu_time() - before, 1);

	/* A small window's cost is mostly fixed, and says little of a large one's. */
	if (affordable >= (double)extent.bytes)
		affordable = MAX(affordable, (double)most);
	watch->most_bytes = (uint64_t)MAX(MIN(affordable, (double)GIB), (double)LEAST_BYTES);
	malloc_trim(0);
	return failure;
}

int watch_save(struct watch *watch, int slot, struct error *error)
{
	/* Without the recorder, frames keep their addresses. */
	session_add_names(watch->session, slot);
	return watch->save(watch->context, watch->session->slots[slot], error);
}
