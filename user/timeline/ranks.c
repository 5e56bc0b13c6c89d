#include "timeline/ranks.h"

#include "base/strings.h"
#include "timeline/internal.h"

name_id label_value(struct timeline *timeline, uint32_t pid, name_id key)
{
	const uint32_t *place = table_get(&timeline->label_places, (uint32_t[]){ pid, key });

	return place ? timeline->info.labels.items[*place - 1].value : 0;
}

static name_id own_label(struct timeline *timeline, uint32_t pid, const char *key)
{
	return label_value(timeline, pid, timeline_intern(timeline, key));
}

name_id process_label(struct timeline *timeline, uint32_t pid, const char *key)
{
	name_id own = own_label(timeline, pid, key);

	/* A merge's own labels may be those of another input. */
	return own || own_label(timeline, pid, LABEL_INPUT) ? own
							    : own_label(timeline, HOST_PID, key);
}

bool process_label_number(struct timeline *timeline, uint32_t pid, const char *key,
			  uint32_t *number)
{
	return parse_digits(timeline_text(timeline, process_label(timeline, pid, key)), number);
}

name_id process_host(struct timeline *timeline, uint32_t pid)
{
	return own_label(timeline, pid, LABEL_INPUT) ? own_label(timeline, pid, LABEL_HOST)
						     : timeline->info.host;
}

name_id track_host(struct timeline *timeline, track_id track)
{
	const name_id *host = table_get(&timeline->track_hosts, &track);

	return host ? *host : timeline->info.host;
}

void track_set_host(struct timeline *timeline, track_id track, name_id host)
{
	*(name_id *)table_put(&timeline->track_hosts, &track) = host;
}

static int by_number(const void *left, const void *right)
{
	const struct job_rank *a = left, *b = right;

	return COMPARE(a->number, b->number) ?: COMPARE(a->host, b->host);
}

job_rank_list job_ranks(struct timeline *timeline)
{
	struct table places = TABLE_OF(uint32_t[2], size_t);
	job_rank_list ranks = { 0 };

	vec_for_each(process, &timeline->info.processes) {
		struct job_rank rank = { 0 };

		if (!process->traced || process->pid == HOST_PID ||
		    !process_label_number(timeline, process->pid, LABEL_RANK, &rank.number))
			continue;
		rank.host = process_host(timeline, process->pid);

		size_t *place = table_put(&places, (uint32_t[]){ rank.number, rank.host });

		if (!*place) {
			vec_push(&ranks, rank);
			*place = ranks.count;
		}
		vec_push(&ranks.items[*place - 1].pids, process->pid);
	}
	table_free(&places);
	vec_sort(&ranks, by_number);
	return ranks;
}

void job_ranks_free(job_rank_list *ranks)
{
	vec_for_each(rank, ranks)
		vec_free(&rank->pids);
	vec_free(ranks);
}
