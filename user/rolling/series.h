/* The part of own.c that cuts the series of record/readings.h to the window. */
#pragma once

#include "rolling/cut.h"

void *rolling_series_new(void);
void rolling_series_free(void *self);
void rolling_series_arrive(void *self, const struct record_header *record, size_t size);
/* These two take a RECORD_SAMPLES. */
void rolling_series_retire(void *self, const struct record_header *record, size_t size);
void rolling_series_cut(void *self, struct cut *cut, const struct record_header *record,
			size_t size);
void rolling_series_finish(void *self, struct cut *cut);
