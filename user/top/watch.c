#include "top/watch.h"

#include <errno.h>
#include <malloc.h>
#include <sys/param.h>

#include "base/clock.h"
#include "importers/import.h"

/* Of CPU time, for each window. */
#define BUDGET (100 * NS_PER_MS)
#define FIRST_BYTES (2 * MIB)
#define LEAST_BYTES (256 * KIB)

static int analyze(int fd, struct rolling_extent extent, struct view **view, struct error *error)
{
	struct timeline *timeline;
	struct summary summary;

	if (import_capture(fd, "the window", -1, &(struct import_options){ 0 }, &timeline, error))
		return -EIO;

	int failure = summary_compute(&summary, timeline, error);

	if (!failure)
		*view = view_new(&summary, extent);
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
	if (failure)
		return error_set(error, EIO, "cannot hold the window: %s; lower --max-size",
				 strerror(-failure));

	uint64_t before = clock_thread_cpu_time();

	failure = analyze(watch->session->slots[slot], extent, view, error);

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
