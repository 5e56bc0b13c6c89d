/*
 * Matches collectives by time. No rank leaves one before all have come, so the others' parts of the
 * collective that ends first are among those that are open at that moment. Nothing is counted off,
 * so a lost event or a shorter window spoils only its own collectives.
 */
#include <math.h>
#include <sys/param.h>

#include "analysis/ranks/lineup.h"

#define IN_FLIGHT 8
#define MOST_GROUPS (1U << 16)
/* With more, a collective could be taken for its neighbour. */
#define MOST_SLACK_NS (2 * TOGETHER_NS)

/* A rank's visits that are still to be matched. */
struct lobby {
	struct seat *seat;
	struct sorter_reader reader;
	struct visit next, pending[IN_FLIGHT];
	size_t count, first; /* the one that ends first */
	/* Its waits so far, and the last of them. */
	uint64_t waited_ns, last_wait_ns, last_culprit;
	uint64_t last_meeting, last_messages_ns;
};

struct member {
	struct lobby *lobby;
	size_t index;
	struct visit visit;
	uint64_t next_start; /* of another of its visits */
	int64_t came;        /* on one clock with the others */
	int64_t due;         /* when it would have come, but for its own waits for other ranks */
};

struct matching {
	struct lineup *lineup;
	VEC(struct lobby *) lobbies;
	VEC(struct member) members;
	VEC(int64_t) scratch;
	struct table waited; /* by place and group: all its waits, when that group last met */
	uint64_t slack;
	uint64_t
		next_of_absent; /* the first start of another, among the ranks that are not there */
	struct visit sequel;    /* the first to end, of the others that those who are there have */
};

static void fill(struct lobby *lobby)
{
	for (;; sorter_next(&lobby->reader)) {
		lobby->first = 0;
		for (size_t i = 1; i < lobby->count; i++)
			if (lobby->pending[i].end < lobby->pending[lobby->first].end)
				lobby->first = i;
		if (!lobby->reader.valid || lobby->count == IN_FLIGHT ||
		    (lobby->count && lobby->next.start >= lobby->pending[lobby->first].end))
			return;
		if (!lobby->next.unfinished)
			lobby->pending[lobby->count++] = lobby->next;
	}
}

static const struct visit *first_to_end(const struct matching *matching)
{
	const struct visit *first = NULL;

	vec_for_each(each, &matching->lobbies) {
		const struct visit *own = &(*each)->pending[(*each)->first];

		if ((*each)->count && (!first || own->end < first->end))
			first = own;
	}
	return first;
}

static bool may_meet(const struct matching *matching, const struct visit *first,
		     const struct visit *other)
{
	return other == first ||
	       (other->kind == first->kind && other->start < first->end + matching->slack &&
		(other->group_size == first->group_size || !other->group_size ||
		 !first->group_size));
}

static void note_other(struct matching *matching, const struct visit *first,
		       const struct visit *other, struct member *member)
{
	member->next_start = MIN(member->next_start, other->start);
	if (other->kind == first->kind && other->end < matching->sequel.end)
		matching->sequel = *other;
}

static void find_candidate(struct matching *matching, const struct visit *first,
			   struct lobby *lobby)
{
	const struct visit *best = NULL, *end = lobby->pending + lobby->count;
	uint64_t next = lobby->reader.valid ? lobby->next.start : UINT64_MAX;

	for (const struct visit *at = lobby->pending; at < end; at++) {
		if (may_meet(matching, first, at) && (!best || at->end < best->end))
			best = at;
		if (at->start >= first->end)
			next = MIN(next, at->start);
	}
	if (!best) {
		if (lobby->seat->recorded_from < first->end)
			matching->next_of_absent = MIN(matching->next_of_absent, next);
		return;
	}

	struct member member = { lobby, (size_t)(best - lobby->pending), *best, UINT64_MAX };

	for (const struct visit *at = lobby->pending; at < end; at++)
		if (at != best)
			note_other(matching, first, at, &member);
	if (lobby->reader.valid)
		note_other(matching, first, &lobby->next, &member);
	vec_push(&matching->members, member);
}

static int earliest_end_first(const void *left, const void *right)
{
	const struct member *a = left, *b = right;

	return COMPARE(a->visit.end, b->visit.end)
		       ?: COMPARE(a->lobby->seat->place, b->lobby->seat->place);
}

