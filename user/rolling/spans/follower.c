#include <sys/param.h>

#include "capture/cuts.h"
#include "capture/records.h"
#include "record/tap.h"
#include "rolling/spans/state.h"

#define MOST_BYTES (32 * MIB)
/* Spans that end on any thread, or never. */
#define MOST_ASYNC 16384
/* Only the importer can say exactly whether a tick lies before the window. */
#define CLOCK_DOUBT NS_PER_MS
#define CLOCK_REFRESH (100 * NS_PER_MS)

struct followed {
	struct span_start start; /* its texts follow */
	uint64_t began;
	uint64_t seen;             /* when it was last sighted; 0 for a pair */
	uint64_t ended, end_stamp; /* 0 while it is open */
	uint64_t end_came; /* how many checkpoints there were before its last record, plus 1 */
	size_t size;
	char bytes[];
};

struct ended_key {
	struct span_key key;
	uint64_t stamp;
};

struct early_end {
	uint64_t stamp, checkpoints;
};

static void set_clock(struct follower *follower)
{
	follower->latest = clock_take_snapshot();
	follower->ns_per_tick = (double)(follower->latest.boot_ns - follower->first.boot_ns) /
				(double)MAX(follower->latest.ticks - follower->first.ticks, 1);
	follower->shortest_ticks =
		(uint64_t)((double)follower->shortest / MAX(follower->ns_per_tick, 1e-3) * 0.99);
}

struct follower *follower_new(struct span_watcher *watcher)
{
	struct follower *follower = xcalloc(1, sizeof(*follower));

	*follower = (struct follower){
		watcher,
		MIN(watcher ? watcher->shortest : LONG_SPAN, LONG_SPAN),
		.first = clock_take_snapshot(),
		.open = TABLE_OF(struct span_key, struct followed *),
		.ended = TABLE_OF(struct ended_key, struct followed *),
		.early_ends = TABLE_OF(struct span_key, struct early_end),
		.scopes = scope_reader_new(),
		.agents = agent_reader_new(),
		.functions = TABLE_OF(uint32_t[2], char *),
	};
	lives_init(&follower->lives);
	return follower;
}

static void free_all(struct table *spans)
{
	struct followed **span;

	for (size_t at = 0; (span = table_next(spans, &at, NULL));)
		free(*span);
	table_free(spans);
}

void follower_free(struct follower *follower)
{
	if (!follower)
		return;
	free_all(&follower->open);
	free_all(&follower->ended);
	table_free(&follower->early_ends);
	lives_free(&follower->lives);
	scope_reader_free(follower->scopes);
	agent_reader_free(follower->agents);
	call_reader_free(follower);
	free(follower);
}

uint64_t follower_time(const struct follower *follower, uint64_t stamp)
{
	if (stamp & TICK_IS_TIME)
		return stamp - TICK_IS_TIME;

	double since = (double)(int64_t)(stamp - follower->latest.ticks) * follower->ns_per_tick;

	return (uint64_t)MIN(MAX((double)follower->latest.boot_ns + since, 0), (double)INT64_MAX);
}

void follower_name(struct follower *follower, const struct span_title *title)
{
	if (follower_wants_names(follower))
		follower->watcher->named(follower->watcher->context, title);
}

static char *move_text(struct span_text *text, char *place)
{
	if (text->length)
		memcpy(place, text->bytes, text->length);
	text->bytes = place;
	return place + text->length;
}

/* NULL without room, or for what an earlier recording left in a thread's buffer. */
static struct followed *hold(struct follower *follower, const struct span_start *start)
{
	size_t size = sizeof(struct followed) + start->extra.length + start->title.category.length +
		      start->title.name.length;
	uint64_t began = follower_time(follower, start->stamp);

	if (began < follower->first.boot_ns)
		return NULL;
	if (follower->bytes + size > MOST_BYTES) {
		follower->overflowed = clock_now();
		return NULL;
	}

	struct followed *span = xcalloc(1, size);
	struct span_title *title = &span->start.title;

