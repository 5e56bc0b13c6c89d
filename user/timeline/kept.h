/*
 * Planes of an imported XSpace, as the bytes that it had. They hold more than tracks can, such as
 * compiled programs, so an exported XSpace has these in place of the tracks that show them.
 */
#pragma once

#include "timeline/timeline.h"

/* The fields of one line but for its timestamp, or else whole fields of the plane. */
struct kept_piece {
	uint64_t offset, size; /* for kept_read */
	bool is_line;
	uint64_t time; /* a line's timestamp, on the timeline's clock */
};

struct kept_plane {
	name_id name;
	VEC(struct kept_piece) pieces;
	/* In a merge, whose it is. Either is 0 if it is not known. */
	name_id host;
	uint32_t pid;
};

typedef VEC(struct kept_plane) kept_plane_list;

/* The pointer is valid until the next plane begins. */
struct kept_plane *kept_begin_plane(struct timeline *timeline, name_id name);
void kept_begin_piece(struct timeline *timeline, bool is_line, uint64_t time);
/* To the last piece. Sealing reports a failure. */
void kept_append(struct timeline *timeline, const void *bytes, size_t size);
/* Says that the track only shows what a kept plane holds. */
void kept_mark_track(struct timeline *timeline, track_id track);

const kept_plane_list *kept_planes(const struct timeline *timeline);
bool kept_has_track(const struct timeline *timeline, track_id track);

typedef void kept_reader(void *context, const void *bytes, size_t size);

/* Gives the piece's bytes, a block at a time. */
int kept_read(const struct timeline *timeline, const struct kept_piece *piece, kept_reader *read,
	      void *context, struct error *error);
