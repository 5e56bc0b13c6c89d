#include "analysis/ranks/seats.h"

#include <math.h>
#include <stdio.h>
#include <sys/param.h>

#include "importers/merged.h"
#include "timeline/collectives.h"
#include "timeline/ranks.h"

/* Each collective is looked for on every rank. */
#define MOST_SEATS 4096

static bool has_collectives(const struct summary *summary)
{
	vec_for_each(op, &summary->totals.spans.ops)
		if (may_be_collective(timeline_text(summary->timeline, op->name),
				      timeline_text(summary->timeline, op->category)))
			return true;
	return false;
}

bool seats_may_exist(const struct summary *summary)
{
	name_id rank = timeline_intern(summary->timeline, LABEL_RANK);

	vec_for_each(label, &summary->info->labels)
		if (label->key == rank)
			return true;
	return has_collectives(summary);
}

static const struct row *input_numbered(struct timeline *timeline, uint64_t number)
{
	char key[24];

	snprintf(key, sizeof(key), "%u", (uint32_t)number);
	return rows_find(timeline, TABLE_MERGED, key);
}

static void find_window_and_clock(const struct summary *summary, struct seat *seat)
{
	struct timeline *timeline = summary->timeline;
	/* It lists several if they all have the process. */
	const char *inputs =
		timeline_text(timeline, process_label(timeline, seat->pid, LABEL_INPUT));
	char *rest;
	const struct row *input = input_numbered(timeline, strtoul(inputs, &rest, 10));

	seat->recorded_from = summary->info->start;
	seat->recorded_to = summary->info->end;
	if (!input)
		return;
	if (!*rest) {
		seat->recorded_from += row_get(input, "start_ns").u;
		seat->recorded_to = seat->recorded_from + row_get(input, "duration_ns").u;
	}
	seat->uncertainty_ns = row_number(input, "uncertainty_ns");
	for (int hops = 0; input && hops < MOST_PARTS_OF_MERGE; hops++) {
		const char *by = row_text(input, "aligned_by") ?: "";

		seat->clock = (uint32_t)row_get(input, "number").u;
		if (strcmp(by, alignment_name(ALIGNED_BY_BOOT_CLOCK)) != 0)
			break;
		input = input_numbered(timeline, row_get(input, "aligned_to").u);
	}
}

static struct seat *add_seat(struct lineup *lineup, uint32_t pid)
{
	struct timeline *timeline = lineup->summary->timeline;
	struct seat seat = { (uint32_t)lineup->seats.count, pid };
	uint32_t *first = table_put(&lineup->places, &pid), world_size = 0;

	seat.is_numbered = process_label_number(timeline, pid, LABEL_RANK, &seat.number);
	process_label_number(timeline, pid, LABEL_WORLD_SIZE, &world_size);
	lineup->world_size = MAX(lineup->world_size, world_size);
	find_window_and_clock(lineup->summary, &seat);
	if (*first)
		seat.shares_process = lineup->seats.items[*first - 1].shares_process = true;
	*first = *first ?: seat.place + 1;
	vec_push(&lineup->seats, seat);
	return &lineup->seats.items[seat.place];
}

/* Collectives on the host go with the process's first GPU. NULL if there are too many. */
static struct seat *seat_for(struct lineup *lineup, uint32_t pid, name_id gpu)
{
	struct seat *seat = lineup_find(lineup, pid);

	if (seat && gpu && seat->gpu)
		seat = lineup_find_gpu(lineup, pid, gpu);
	if (!seat && lineup->seats.count < MOST_SEATS)
		seat = add_seat(lineup, pid);
	if (seat && gpu)
		seat->gpu = gpu;
	return seat;
}

