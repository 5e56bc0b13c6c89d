/* What each format implements. The table of formats is in export.c. */
#pragma once

#include "exporters/export.h"
#include "exporters/writer.h"

/*
 * A format that is one file, written from start to end. The caller checks `out` for failure.
 * -ENODATA says that the timeline has nothing for this format.
 */
typedef int format_encoder(struct timeline *timeline, struct writer *out, struct error *error);
/* A format that lays out its own files, and tells the target's guide about them. */
typedef int format_exporter(struct timeline *timeline, const struct export_target *target,
			    struct error *error);

format_encoder chrome_encode;
format_encoder perfetto_encode;
format_encoder folded_encode;
format_encoder folded_off_cpu_encode;
format_encoder pprof_encode;
format_exporter xspace_export;
format_exporter hta_export;
format_exporter pstats_export;

#define PSTATS_FILE_NAME "profile.pstats"
#define HTA_FOLDER "hta"
#define XSPACE_FOLDER "plugins"
