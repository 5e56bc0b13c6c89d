/* Builds a timeline: its tracks, and the lists that describe the recording. */
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "timeline/internal.h"
#include "timeline/repetition.h"
#include "timeline/rows.h"
#include "timeline/series.h"
#include "timeline/vocabulary.h"

/* The entry of `list` that has this key. If there is none, the last argument is added. */
#define FIND_OR_ADD(list, places, key, ...)                \
	({                                                 \
		uint32_t *place_ = table_put(places, key); \
		if (!*place_) {                            \
			vec_push(list, __VA_ARGS__);       \
			*place_ = (uint32_t)(list)->count; \
		}                                          \
		&(list)->items[*place_ - 1];               \
	})

struct timeline *timeline_new(int spill_fd)
{
	struct timeline *timeline = xcalloc(1, sizeof(*timeline));

	names_init(&timeline->names);
	store_init(&timeline->store, spill_fd);
	step_rule_init(&timeline->step_rule, &timeline->names);
	gpu_linking_init(timeline);
	stacks_init(&timeline->stacks);
	kept_init(&timeline->kept, spill_fd);
	timeline->track_places = TABLE_OF(struct track, uint32_t);
	timeline->process_places = TABLE_OF(uint32_t, uint32_t);
	timeline->thread_places = TABLE_OF(uint32_t[2], uint32_t);
	timeline->source_places = TABLE_OF(name_id, uint32_t);
	timeline->label_places = TABLE_OF(uint32_t[2], uint32_t);
	timeline->warning_places = TABLE_OF(name_id, uint32_t);
	timeline->series = TABLE_OF(track_id, struct series);
	timeline->track_hosts = TABLE_OF(track_id, name_id);
	timeline->tables = TABLE_OF(name_id, row_list *);
	timeline->rows = TABLE_OF(name_id[2], struct row *);
	return timeline;
}

void timeline_free(struct timeline *timeline)
{
	if (!timeline)
		return;
	vec_free(&timeline->info.sources);
	vec_free(&timeline->info.processes);
	vec_free(&timeline->info.threads);
	vec_free(&timeline->info.labels);
	vec_free(&timeline->info.warnings);
	vec_free(&timeline->tracks);
	table_free(&timeline->track_places);
	table_free(&timeline->process_places);
	table_free(&timeline->thread_places);
	table_free(&timeline->source_places);
	table_free(&timeline->label_places);
	table_free(&timeline->warning_places);
	table_free(&timeline->series);
	table_free(&timeline->track_hosts);
	rows_free_all(timeline);
	step_rule_free(&timeline->step_rule);
	gpu_linking_free(&timeline->gpu);
	stacks_free(&timeline->stacks);
	kept_free(&timeline->kept);
	store_free(&timeline->store);
	names_free(&timeline->names);
	free(timeline);
}

struct timeline_info *timeline_info(struct timeline *timeline)
{
	return &timeline->info;
}

name_id timeline_intern(struct timeline *timeline, const char *text)
{
	return names_intern(&timeline->names, text, strlen(text));
}

name_id timeline_intern_bytes(struct timeline *timeline, const char *bytes, size_t length)
{
	return names_intern(&timeline->names, bytes, length);
}

const char *timeline_text(const struct timeline *timeline, name_id name)
{
	return timeline->names.texts.items[name];
}

uint32_t timeline_name_count(const struct timeline *timeline)
{
	return (uint32_t)timeline->names.texts.count;
}

track_id timeline_track(struct timeline *timeline, struct track track)
{
	track_id id = FIND_OR_ADD(&timeline->tracks, &timeline->track_places, &track, track) -
		      timeline->tracks.items;

	if (id < timeline->store.tracks.count)
		return id;
	vec_push(&timeline->store.tracks, (struct stored_track){ 0 });
	if (track.kind == TRACK_THREAD || track.kind == TRACK_THREAD_STATE ||
	    track.kind == TRACK_SAMPLES)
		timeline_thread(timeline, track.pid, track.tid);
	if (track.pid != HOST_PID)
		timeline_process(timeline, track.pid)->traced = true;
	return id;
}

void timeline_add(struct timeline *timeline, track_id track, const struct event *event)
{
	if (event->kind == EVENT_SPAN && track_can_have_steps(&timeline->tracks.items[track]) &&
	    !step_rule_has_noted(&timeline->step_rule, event->name))
		step_rule_note_span(&timeline->step_rule, event->name);
	timeline->step_rule.any_marked |=
		event->kind == EVENT_SPAN && event->category == timeline->step_rule.step_category;
	if (!gpu_linking_wants(&timeline->gpu, &timeline->tracks.items[track], event) ||
	    !gpu_linking_take(timeline, track, event))
		store_add(&timeline->store, track, event);
}

