/* A file being exported. It gets its name only once it is whole, so a failure leaves nothing. */
#pragma once

#include <stdbool.h>

#include "base/error.h"
#include "exporters/export.h"
#include "exporters/writer.h"

struct output {
	struct writer writer;
	const struct export_target *target;
	char *name;      /* below the target's folder */
	char *temporary; /* its name until then, where the file system has no unnamed files */
};

/* A pipe, a device or a descriptor's name is written into. Any other file is replaced. */
bool output_is_stream(const char *path);

/* With `patched`, writer_patch works even if the target is a pipe. */
int output_open(struct output *output, const struct export_target *target, const char *name,
		bool patched, struct error *error);
/* Flushes. Fails with -EOVERFLOW if the writer's limit was passed. */
int output_finish(struct output *output, struct error *error);
/* Finishes the file and gives it its name. */
int output_publish(struct output *output, struct error *error);
/* Call after any output_open, even one that failed. Removes a file that was not published. */
void output_close(struct output *output);
/* Closes its stream or folder. After a failure, removes the folders that were made for it. */
void output_close_target(const struct export_target *target, bool failed);
