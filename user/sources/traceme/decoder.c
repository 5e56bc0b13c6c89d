/* Takes each TraceMe event once, pairs the split ones, and puts them on their threads. */
#include "sources/traceme/decoder.h"

#include <sys/param.h>

#include "base/table.h"
#include "sources/traceme/entries.h"
#include "sources/traceme/meaning.h"

struct copy_key {
	uint64_t pid, gate;
};

/* While the agent held one recorder's gate. Each run of the framework's own profiler ends one. */
struct period {
	uint64_t from, to;
};

typedef VEC(struct period) period_list; /* in order */

struct activity_key {
	struct copy_key copy;
	int64_t id;
};

/* The half of a split activity that came first in the capture. */
struct half {
	uint64_t time;
	char *text; /* NULL for an end */
	uint32_t length, tid;
	bool is_cut;
};

struct birth {
	uint32_t pid, hash;
	uint64_t time;
	uint32_t tid;
};

struct traceme_decoding {
	struct decoding *decoding;
	struct timeline *timeline;
	struct meanings *meanings;
	struct table periods, halves;
	VEC(struct birth) births;
	bool has_sorted_births;
};

/* Where an entry is from. */
struct origin {
	struct copy_key copy;
	const struct traceme_batch *batch;
	uint32_t tid; /* 0 if it is not known */
	bool is_drained;
};

static void *create(struct decoding *decoding)
{
	struct traceme_decoding *self = xcalloc(1, sizeof(*self));

	*self = (struct traceme_decoding){ decoding, decoding_timeline(decoding),
					   meanings_new(decoding_timeline(decoding)),
					   TABLE_OF(struct copy_key, period_list),
					   TABLE_OF(struct activity_key, struct half) };
	return self;
}

static const struct traceme_batch *batch_of(const struct record_header *record, size_t size)
{
	size_t least =
		sizeof(*record) + sizeof(struct traceme_batch) + sizeof(struct traceme_entry);

	return size >= least ? (const void *)(record + 1) : NULL;
}

static void survey(void *context, const struct record_header *record, size_t size)
{
	struct traceme_decoding *self = context;
	const struct traceme_batch *batch = batch_of(record, size);
	const struct traceme_thread *thread = (const void *)record;

	if (record->kind == TRACEME_THREAD && size >= sizeof(*thread))
		vec_push(&self->births,
			 (struct birth){ thread->pid, traceme_thread_hash(thread->pthread),
					 record->time, record->tid });
	if (!batch || record->kind != TRACEME_DRAINED)
		return;

	period_list *periods =
		table_put(&self->periods, &(struct copy_key){ record->tid, batch->gate });

	if (!periods->count || periods->items[periods->count - 1].from < batch->opened)
		vec_push(periods, (struct period){ batch->opened });

	struct period *last = &periods->items[periods->count - 1];

	last->to = MAX(last->to, batch->drained);
}

static int compare_with_period(const void *key, const void *item)
{
	const struct period *period = item;
	const uint64_t *time = key;

	return *time < period->from ? -1 : *time > period->to;
}

static bool was_drained(struct traceme_decoding *self, const struct copy_key *copy, uint64_t time)
{
	const period_list *periods = table_get(&self->periods, copy);

	return periods && bsearch(&time, periods->items, periods->count, sizeof(*periods->items),
				  compare_with_period);
}

static track_id track_of(struct traceme_decoding *self, uint32_t pid, uint32_t tid)
{
	struct track track = { TRACK_THREAD, pid, tid };

	if (!tid)
		track = (struct track){ TRACK_ASYNC, pid,
					.name = timeline_intern(self->timeline, "traceme") };
	return timeline_track(self->timeline, track);
}

static void add_event(struct traceme_decoding *self, uint32_t pid, const struct half *start,
		      uint64_t duration)
{
	struct event event = { .start = start->time, .duration = duration };

	if (meanings_fill(self->meanings, start->text, start->length, start->is_cut, &event))
		decoding_add(self->decoding, track_of(self, pid, start->tid), &event);
}

static void add_pair(struct traceme_decoding *self, uint32_t pid, struct half start,
		     const struct half *end)
{
	/* One that moved to another thread does not nest in either. */
	if (start.tid != end->tid)
		start.tid = 0;
	add_event(self, pid, &start, end->time - MIN(start.time, end->time));
}

static void add_half(struct traceme_decoding *self, struct activity_key key, struct half half)
{
	struct half *other = table_get(&self->halves, &key);

	if (!other) {
		if (half.text)
			half.text = memcpy(xcalloc(half.length + 1, 1), half.text, half.length);
		*(struct half *)table_put(&self->halves, &key) = half;
	} else if (!other->text == !half.text) {
		decoding_malformed(self->decoding);
	} else {
		add_pair(self, key.copy.pid, half.text ? half : *other, half.text ? other : &half);
		free(other->text);
		table_remove(&self->halves, &key);
	}
}

