/*
 * One rank's share of an output folder. It takes no lock, since a cluster's file system may have
 * none: each rank makes rank-N/ before it looks for others, so of any two, one sees the other.
 */
#pragma once

#include "base/folder.h"
#include "exporters/export.h"
#include "target/launcher.h"

struct record_share {
	struct job_place place;
	struct folder *job, *own;
	char *agreement; /* the file through which the ranks agreed on a name; or NULL */
	bool is_new, has_link;
	uint64_t joined;
};

/* With a NULL path, a new folder whose name all ranks agree on. record_share_leave must follow. */
int record_share_join(struct record_share *share, const struct job_place *place, const char *path,
		      const export_formats *formats, struct error *error);
/*
 * Returns the descriptor of its empty capture. A rank that is alone so far also links it into the
 * top of the folder, where whoever knows nothing of ranks looks for it. Only it removes that link.
 */
int record_share_create_capture(struct record_share *share, const export_formats *formats,
				struct error *error);
void record_share_remove_capture(struct record_share *share);
/*
 * Once its capture is whole. If no other rank has come, `patience` after it joined, the folder is
 * not shared: it moves the capture up and returns true.
 */
bool record_share_take_over(struct record_share *share, uint64_t patience);
/* Says where this rank's part is, in place of a summary. */
void record_share_tell(const struct record_share *share);
void record_share_leave(struct record_share *share);
