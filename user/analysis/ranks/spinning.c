/*
 * MPI's sends, receives and waits have no spans, so a rank that spins in them seems to compute and
 * to be late. Its samples say how much of its time goes there, though not exactly when. Ranks that
 * keep one pace differ only in how long they wait, and the one that waits least sets the pace.
 */
#include <math.h>
#include <sys/param.h>

#include "analysis/path/thread_state.h"
#include "analysis/ranks/lineup.h"
#include "timeline/collectives.h"
#include "timeline/vocabulary.h"

/* Standard errors. It is many, since each of thousands of ranks has its chance. */
#define BEYOND_CHANCE 4

struct count {
	uint64_t from, to;
	uint64_t samples, spinning; /* on a CPU */
	uint64_t sampled_ns, running_ns, runnable_ns, asleep_ns;
};

/* How much the ranks wait. */
struct norm {
	double early, least;
	struct slack median;
};

static bool has_message_frames(struct timeline *timeline)
{
	for (frame_id id = 1; id < stack_frame_count(timeline); id++)
		if (frame_is_message(
			    timeline_text(timeline, stack_frame_at(timeline, id)->function)))
			return true;
	return false;
}

struct waiting_call waiting_call_in(struct timeline *timeline, stack_id id)
{
	struct waiting_call outermost = { 0 };

	for (; id != STACK_EMPTY; id = stack_at(timeline, id).caller) {
		const struct stack_frame *frame =
			stack_frame_at(timeline, stack_at(timeline, id).frame);
		const char *function = timeline_text(timeline, frame->function);

		if (frame_is_collective(function, timeline_text(timeline, frame->file)))
			outermost = (struct waiting_call){ .collective = frame->function };
		else if (frame_is_message(function))
			outermost = (struct waiting_call){ .message = frame->function };
	}
	return outermost;
}

static void add_sample(struct count *count, bool on_cpu, bool in_message, uint64_t weight)
{
	if (on_cpu) {
		count->samples++;
		count->spinning += in_message;
		add_saturating(&count->sampled_ns, weight);
	} else if (in_message) {
		add_saturating(&count->asleep_ns, weight);
	}
}

/* A sample stands for the time since the last one outside a collective. */
static void read_samples(struct lineup *lineup, const struct seat *seat,
			 struct timeline_cursor *cursor, struct count *count)
{
	struct timeline *timeline = lineup->summary->timeline;
	name_id on_cpu = timeline_intern(timeline, SAMPLE_ON_CPU);
	name_id key_stack = timeline_intern(timeline, KEY_STACK);
	name_id key_weight = timeline_intern(timeline, KEY_WEIGHT_NS);
	uint64_t last = seat->recorded_from, stack, weight;

	for (const struct event *sample; (sample = timeline_cursor_next(cursor));) {
		if (!event_number(sample, key_weight, &weight) ||
		    !event_number(sample, key_stack, &stack) || stack >= stack_count(timeline))
			continue;

		struct waiting_call call = waiting_call_in(timeline, (stack_id)stack);

		if (sample->start >= count->from && sample->start < count->to)
			add_sample(count, sample->name == on_cpu, call.message, weight);
		if (sample->name != on_cpu)
			continue;
		if (call.message)
			lineup_put(lineup, seat, SPINNING,
				   &(struct visit){ last, sample->start, .name = call.message,
						    .tid = seat->caller ?: seat->pid });
		if (!call.collective)
			last = sample->start;
	}
}

static void read_states(struct timeline *timeline, struct timeline_cursor *cursor,
			struct count *count)
{
	struct state_names names = state_names_of(timeline);

	for (const struct event *span; (span = timeline_cursor_next(cursor));) {
		uint64_t start = MAX(span->start, count->from);
		uint64_t end = MIN(span->start + span->duration, count->to);

		if (span->name == names.running && start < end)
			add_saturating(&count->running_ns, end - start);
		else if (span->name == names.runnable && start < end)
			add_saturating(&count->runnable_ns, end - start);
	}
}

static struct count window_of(const struct seat *seat, bool is_hung)
{
	return (struct count){ MAX(seat->counted_from, seat->recorded_from),
			       seat->steps < FEW_STEPS || is_hung
				       ? seat->recorded_to
				       : MAX(seat->last_step, seat->attendance.to) };
}

/* A rank that yields as it spins may have few samples, and be runnable instead. */
static struct slack slack_of(const struct seat *seat, const struct count *count)
{
	uint64_t running_ns = count->running_ns ?: count->sampled_ns;

	if (count->from >= count->to || !running_ns)
		return (struct slack){ 0 };

