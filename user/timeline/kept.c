#include "timeline/kept.h"

#include <sys/param.h>

#include "base/units.h"
#include "timeline/internal.h"

#define BLOCK_SIZE (64 * KIB)

void kept_init(struct kept *kept, int spill_folder)
{
	*kept = (struct kept){ .tracks = TABLE_OF(track_id, bool) };
	spill_init(&kept->bytes, spill_folder);
}

void kept_free(struct kept *kept)
{
	vec_for_each(plane, &kept->planes)
		vec_free(&plane->pieces);
	vec_free(&kept->planes);
	table_free(&kept->tracks);
	spill_free(&kept->bytes);
}

static struct kept_plane *last_plane(struct timeline *timeline)
{
	return &timeline->kept.planes.items[timeline->kept.planes.count - 1];
}

struct kept_plane *kept_begin_plane(struct timeline *timeline, name_id name)
{
	vec_push(&timeline->kept.planes, (struct kept_plane){ name });
	return last_plane(timeline);
}

void kept_begin_piece(struct timeline *timeline, bool is_line, uint64_t time)
{
	vec_push(&last_plane(timeline)->pieces,
		 (struct kept_piece){ spill_size(&timeline->kept.bytes), 0, is_line, time });
}

void kept_append(struct timeline *timeline, const void *bytes, size_t size)
{
	struct kept_plane *plane = last_plane(timeline);
	byte_list *tail = &timeline->kept.bytes.tail;

	if (!size)
		return;
	vec_reserve(tail, size);
	memcpy(tail->items + tail->count, bytes, size);
	tail->count += size;
	plane->pieces.items[plane->pieces.count - 1].size += size;
	if (tail->count >= MIB)
		spill_flush(&timeline->kept.bytes);
}

void kept_mark_track(struct timeline *timeline, track_id track)
{
	table_put(&timeline->kept.tracks, &track);
}

const kept_plane_list *kept_planes(const struct timeline *timeline)
{
	return &timeline->kept.planes;
}

bool kept_has_track(const struct timeline *timeline, track_id track)
{
	return table_get(&timeline->kept.tracks, &track);
}

int kept_read(const struct timeline *timeline, const struct kept_piece *piece, kept_reader *read,
	      void *context, struct error *error)
{
	char block[BLOCK_SIZE];
	int failure = 0;

	for (uint64_t done = 0; done < piece->size && !failure; done += sizeof(block)) {
		size_t size = MIN(sizeof(block), piece->size - done);

		failure = spill_read(&timeline->kept.bytes, block, size, piece->offset + done);
		if (!failure)
			read(context, block, size);
	}
	return merge_report(failure, error);
}
