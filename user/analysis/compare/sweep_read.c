/*
 * Gives each span of an input its group. The nearest value counts: its own argument, that of a span
 * around it or around its launch, that of the step that is open in its process, then the process's
 * metadata, then the input's label.
 */
#include <inttypes.h>
#include <math.h>

#include "analysis/compare/periods.h"

/* Each needs the periods that the one before has found. */
enum phase {
	PHASE_STEP_THREADS,
	PHASE_OTHER_THREADS,
	PHASE_THE_REST,
	PHASES,
};

struct carrier {
	uint64_t end;
	uint32_t group;
};

struct known_name {
	name_id shared;
	bool is_listed; /* as a key */
};

struct reader {
	struct sweep *sweep;
	struct timeline *timeline;
	name_id key;
	struct known_name *names; /* by the timeline's ids */
	struct table step_threads, process_groups;
	uint32_t input_group;           /* may be NO_GROUP */
	struct periods steps, launches; /* by pid, and by track */
	struct arg last_number;
	uint32_t last_group;

	/* The track that is being read. */
	const struct track *track;
	track_id id;
	enum phase phase;
	uint32_t process_group;
	VEC(struct carrier) carriers;
};

static name_id shared_name(struct reader *reader, name_id name)
{
	name_id *shared = &reader->names[name].shared;

	if (name && !*shared) {
		const char *text = timeline_text(reader->timeline, name);

		*shared = names_intern(&reader->sweep->names, text, strlen(text));
	}
	return *shared;
}

static void list_key(struct reader *reader, name_id key)
{
	if (reader->names[key].is_listed)
		return;

	const char *text = timeline_text(reader->timeline, key);

	names_intern(&reader->sweep->seen_keys, text, strlen(text));
	reader->names[key].is_listed = true;
}

/* As a person would write it in a label, so that 8, 8.0 and "8" are one value. */
static struct formatted format_number(const struct arg *arg)
{
	struct formatted out;
	const size_t size = sizeof(out.text);

	if (arg->type == ARG_BOOL)
		snprintf(out.text, size, "%s", arg->u ? "true" : "false");
	else if (arg->type == ARG_INT)
		snprintf(out.text, size, "%" PRId64, arg->i);
	else if (arg->type == ARG_UINT)
		snprintf(out.text, size, "%" PRIu64, arg->u);
	else if (fabs(arg->d) < 0x1p63 && arg->d == trunc(arg->d))
		snprintf(out.text, size, "%" PRId64, (int64_t)arg->d);
	else
		snprintf(out.text, size, "%.15g", arg->d);
	return out;
}

static uint32_t group_of_arg(struct reader *reader, const struct arg *arg)
{
	if (arg->type == ARG_TEXT)
		return sweep_group(reader->sweep, arg->text.length ? arg->text.bytes : "",
				   arg->text.length);
	if (arg->type != reader->last_number.type || arg->u != reader->last_number.u) {
		struct formatted number = format_number(arg);

		reader->last_number = *arg;
		reader->last_group = sweep_group(reader->sweep, number.text, strlen(number.text));
	}
	return reader->last_group;
}

static uint32_t find_period(struct reader *reader, const struct periods *periods, uint32_t owner,
			    uint64_t time)
{
	uint32_t group = periods_find(periods, owner, time);

	reader->sweep->out_of_periods |= group == NO_GROUP && periods->is_full;
	return group;
}

static uint32_t nearest_group(struct reader *reader, const struct event *span)
{
	const struct arg *own = span->arg_count ? event_arg(span, reader->key) : NULL;
	bool is_work = span->link && !span->link->is_call;
	uint64_t end = span->start + span->duration;

	while (reader->carriers.count &&
	       reader->carriers.items[reader->carriers.count - 1].end <= span->start)
		reader->carriers.count--;
	if (own) {
		uint32_t group = group_of_arg(reader, own);

		/* One that this span outlasts is never the nearest again. */
		while (reader->carriers.count &&
		       reader->carriers.items[reader->carriers.count - 1].end <= end)
			reader->carriers.count--;
		if (track_nests(reader->track) && !span->is_wait)
			vec_push(&reader->carriers, (struct carrier){ end, group });
		return group;
	}
	if (reader->carriers.count)
		return reader->carriers.items[reader->carriers.count - 1].group;
	if (is_work)
		return find_period(reader, &reader->launches, span->link->thread,
				   span->link->launched);
	if (reader->phase == PHASE_STEP_THREADS || span->is_step)
		return NO_GROUP;

	/* A span that lasts through several groups belongs to none of them. */
	uint32_t group = find_period(reader, &reader->steps, reader->track->pid, span->start);
	uint32_t at_end = periods_find(&reader->steps, reader->track->pid, end - !!span->duration);

	return group == at_end ? group : NO_GROUP;
}

static uint32_t group_of_span(struct reader *reader, const struct event *span)
{
	uint32_t group = nearest_group(reader, span);
	uint64_t end = span->start + span->duration;

	for (uint32_t i = 0; !reader->sweep->values.count && i < span->arg_count; i++)
		list_key(reader, span->args[i].key);
	if (span->is_step && reader->phase == PHASE_STEP_THREADS)
		periods_add(&reader->steps,
			    (struct period){ reader->track->pid, group, span->start, end });
	if (span->link && span->link->is_call && reader->phase != PHASE_THE_REST)
		periods_add(&reader->launches,
			    (struct period){ reader->id, group, span->start, span->start + 1 });
	group = group == NO_GROUP ? reader->process_group : group;
	return group == NO_GROUP ? sweep_group(reader->sweep, NULL, 0) : group;
}

