/* Which boot of which machine a timeline's CLOCK_BOOTTIME counts from: the kernel's boot_id. */
#pragma once

#include "timeline/rows.h"

#define TABLE_BOOT "boot"

/* NULL if it is not known. */
static inline const char *timeline_boot_id(struct timeline *timeline)
{
	return row_text(rows_find(timeline, TABLE_BOOT, ""), "id");
}

static inline void timeline_set_boot_id(struct timeline *timeline, const char *id)
{
	if (id && *id)
		row_set(timeline, rows_put(timeline, TABLE_BOOT, ""), FIELDS(field_text("id", id)));
}
