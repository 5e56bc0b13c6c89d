/*
 * Finds the participants of each collective, and the last to arrive. A kernel names no
 * communicator, so they are the pieces of one name that run together and end together.
 */
#include <sys/param.h>

#include "analysis/verdict/gpu/inquiry.h"

struct group {
	VEC(struct piece) members; /* by end */
	size_t last;               /* to start */
};

static bool belongs(const struct group *group, const struct piece *piece)
{
	uint64_t first_end = group->members.items[0].end;
	uint64_t arrival = MAX(piece->start, group->members.items[group->last].start);

	if (arrival >= first_end || piece->end - first_end > MAX(first_end - arrival, QUEUED_GAP))
		return false;
	vec_for_each(member, &group->members)
		if (member->worker == piece->worker)
			return false;
	return true;
}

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
	if (group->members.count > 1) {
		struct piece last = group->members.items[group->last];

		inquiry->workers.items[last.worker]->times_late++;
		vec_for_each(member, &group->members) {
			member->arrival = last.start;
			member->late = last.worker;
		}
	}
	vec_for_each(member, &group->members) {
		struct piece in_chain = stand_in_for(inquiry, group, member);

		gpu_file_piece(inquiry, member, &in_chain);
	}
	group->members.count = group->last = 0;
}

void gpu_match_collectives(struct inquiry *inquiry)
{
	struct table groups = TABLE_OF(uint64_t, struct group); /* by name */
	struct sorter_reader reader;
	struct piece piece;
	struct group *group;

	sorter_open(&reader, &inquiry->sorter, (struct queue){ COLLECTIVES }, &piece,
		    sizeof(piece));
	for (; reader.valid; sorter_next(&reader)) {
		group = table_put(&groups, &piece.name);
		if (group->members.count && !belongs(group, &piece))
			close_group(inquiry, group);
		vec_push(&group->members, piece);
		if (piece.start > group->members.items[group->last].start)
			group->last = group->members.count - 1;
	}
	sorter_close(&reader);
	for (size_t position = 0; (group = table_next(&groups, &position, NULL));) {
		close_group(inquiry, group);
		vec_free(&group->members);
	}
	table_free(&groups);
}
