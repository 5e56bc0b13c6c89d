/* Makes one span of each GPU call on a thread, out of what the probes recorded and its echoes. */
#include <ctype.h>
#include <string.h>
#include <sys/param.h>

#include "timeline/gpu/probes.h"
#include "timeline/internal.h"
#include "timeline/vocabulary.h"

/* How far an echo may miss a call of its kind that has no other: less than a probe's hit. */
#define NEAR_MISS_NS 500

typedef VEC(struct echo) echo_list;

/* An echo that is within no other, with those that are within it. */
struct outer_echo {
	bool valid;
	bool holds_probe; /* a runtime that has no probes called a driver that has */
	struct whole_event whole;
	struct call_shape shape;
	echo_list parts;
};

struct merging {
	struct timeline *timeline;
	track_id thread;
	name_id key_kernel;
	struct offset_finder finder;
	struct sorter_reader echoes;
	struct echo record;
	struct outer_echo echo;
	struct probe_reader probe, next_probe;
	echo_list matched; /* to `probe` */
	bool has_own_kind; /* one of those is the call itself */
};

/* The reader's event is gone once it moves on. */
static void keep_event(struct merging *merging)
{
	struct whole_event *kept = &merging->echo.whole;

	kept->event = merging->echoes.whole.event;
	kept->event.args = kept->args;
	for (uint32_t i = 0; i < kept->event.arg_count; i++) {
		struct arg *arg = &kept->args[i];

		*arg = merging->echoes.whole.args[i];
		if (arg->type == ARG_TEXT)
			*arg = arg_of_text(arg->key,
					   timeline_text(merging->timeline,
							 timeline_intern_bytes(merging->timeline,
									       arg->text.bytes,
									       arg->text.length)));
	}
}

static void next_echo(struct merging *merging)
{
	const struct event *read = &merging->echoes.whole.event;
	struct outer_echo *echo = &merging->echo;
	const struct event *kept = &echo->whole.event;
	int64_t offset = 0;

	echo->valid = echo->holds_probe = false;
	echo->parts.count = 0;
	for (; merging->echoes.valid; sorter_next(&merging->echoes)) {
		bool first = !echo->valid;

		if (!first && read->start > kept->start &&
		    read->start + MAX(read->duration, 1) > kept->start + kept->duration)
			break;
		offset = offset_finder_next(&merging->finder);
		if (first || read->duration > kept->duration)
			keep_event(merging);
		if (merging->record.owns && (merging->record.pieces || !echo->parts.count))
			vec_push(&echo->parts, merging->record);
		echo->valid = true;
	}
	if (!echo->valid)
		return;
	echo->shape = call_shape_of(merging->timeline, kept);
	echo->shape.start += offset;
	echo->shape.end += offset;
}

/* The one whose correlation the call takes, or NULL. */
static const struct echo *main_part(const echo_list *parts)
{
	vec_for_each(part, parts)
		if (part->pieces)
			return part;
	return parts->count ? parts->items : NULL;
}

static void store_call(struct merging *merging, struct whole_event *whole, const echo_list *parts)
{
	struct timeline *timeline = merging->timeline;
	struct gpu_linking *linking = &timeline->gpu;
	const struct echo *chief = main_part(parts);
	struct event *call = &whole->event;

	whole->link = (struct gpu_link){ .is_call = true, .launch = linking->launches + 1 };
	vec_for_each(part, parts) {
		struct launch launch = { part->correlation, chief->correlation, whole->link.launch,
					 whole->link.piece, merging->thread,    call->start,
					 call->duration };

		if (part->pieces)
			sorter_put(&linking->sorter,
				   (struct queue){ QUEUE_THREAD_LAUNCHES, merging->thread },
				   call->start + call->duration / 2, &launch, sizeof(launch), NULL);
		whole->link.piece += part->pieces;
	}
	linking->launches += whole->link.piece;
	if (chief)
		event_set_arg(whole, (struct arg){ linking->key_correlation, ARG_UINT,
						   .u = chief->correlation });
	if (chief && chief->kernel && whole->link.piece == 1 &&
	    !event_arg(call, merging->key_kernel))
		event_set_arg(whole, arg_of_text(merging->key_kernel,
						 timeline_text(timeline, (name_id)chief->kernel)));
	call->link = whole->link.piece ? &whole->link : NULL;
	call->is_merged = true;
	store_add(&timeline->store, merging->thread, call);
}

