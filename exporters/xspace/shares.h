/* Divides a timeline among XSpace files. XProf takes each file for a host, and compares their
 * steps. */
#pragma once

#include "exporters/tracks.h"
#include "timeline/kept.h"

/* What one file holds. */
struct share {
	char *name;        /* as XProf lists it; fit for a file */
	name_id host;      /* 0 if it is not known */
	track_list tracks; /* in row order, without those that kept planes stand for */
	VEC(const struct kept_plane *) planes;
	VEC(const struct timeline_label *) labels;
	uint64_t events;
};

typedef VEC(struct share) share_list;

/*
 * One for each rank and each host, or with `whole` one in all. A host's lowest rank has the host's
 * plain name, and all of the host that is no rank's.
 */
share_list shares_divide(struct timeline *timeline, bool whole);
void shares_free(share_list *shares);
