#include "exporters/xspace/kept.h"

#include <stdio.h>

#include "exporters/protobuf.h"
#include "exporters/xspace/schema.h"

static void put_block(void *out, const void *bytes, size_t size)
{
	writer_put(out, bytes, size);
	writer_end_record(out);
}

static int put_piece(struct timeline *timeline, const struct kept_piece *piece, struct writer *out,
		     struct error *error)
{
	uint64_t line = piece->is_line ? pb_begin_large(out, XPLANE_LINES) : 0;
	int failure = kept_read(timeline, piece, put_block, out, error);

	if (piece->is_line) {
		pb_int(out, XLINE_TIMESTAMP, piece->time - timeline_info(timeline)->start);
		pb_end_large(out, line);
	}
	return failure;
}

int kept_put_planes(struct timeline *timeline, const struct share *share, struct writer *out,
		    struct error *error)
{
	int failure = 0;

	vec_for_each(plane, &share->planes) {
		uint64_t start = pb_begin_large(out, XSPACE_PLANES);

		vec_for_each(piece, &(*plane)->pieces)
			if (!failure && !out->failure)
				failure = put_piece(timeline, piece, out, error);
		pb_end_large(out, start);
	}
	return failure;
}

bool kept_has_gpu(struct timeline *timeline, const struct share *share, uint32_t number)
{
	char name[48];

	snprintf(name, sizeof(name), GPU_PLANE_PREFIX "%u", number);
	vec_for_each(plane, &share->planes)
		if (strcmp(timeline_text(timeline, (*plane)->name), name) == 0)
			return true;
	return false;
}