/* Whether it stays on for a rank that is still to come, or for one that comes from this one. */
static bool is_of_another_group(const struct matching *matching, const struct member *member,
				uint64_t first_end)
{
	const struct visit *sequel = &matching->sequel;
	uint64_t end = member->visit.end;

	return end >= matching->next_of_absent ||
	       (sequel->start < end && sequel->end <= member->next_start + matching->slack &&
		sequel->end - MIN(sequel->end, end) < end - first_end);
}

/* Kernels end together. A thread may lack a CPU, and leave much later. */
static void find_members(struct matching *matching, const struct visit *first_to_leave)
{
	matching->members.count = 0;
	matching->next_of_absent = UINT64_MAX;
	matching->sequel = (struct visit){ UINT64_MAX, UINT64_MAX };
	vec_for_each(lobby, &matching->lobbies)
		find_candidate(matching, first_to_leave, *lobby);
	vec_sort(&matching->members, earliest_end_first);

	const struct visit first = matching->members.items[0].visit;
	bool is_of_all = first.group_size >= matching->lobbies.count;
	uint64_t arrival = first.start, opening = first.start;
	size_t kept = 1;

	for (; kept < matching->members.count && kept != first.group_size; kept++) {
		const struct visit *visit = &matching->members.items[kept].visit;
		uint64_t after = visit->end - first.end;

		arrival = MIN(MAX(arrival, visit->start), first.end);
		opening = MIN(opening, visit->start);
		if (after <= MAX(first.end - arrival, TOGETHER_NS) + matching->slack ||
		    (first.synchronizes && is_of_all))
			continue;
		if (first.is_on_gpu ||
		    is_of_another_group(matching, &matching->members.items[kept], first.end) ||
		    (!first.synchronizes && after > (first.end - opening) / 4))
			break;
	}
	matching->members.count = kept;
}

static uint64_t group_of(const struct matching *matching)
{
	uint64_t group = 0;

	vec_for_each(member, &matching->members) {
		uint64_t mixed = (member->lobby->seat->place + 1ULL) * 0x9e3779b97f4a7c15;

		group += (mixed ^ mixed >> 31) * mixed;
	}
	return group;
}

static uint64_t *waited_by_then(struct matching *matching, const struct member *member,
				uint64_t group)
{
	return table_put(&matching->waited, (uint64_t[]){ member->lobby->seat->place, group });
}

/*
 * Starts that are further apart than the clocks can be are sure. Otherwise the durations speak,
 * unless they differ more than aligned starts do, which is from a rank that left late.
 */
static bool goes_by_durations(const struct matching *matching)
{
	const struct visit *first = &matching->members.items[0].visit;
	uint64_t earliest = first->start, latest = first->start;
	uint64_t shortest = first->end - first->start, longest = shortest;
	double error = matching->lineup->clock_error_ns;

	vec_for_each(member, &matching->members) {
		earliest = MIN(earliest, member->visit.start);
		latest = MAX(latest, member->visit.start);
		shortest = MIN(shortest, member->visit.end - member->visit.start);
		longest = MAX(longest, member->visit.end - member->visit.start);
	}
	return isnan(error) ||
	       ((double)(latest - earliest) <= error && longest - shortest < latest - earliest);
}

static void place_on_one_clock(struct matching *matching, uint64_t group)
{
	const struct member *first = matching->members.items;
	bool is_abroad = false, met_last = true;

	vec_for_each(member, &matching->members) {
		is_abroad |= member->lobby->seat->clock != first->lobby->seat->clock;
		met_last &= member->lobby->last_meeting == first->lobby->last_meeting;
	}

	bool by_ends = is_abroad && goes_by_durations(matching);

	if (matching->waited.count > MOST_GROUPS)
		table_free(&matching->waited);
	vec_for_each(member, &matching->members) {
		const struct lobby *lobby = member->lobby;
		const struct visit *visit = &member->visit;
		uint64_t before = *waited_by_then(matching, member, group);
		uint64_t messages =
			visit->messages_ns - MIN(visit->messages_ns, lobby->last_messages_ns);
		/* A wait that ended for all of them at once has held none back. */
		uint64_t waited = met_last ? messages
				  : before ? lobby->waited_ns + messages + 1 - before
					   : lobby->last_wait_ns + messages;

		lobby->seat->attendance.abroad += is_abroad;
		member->came = (int64_t)(visit->start - (by_ends ? visit->end : first->visit.end));
		member->due = (int64_t)((uint64_t)member->came - waited);
	}
}

