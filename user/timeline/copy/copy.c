#include "timeline/copy/copy.h"

#include <math.h>
#include <sys/param.h>

#include "timeline/copy/state.h"
#include "timeline/series.h"

struct copier *copier_new(struct timeline *into)
{
	struct copier *copier = xcalloc(1, sizeof(*copier));

	*copier = (struct copier){
		.into = into,
		.is_step_given = into->step_rule.wanted,
		.input_hosts = TABLE_OF(uint32_t, uint32_t),
		.pids = TABLE_OF(uint32_t[2], uint32_t),
		.tids = TABLE_OF(uint32_t[2], uint32_t),
		.id_users = TABLE_OF(uint32_t, uint32_t),
		.members = TABLE_OF(uint32_t, struct member),
		.covered = TABLE_OF(struct track, stretch_list),
		.planes = TABLE_OF(name_id[2], uint32_t),
	};
	return copier;
}

/* The input's events then come as they were recorded, and the merge applies one rule to all. */
static void take_step_rule(struct copying *copying)
{
	struct step_rule *own = &copying->from->step_rule, *rule = &copying->into->step_rule;
	bool has_wanted = copying->from->info.step_origin == STEPS_FROM_OPTION;
	name_id wanted = has_wanted ? copy_name(copying, own->wanted) : 0;

	own->active = false;
	rule->suggested = rule->suggested ?: copy_name(copying, own->suggested);
	rule->wanted = rule->wanted ?: wanted;
	if (wanted && wanted != rule->wanted && !copying->copier->is_step_given)
		timeline_warn(
			copying->into,
			"input %u was recorded with --step '%s', and an earlier one with '%s', "
			"which stands",
			copying->order->number, timeline_text(copying->into, wanted),
			timeline_text(copying->into, rule->wanted));
}

static void warn_of_cpus(const struct copying *copying, uint32_t cpus_before)
{
	const struct host *host = other_host(copying);

	if (!host || !host->first_cpu || host->first_input != copying->order->number ||
	    copying->copier->cpu_count == cpus_before)
		return;

	struct copier *copier = copying->copier;
	char *text = xasprintf("the CPUs of %s are numbered from %u%s",
			       timeline_text(copying->into, host->title), host->first_cpu,
			       copier->hosts_with_cpus ? ", and each later host's follow on" : "");

	if (copier->hosts_with_cpus++ < 2)
		vec_push(&copier->warnings, timeline_intern(copying->into, text));
	free(text);
}

int copier_add(struct copier *copier, struct timeline *from, const struct copy_order *order,
	       uint64_t *twin_count, struct error *error)
{
	struct timeline_info *info = &copier->into->info;
	struct copying copying = {
		.copier = copier,
		.from = from,
		.into = copier->into,
		.order = order,
		.shift = order->start - from->info.start,
		.window = { order->start },
		.processes = TABLE_OF(uint32_t, struct process_copy),
		.tids = TABLE_OF(uint32_t[2], uint32_t),
		.guesses = TABLE_OF(uint32_t[2], uint32_t),
		.held = { copier->into },
	};
	uint32_t cpus_before = copier->cpu_count;
	struct twins *twins;

	copying.window.to = copy_time(&copying, from->info.end);
	info->start = info->end ? MIN(info->start, copying.window.from) : copying.window.from;
	info->end = MAX(info->end, copying.window.to);
	take_step_rule(&copying);
	copy_find_host(&copying);
	*(uint32_t *)table_put(&copier->input_hosts, &order->number) = copying.host;
	copy_processes(&copying);

	int failure = twins_survey(&copying, &twins, error);

	copy_threads(&copying);
	failure = failure ?: copy_facts(&copying, error) ?: copy_events(&copying, twins, error);
	warn_of_cpus(&copying, cpus_before);
	*twin_count = copying.twins;
	twins_free(twins);
	table_free(&copying.processes);
	table_free(&copying.tids);
	table_free(&copying.guesses);
	vec_free(&copying.names);
	vec_free(&copying.stacks);
	return failure;
}

static int earliest_first(const void *a, const void *b)
{
	return COMPARE(((const struct stretch *)a)->from, ((const struct stretch *)b)->from);
}

/* A series' sample stands until the next, so the time between two inputs is marked unmeasured. */
static void mark_gaps(struct timeline *into, const struct track *subject, stretch_list *covered)
{
	uint64_t until = 0;

	if (subject->kind != TRACK_COUNTER)
		return;

	track_id track = timeline_track(into, *subject);
	const struct series *series = series_of(into, track);

	vec_sort(covered, earliest_first);
	vec_for_each(stretch, covered) {
		if (series && until && until < stretch->from)
			timeline_add(into, track,
				     &(struct event){ EVENT_COUNTER, .name = subject->name,
						      .category = series->category, .start = until,
						      .value = NAN });
		until = MAX(until, stretch->to);
	}
}

/* They were kept on the timeline's clock until its start was known. */
static void settle_row_times(struct timeline *into)
{
	size_t at = 0;

	for (struct row **row; (row = table_next(&into->rows, &at, NULL));)
		vec_for_each(field, &(*row)->fields)
			if (field_is_start(field))
				field->u -= into->info.start;
}

void copier_finish(struct copier *copier)
{
	struct track subject;
	size_t at = 0;

	for (stretch_list *covered; (covered = table_next(&copier->covered, &at, &subject));) {
		mark_gaps(copier->into, &subject, covered);
		vec_free(covered);
	}
	settle_row_times(copier->into);
	vec_for_each(warning, &copier->warnings)
		timeline_warn(copier->into, "%s", timeline_text(copier->into, *warning));
	table_free(&copier->input_hosts);
	table_free(&copier->pids);
	table_free(&copier->tids);
	table_free(&copier->id_users);
	table_free(&copier->members);
	table_free(&copier->covered);
	table_free(&copier->planes);
	vec_free(&copier->hosts);
	vec_free(&copier->warnings);
	free(copier);
}