static void take(struct lineup *lineup, const struct collective *collective, uint64_t messages_ns)
{
	struct timeline *timeline = lineup->summary->timeline;
	const struct track *track = timeline_track_at(timeline, collective->track);
	struct seat *seat = seat_for(lineup, track->pid, collective->is_on_gpu ? track->name : 0);
	bool is_unnamed = strcmp(collective->operation, OPERATION_UNNAMED) == 0;
	name_id operation =
		is_unnamed ? collective->name : timeline_intern(timeline, collective->operation);
	struct visit visit = { collective->start,
			       collective->end,
			       2 * (uint64_t)operation + collective->is_on_gpu,
			       collective->name,
			       track->tid,
			       collective->group_size,
			       collective->synchronizes,
			       collective->is_on_gpu,
			       collective->unfinished,
			       messages_ns };

	if (!seat)
		return;
	if (collective->group == timeline_intern(timeline, COMMUNICATOR_WORLD))
		visit.group_size = visit.group_size ?: lineup->world_size;
	lineup->present += !seat->visits++;
	seat->last_start = visit.start;
	/* Ranks that have just started come to their first collective far apart. */
	if (seat->visits == 1)
		seat->first_start = visit.start;
	else if (seat->visits == FEW_STEPS)
		seat->counted_from = seat->first_start + 1;
	/* One that began before a flight recorder's save is unfinished too, but may have ended. */
	if (seat->open.start && seat->open.end <= visit.start)
		seat->open = (struct visit){ 0 };
	if (!visit.unfinished)
		seat->longest_ns = MAX(seat->longest_ns, visit.end - visit.start);
	else if (!seat->open.start)
		seat->open = visit;
	if (!visit.is_on_gpu) {
		seat->has_workers |= collective->is_on_worker;
		seat->caller = seat->caller ?: collective->is_on_worker ? track->pid : track->tid;
	}
	if (!visit.is_on_gpu && visit.end > seat->busy_until) {
		seat->host_ns += visit.end - MAX(visit.start, seat->busy_until);
		seat->busy_until = visit.end;
	}
	lineup_put(lineup, seat, VISITS, &visit);
}

static int read_process(struct lineup *lineup, uint32_t pid, struct error *error)
{
	struct collective_cursor *cursor =
		collectives_open_with_messages(lineup->summary->timeline, pid);
	uint64_t messages_ns = 0;

	for (const struct collective *next; (next = collectives_next(cursor));)
		if (next->is_message)
			add_saturating(&messages_ns, next->end - next->start);
		else
			take(lineup, next, messages_ns);
	return collectives_close(cursor, error);
}

struct effort {
	uint64_t step_ns, steps, first_step, last_step, running_ns;
};

/* By pid, of the thread that spent longest in steps. */
static struct table efforts_of(const struct summary *summary)
{
	struct table efforts = TABLE_OF(uint32_t, struct effort);

	vec_for_each(thread, &summary->threads) {
		struct effort *effort = table_put(&efforts, &thread->pid);

		effort->running_ns += thread->running_ns;
		if (thread->whole_steps_ns > effort->step_ns)
			*effort = (struct effort){ thread->whole_steps_ns, thread->whole_steps,
						   thread->first_step, thread->last_step,
						   effort->running_ns };
	}
	return efforts;
}

/* A rank's launcher and its workers have its number too. */
static uint32_t worker_of(struct lineup *lineup, const struct job_rank *rank, struct table *efforts)
{
	struct effort most = { 0 };
	uint32_t chosen = 0;

	vec_for_each(pid, &rank->pids) {
		const struct effort *effort = table_put(efforts, pid);

		if (lineup_find(lineup, *pid))
			return 0;
		if (chosen && (COMPARE(effort->step_ns, most.step_ns)
				       ?: COMPARE(effort->running_ns, most.running_ns)) <= 0)
			continue;
		most = *effort;
		chosen = *pid;
	}
	return chosen;
}

int seats_gather(struct lineup *lineup, struct error *error)
{
	struct summary *summary = lineup->summary;
	job_rank_list ranks = job_ranks(summary->timeline);
	struct table efforts = efforts_of(summary);
	bool is_worth_reading = has_collectives(summary);
	int failure = 0;

	vec_for_each(process, &summary->info->processes)
		if (is_worth_reading && !failure && process->traced)
			failure = read_process(lineup, process->pid, error);
	vec_for_each(rank, &ranks) {
		uint32_t pid = worker_of(lineup, rank, &efforts);

		if (pid)
			seat_for(lineup, pid, 0);
	}
	vec_for_each(seat, &lineup->seats) {
		const struct effort *effort = table_put(&efforts, &seat->pid);

		seat->steps = effort->steps;
		seat->step_ns = effort->step_ns;
		seat->first_step = effort->first_step;
		seat->last_step = effort->last_step;
		if (effort->steps >= FEW_STEPS)
			seat->counted_from = effort->first_step;
	}
	table_free(&efforts);
	job_ranks_free(&ranks);
	return failure;
}
