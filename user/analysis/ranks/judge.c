#include "analysis/ranks/judge.h"

#include <math.h>
#include <sys/param.h>

#include "analysis/verdict/host_case.h"

#define MOST_OPEN 8

/* Reads a queue of visits as time goes forward. */
struct visit_feed {
	bool is_open;
	struct sorter_reader reader;
	struct visit next, open[MOST_OPEN];
	size_t count;
};

struct hall {
	struct visit_feed visits, lateness, spinning;
};

static void *create(struct summary *summary)
{
	struct lineup *lineup = summary->lineup;

	if (!lineup || !lineup->seats.count)
		return NULL;

	struct ranks_case *c = xcalloc(1, sizeof(*c));
	const struct seat *latest = lineup_latest(lineup);

	c->lineup = lineup;
	c->halls = xcalloc(lineup->seats.count, sizeof(*c->halls));
	c->latest = latest;
	c->hang_start = latest ? latest->absent_since : 0;
	causes_init(&c->causes, lineup);
	return c;
}

/* Leaves those that hold the stretch's start, and ends the stretch where that changes. */
static void feed_advance(struct ranks_case *c, const struct seat *seat, enum lineup_queue queue,
			 struct visit_feed *feed, struct stretch *stretch)
{
	if (!feed->is_open)
		lineup_open(c->lineup, seat, queue, &feed->reader, &feed->next);
	feed->is_open = true;
	for (size_t i = feed->count; i--;)
		if (feed->open[i].end <= stretch->start)
			feed->open[i] = feed->open[--feed->count];
	for (; feed->reader.valid && feed->next.start <= stretch->start; sorter_next(&feed->reader))
		if (feed->next.end > stretch->start && feed->count < MOST_OPEN)
			feed->open[feed->count++] = feed->next;
	if (feed->reader.valid)
		stretch->end = MIN(stretch->end, feed->next.start);
	for (size_t i = 0; i < feed->count; i++)
		stretch->end = MIN(stretch->end, feed->open[i].end);
}

/* A collective on a worker thread holds the job back only while the leader waits for it. */
static bool holds_back(const struct visit *visit, const struct stretch *stretch)
{
	const struct blame *blame = &stretch->blame;

	if (visit->tid == stretch->leader.tid)
		return true;
	for (size_t i = 0; i < ARRAY_SIZE(stretch->awaited); i++)
		if (stretch->awaited[i] == visit->tid)
			return true;
	if (stretch->awaited[0] || blame->makes_input)
		return false;
	return blame->activity == ACTIVITY_WAITING ||
	       (blame->activity == ACTIVITY_UNMEASURED && !stretch->in_operator);
}

static bool lacks_cpu(const struct stretch *stretch)
{
	return (stretch->blame.kind == VERDICT_CPU_CONTENTION && !stretch->is_handover) ||
	       stretch->blame.kind == VERDICT_CPU_THROTTLED ||
	       stretch->blame.activity == ACTIVITY_CROWDED;
}

/* Once all have come, whatever holds one of them back holds the collective back. */
static bool has_cause_of_its_own(const struct visit *visit, const struct stretch *stretch)
{
	switch (stretch->blame.activity) {
	case ACTIVITY_LOCK:
		return visit->tid == stretch->leader.tid;
	case ACTIVITY_RUNNING:
	case ACTIVITY_UNMEASURED:
	case ACTIVITY_SLEEP:
	case ACTIVITY_WAITING:
	case ACTIVITY_OTHER_PROCESS:
		return false;
	default:
		return !stretch->is_handover;
	}
}

/* The part of a rank's waits for messages that the late rank does not have too. */
static double part_to_blame(const struct ranks_case *c, const struct seat *seat)
{
	double more = c->latest ? seat->slack.in_messages - c->latest->slack.in_messages : 0;

	return !seat->is_late && more >= TELLING_LATENESS ? more / seat->slack.in_messages : 0;
}

