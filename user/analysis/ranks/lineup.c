#include "analysis/ranks/lineup.h"

#include <math.h>
#include <sys/param.h>

#include "analysis/ranks/seats.h"
#include "timeline/ranks.h"
#include "timeline/rows.h"

/* A late rank is this many times as far behind as the early ones are. */
#define TIMES_USUAL 3
/* Among this many, one is far behind by chance. It must be last, or well behind the median. */
#define MANY_RANKS 5
#define TIMES_MEDIAN 2.5

struct seat *lineup_find(const struct lineup *lineup, uint32_t pid)
{
	const uint32_t *place = lineup ? table_get(&lineup->places, &pid) : NULL;

	return place ? &lineup->seats.items[*place - 1] : NULL;
}

struct seat *lineup_find_gpu(const struct lineup *lineup, uint32_t pid, name_id gpu)
{
	for (struct seat *seat = lineup_find(lineup, pid);
	     seat && seat < lineup->seats.items + lineup->seats.count && seat->pid == pid; seat++)
		if (seat->gpu == gpu)
			return seat;
	return NULL;
}

const struct seat *lineup_latest(const struct lineup *lineup)
{
	const struct seat *latest = NULL;

	vec_for_each(seat, &lineup->seats) {
		if (seat->never_arrived)
			return seat;
		if (seat->is_late &&
		    (!latest || seat->attendance.lateness_ns > latest->attendance.lateness_ns))
			latest = seat;
	}
	return latest;
}

double seat_per_round(const struct seat *seat, uint64_t ns)
{
	double each = (double)ns / (double)seat->attendance.counted;

	if (!seat->attendance.counted)
		return NAN;
	return seat->steps ? each * (double)seat->attendance.in_steps / (double)seat->steps : each;
}

double seat_lateness(const struct seat *seat)
{
	double ns = (double)seat->attendance.lateness_ns;

	if (seat->by_samples && seat->steps)
		return ns / seat->slack.window_ns * (double)seat->step_ns / (double)seat->steps;
	return seat_per_round(seat, seat->attendance.lateness_ns);
}

bool seat_leaves_late(const struct seat *seat)
{
	return seat->attendance.left_late_ns > seat->attendance.lateness_ns / 2;
}

/* A sorter forgets nothing, so the second way of comparing has queues of its own. */
static struct queue queue_of(const struct lineup *lineup, const struct seat *seat,
			     enum lineup_queue queue)
{
	return (struct queue){ queue != VISITS && lineup->by_durations ? queue + LINEUP_QUEUES
								       : queue,
			       seat->place };
}

void lineup_open(struct lineup *lineup, const struct seat *seat, enum lineup_queue queue,
		 struct sorter_reader *reader, struct visit *visit)
{
	sorter_open(reader, &lineup->sorter, queue_of(lineup, seat, queue), visit, sizeof(*visit));
}

void lineup_put(struct lineup *lineup, const struct seat *seat, enum lineup_queue queue,
		const struct visit *visit)
{
	sorter_put(&lineup->sorter, queue_of(lineup, seat, queue), visit->start, visit,
		   sizeof(*visit), NULL);
}

void lineup_settle(struct lineup *lineup, struct seat *seat, const struct visit *visit)
{
	struct attendance *attendance = &seat->attendance;

	attendance->matched += visit->meeting != 0;
	attendance->in_steps += visit->start >= seat->first_step && visit->start < seat->last_step;
	if (visit->meeting && visit->start >= seat->counted_from) {
		attendance->counted++;
		attendance->from = attendance->from ?: visit->start;
		attendance->to = MAX(attendance->to, visit->end);
		if (visit->arrival > attendance->waited_until)
			attendance->waiting_ns +=
				visit->arrival - MAX(visit->start, attendance->waited_until);
		attendance->waited_until = MAX(attendance->waited_until, visit->arrival);
	}
	lineup_put(lineup, seat, visit->is_on_gpu ? ON_GPU : ON_HOST, visit);
}

