/* Flattens a worker's streams into one thing at a time, and sums what ran and what was hidden. */
#include <sys/param.h>

#include "analysis/verdict/gpu/inquiry.h"

struct sweep {
	struct inquiry *inquiry;
	struct worker *worker;
	uint64_t now;
	struct piece longest[WORK_CLASSES]; /* of those that have begun, the last to end */
};

static void add_up(struct sweep *sweep, uint64_t ns)
{
	struct worker *worker = sweep->worker;
	bool runs[WORK_CLASSES];

	for (enum work_class class = 0; class < WORK_CLASSES; class ++) {
		runs[class] = sweep->longest[class].end > sweep->now;
		worker->ns[class] += runs[class] ? ns : 0;
	}
	if (runs[COLLECTIVE] || runs[HOST_COPY]) {
		worker->communication_ns += ns;
		worker->hidden_ns += runs[COMPUTE] ? ns : 0;
	}
}

static void sweep_to(struct sweep *sweep, uint64_t time)
{
	while (sweep->now < time) {
		const struct piece *top = NULL;
		uint64_t end = time;

		for (int class = WORK_CLASSES; class --;)
			if (sweep->longest[class].end > sweep->now) {
				top = &sweep->longest[class];
				end = MIN(end, top->end);
			}
		if (top) {
			struct piece part = *top;

			part.start = sweep->now;
			part.end = end;
			put_piece(sweep->inquiry, COVER, sweep->worker->place, &part);
			add_up(sweep, end - sweep->now);
		}
		sweep->now = end;
	}
}

void gpu_cover(struct inquiry *inquiry, struct worker *worker)
{
	struct sweep sweep = { inquiry, worker };
	struct sorter_reader reader;
	struct piece piece, burst = { 0 };

	sorter_open(&reader, &inquiry->sorter, (struct queue){ WORK, worker->place }, &piece,
		    sizeof(piece));
	for (; reader.valid; sorter_next(&reader)) {
		if (piece.end > sweep.longest[piece.class].end) {
			sweep_to(&sweep, piece.start);
			sweep.longest[piece.class] = piece;
		}
		if (!burst.end || piece.start > burst.end + QUEUED_GAP) {
			put_piece(inquiry, BURSTS, worker->place, &burst);
			burst.start = piece.start;
		}
		burst.end = MAX(burst.end, piece.end);
	}
	sorter_close(&reader);
	sweep_to(&sweep, burst.end);
	put_piece(inquiry, BURSTS, worker->place, &burst);
}