	*span = (struct followed){ *start, began, .size = size };
	move_text(&title->name,
		  move_text(&title->category, move_text(&span->start.extra, span->bytes)));
	follower->bytes += size;
	follower->async_count += start->is_async;
	return span;
}

static void drop(struct follower *follower, struct followed *span)
{
	if (!span)
		return;
	follower->bytes -= span->size;
	follower->async_count -= span->start.is_async && !span->ended;
	free(span);
}

static struct followed *take_out(struct table *spans, const void *key)
{
	struct followed **found = table_get(spans, key), *span = found ? *found : NULL;

	if (span)
		table_remove(spans, key);
	return span;
}

static uint32_t thread_of(const struct follower *follower, uint32_t pid,
			  const struct span_start *start)
{
	return start->is_async ? 0 : start->tid ?: lives_find(&follower->lives, pid, start->inner_tid);
}

static void report(const struct follower *follower, uint32_t pid, const struct span_start *start,
		   struct interval time, bool is_open)
{
	const struct span_watcher *watcher = follower->watcher;

	if (watcher && time.to >= time.from && time.to - time.from >= watcher->shortest &&
	    time.from >= follower->first.boot_ns &&
	    !(start->title.is_inferred && follower->has_marked_steps))
		watcher->lasted(watcher->context,
				&(struct lasting_span){ start->title, pid,
							thread_of(follower, pid, start), time.from,
							time.to, is_open });
}

/* Takes a span that is in neither table. */
static void close_span(struct follower *follower, struct span_key key, struct followed *span,
		       uint64_t stamp)
{
	struct ended_key place = { key, span->start.stamp };

	follower->async_count -= span->start.is_async && !span->ended;
	span->end_stamp = stamp;
	span->ended = MAX(follower_time(follower, stamp), span->began);
	span->start.tid = thread_of(follower, key.pid, &span->start);
	report(follower, key.pid, &span->start, (struct interval){ span->began, span->ended },
	       false);
	if (span->ended - span->began < LONG_SPAN) {
		drop(follower, span);
		return;
	}
	drop(follower, take_out(&follower->ended, &place));
	*(struct followed **)table_put(&follower->ended, &place) = span;
}

void follower_begin(struct follower *follower, struct span_key key, const struct span_start *start)
{
	const struct early_end *early = table_get(&follower->early_ends, &key);
	uint64_t end = early && early->stamp >= start->stamp ? early->stamp : 0;

	table_remove(&follower->early_ends, &key);
	drop(follower, take_out(&follower->open, &key));
	if (start->is_async && !end && follower->async_count >= MOST_ASYNC) {
		follower->too_many_async = true;
		return;
	}

	struct followed *span = hold(follower, start);

	if (span && end)
		close_span(follower, key, span, end);
	else if (span)
		*(struct followed **)table_put(&follower->open, &key) = span;
}

uint32_t follower_end(struct follower *follower, struct span_key key, uint64_t stamp)
{
	struct followed *span = take_out(&follower->open, &key);
	uint32_t tag = span ? span->start.tag : 0;

	if (span)
		close_span(follower, key, span, stamp);
	else if (follower->early_ends.count < MOST_ASYNC)
		*(struct early_end *)table_put(&follower->early_ends, &key) =
			(struct early_end){ stamp, follower->checkpoints };
	else
		follower->too_many_async = true;
	return tag;
}

typedef VEC(struct span_key) key_list;

static key_list list_keys(const struct table *table)
{
	key_list keys = { 0 };
	struct span_key key;

	for (size_t at = 0; table_next(table, &at, &key);)
		vec_push(&keys, key);
	return keys;
}

void follower_doubt(struct follower *follower, struct span_key key, uint32_t inner_tid,
		    uint64_t before)
{
	key_list keys = list_keys(&follower->open);

	vec_for_each(each, &keys) {
		const struct followed *span = *(struct followed **)table_get(&follower->open, each);

		if (each->source == key.source && each->pid == key.pid && !span->seen &&
		    span->began < before &&
		    (span->start.is_async || span->start.inner_tid == inner_tid))
			drop(follower, take_out(&follower->open, each));
	}
	vec_free(&keys);
}

