#include "serve/continuous.h"

#include <errno.h>
#include <malloc.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/clock.h"
#include "serve/products.h"

#define SPACE (64 * MIB)

struct rolling *continuous_new(const struct serve_plan *plan)
{
	struct rolling *rolling = rolling_new(plan->window_ns, MIN(plan->options->max_size, SPACE));

	rolling_follow_spans(rolling, NULL);
	return rolling;
}

static int cut_window(struct rolling *rolling, int fd, struct rolling_cut *cut, struct error *error)
{
	uint64_t asked = clock_now();
	int failure = MIN(fd, 0);

	/* The next window may have ended just before now, and lack what the caller has just seen.
	 */
	while (!failure && cut->extent.end < asked && !cut->extent.is_last) {
		rolling_wait(rolling);
		failure = rolling_cut(rolling, UINT64_MAX, fd, cut);
	}
	failure = failure ?: rolling_add_names(rolling, cut, fd);
	if (failure == -ENODATA)
		return error_set(error, failure,
				 "events come too fast for any window; start the server with fewer "
				 "--sources");
	if (failure)
		return error_set(error, failure,
				 "cannot hold the window: %s; give the server more memory",
				 strerror(-failure));
	return 0;
}

int continuous_snapshot(struct rolling *rolling, const struct order *order, uint64_t *size,
			struct error *error)
{
	int fd = memfd_create("ebprof-window", MFD_CLOEXEC);
	struct rolling_cut cut = { 0 };
	int failure = cut_window(rolling, fd < 0 ? -errno : fd, &cut, error);
	const char *remark = cut.extent.is_shortened
				     ? "the window was shortened, to fit in its fixed space"
				     : "";
	int result = failure ?: product_make(order, fd, remark, size, error);

	rolling_cut_free(&cut);
	if (fd >= 0)
		close(fd);
	malloc_trim(0);
	return result;
}
