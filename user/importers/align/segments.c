/* Bounds from TCP: no segment arrives before it was sent. See bpf/sockets_marks.bpf.h. */
#include "importers/align/segments.h"

#include <sys/param.h>

#include "bpf/sockets.h"
#include "capture/reader.h"
#include "importers/align/evidence.h"

/* Of all inputs together. */
#define MOST_SIGHTINGS (2UL << 20)
/* A host can be in several captures. With more, it is not one segment. */
#define MOST_OF_ONE_SEGMENT 16

/* Of a segment from one clock to another. */
struct passage {
	uint32_t first, second;
	struct bound bound;
};

struct gathering {
	VEC(struct sighting) sightings;
	const struct leaf *leaves, *leaf;
	size_t first, share; /* where the leaf's begin, and how many it may have */
	uint64_t highest_id;
};

struct passages {
	const struct leaf *leaves;
	VEC(struct passage) list;
};

/* Ids are hashes, so all inputs that have too many keep the same ones. */
static void thin_out(struct gathering *gathering)
{
	struct sighting *sightings = gathering->sightings.items;
	size_t kept = gathering->first;

	gathering->highest_id /= 2;
	for (size_t i = kept; i < gathering->sightings.count; i++)
		if (sightings[i].id < gathering->highest_id)
			sightings[kept++] = sightings[i];
	gathering->sightings.count = kept;
}

static void gather(void *context, const struct record_header *header, size_t size)
{
	struct gathering *gathering = context;
	const struct marks_record *record = (const void *)header;
	const struct leaf *leaf = gathering->leaf;

	if (header->source != SOURCE_ID_SOCKETS || header->kind != SOCKETS_MARKS ||
	    size < sizeof(*record))
		return;

	size_t count = MIN((size - sizeof(*record)) / sizeof(struct mark),
			   (size_t)record->sent + record->received);

	for (size_t i = 0; i < count; i++) {
		const struct mark *mark = &record->marks[i];

		if (mark->id >= gathering->highest_id ||
		    mark->time - leaf->clocks.start > leaf->clocks.duration)
			continue;
		vec_push(&gathering->sightings,
			 (struct sighting){ mark->id, leaf_time(leaf, mark->time),
					    (uint32_t)(leaf - gathering->leaves),
					    i < record->sent });
		if (gathering->sightings.count - gathering->first > gathering->share)
			thin_out(gathering);
	}
}

/* Of one segment the first sending comes first. One that the host itself refused is sent again. */
static int by_id(const void *a, const void *b)
{
	const struct sighting *x = a, *y = b;

	return COMPARE(x->id, y->id) ?: COMPARE(y->is_sent, x->is_sent) ?: COMPARE(x->time, y->time);
}

int segments_visit(const struct leaf *leaves, size_t count, segment_visitor *visit, void *context,
		   struct error *error)
{
	struct gathering gathering = { .leaves = leaves, .share = MOST_SIGHTINGS / count };
	int failure = 0;

	for (const struct leaf *leaf = leaves; leaf < leaves + count && !failure; leaf++) {
		gathering.leaf = leaf;
		gathering.first = gathering.sightings.count;
		gathering.highest_id = UINT64_MAX;
		if (leaf->is_capture && leaf_is_witness(leaf))
			failure = capture_read(leaf->fd, leaf->name, gather, &gathering,
					       &(uint64_t){ 0 }, error);
	}
	vec_sort(&gathering.sightings, by_id);
	for (size_t first = 0, end = 1; end <= gathering.sightings.count; end++) {
		const struct sighting *sightings = gathering.sightings.items;

		if (end < gathering.sightings.count && sightings[end].id == sightings[first].id)
			continue;
		for (size_t i = first; i < end && end - first <= MOST_OF_ONE_SEGMENT; i++)
			if (sightings[first].is_sent && !sightings[i].is_sent)
				visit(context, &sightings[first], &sightings[i]);
		first = end;
	}
	vec_free(&gathering.sightings);
	return failure;
}

static int by_clocks(const void *a, const void *b)
{
	const struct passage *x = a, *y = b;

	return COMPARE(x->first, y->first) ?: COMPARE(x->second, y->second);
}

static void add_passage(void *context, const struct sighting *sent, const struct sighting *got)
{
	struct passages *passages = context;
	const struct leaf *from = &passages->leaves[sent->leaf], *to = &passages->leaves[got->leaf];
	double slack = from->slack + to->slack;

	if (from->clock < to->clock)
		vec_push(&passages->list,
			 (struct passage){ from->clock, to->clock,
					   first_then_second(sent->time, got->time, slack) });
	else if (from->clock > to->clock)
		vec_push(&passages->list,
			 (struct passage){ to->clock, from->clock,
					   second_then_first(sent->time, got->time, slack) });
}

int evidence_of_segments(struct evidence *evidence, struct error *error)
{
	struct passages passages = { evidence->leaves };
	bound_list bounds = { 0 };
	int failure = segments_visit(evidence->leaves, evidence->leaf_count, add_passage, &passages,
				     error);

	vec_sort(&passages.list, by_clocks);
	for (size_t i = 0; i < passages.list.count; i++) {
		const struct passage *passage = &passages.list.items[i];

		vec_push(&bounds, passage->bound);
		if (i + 1 < passages.list.count && by_clocks(passage, passage + 1) == 0)
			continue;
		evidence_add(evidence,
			     (struct link){ passage->first, passage->second, REFINED_BY_TCP },
			     &bounds);
		bounds.count = 0;
	}
	vec_free(&bounds);
	vec_free(&passages.list);
	return failure;
}