/* No probe recorded this call. */
static void store_echo(struct merging *merging)
{
	const struct gpu_linking *linking = &merging->timeline->gpu;
	const struct timeline_info *info = &merging->timeline->info;
	struct outer_echo *echo = &merging->echo;
	const struct echo *chief = main_part(&echo->parts);
	struct event *call = &echo->whole.event;
	const char *name = timeline_text(merging->timeline, call->name);
	bool is_driver = strncmp(name, "cu", 2) == 0 && isupper((unsigned char)name[2]);

	if (echo->holds_probe && !(chief && chief->pieces))
		return;
	if (echo->shape.start >= (int64_t)info->start && echo->shape.end <= (int64_t)info->end)
		call->start = (uint64_t)echo->shape.start;
	call->category = is_driver ? linking->driver_category : linking->runtime_category;
	store_call(merging, &echo->whole, &echo->parts);
}

/* Negative for a gap. */
static int64_t overlap_of(const struct call_shape *a, const struct call_shape *b)
{
	return MIN(a->end, b->end) - MAX(a->start, b->start);
}

static bool suits_next_probe_better(const struct merging *merging, int64_t overlap)
{
	const struct call_shape *echo = &merging->echo.shape, *next = &merging->next_probe.shape;

	if (!merging->next_probe.valid ||
	    (next->verb != echo->verb && merging->probe.shape.verb == echo->verb &&
	     !merging->has_own_kind))
		return false;
	return overlap_of(echo, next) + merging->has_own_kind > overlap;
}

/* False if the echo is to wait for a later probe. */
static bool place_echo(struct merging *merging)
{
	struct outer_echo *echo = &merging->echo;
	const struct call_shape *call = &merging->probe.shape;
	int64_t overlap = overlap_of(&echo->shape, call);
	int64_t echo_length = echo->shape.end - echo->shape.start,
		call_length = call->end - call->start;
	bool same_kind = echo->shape.verb == call->verb;
	bool mostly = overlap >= MIN(echo_length, call_length) / 2;

	if (mostly && !same_kind && echo_length > call_length) {
		echo->holds_probe = true;
		return false;
	}
	if (!mostly && !(same_kind && !merging->has_own_kind && overlap >= -NEAR_MISS_NS)) {
		if (echo->shape.start >= call->start)
			return false;
		store_echo(merging);
		return true;
	}
	if (suits_next_probe_better(merging, overlap))
		return false;
	merging->has_own_kind |= same_kind;
	vec_for_each(part, &echo->parts)
		vec_push(&merging->matched, *part);
	return true;
}

void gpu_merge_calls(struct timeline *timeline, track_id thread)
{
	struct merging *merging = xcalloc(1, sizeof(*merging));
	uint64_t replaced = 0;

	merging->timeline = timeline;
	merging->thread = thread;
	merging->key_kernel = timeline_intern(timeline, KEY_KERNEL);
	offset_finder_open(&merging->finder, timeline, thread);
	sorter_open(&merging->echoes, &timeline->gpu.sorter,
		    (struct queue){ QUEUE_THREAD_ECHOES, thread }, &merging->record,
		    sizeof(merging->record));
	probes_open(&merging->probe, timeline, thread);
	probes_open(&merging->next_probe, timeline, thread);
	for (next_echo(merging); merging->probe.valid; probes_next(&merging->probe), replaced++) {
		probes_next(&merging->next_probe);
		merging->matched.count = 0;
		merging->has_own_kind = false;
		while (merging->echo.valid && place_echo(merging))
			next_echo(merging);
		store_call(merging, &merging->probe.whole, &merging->matched);
	}
	for (; merging->echo.valid; next_echo(merging))
		store_echo(merging);
	timeline->store.tracks.items[thread].events -= replaced;
	table_put(&timeline->gpu.merged_threads, &thread);

	offset_finder_close(&merging->finder);
	sorter_close(&merging->echoes);
	probes_close(&merging->probe);
	probes_close(&merging->next_probe);
	vec_free(&merging->matched);
	vec_free(&merging->echo.parts);
	free(merging);
}
