/* Turns waits for the GIL into spans, and each thread's total into a row. */
#include "sources/python/decoder.h"

#include <stdio.h>
#include <sys/param.h>

#include "base/table.h"
#include "bpf/python.h"
#include "timeline/rows.h"
#include "timeline/vocabulary.h"

/* A thread id may be used again. */
struct waiter_key {
	uint64_t tid, first_start;
};

struct gil_decoder {
	struct decoding *decoding;
	struct timeline *timeline;
	struct table waiters;    /* each one's last gil_waiter_record */
	struct table last_waits; /* by tid, the start of the last wait that has its own record */
};

static void *create(struct decoding *decoding)
{
	struct gil_decoder *decoder = xcalloc(1, sizeof(*decoder));

	*decoder = (struct gil_decoder){ decoding, decoding_timeline(decoding),
					 TABLE_OF(struct waiter_key, struct gil_waiter_record),
					 TABLE_OF(uint32_t, uint64_t) };
	return decoder;
}

static void add_span(struct gil_decoder *decoder, uint32_t tid, const struct gil_wait *wait,
		     bool unfinished)
{
	struct timeline *timeline = decoder->timeline;
	uint32_t holder =
		wait->holder ? decoding_find_thread(decoder->decoding, wait->pid, wait->holder) : 0;
	name_id name = holder ? timeline_thread(timeline, wait->pid, holder)->name : 0;
	struct event event = { EVENT_SPAN,
			       unfinished,
			       timeline_intern(timeline, NAME_GIL_WAIT),
			       timeline_intern(timeline, CAT_PYTHON),
			       wait->start,
			       wait->end - wait->start,
			       .is_wait = true };

	decoding_add_with(
		decoder->decoding,
		timeline_track(timeline, (struct track){ TRACK_THREAD, wait->pid, tid }), &event,
		FIELDS(field_if(holder, field_uint(KEY_HOLDER_TID, holder)),
		       field_text(KEY_HELD_BY, name ? timeline_text(timeline, name) : NULL)));
}

static void decode(void *self, const struct record_header *header, size_t size)
{
	struct gil_decoder *decoder = self;
	const struct gil_wait_record *wait = (const void *)header;
	const struct gil_waiter_record *waiter = (const void *)header;

	if (header->kind == PYTHON_GIL_WAIT && size >= sizeof(*wait) &&
	    wait->wait.start <= wait->wait.end) {
		uint64_t *last = table_put(&decoder->last_waits, &header->tid);

		*last = MAX(*last, wait->wait.start);
		add_span(decoder, header->tid, &wait->wait, false);
	} else if (header->kind == PYTHON_GIL_WAITER && size >= sizeof(*waiter)) {
		struct waiter_key key = { header->tid, waiter->first_start };

		*(struct gil_waiter_record *)table_put(&decoder->waiters, &key) = *waiter;
	} else {
		decoding_malformed(decoder->decoding);
	}
}

static void finish_waiter(struct gil_decoder *decoder, const struct gil_waiter_record *waiter)
{
	struct gil_wait latest = waiter->latest;
	uint32_t tid = waiter->header.tid;
	const uint64_t *last_sent = table_get(&decoder->last_waits, &tid);
	uint64_t end = waiter->asleep ? waiter->header.time : latest.end;
	char key[32];

	latest.end = MAX(latest.start, MIN(end, timeline_info(decoder->timeline)->end));
	if (latest.end - latest.start >= GIL_LONG_WAIT_NS &&
	    (!last_sent || *last_sent < latest.start))
		add_span(decoder, tid, &latest, waiter->asleep);
	snprintf(key, sizeof(key), "%u/%u", latest.pid, tid);

	struct row *row = rows_put(decoder->timeline, TABLE_GIL_WAITS, key);
	uint64_t total = row_get(row, "wait_ns").u + waiter->earlier_ns + latest.end - latest.start;

	row_set(decoder->timeline, row, FIELDS(field_uint("wait_ns", total)));
}

static void finish(void *self)
{
	struct gil_decoder *decoder = self;
	const struct gil_waiter_record *waiter;

	for (size_t at = 0; (waiter = table_next(&decoder->waiters, &at, NULL));)
		finish_waiter(decoder, waiter);
	table_free(&decoder->waiters);
	table_free(&decoder->last_waits);
	free(decoder);
}

const struct decoder python_decoder = { .create = create, .decode = decode, .finish = finish };