void follower_sight(struct follower *follower, struct span_key key, const struct span_start *start,
		    uint64_t time)
{
	struct followed **known = table_get(&follower->open, &key), *span = known ? *known : NULL;

	/* Its end may have come first, by another way. */
	if (!span && start &&
	    !table_get(&follower->ended, &(struct ended_key){ key, start->stamp }) &&
	    (span = hold(follower, start)))
		*(struct followed **)table_put(&follower->open, &key) = span;
	if (span)
		span->seen = MAX(span->seen, time);
}

void follower_whole(struct follower *follower, struct span_key key, const struct span_start *start,
		    uint64_t end_stamp)
{
	struct interval time = { follower_time(follower, start->stamp),
				 follower_time(follower, end_stamp) };
	struct followed *span = NULL;

	if (time.to >= time.from + LONG_SPAN)
		span = take_out(&follower->open, &key)
			       ?: take_out(&follower->ended, &(struct ended_key){ key, start->stamp })
					  ?: hold(follower, start);
	if (!span) {
		report(follower, key.pid, start, time, false);
		return;
	}
	span->end_came = follower->checkpoints + 1;
	close_span(follower, key, span, end_stamp);
}

static void report_exit(const struct follower *follower, const struct thread_record *last_exit)
{
	struct ended_process process = { last_exit, lives_find(&follower->lives, last_exit->pid, 1),
					 lives_have_all_ended(&follower->lives) };

	follower->watcher->process_ended(follower->watcher->context, &process);
}

void follower_take(struct follower *follower, const struct record_header *record, size_t size)
{
	const struct thread_record *thread = (const void *)record;

	if (record->source == SOURCE_ID_RECORDER && record->kind <= RECORD_THREAD_EXIT &&
	    size >= sizeof(*thread)) {
		lives_take(&follower->lives, thread, follower->checkpoints);
		if (record->kind == RECORD_THREAD_EXIT && thread->other && follower->watcher)
			report_exit(follower, thread);
		return;
	}
	if (record->source == SOURCE_ID_SCHED)
		return;
	if (record->time > follower->latest.boot_ns + CLOCK_REFRESH || !follower->latest.boot_ns)
		set_clock(follower);
	if (record->source == SOURCE_ID_SCOPES)
		scope_reader_take(follower, record, size);
	else if (record->source == SOURCE_ID_PYTORCH || record->source == SOURCE_ID_USD ||
		 record->source == SOURCE_ID_PYTHON_CALLS)
		agent_reader_take(follower, record, size);
	else if (record->source != SOURCE_ID_RECORDER)
		call_reader_take(follower, record, size, 0);
	else if (record->kind == RECORD_END)
		follower->is_ending = true;
	else if (record->kind == RECORD_STILL_OPEN && size >= 2 * sizeof(*record))
		call_reader_take(follower, record + 1, size - sizeof(*record), record->time);
}

static uint64_t end_of_thread(const struct follower *follower, uint32_t pid,
			      const struct followed *span)
{
	uint32_t tid = thread_of(follower, pid, &span->start);

	return tid || span->start.is_async ? lives_end(&follower->lives, pid, tid, span->began) : 0;
}

/* The end of a brief one is not looked for, and that of one not sighted again may be lost. */
static bool is_surely_open(const struct follower *follower, const struct followed *span)
{
	return !span->seen ||
	       (span->seen >= follower->checkpoint && span->seen >= span->began + LONG_SPAN);
}

static void check_open(struct follower *follower, struct span_key key)
{
	struct followed *span = *(struct followed **)table_get(&follower->open, &key);
	uint64_t end = end_of_thread(follower, key.pid, span), now = follower->checkpoint;
	bool was_brief = span->seen && span->seen < span->began + LONG_SPAN;

	if (!end || (end != UINT64_MAX && was_brief) ||
	    (span->seen && span->seen + LINGER * NS_PER_S < now && end == UINT64_MAX) ||
	    (span->start.is_async && follower->too_many_async))
		drop(follower, take_out(&follower->open, &key));
	else if (end != UINT64_MAX)
		close_span(follower, key, take_out(&follower->open, &key), end | TICK_IS_TIME);
	else if (is_surely_open(follower, span))
		report(follower, key.pid, &span->start, (struct interval){ span->began, now },
		       true);
}