void lineup_note_lateness(struct lineup *lineup, struct seat *seat, const struct visit *visit,
			  uint64_t lateness_ns, uint64_t spread_ns)
{
	struct attendance *attendance = &seat->attendance;

	if (visit->start < seat->counted_from)
		return;

	uint64_t early = visit->start - MIN(visit->start, lateness_ns);

	/* With several in flight, one delay makes a rank late for them all. */
	if (lineup->by_durations || early >= attendance->delay.until)
		attendance->delay = (struct delay){ 0 };
	add_saturating(&attendance->lateness_ns,
		       lateness_ns - MIN(lateness_ns, attendance->delay.lateness_ns));
	add_saturating(&attendance->spread_ns,
		       spread_ns - MIN(spread_ns, attendance->delay.spread_ns));
	attendance->delay = (struct delay){ early + spread_ns, lateness_ns, spread_ns };
	if (lateness_ns > TOGETHER_NS && !visit->is_on_gpu)
		lineup_put(lineup, seat, AWAITED_FOR, &(struct visit){ early, visit->start });
}

static int lowest_first(const void *left, const void *right)
{
	return COMPARE(*(const int64_t *)left, *(const int64_t *)right);
}

int64_t lower_quartile(int64_t *values, size_t count)
{
	qsort(values, count, sizeof(*values), lowest_first);
	return values[(count - 1) / 4];
}

static double error_between_clocks(const struct lineup *lineup)
{
	const struct seat *worst = NULL;
	double second = 0;
	bool differ = false, is_known = true;

	vec_for_each(seat, &lineup->seats) {
		differ |= seat->clock != lineup->seats.items[0].clock;
		is_known &= seat->uncertainty_ns >= 0;
		if (!worst || seat->uncertainty_ns > worst->uncertainty_ns)
			worst = seat;
	}
	if (!differ || !is_known)
		return differ ? NAN : 0;
	vec_for_each(seat, &lineup->seats)
		if (seat->clock != worst->clock)
			second = fmax(second, seat->uncertainty_ns);
	return worst->uncertainty_ns + second;
}

/* Without numbers of their own, they may as well be one process in several runs. */
static bool are_one_job(const struct lineup *lineup)
{
	struct table numbers = TABLE_OF(uint32_t, uint32_t);
	bool differ = true;

	vec_for_each(seat, &lineup->seats) {
		uint32_t *pid = table_put(&numbers, &seat->number);

		differ &= seat->is_numbered && (!*pid || *pid == seat->pid);
		*pid = seat->pid;
	}
	table_free(&numbers);
	return differ;
}

static bool were_recorded_together(const struct lineup *lineup)
{
	vec_for_each(seat, &lineup->seats) {
		uint64_t middle =
			seat->recorded_from + (seat->recorded_to - seat->recorded_from) / 2;
		size_t count = 0;

		vec_for_each(other, &lineup->seats)
			count += other->recorded_from <= middle && middle <= other->recorded_to;
		if (2 * count > lineup->seats.count)
			return true;
	}
	return false;
}

/* A host whose clock is off meets none of the others, though its ranks meet each other. */
static bool are_clocks_off(const struct lineup *lineup)
{
	if (lineup->clock_error_ns <= 2 * TOGETHER_NS)
		return false;
	vec_for_each(seat, &lineup->seats)
		if (seat->attendance.abroad < seat->visits / 2)
			return true;
	return false;
}

static void compare(struct lineup *lineup)
{
	bool is_together = were_recorded_together(lineup);

	meetings_match(lineup);
	if (is_together ? !are_clocks_off(lineup) : !are_one_job(lineup))
		return;
	lineup->by_durations = true;
	vec_for_each(seat, &lineup->seats)
		seat->attendance = (struct attendance){ 0 };
	durations_compare(lineup);
}

static void name_the_late(struct lineup *lineup)
{
	int64_t *each = xcalloc(lineup->seats.count, sizeof(*each));
	size_t count = 0;

	vec_for_each(seat, &lineup->seats)
		if (seat->attendance.counted)
			each[count++] =
				(int64_t)(seat->attendance.lateness_ns / seat->attendance.counted);

	double usual = count ? (double)lower_quartile(each, count) : 0;
	int64_t median = count >= MANY_RANKS ? each[(count - 1) / 2] : 0;

	vec_for_each(seat, &lineup->seats) {
		const struct attendance *own = &seat->attendance;
		double lateness = (double)own->lateness_ns;

		seat->is_late =
			seat->never_arrived ||
			(lateness > TIMES_USUAL * usual * (double)own->counted &&
			 lateness >= TELLING_LATENESS * (double)(own->to - own->from) &&
			 lateness >= STEADINESS * (double)own->spread_ns &&
			 (lateness >= TIMES_MEDIAN * (double)median * (double)own->counted ||
			  2 * own->times_last > own->counted));
	}
	free(each);
}