struct timeline_process *timeline_process(struct timeline *timeline, uint32_t pid)
{
	return FIND_OR_ADD(&timeline->info.processes, &timeline->process_places, &pid,
			   (struct timeline_process){ .pid = pid });
}

struct timeline_thread *timeline_thread(struct timeline *timeline, uint32_t pid, uint32_t tid)
{
	uint32_t key[] = { pid, tid };

	timeline_process(timeline, pid);
	return FIND_OR_ADD(&timeline->info.threads, &timeline->thread_places, key,
			   (struct timeline_thread){ .pid = pid, .tid = tid });
}

struct timeline_source *timeline_source(struct timeline *timeline, const char *name)
{
	name_id key = timeline_intern(timeline, name);

	return FIND_OR_ADD(&timeline->info.sources, &timeline->source_places, &key,
			   (struct timeline_source){ .name = key });
}

void timeline_add_loss(struct timeline *timeline, const char *source, uint64_t time, uint64_t count)
{
	const struct timeline_info *info = &timeline->info;
	uint64_t *lost = &timeline_source(timeline, source)->lost;

	if (!count)
		return;

	struct arg args[] = {
		{ timeline_intern(timeline, KEY_SOURCE), ARG_TEXT,
		  .text = { source, strlen(source) } },
		{ timeline_intern(timeline, KEY_COUNT), ARG_UINT, .u = count },
	};
	struct event event = {
		.kind = EVENT_INSTANT,
		.name = timeline_intern(timeline, NAME_LOSS),
		.category = timeline_intern(timeline, CAT_LOSS),
		/* The last losses are counted just after the window. */
		.start = info->end ? MAX(MIN(time, info->end), info->start) : time,
		.args = args,
		.arg_count = ARRAY_SIZE(args),
	};

	*lost += MIN(count, UINT64_MAX - *lost);
	timeline_add(timeline, timeline_track(timeline, (struct track){ .kind = TRACK_LOSSES }),
		     &event);
}

void timeline_set_label(struct timeline *timeline, uint32_t pid, name_id key, name_id value)
{
	uint32_t both[] = { pid, key };
	struct timeline_label *label =
		FIND_OR_ADD(&timeline->info.labels, &timeline->label_places, both,
			    (struct timeline_label){ .pid = pid, .key = key });

	label->value = value;
}

void timeline_warn(struct timeline *timeline, const char *format, ...)
{
	char text[1024];
	va_list args;

	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);

	name_id warning = timeline_intern(timeline, text);

	(void)FIND_OR_ADD(&timeline->info.warnings, &timeline->warning_places, &warning, warning);
}

void timeline_set_step(struct timeline *timeline, const char *name)
{
	timeline->step_rule.wanted = name ? timeline_intern(timeline, name) : 0;
}

void timeline_suggest_step(struct timeline *timeline, const char *name)
{
	timeline->step_rule.suggested = timeline_intern(timeline, name);
}

static int settle_steps(struct timeline *timeline, struct error *error)
{
	struct step_rule *rule = &timeline->step_rule;
	struct timeline_info *info = &timeline->info;

	step_rule_resolve(rule, &timeline->names);
	if (rule->active) {
		info->step_origin = STEPS_FROM_OPTION;
		info->step_name = rule->wanted;
		return 0;
	}
	if (rule->wanted)
		timeline_warn(timeline,
			      "--step '%s' matches no span; 'ebprof report' lists their names",
			      timeline_text(timeline, rule->wanted));
	if (!rule->any_marked && rule->suggested && step_rule_has_noted(rule, rule->suggested))
		step_rule_adopt(rule, rule->suggested);
	if (!rule->any_marked && !rule->active)
		return repetition_find_steps(timeline, error);
	info->step_origin = STEPS_FROM_MARKERS;
	return 0;
}

int timeline_seal(struct timeline *timeline, struct error *error)
{
	series_store_all(timeline);

	int failure = store_seal(&timeline->store, error) ?: settle_steps(timeline, error);

	failure = failure ?: spill_check(&timeline->kept.bytes, error);
	return failure ?: gpu_linking_run(timeline, error);
}

uint32_t timeline_track_count(const struct timeline *timeline)
{
	return (uint32_t)timeline->tracks.count;
}

const struct track *timeline_track_at(const struct timeline *timeline, track_id track)
{
	return &timeline->tracks.items[track];
}

uint64_t timeline_track_events(const struct timeline *timeline, track_id track)
{
	return timeline->store.tracks.items[track].events;
}
