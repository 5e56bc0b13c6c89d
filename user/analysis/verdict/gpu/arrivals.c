/* Gives each collective's kernel what the lineup found: when its last rank arrived. */
#include "analysis/ranks/lineup.h"
#include "analysis/verdict/gpu/inquiry.h"

struct group {
	VEC(struct piece) members;
};

/*
 * A process with several members waits for whichever ends last, which is chance. So that its path
 * does not depend on that, each leads to the one that came first.
 */
static struct piece stand_in_for(const struct inquiry *inquiry, const struct group *group,
				 const struct piece *piece)
{
	struct worker *const *workers = inquiry->workers.items;
	const struct process *process = workers[piece->worker]->process;
	struct piece first = *piece;

	for (size_t i = 0; process->workers.count > 1 && i < group->members.count; i++) {
		const struct piece *member = &group->members.items[i];

		if (workers[member->worker]->process == process && member->start < first.start)
			first = *member;
	}
	first.end = piece->end;
	return first;
}

static void close_group(struct inquiry *inquiry, struct group *group)
{
	vec_for_each(member, &group->members) {
		struct piece in_chain = stand_in_for(inquiry, group, member);

		gpu_file_piece(inquiry, member, &in_chain);
	}
	group->members.count = 0;
}

static void find_arrivals(struct inquiry *inquiry, const struct worker *worker)
{
	struct lineup *lineup = inquiry->summary->lineup;
	const struct seat *seat =
		lineup_find_gpu(lineup, worker->process->pid, worker->device->address);
	struct sorter_reader pieces, visits = { 0 };
	struct visit visit = { 0 };
	struct piece piece;

	if (seat)
		lineup_open(lineup, seat, ON_GPU, &visits, &visit);
	sorter_open(&pieces, &inquiry->sorter, (struct queue){ COLLECTIVES, worker->place }, &piece,
		    sizeof(piece));
	for (; pieces.valid; sorter_next(&pieces)) {
		while (visits.valid && visit.start < piece.start)
			sorter_next(&visits);

		bool is_found =
			visits.valid && visit.start == piece.start && visit.end == piece.end;

		piece.arrival = is_found ? visit.arrival : 0;
		if (is_found && visit.meeting)
			sorter_put(&inquiry->sorter, (struct queue){ MEETINGS }, visit.meeting,
				   &piece, sizeof(piece), NULL);
		else
			gpu_file_piece(inquiry, &piece, &piece);
		if (is_found)
			sorter_next(&visits);
	}
	sorter_close(&pieces);
	if (seat)
		sorter_close(&visits);
}

void gpu_match_collectives(struct inquiry *inquiry)
{
	struct sorter_reader reader;
	struct group group = { 0 };
	struct piece piece;

	vec_for_each(worker, &inquiry->workers)
		find_arrivals(inquiry, *worker);
	sorter_open(&reader, &inquiry->sorter, (struct queue){ MEETINGS }, &piece, sizeof(piece));
	while (reader.valid) {
		for (uint64_t meeting = reader.key; reader.valid && reader.key == meeting;
		     sorter_next(&reader))
			vec_push(&group.members, piece);
		close_group(inquiry, &group);
	}
	sorter_close(&reader);
	vec_free(&group.members);
}