static void add_entry(struct traceme_decoding *self, const struct origin *origin,
		      const struct traceme_entry *entry)
{
	uint64_t offset = origin->batch->wall_offset;
	char *name = (char *)traceme_entry_text(entry);
	struct half half = { entry->start - offset, name, entry->length, origin->tid,
			     entry->is_cut };

	if (entry->start >= 0 && entry->end >= 0) {
		add_event(self, origin->copy.pid, &half, MAX(entry->end - entry->start, 0));
	} else if (entry->end < 0) {
		add_half(self, (struct activity_key){ origin->copy, entry->end }, half);
	} else if (origin->is_drained) {
		decoding_lost(self->decoding, origin->batch->drained, 1);
		decoding_note(self->decoding, "this version of the framework drops the start of a "
					      "split activity that outlasts a drain");
	} else {
		add_half(self, (struct activity_key){ origin->copy, entry->start },
			 (struct half){ entry->end - offset, .tid = origin->tid });
	}
}

static int compare_births(const void *first, const void *second)
{
	const struct birth *a = first, *b = second;

	return COMPARE(a->pid, b->pid) ?: COMPARE(a->hash, b->hash) ?: COMPARE(a->time, b->time);
}

/* A new thread often gets the pthread_t of the last one that ended. */
static uint32_t find_hashed_thread(struct traceme_decoding *self, struct birth wanted)
{
	size_t low = 0, high = self->births.count;

	if (!self->has_sorted_births)
		vec_sort(&self->births, compare_births);
	self->has_sorted_births = true;
	while (low < high) {
		size_t middle = (low + high) / 2;

		if (compare_births(&self->births.items[middle], &wanted) <= 0)
			low = middle + 1;
		else
			high = middle;
	}

	const struct birth *birth = low ? &self->births.items[low - 1] : NULL;

	if (!birth || birth->pid != wanted.pid || birth->hash != wanted.hash)
		return 0;

	uint64_t end = MIN(wanted.time, timeline_info(self->timeline)->end);

	return decoding_thread_end(self->decoding, birth->tid, birth->time) < end ? 0 : birth->tid;
}

static struct origin origin_of(struct traceme_decoding *self, const struct record_header *record,
			       const struct traceme_batch *batch)
{
	if (record->kind == TRACEME_HEARD)
		return (struct origin){ { batch->owner, batch->gate }, batch, record->tid };

	const struct traceme_entry *first = (const void *)(batch + 1);
	struct birth wanted = { record->tid, batch->owner,
				(uint64_t)MAX(first->start, first->end) - batch->wall_offset };
	uint32_t tid = batch->is_hash
			       ? find_hashed_thread(self, wanted)
			       : decoding_find_thread(self->decoding, record->tid, batch->owner);

	return (struct origin){ { record->tid, batch->gate }, batch, tid, true };
}

static void decode(void *context, const struct record_header *record, size_t size)
{
	struct traceme_decoding *self = context;
	const struct traceme_batch *batch = batch_of(record, size);

	if (record->kind == TRACEME_THREAD)
		return;
	if (!batch || (record->kind != TRACEME_DRAINED && record->kind != TRACEME_HEARD)) {
		decoding_malformed(self->decoding);
		return;
	}

	struct origin origin = origin_of(self, record, batch);

	if (!origin.is_drained && was_drained(self, &origin.copy, record->time))
		return;
	for (size_t at = sizeof(*record) + sizeof(*batch); at < size;) {
		const struct traceme_entry *entry = traceme_entry_at(record, size, at);

		if (!entry) {
			decoding_malformed(self->decoding);
			return;
		}
		add_entry(self, &origin, entry);
		at = origin.is_drained ? at + traceme_entry_bytes(entry) : size;
	}
}

static void finish(void *context)
{
	struct traceme_decoding *self = context;
	struct activity_key key;
	size_t position = 0;

	/* An end alone began before the recording. */
	for (struct half *half; (half = table_next(&self->halves, &position, &key));) {
		if (half->text)
			add_event(self, key.copy.pid, half, DURATION_OPEN);
		free(half->text);
	}
	position = 0;
	for (period_list *periods; (periods = table_next(&self->periods, &position, NULL));)
		vec_free(periods);
	vec_free(&self->births);
	table_free(&self->halves);
	table_free(&self->periods);
	meanings_free(self->meanings);
	free(self);
}

const struct decoder traceme_decoder = { create, survey, decode, finish };