static void settle_visit(struct ranks_case *c, const struct visit *visit, struct stretch *stretch)
{
	struct blame *blame = &stretch->blame;
	bool waits = stretch->start < visit->arrival;
	const struct seat *culprit =
		visit->culprit ? &c->lineup->seats.items[visit->culprit - 1] : NULL;
	bool is_blamed = culprit && (culprit->is_late ||
				     (!c->seat->is_late && part_to_blame(c, culprit) > 0.5));

	c->is_in_collective = true;
	c->is_unblamed = waits && !is_blamed;
	stretch->matched_collective = visit->meeting ? (name_id)visit->name : 0;
	if (waits)
		stretch->end = MIN(stretch->end, visit->arrival);
	if (waits && is_blamed)
		blame->kind = VERDICT_STRAGGLER;
	else if (waits ? lacks_cpu(stretch) : has_cause_of_its_own(visit, stretch))
		return;
	else if (blame->activity != ACTIVITY_GPU)
		blame->kind = VERDICT_COLLECTIVE;
	blame->makes_input = false;
	if (blame->activity != ACTIVITY_GPU)
		blame->subject = (name_id)visit->name;
}

/* No sample says whom it waited for, so each is shared out as the whole is. */
static bool settle_spinning(struct ranks_case *c, struct visit_feed *feed, struct stretch *stretch)
{
	enum activity activity = stretch->blame.activity;

	feed_advance(c, c->seat, SPINNING, feed, stretch);
	if (!feed->count || feed->open->tid != stretch->blame.thread.tid ||
	    (activity != ACTIVITY_RUNNING && activity != ACTIVITY_CROWDED &&
	     activity != ACTIVITY_PREEMPTED && activity != ACTIVITY_UNMEASURED))
		return false;

	struct visit visit = *feed->open;
	double blamed_ns = part_to_blame(c, c->seat) * (double)(visit.end - visit.start);

	visit.arrival = visit.start + (uint64_t)blamed_ns;
	visit.culprit = c->latest && visit.end > c->seat->counted_from ? c->latest->place + 1 : 0;
	settle_visit(c, &visit, stretch);
	return true;
}

static void settle(void *self, struct stretch *stretch)
{
	struct ranks_case *c = self;
	const struct seat *seat = c->seat = lineup_find(c->lineup, stretch->leader.pid);
	const struct visit *held = NULL;

	c->is_in_collective = c->is_unblamed = c->is_awaited = c->is_spinning = false;
	if (!seat)
		return;

	struct hall *hall = &c->halls[seat->place];

	feed_advance(c, seat, ON_HOST, &hall->visits, stretch);
	for (size_t i = 0; i < hall->visits.count; i++)
		if (holds_back(&hall->visits.open[i], stretch) &&
		    (!held || hall->visits.open[i].arrival > held->arrival))
			held = &hall->visits.open[i];
	if (held)
		settle_visit(c, held, stretch);
	else if (seat->slack.window_ns)
		c->is_spinning = settle_spinning(c, &hall->spinning, stretch);
	if (!c->is_in_collective && seat->is_late) {
		feed_advance(c, seat, AWAITED_FOR, &hall->lateness, stretch);
		c->is_awaited = hall->lateness.count;
	}
}

/*
 * While others wait for a rank its time counts as theirs does, so that it does not outvote them,
 * and `straggler` is what the job would gain. What it did is kept for the evidence.
 */