static int read_track(struct reader *reader, struct error *error)
{
	struct sweep *sweep = reader->sweep;
	struct timeline_cursor *cursor = timeline_cursor_open(reader->timeline, reader->id);
	const uint32_t *own = table_get(&reader->process_groups, &reader->track->pid);

	reader->process_group = own ? *own : reader->input_group;
	reader->carriers.count = 0;
	reader->steps.may_extend = reader->launches.may_extend = false;
	op_totals_begin_track(&sweep->totals, sweep->tracks++, reader->track);
	for (const struct event *span; (span = timeline_cursor_next(cursor));) {
		if (span->kind != EVENT_SPAN)
			continue;

		struct cell cell = {
			sweep->key ? group_of_span(reader, span) : reader->input_group,
			shared_name(reader, span->name),
			shared_name(reader, span->category),
			sweep->totals.on_gpu,
		};

		sweep_add_span(sweep, cell, span);
	}
	op_totals_end_track(&sweep->totals);
	return timeline_cursor_close(cursor, error);
}

static enum phase phase_of(const struct reader *reader, const struct track *track)
{
	if (track->kind != TRACK_THREAD)
		return PHASE_THE_REST;
	return table_get(&reader->step_threads, (uint32_t[]){ track->pid, track->tid })
		       ? PHASE_STEP_THREADS
		       : PHASE_OTHER_THREADS;
}

static int read_tracks(struct reader *reader, struct error *error)
{
	uint32_t count = timeline_track_count(reader->timeline);
	int failure = 0;

	for (reader->phase = 0; reader->phase < PHASES; reader->phase++) {
		for (reader->id = 0; !failure && reader->id < count; reader->id++) {
			reader->track = timeline_track_at(reader->timeline, reader->id);
			if (track_has_ops(reader->track) &&
			    phase_of(reader, reader->track) == reader->phase)
				failure = read_track(reader, error);
		}
		periods_seal(reader->phase == PHASE_STEP_THREADS ? &reader->steps
								 : &reader->launches);
	}
	return failure;
}

/* Metadata on which the processes agree also holds for those that gave none, such as workers. */
static void read_labels(struct reader *reader)
{
	uint32_t agreed = NO_GROUP;
	bool differ = false;

	vec_for_each(label, &timeline_info(reader->timeline)->labels) {
		list_key(reader, label->key);
		if (label->key != reader->key)
			continue;

		const char *value = timeline_text(reader->timeline, label->value);
		uint32_t group = sweep_group(reader->sweep, value, strlen(value));

		if (!label->pid) {
			reader->input_group = group;
			continue;
		}
		*(uint32_t *)table_put(&reader->process_groups, &label->pid) = group;
		differ |= agreed != NO_GROUP && agreed != group;
		agreed = group;
	}
	if (reader->input_group == NO_GROUP && !differ)
		reader->input_group = agreed;
}

struct tally {
	uint64_t spans, steps;
};

/* A verdict is about the steps if there are any, so a group that has them all has the verdict. */
static void note_input(struct reader *reader, const struct tally *before, size_t known,
		       struct tally all)
{
	struct sweep *sweep = reader->sweep;

	if (!all.spans && reader->input_group == NO_GROUP)
		reader->input_group = sweep_group(sweep, NULL, 0);
	for (uint32_t i = 0; i < sweep->groups.count; i++) {
		struct group *group = &sweep->groups.items[i];
		uint64_t spans = group->spans - (i < known ? before[i].spans : 0);
		uint64_t steps = group->steps.count - (i < known ? before[i].steps : 0);

		if (all.spans ? !spans : i != reader->input_group)
			continue;
		vec_push(&group->inputs, (uint32_t)sweep->inputs.count - 1);
		group->has_part |= all.steps ? steps < all.steps : spans < all.spans;
	}
}

static int read_summary(struct reader *reader, const char *path, struct tally *all,
			struct error *error)
{
	struct summary summary;
	struct input input;
	int failure = summary_compute(&summary, reader->timeline, error);

	if (!failure) {
		input_describe(&input, path, &summary);
		vec_push(&reader->sweep->inputs, input);
	}
	vec_for_each(thread, &summary.threads)
		if (thread->step_ns)
			table_put(&reader->step_threads, (uint32_t[]){ thread->pid, thread->tid });
	vec_for_each(op, &summary.totals.spans.ops)
		all->spans += op->count;
	all->steps = summary.totals.steps.count;
	summary_free(&summary);
	return failure;
}

int sweep_add(struct sweep *sweep, const char *path, struct timeline *timeline, struct error *error)
{
	struct reader reader = {
		.sweep = sweep,
		.timeline = timeline,
		.key = sweep->key ? timeline_intern(timeline, sweep->key) : 0,
		.step_threads = TABLE_OF(uint32_t[2], bool),
		.process_groups = TABLE_OF(uint32_t, uint32_t),
		.input_group = NO_GROUP,
		.last_number.type = ARG_TEXT,
	};
	size_t known = sweep->groups.count;
	struct tally all = { 0 }, *before = xcalloc(known + 1, sizeof(*before));
	int failure = read_summary(&reader, path, &all, error);

	for (size_t i = 0; i < known; i++)
		before[i] = (struct tally){ sweep->groups.items[i].spans,
					    sweep->groups.items[i].steps.count };
	reader.names = xcalloc(timeline_name_count(timeline), sizeof(*reader.names));
	if (sweep->key)
		read_labels(&reader);
	else
		reader.input_group = sweep_input_group(sweep, path);
	failure = failure ?: read_tracks(&reader, error);
	if (!failure)
		note_input(&reader, before, known, all);
	free(before);
	free(reader.names);
	table_free(&reader.step_threads);
	table_free(&reader.process_groups);
	vec_free(&reader.steps.list);
	vec_free(&reader.launches.list);
	vec_free(&reader.carriers);
	return failure;
}
