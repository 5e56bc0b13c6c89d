/* Bounds from TCP: no segment arrives before it was sent. See bpf/sockets_marks.bpf.h. */
#include <sys/param.h>

#include "bpf/sockets.h"
#include "capture/reader.h"
#include "importers/align/evidence.h"

/* Of all inputs together. */
#define MOST_SIGHTINGS (2UL << 20)
/* A host can be in several captures. With more, it is not one segment. */
#define MOST_OF_ONE_SEGMENT 16

struct sighting {
	uint64_t id;
	double time;
	uint32_t leaf;
	bool is_sent;
};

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

typedef VEC(struct passage) passage_list;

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

static int by_id(const void *a, const void *b)
{
	return COMPARE(((const struct sighting *)a)->id, ((const struct sighting *)b)->id);
}

static int by_clocks(const void *a, const void *b)
{
	const struct passage *x = a, *y = b;

	return COMPARE(x->first, y->first) ?: COMPARE(x->second, y->second);
}

/* Of the sightings of one segment. */
static void add_passages(const struct leaf *leaves, const struct sighting *sightings, size_t count,
			 passage_list *passages)
{
	const struct sighting *sent = sightings, *end = sightings + count;

	while (sent < end && !sent->is_sent)
		sent++;
	for (const struct sighting *got = sightings; sent < end && got < end; got++) {
		const struct leaf *from = &leaves[sent->leaf], *to = &leaves[got->leaf];
		double slack = from->slack + to->slack;

		if (got->is_sent || from->clock == to->clock)
			continue;
		vec_push(passages,
			 (struct passage){
				 MIN(from->clock, to->clock), MAX(from->clock, to->clock),
				 from->clock < to->clock
					 ? first_then_second(sent->time, got->time, slack)
					 : second_then_first(sent->time, got->time, slack) });
	}
}

static void add_links(struct evidence *evidence, passage_list *passages)
{
	bound_list bounds = { 0 };

	vec_sort(passages, by_clocks);
	for (size_t i = 0; i < passages->count; i++) {
		const struct passage *passage = &passages->items[i];

		vec_push(&bounds, passage->bound);
		if (i + 1 < passages->count && by_clocks(passage, passage + 1) == 0)
			continue;
		evidence_add(evidence,
			     (struct link){ passage->first, passage->second, REFINED_BY_TCP },
			     &bounds);
		bounds.count = 0;
	}
	vec_free(&bounds);
}

int evidence_of_segments(struct evidence *evidence, struct error *error)
{
	struct gathering gathering = { .leaves = evidence->leaves,
				       .share = MOST_SIGHTINGS / evidence->leaf_count };
	passage_list passages = { 0 };
	int failure = 0;

	for (size_t i = 0; i < evidence->leaf_count && !failure; i++) {
		const struct leaf *leaf = gathering.leaf = &evidence->leaves[i];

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
		if (end - first <= MOST_OF_ONE_SEGMENT)
			add_passages(evidence->leaves, sightings + first, end - first, &passages);
		first = end;
	}
	vec_free(&gathering.sightings);
	add_links(evidence, &passages);
	vec_free(&passages);
	return failure;
}
