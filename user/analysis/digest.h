/* What `ls` shows of a capture. It is kept at the capture's end, so that none need be analyzed. */
#pragma once

#include "analysis/summary.h"

/* A record of SOURCE_ID_RECORDER: a header, then capture/fields.h. A RECORD_CLOSE follows it. */
#define RECORD_DIGEST 34

/* What is not known is 0, NULL or NaN. The texts are its own. */
struct digest {
	uint64_t start_unix_ns;
	bool has_duration, has_counts;
	uint64_t duration_ns, events, lost;
	char *host, *command;
	uint32_t pid, processes;
	char *verdict, *headline;
	double share;
	bool is_foreign; /* another build of ebprof gave the verdict */
};

void digest_of_summary(struct digest *digest, const struct summary *summary);
/* The process that stands for the target, and how many were traced. NULL if none was. */
const struct timeline_process *digest_target(const struct timeline_info *info, uint32_t *count);
/* Does nothing if the capture is not whole, or would grow beyond `max_size`. */
void digest_append(int fd, const struct summary *summary, uint64_t max_size);
/* False unless the capture ends with a digest of all that comes before it. */
bool digest_read(int fd, uint64_t size, struct digest *digest);
void digest_free(struct digest *digest);

/* It counts as being written for as long as this descriptor is open. */
void digest_mark_unfinished(int fd);
bool digest_is_unfinished(int fd);