static void review(void *self, struct stretch *stretch)
{
	struct ranks_case *c = self;
	enum verdict_kind kind = stretch->blame.kind;
	uint64_t ns = stretch->end - stretch->start;
	bool communicates =
		c->is_in_collective || kind == VERDICT_COLLECTIVE || kind == VERDICT_STRAGGLER;

	if (!c->seat)
		return;
	if (c->latest && stretch->start >= MAX(c->seat->counted_from, c->hang_start))
		causes_add(&c->causes, c->seat, communicates ? NULL : &stretch->blame, ns);
	if (c->is_awaited)
		stretch->blame.kind = VERDICT_STRAGGLER;
	if (!stretch->is_counted)
		return;
	if (c->is_awaited)
		add_saturating(&c->own_ns, ns);
	if (c->is_in_collective)
		add_saturating(&c->communicating_ns, ns);
	else if (kind == VERDICT_CPU_COMPUTE)
		add_saturating(&c->computing_ns, ns);
	if (c->is_in_collective && kind == VERDICT_COLLECTIVE)
		add_saturating(&c->collective_ns, ns);
	if (c->is_unblamed && kind == VERDICT_COLLECTIVE)
		add_saturating(&c->unblamed_ns, ns);
	if (c->is_spinning && kind == VERDICT_COLLECTIVE)
		add_saturating(&c->spinning_ns, ns);
}

static void close_feed(struct visit_feed *feed)
{
	if (feed->is_open)
		sorter_close(&feed->reader);
	feed->is_open = false;
}

static void close_feeds(struct ranks_case *c)
{
	for (size_t i = 0; i < c->lineup->seats.count; i++) {
		close_feed(&c->halls[i].visits);
		close_feed(&c->halls[i].lateness);
		close_feed(&c->halls[i].spinning);
	}
}

/*
 * Ranks that outnumber their CPUs take turns. And one that gets its data last, as over a slow link,
 * comes last to the next collective with no fault of its own. `cause` may be NULL.
 */
static bool is_excused(const struct ranks_case *c, const struct seat *seat,
		       const struct diagnosis *cause, size_t cpus)
{
	const struct attendance *own = &seat->attendance;
	double explained_ns =
		cause ? (cause->whole.own - cause->whole.others) * (double)(own->to - own->from)
		      : 0;

	if (!seat->is_late || seat->never_arrived)
		return false;
	if (cause && cause->kind == VERDICT_CPU_CONTENTION)
		return cpus < c->lineup->seats.count &&
		       (cause->activity == ACTIVITY_CROWDED || cause->activity == ACTIVITY_QUEUED);
	return !seat->by_samples && !(cause && cause->kind == VERDICT_CPU_THROTTLED) &&
	       seat_leaves_late(seat) && explained_ns < (double)own->lateness_ns / 4;
}

static int finish(void *self, struct verdict *verdict, struct error *error)
{
	struct ranks_case *c = self;
	double inside = 0, recorded = 0;
	size_t cpus = cpu_demand_of(c->lineup->summary).cpus;
	struct diagnosis cause;

	close_feeds(c);
	vec_for_each(seat, &c->lineup->seats) {
		seat->has_cause = seat->is_late && causes_find(&c->causes, seat, &cause);
		seat->is_excused |= is_excused(c, seat, seat->has_cause ? &cause : NULL, cpus);
		if (seat->has_cause) {
			seat->cause = cause.kind;
			seat->cause_in = cause.scope.value ?: cause.function.value;
		}
		inside += (double)seat->host_ns;
		recorded += seat->visits ? (double)(seat->recorded_to - seat->recorded_from) : 0;
	}
	if (isnan(verdict->collective_comm_pct) && inside > 0 && recorded > 0)
		verdict->collective_comm_pct = 100 * inside / recorded;
	if (isnan(verdict->compute_to_comm_ratio) && c->computing_ns && c->communicating_ns &&
	    !c->lineup->summary->gpu.any_work)
		verdict->compute_to_comm_ratio =
			(double)c->computing_ns / (double)c->communicating_ns;
	return sorter_check(&c->lineup->sorter, error);
}

static void destroy(void *self)
{
	struct ranks_case *c = self;

	close_feeds(c);
	causes_free(&c->causes);
	free(c->halls);
	free(c);
}

const struct judge ranks_judge = { .create = create,
				   .settle = settle,
				   .review = review,
				   .finish = finish,
				   .explain = ranks_explain,
				   .destroy = destroy };
