/* What each kind of plane makes of its lines. */
#pragma once

#include "importers/xspace/plane.h"
#include "sources/traceme/meaning.h"

/* A thread of TensorFlow or JAX. */
void host_read_line(struct xplane *plane, const struct xline *line, struct meanings *meanings);

/* Any other plane of theirs. Its tracks are marked as kept if `is_kept`. */
void device_read_line(struct xplane *plane, const struct xline *line, bool is_kept);
/* Adds the row of TABLE_GPUS under this key, from the plane's stats. */
void device_add_row(struct xplane *plane, const char *key);
/* A line of counters' samples. Their names begin with `device`, unless that is NULL. */
void counters_read_line(struct xplane *plane, const struct xline *line, const char *device,
			bool is_kept);

/* Whether ebprof wrote the plane from its own tracks, as opposed to passing it on. */
bool own_is_plane(const struct xplane *plane);
void own_read_line(struct xplane *plane, const struct xline *line);
void own_read_labels(const struct xplane *environment);
void own_read_warning(struct timeline *timeline, const char *text);