static uint64_t behind(int64_t time, int64_t other)
{
	return time > other ? (uint64_t)time - (uint64_t)other : 0;
}

/* Gives one more than the place of the rank that the others waited for, or 0. */
static uint64_t find_culprit(struct matching *matching, const struct member *last)
{
	const struct member *slowest = last, *first = last;

	matching->scratch.count = 0;
	vec_for_each(member, &matching->members) {
		vec_push(&matching->scratch, member->due);
		slowest = member->due > slowest->due ? member : slowest;
		first = member->came < first->came ? member : first;
	}

	int64_t early = lower_quartile(matching->scratch.items, matching->scratch.count);
	uint64_t spread = behind(last->came, first->came);
	uint64_t most = MIN(behind(slowest->due, early), spread);

	if (spread <= TOGETHER_NS + matching->slack)
		return 0;
	last->lobby->seat->attendance.times_last++;
	vec_for_each(member, &matching->members)
		lineup_note_lateness(matching->lineup, member->lobby->seat, &member->visit,
				     MIN(behind(member->due, early), spread), most);

	uint64_t culprit = behind(slowest->due, matching->scratch.items[0]) >= spread / 2
				   ? slowest->lobby->seat->place + 1
				   : last->lobby->last_culprit;

	if (culprit && culprit != last->lobby->seat->place + 1)
		matching->lineup->seats.items[culprit - 1].attendance.stood_in++;
	return culprit;
}

static void hold_meeting(struct matching *matching)
{
	const struct member *last = matching->members.items;
	uint64_t group = group_of(matching), meeting = ++matching->lineup->meetings;

	place_on_one_clock(matching, group);
	vec_for_each(member, &matching->members)
		last = member->came > last->came ? member : last;

	uint64_t culprit = find_culprit(matching, last);

	vec_for_each(member, &matching->members) {
		struct lobby *lobby = member->lobby;
		struct visit *visit = &member->visit;
		uint64_t wait = MIN(behind(last->came, member->came), visit->end - visit->start);

		if (visit->synchronizes && !visit->is_on_gpu &&
		    visit->start >= lobby->seat->counted_from)
			add_saturating(&lobby->seat->attendance.left_late_ns,
				       visit->end - matching->members.items[0].visit.end);
		visit->meeting = meeting;
		visit->arrival = wait ? visit->start + wait : 0;
		visit->culprit = culprit;
		lobby->waited_ns += wait + visit->messages_ns -
				    MIN(visit->messages_ns, lobby->last_messages_ns);
		lobby->last_messages_ns = MAX(lobby->last_messages_ns, visit->messages_ns);
		lobby->last_meeting = meeting;
		if (wait > TOGETHER_NS)
			lobby->last_culprit = culprit;
		lobby->last_wait_ns = wait;
		*waited_by_then(matching, member, group) = lobby->waited_ns + 1;
	}
}

static void dismiss_members(struct matching *matching)
{
	vec_for_each(member, &matching->members) {
		struct lobby *lobby = member->lobby;

		lineup_settle(matching->lineup, lobby->seat, &member->visit);
		lobby->pending[member->index] = lobby->pending[--lobby->count];
		fill(lobby);
	}
}

void meetings_match(struct lineup *lineup)
{
	struct matching matching = { lineup, .waited = TABLE_OF(uint64_t[2], uint64_t),
				     .slack = (uint64_t)fmin(lineup->clock_error_ns,
							     MOST_SLACK_NS) };

	vec_for_each(seat, &lineup->seats) {
		if (!seat->visits)
			continue;

		struct lobby *lobby = xcalloc(1, sizeof(*lobby));

		lobby->seat = seat;
		lineup_open(lineup, seat, VISITS, &lobby->reader, &lobby->next);
		fill(lobby);
		vec_push(&matching.lobbies, lobby);
	}
	for (const struct visit *first; (first = first_to_end(&matching));) {
		find_members(&matching, first);
		if (matching.members.count > 1)
			hold_meeting(&matching);
		dismiss_members(&matching);
	}
	vec_for_each(lobby, &matching.lobbies) {
		sorter_close(&(*lobby)->reader);
		free(*lobby);
	}
	vec_free(&matching.lobbies);
	vec_free(&matching.members);
	vec_free(&matching.scratch);
	table_free(&matching.waited);
}