	double length = (double)(count->to - count->from), samples = (double)count->samples;
	double runnable = (double)count->runnable_ns / length;
	double awake = fmin((double)running_ns / length + runnable, 1);
	double spinning = (double)count->spinning / fmax(samples, 1);
	double in_messages = awake * spinning + (double)count->asleep_ns / length;
	double whole = fmin(in_messages + (double)seat->attendance.waiting_ns / length, 1);
	/* Few samples that all agree prove little. */
	double odds = ((double)count->spinning + 1) / (samples + 2);

	return (struct slack){ in_messages, whole, whole + runnable * (1 - spinning),
			       awake * awake * odds * (1 - odds) / (samples + 1), length };
}

static int measure(struct lineup *lineup, bool is_hung, struct error *error)
{
	struct timeline *timeline = lineup->summary->timeline;
	struct count *counts = xcalloc(lineup->seats.count, sizeof(*counts));
	int failure = 0;

	vec_for_each(seat, &lineup->seats)
		counts[seat->place] = window_of(seat, is_hung);
	for (track_id id = 0; !failure && id < timeline_track_count(timeline); id++) {
		const struct track *track = timeline_track_at(timeline, id);
		const struct seat *seat = lineup_find(lineup, track->pid);

		if (!seat || track->tid != (seat->caller ?: seat->pid) ||
		    (track->kind != TRACK_SAMPLES && track->kind != TRACK_THREAD_STATE))
			continue;

		struct timeline_cursor *cursor = timeline_cursor_open_flat(timeline, id);

		if (track->kind == TRACK_SAMPLES)
			read_samples(lineup, seat, cursor, &counts[seat->place]);
		else
			read_states(timeline, cursor, &counts[seat->place]);
		failure = timeline_cursor_close(cursor, error);
	}
	vec_for_each(seat, &lineup->seats)
		seat->slack = slack_of(seat, &counts[seat->place]);
	free(counts);
	return failure;
}

static int most_first(const void *left, const void *right)
{
	return COMPARE(((const struct slack *)right)->whole, ((const struct slack *)left)->whole);
}

static struct norm norm_of(const struct lineup *lineup)
{
	VEC(struct slack) sorted = { 0 };
	struct norm norm = { .least = 1 };

	vec_for_each(seat, &lineup->seats) {
		if (!seat->slack.window_ns)
			continue;
		vec_push(&sorted, seat->slack);
		norm.least = fmin(norm.least, seat->slack.at_most);
	}
	vec_sort(&sorted, most_first);
	if (sorted.count) {
		norm.early = sorted.items[(sorted.count - 1) / 4].whole;
		norm.median = sorted.items[(sorted.count - 1) / 2];
	}
	vec_free(&sorted);
	return norm;
}

static void decide(struct seat *seat, bool is_late, double lateness)
{
	seat->is_late = is_late;
	seat->by_samples = true;
	seat->attendance.lateness_ns = (uint64_t)(fmax(lateness, 0) * seat->slack.window_ns);
}

/*
 * A rank is cleared on a likelihood, and named only on proof. It is named against the median rank,
 * since workers are not late for a master that does nothing but wait for them.
 */
static void reconsider(struct seat *seat, const struct norm *norm, bool may_name)
{
	const struct slack *own = &seat->slack, *median = &norm->median;
	double behind = norm->early - own->whole, lack = median->whole - own->at_most;
	double arrival = (double)seat->attendance.lateness_ns / own->window_ns;

	if (seat->is_late && own->in_messages >= arrival / 4 &&
	    behind < fmax(arrival / 2, STEADINESS * (norm->early - norm->least)))
		decide(seat, false, behind);
	if (may_name && !seat->is_late &&
	    median->in_messages - own->in_messages >= TELLING_LATENESS &&
	    lack >= fmax(TELLING_LATENESS, STEADINESS * (median->whole - norm->least)) &&
	    lack > BEYOND_CHANCE * sqrt(own->variance + median->variance))
		decide(seat, true, behind);
}

int spinning_weigh(struct lineup *lineup, bool may_name, struct error *error)
{
	bool is_hung = false;

	vec_for_each(seat, &lineup->seats) {
		/* A host that waits for kernels may spin in anything, and holds nothing back. */
		if (seat->gpu)
			return 0;
		is_hung |= seat->never_arrived;
	}
	if (!has_message_frames(lineup->summary->timeline))
		return 0;

	int failure = measure(lineup, is_hung, error);
	struct norm norm = norm_of(lineup);

	vec_for_each(seat, &lineup->seats)
		if (seat->slack.window_ns && !seat->never_arrived)
			reconsider(seat, &norm, may_name && !is_hung);
	return failure;
}
