/* The output folder of a recording, or of a window that `top` saves. */
#pragma once

#include "exporters/export.h"

/* `wanted`, or else ebprof-YYYYmmdd-HHMMSS, with a number after it if `is_taken`. To be freed. */
char *record_output_free_name(const char *wanted, bool (*is_taken)(const char *path));
/* With a NULL path, a new folder. Returns the descriptor of its capture, which is empty. */
int record_output_open(const char *path, const export_formats *formats, struct folder **folder,
		       struct error *error);
/* The same in a folder that is open. */
int record_output_create(struct folder *folder, const export_formats *formats, struct error *error);
/*
 * Once the capture is whole: writes the formats, and the digest if the capture stays within
 * `max_size`. Prints the summary to `out`, unless that is NULL.
 */
int record_output_finish(struct folder *folder, int capture_fd, const export_formats *formats,
			 uint64_t max_size, FILE *out, struct error *error);
/* After record_output_open, even if that failed. Removes a capture that is not to be kept. */
void record_output_close(struct folder *folder, int capture_fd, bool keep);
