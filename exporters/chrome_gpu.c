#include "exporters/chrome_gpu.h"

#include <inttypes.h>

#include "base/strings.h"
#include "base/table.h"
#include "exporters/json.h"
#include "exporters/tracks.h"
#include "timeline/gpu/links.h"
#include "timeline/ranks.h"
#include "timeline/vocabulary.h"

#define STREAM_KEY "stream"

/* HolisticTraceAnalysis knows no other step. */
#define STEP_MARKER NAME_PROFILER_STEP
/* It compares every event with every marker, in Python, before it does anything else. */
#define MOST_MARKERS 200
#define UNUSED_CORRELATION ((1ULL << 53) - 1)

struct marking {
	struct timeline *timeline;
	marker_list *markers;
	uint64_t until;
};

struct chrome_gpu_keys chrome_gpu_keys_of(struct timeline *timeline)
{
	return (struct chrome_gpu_keys){
		.bytes = timeline_intern(timeline, KEY_BYTES),
		.registers = timeline_intern(timeline, KEY_REGISTERS),
		.static_shared = timeline_intern(timeline, KEY_STATIC_SHARED),
		.dynamic_shared = timeline_intern(timeline, KEY_DYNAMIC_SHARED),
		.stream = timeline_intern(timeline, STREAM_KEY),
		.correlation = timeline_intern(timeline, KEY_CORRELATION),
		.own_stream = timeline_intern(timeline, "arg." STREAM_KEY),
		.own_correlation = timeline_intern(timeline, "arg." KEY_CORRELATION),
		.runtime = timeline_intern(timeline, CAT_GPU_RUNTIME),
		.driver = timeline_intern(timeline, CAT_GPU_DRIVER),
		.added = timeline_intern(timeline, CAT_EBPROF),
	};
}

name_id chrome_key_beside_work(const struct chrome_gpu_keys *keys, const struct track *track,
			       const struct event *event, name_id key)
{
	if (key == keys->stream)
		return keys->own_stream;
	if (key != keys->correlation || track_is_gpu(track) || event->category == keys->runtime ||
	    event->category == keys->driver || event->category == keys->added)
		return key;
	return keys->own_correlation;
}

static void put_number(struct writer *out, const char *key, uint64_t value)
{
	json_text(out, key);
	writer_puts(out, ":");
	json_uint(out, value);
	writer_puts(out, ",");
}

void chrome_put_work_args(struct writer *out, const struct chrome_gpu_keys *keys,
			  const struct track *track, const struct event *work)
{
	uint64_t number, dynamic = 0;

	put_number(out, "device", track->index);
	put_number(out, STREAM_KEY, track->stream);
	if (event_number(work, keys->registers, &number))
		put_number(out, "registers per thread", number);
	event_number(work, keys->dynamic_shared, &dynamic);
	if (event_number(work, keys->static_shared, &number))
		put_number(out, "shared memory", number + dynamic);
	if (work->duration && !work->unfinished && event_number(work, keys->bytes, &number)) {
		writer_puts(out, "\"memory bandwidth (GB/s)\":");
		json_double(out, (double)number / (double)work->duration);
		writer_puts(out, ",");
	}
}

struct event chrome_widener(struct timeline *timeline, struct arg *room)
{
	*room = (struct arg){ timeline_intern(timeline, KEY_CORRELATION), ARG_UINT,
			      .u = UNUSED_CORRELATION };
	return (struct event){ .name = timeline_intern(timeline, "(placeholder)"),
			       .category = timeline_intern(timeline, CAT_EBPROF),
			       .start = timeline_info(timeline)->start,
			       .args = room,
			       .arg_count = 1 };
}

static void mark_step(void *context, const struct gpu_step *step)
{
	struct marking *marking = context;
	struct timeline *timeline = marking->timeline;

	if (marking->markers->count > MOST_MARKERS || step->start < marking->until ||
	    step->number < 0 || strstr(timeline_text(timeline, (name_id)step->name), STEP_MARKER))
		return;

	char *name = xasprintf(STEP_MARKER "#%" PRId64, step->number);

	vec_push(marking->markers,
		 (struct event){ .name = timeline_intern(timeline, name),
				 .category = timeline_intern(timeline, CAT_EBPROF),
				 .start = step->start,
				 .duration = step->end - step->start });
	marking->until = step->end;
	free(name);
}

int chrome_step_markers(struct timeline *timeline, uint32_t pid, marker_list *markers,
			struct error *error)
{
	int failure = gpu_steps_of_process(timeline, pid, mark_step,
					   &(struct marking){ timeline, markers }, error);

	/* It would leave out all that comes after the last. */
	if (markers->count > MOST_MARKERS)
		markers->count = 0;
	return failure;
}

static bool labelled_rank(struct timeline *timeline, uint32_t pid, uint32_t *number)
{
	name_id rank = label_value(timeline, pid, timeline_intern(timeline, LABEL_RANK));

	return parse_digits(timeline_text(timeline, rank), number);
}

/* False unless each has one of its own. */
static bool take_labelled_ranks(struct timeline *timeline, rank_list *ranks)
{
	struct table taken = TABLE_OF(uint32_t, bool);

	vec_for_each(rank, ranks)
		if (labelled_rank(timeline, rank->pid, &rank->number) ||
		    (ranks->count == 1 && labelled_rank(timeline, HOST_PID, &rank->number)))
			table_put(&taken, &rank->number);

	bool all = taken.count == ranks->count;

	table_free(&taken);
	return all;
}

static int by_gpu(const void *left, const void *right, void *timeline)
{
	const struct rank *a = left, *b = right;

	return strcmp(timeline_text(timeline, a->first_gpu), timeline_text(timeline, b->first_gpu))
		       ?: COMPARE(a->pid, b->pid);
}

rank_list chrome_ranks(struct timeline *timeline)
{
	struct table seen = TABLE_OF(uint32_t, bool);
	rank_list ranks = { 0 };

	for (track_id id = 0; id < timeline_track_count(timeline); id++) {
		const struct track *track = timeline_track_at(timeline, id);

		if (track_is_gpu(track) && timeline_track_events(timeline, id) &&
		    !table_get(&seen, &track->pid)) {
			table_put(&seen, &track->pid);
			vec_push(&ranks, (struct rank){ track->pid, .first_gpu = track->name });
		}
	}
	table_free(&seen);
	if (ranks.count && !take_labelled_ranks(timeline, &ranks)) {
		qsort_r(ranks.items, ranks.count, sizeof(struct rank), by_gpu, timeline);
		for (uint32_t i = 0; i < ranks.count; i++)
			ranks.items[i].number = i;
	}
	return ranks;
}
