/* Records on many servers at one moment, and brings back what they recorded. */
#pragma once

#include "remote/host.h"
#include "remote/job.h"

struct remote {
	struct meeting meeting;
	VEC(struct host) hosts;
	VEC(struct job) jobs;

	/* On our clock; each is NO_TIME until it is known. */
	uint64_t first_ready, moment, end;
	uint64_t signalled; /* or 0 */
	bool has_announced, has_named_laggard;
};

/* A peer's failure is not this one's. The result is to be freed in either case. */
int remote_run(struct remote *remote, const struct remote_options *options, struct folder *folder,
	       struct error *error);
/* Merges the files that came into `fd`, with a note of each peer that failed. */
int remote_merge(struct remote *remote, int fd, struct error *error);
/* An error that counts the peers that failed; 0 if none did. */
int remote_outcome(const struct remote *remote, struct error *error);
void remote_free(struct remote *remote);
