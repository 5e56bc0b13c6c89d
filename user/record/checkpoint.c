#include "record/checkpoint.h"

#include <string.h>

#include "base/clock.h"
#include "record/late_starts.h"
#include "record/notices.h"
#include "record/rings.h"
#include "record/sampling.h"

/* The agents' features and the stack worker hand over what they hold within this. */
#define SETTLING (250 * NS_PER_MS)

struct record_tap *recorder_tap(const struct recorder *recorder)
{
	return recorder->tap;
}

bool recorder_wants_open_spans(const struct recorder *recorder)
{
	return recorder->tap && recorder->tap->wants_open_spans;
}

void recorder_write_open(struct recorder *recorder, const struct record_header *record, size_t size,
			 const void *tail, size_t tail_size)
{
	struct record_header *both = xcalloc(1, sizeof(*both) + size);

	*both = (struct record_header){ .kind = RECORD_STILL_OPEN, .time = clock_now() };
	memcpy(both + 1, record, size);
	recorder_write(recorder, both, sizeof(*both) + size, tail, tail_size);
	free(both);
}

void checkpoint_begin(struct recorder *recorder, uint64_t polled)
{
	if (recorder_wants_open_spans(recorder))
		late_starts_report_so_far(recorder);
	if (recorder->tap)
		notice_moment(recorder, (unsigned)RECORD_POLLED, polled);
	/* If the rings are a whole second behind, a new mark would never be reached. */
	if (!recorder->tap || recorder->checkpoint.header.time)
		return;
	recorder->checkpoint =
		(struct checkpoint_record){ { .kind = RECORD_CHECKPOINT, .time = polled },
					    clock_now() };
	recorder->size_at_checkpoint = capture_writer_progress(recorder->writer).size;
	rings_mark(recorder->rings);
}

void checkpoint_tend(struct recorder *recorder, uint64_t now)
{
	struct checkpoint_record *checkpoint = &recorder->checkpoint;

	if (!checkpoint->header.time || !rings_have_passed_mark(recorder->rings))
		return;

	uint64_t since =
		capture_writer_progress(recorder->writer).size - recorder->size_at_checkpoint;

	/* In a flood, waiting would push out what came before the checkpoint. */
	if (now < checkpoint->saved + SETTLING && since < recorder->tap->space / 4)
		return;
	readings_flush(recorder);
	notice_clocks(recorder);
	recorder_write(recorder, &checkpoint->header, sizeof(*checkpoint), NULL, 0);
	checkpoint->header.time = 0;
}