bool lineup_acquit(struct lineup *lineup)
{
	bool any = false;

	if (!lineup)
		return false;
	vec_for_each(seat, &lineup->seats) {
		any |= seat->is_excused;
		seat->is_late &= !seat->is_excused;
	}
	return any;
}

int lineup_compute(struct lineup **result, struct summary *summary, struct error *error)
{
	if (!seats_may_exist(summary))
		return 0;

	struct lineup *lineup = *result = xcalloc(1, sizeof(*lineup));

	*lineup = (struct lineup){ summary, .places = TABLE_OF(uint32_t, uint32_t) };
	sorter_init(&lineup->sorter, summary->timeline);

	int failure = seats_gather(lineup, error);

	if (failure || !lineup->seats.count)
		return failure;
	lineup->clock_error_ns = error_between_clocks(lineup);
	compare(lineup);
	absence_find(lineup);
	name_the_late(lineup);
	return spinning_weigh(lineup, are_one_job(lineup), error)
		       ?: sorter_check(&lineup->sorter, error);
}

void lineup_free(struct lineup *lineup)
{
	if (!lineup)
		return;
	sorter_free(&lineup->sorter);
	table_free(&lineup->places);
	vec_free(&lineup->seats);
	free(lineup);
}

static struct field name_field(struct timeline *timeline, const char *key, name_id name)
{
	return field_text(key, name ? timeline_text(timeline, name) : NULL);
}

static struct field ns_field(const char *key, double ns)
{
	bool is_known = ns >= 0 && ns < (double)INT64_MAX;

	return field_if(is_known, field_uint(key, is_known ? (uint64_t)ns : 0));
}

static void publish(const struct lineup *lineup, const struct seat *seat)
{
	struct timeline *timeline = lineup->summary->timeline;
	const struct attendance *own = &seat->attendance;
	bool is_judged = own->counted || seat->never_arrived || seat->by_samples;
	char *key = xasprintf("%u", seat->place);

	row_set(timeline, rows_put(timeline, TABLE_RANKS, key),
		FIELDS(field_if(seat->is_numbered, field_uint("rank", seat->number)),
		       field_uint("pid", seat->pid),
		       name_field(timeline, "host", process_host(timeline, seat->pid)),
		       name_field(timeline, "node", process_label(timeline, seat->pid, LABEL_NODE)),
		       name_field(timeline, "pod", process_label(timeline, seat->pid, LABEL_POD)),
		       name_field(timeline, "gpu", seat->gpu),
		       field_if(seat->steps, field_uint("steps", seat->steps)),
		       field_if(seat->steps,
				field_uint("step_ns", seat->step_ns / MAX(seat->steps, 1))),
		       field_if(lineup->present, field_uint("collectives", seat->visits)),
		       field_if(lineup->present, field_uint("matched", own->matched)),
		       field_text("matched_by", seat->by_samples       ? "samples"
						: !own->matched        ? NULL
						: lineup->by_durations ? "durations"
								       : "time"),
		       field_if(own->matched && !lineup->by_durations,
				field_uint("times_last", own->times_last)),
		       ns_field("lateness_ns", seat_lateness(seat)),
		       ns_field("waiting_ns", seat_per_round(seat, own->waiting_ns)),
		       field_if(is_judged, field_bool("late", seat->is_late)),
		       field_bool("never_arrived", seat->never_arrived),
		       field_text("cause", seat->has_cause ? verdict_kind_name(seat->cause) : NULL),
		       name_field(timeline, "cause_in", seat->has_cause ? seat->cause_in : 0)));
	free(key);
}

static int by_number(const void *left, const void *right)
{
	const struct seat *a = *(struct seat *const *)left, *b = *(struct seat *const *)right;

	return COMPARE(b->is_numbered, a->is_numbered) ?: COMPARE(a->number, b->number) ?:
		       COMPARE(a->pid, b->pid) ?: COMPARE(a->place, b->place);
}

void lineup_publish(const struct lineup *lineup)
{
	VEC(const struct seat *) order = { 0 };

	if (!lineup)
		return;
	vec_for_each(seat, &lineup->seats)
		if (seat->is_numbered || lineup->seats.count > 1)
			vec_push(&order, seat);
	vec_sort(&order, by_number);
	vec_for_each(seat, &order)
		publish(lineup, *seat);
	vec_free(&order);
}