static void forget_ended(struct follower *follower, uint64_t earliest)
{
	uint64_t lately = follower->checkpoint - MIN(LINGER * NS_PER_S, follower->checkpoint);
	VEC(struct ended_key) stale = { 0 };
	struct followed **span;
	struct ended_key key;

	for (size_t at = 0; (span = table_next(&follower->ended, &at, &key));)
		if ((*span)->ended < ((*span)->start.carry ? MIN(earliest, lately) : lately))
			vec_push(&stale, key);
	vec_for_each(each, &stale)
		drop(follower, take_out(&follower->ended, each));
	vec_free(&stale);
}

void follower_checkpoint(struct follower *follower, uint64_t time, uint64_t earliest)
{
	follower->checkpoints++;
	follower->checkpoint = time;
	scope_reader_checkpoint(follower);
	agent_reader_checkpoint(follower);

	key_list keys = list_keys(&follower->open);

	vec_for_each(key, &keys)
		check_open(follower, *key);
	vec_free(&keys);
	keys = list_keys(&follower->early_ends);
	vec_for_each(key, &keys)
		if (((struct early_end *)table_get(&follower->early_ends, key))->checkpoints + 1 <
		    follower->checkpoints)
			table_remove(&follower->early_ends, key);
	vec_free(&keys);
	if (follower->too_many_async)
		follower->overflowed = time;
	follower->too_many_async = false;
	forget_ended(follower, earliest);
	lives_sweep(&follower->lives, follower->checkpoints);
}

static void write_fields(const struct follower *follower, struct cut *cut, struct span_key key,
			 const struct followed *span)
{
	const struct span_start *start = &span->start;
	bool is_known = span->ended || is_surely_open(follower, span);
	struct earlier_span_record record = {
		{ .kind = RECORD_EARLIER_SPAN, .tid = thread_of(follower, key.pid, start) },
		start->stamp,
		is_known ? span->end_stamp : span->seen | TICK_IS_TIME,
		key.pid,
		key.source,
		start->is_async,
	};

	if (span->began > cut->start + CLOCK_DOUBT || !(record.header.tid || start->is_async))
		return;

	char *category = xstrndup(start->title.category.bytes, start->title.category.length);
	char *name = xstrndup(start->title.name.bytes, start->title.name.length);
	byte_list tail = { 0 };

	fields_pack(&tail, FIELDS(field_text("", category), field_text("", name)));
	vec_reserve(&tail, start->extra.length);
	memcpy(tail.items + tail.count, start->extra.bytes, start->extra.length);
	cut_write(cut, &record.header, sizeof(record), tail.items,
		  tail.count + start->extra.length);
	vec_free(&tail);
	free(name);
	free(category);
}

static void write_span(const struct follower *follower, struct cut *cut, struct span_key key,
		       const struct followed *span)
{
	bool is_in_records = span->end_came && span->end_came <= follower->checkpoints;

	if (span->ended ? span->ended <= cut->start : !end_of_thread(follower, key.pid, span))
		return;
	if (span->start.carry == CARRY_FIELDS)
		write_fields(follower, cut, key, span);
	else if (span->start.carry == CARRY_RECORD && !is_in_records &&
		 (span->ended || is_surely_open(follower, span)))
		cut_copy(cut, (const void *)span->start.extra.bytes, span->start.extra.length);
}

void follower_cut(const struct follower *follower, struct cut *cut)
{
	struct followed **span;
	struct ended_key place;

	cut_moment(cut, RECORD_KEEPS_EARLIER, cut->start);
	for (size_t at = 0; (span = table_next(&follower->open, &at, &place.key));)
		write_span(follower, cut, place.key, *span);
	for (size_t at = 0; (span = table_next(&follower->ended, &at, &place));)
		write_span(follower, cut, place.key, *span);
	if (follower->overflowed >= cut->start)
		cut_remark(
			cut, RECORD_WARNING, 0,
			"too many spans were open at once to follow them all, so some that began "
			"before the window may be missing");
}
