#include "exporters/stacks/samples.h"

#include <errno.h>
#include <sys/param.h>

#include "base/table.h"
#include "base/text.h"
#include "timeline/vocabulary.h"

#define SOURCE_NAME "samples"

struct summing {
	struct timeline *timeline;
	unsigned wanted, seen;
	name_id key_wait_reason;
	struct table places; /* struct sample_key: one more than its place in `totals` */
	sample_totals *totals;
};

/* Its time still counts, and viewers refuse or hide a stack with no frame. */
static stack_id missing_stack(struct timeline *timeline)
{
	return stack_push(
		timeline, STACK_EMPTY,
		&(struct stack_frame){ FRAME_GAP, timeline_intern(timeline, "[no stack]") });
}

static int visit_track(struct timeline *timeline, track_id id, sample_visitor *visit, void *context,
		       struct error *error)
{
	name_id on_cpu = timeline_intern(timeline, SAMPLE_ON_CPU);
	name_id off_cpu = timeline_intern(timeline, SAMPLE_OFF_CPU);
	name_id key_stack = timeline_intern(timeline, KEY_STACK);
	name_id key_weight = timeline_intern(timeline, KEY_WEIGHT_NS);
	struct timeline_cursor *cursor = timeline_cursor_open(timeline, id);
	struct sample sample;

	while ((sample.event = timeline_cursor_next(cursor))) {
		name_id name = sample.event->name;
		uint64_t stack = STACK_EMPTY;

		event_number(sample.event, key_stack, &stack);
		sample.stack = stack && stack < stack_count(timeline) ? (stack_id)stack
								      : missing_stack(timeline);
		sample.kind = name == on_cpu    ? SAMPLE_KIND_ON_CPU
			      : name == off_cpu ? SAMPLE_KIND_OFF_CPU
						: SAMPLE_KIND_SNAPSHOT;
		sample.weight_ns = 0;
		event_number(sample.event, key_weight, &sample.weight_ns);
		visit(context, timeline_track_at(timeline, id), &sample);
	}
	return timeline_cursor_close(cursor, error);
}

int samples_visit(struct timeline *timeline, sample_visitor *visit, void *context,
		  struct error *error)
{
	int failure = 0;

	for (track_id id = 0; id < timeline_track_count(timeline) && !failure; id++)
		if (timeline_track_at(timeline, id)->kind == TRACK_SAMPLES)
			failure = visit_track(timeline, id, visit, context, error);
	return failure;
}

static void add_sample(void *context, const struct track *track, const struct sample *sample)
{
	struct summing *summing = context;
	struct sample_key key = { sample->kind, track->pid, track->tid, sample->stack };
	const struct arg *reason = event_arg(sample->event, summing->key_wait_reason);

	summing->seen |= 1U << sample->kind;
	if (!(summing->wanted & 1U << sample->kind))
		return;
	if (reason && reason->type == ARG_TEXT)
		key.wait_reason = timeline_intern_bytes(summing->timeline, reason->text.bytes,
							reason->text.length);

	size_t *place = table_put(&summing->places, &key);

	if (!*place) {
		vec_push(summing->totals, (struct sample_total){ key });
		*place = summing->totals->count;
	}

	struct sample_total *total = &summing->totals->items[*place - 1];

	total->count++;
	total->weight_ns += MIN(sample->weight_ns, INT64_MAX - total->weight_ns);
}

const struct timeline_source *samples_source_of(struct timeline *timeline)
{
	vec_for_each(source, &timeline_info(timeline)->sources)
		if (strcmp(timeline_text(timeline, source->name), SOURCE_NAME) == 0)
			return source;
	return NULL;
}

static int explain_absence(struct timeline *timeline, unsigned seen, struct error *error)
{
	const struct timeline_source *found = samples_source_of(timeline);

	if (seen & 1U << SAMPLE_KIND_OFF_CPU)
		return error_set(error, ENODATA,
				 "the capture has no on-CPU samples, only waits; export those with "
				 "--format folded-off-cpu");
	if (seen & 1U << SAMPLE_KIND_ON_CPU)
		return error_set(error, ENODATA,
				 "the capture has no off-CPU stacks, only on-CPU samples; export "
				 "those with --format folded");
	if (timeline_info(timeline)->format)
		return error_set(
			error, ENODATA,
			"this format needs stack samples, and an imported trace gives none; "
			"export a capture, or choose chrome, xspace or perfetto");
	if (!found)
		return error_set(
			error, ENODATA,
			"the capture has no stack samples to export; record again with the "
			"source '" SOURCE_NAME "' on");
	if (found->status == SOURCE_UNAVAILABLE)
		return error_set(error, ENODATA,
				 "the capture has no stack samples to export, because their source "
				 "was unavailable: %s",
				 timeline_text(timeline, found->reason));
	return error_set(error, ENODATA,
			 "the capture has no stack samples to export; record for longer, or raise "
			 "--sample-rate");
}

int samples_sum(struct timeline *timeline, unsigned kinds, sample_totals *totals,
		struct error *error)
{
	struct summing summing = { .timeline = timeline,
				   .wanted = kinds,
				   .key_wait_reason = timeline_intern(timeline, KEY_WAIT_REASON),
				   .places = TABLE_OF(struct sample_key, size_t),
				   .totals = totals };
	int failure = samples_visit(timeline, add_sample, &summing, error);

	table_free(&summing.places);
	if (failure || totals->count)
		return failure;
	return explain_absence(timeline, summing.seen, error);
}

char *samples_frame_label(struct timeline *timeline, frame_id id)
{
	const char *name = timeline_text(timeline, stack_frame_name(timeline, id));
	const struct stack_frame *frame = stack_frame_at(timeline, id);
	const char *file = basename(timeline_text(timeline, frame->file));
	char *label;

	if (frame->kind == FRAME_PYTHON && *file && frame->line)
		label = xasprintf("%s (%s:%u)", name, file, frame->line);
	else if (frame->kind == FRAME_PYTHON && *file)
		label = xasprintf("%s (%s)", name, file);
	else
		label = xasprintf("%s%s", name, frame->kind == FRAME_KERNEL ? "_[k]" : "");

	char *safe = text_for_terminal(label);

	free(label);
	return safe;
}
