/* The words for a late rank, and for collectives on the host. */
#include <math.h>
#include <sys/param.h>

#include "analysis/ranks/judge.h"
#include "analysis/verdict/host_case.h"
#include "timeline/gpu/devices.h"
#include "timeline/ranks.h"

#define NAMED_RANKS 4

struct telling {
	const struct ranks_case *c;
	const struct lineup *lineup;
	const struct summary *summary;
	const struct verdict *verdict;
	struct finding *finding;
	struct phrase opening; /* "71% of each step" */
};

static bool has_several_hosts(const struct lineup *lineup)
{
	struct timeline *timeline = lineup->summary->timeline;

	vec_for_each(seat, &lineup->seats)
		if (process_host(timeline, seat->pid) !=
		    process_host(timeline, lineup->seats.items[0].pid))
			return true;
	return false;
}

/* A merge renumbers a pid that two hosts have. */
static uint32_t own_pid(const struct lineup *lineup, const struct seat *seat)
{
	uint32_t pid = seat->pid;

	process_label_number(lineup->summary->timeline, seat->pid, LABEL_OWN_PID, &pid);
	return pid;
}

static struct phrase phrase_seat(const struct lineup *lineup, const struct seat *seat)
{
	struct timeline *timeline = lineup->summary->timeline;
	name_id host =
		process_label(timeline, seat->pid, LABEL_NODE) ?: process_host(timeline, seat->pid);
	struct phrase name = seat->is_numbered ? phrase_of("rank %u", seat->number)
					       : phrase_of("process %u", own_pid(lineup, seat));

	if (seat->gpu && (seat->shares_process || !seat->is_numbered)) {
		char *title = gpu_title(timeline, seat->gpu);

		name = phrase_of("%.100s of %s", title, name.text);
		free(title);
	}
	return host && has_several_hosts(lineup)
		       ? phrase_of("%s on %.64s", name.text, timeline_text(timeline, host))
		       : name;
}

static size_t count_late(const struct lineup *lineup, bool only_absent)
{
	size_t count = 0;

	vec_for_each(seat, &lineup->seats)
		count += only_absent ? seat->never_arrived : seat->is_late;
	return count;
}

static struct phrase place_of(const struct telling *t, const struct diagnosis *cause)
{
	name_id place = cause->scope.value ?: cause->function.value;

	return place ? phrase_of(" in %s", phrase_name(t->summary, place).text)
		     : phrase_of("%s", "");
}

/* What follows "it spends longer". */
static struct phrase doing(const struct telling *t, const struct diagnosis *cause)
{
	struct phrase subject = phrase_name(t->summary, cause->subject.value);
	struct phrase place = place_of(t, cause);

	if (cause->kind == VERDICT_UNKNOWN)
		return phrase_of("%s", *place.text ? place.text + 1 : "outside its collectives");
	if (cause->kind == VERDICT_INPUT_PIPELINE)
		return phrase_of("on its input%s", place.text);
	if (cause->kind == VERDICT_GPU_THROTTLED)
		return phrase_of("waiting for a GPU with lowered clocks");
	if (cause->kind == VERDICT_GPU_LAUNCH)
		return phrase_of("launching work for its GPU%s", place.text);
	if (cause->activity == ACTIVITY_PREEMPTED && cause->subject.value)
		return phrase_of("preempted by %s", subject.text);
	return phrase_of("%s%s%s%s%s", activity_words(cause->activity),
			 cause->subject.value ? " (" : "", cause->subject.value ? subject.text : "",
			 cause->subject.value ? ")" : "", place.text);
}

static void tell_excess(const struct telling *t, const char *what, struct excess excess)
{
	if (excess.value)
		finding_evidence(
			t->finding, "Of that, the %s %s has %s of its time, and %s of theirs.",
			what, phrase_name(t->summary, excess.value).text,
			phrase_percent(excess.own).text, phrase_percent(excess.others).text);
}

static void tell_cause(const struct telling *t, const struct diagnosis *cause)
{
	finding_evidence(t->finding,
			 "Outside the collectives its time goes to %s %s, against %s on the other "
			 "ranks.",
			 verdict_kind_name(cause->kind), phrase_percent(cause->whole.own).text,
			 phrase_percent(cause->whole.others).text);
	tell_excess(t, "scope", cause->scope);
	tell_excess(t, "function", cause->function);
}

static void advise(const struct telling *t, const struct seat *late, const struct diagnosis *cause)
{
	static const char *const remedies[VERDICT_KINDS] = {
		[VERDICT_CPU_COMPUTE] = "no more work than the others, and as fast a CPU",
		[VERDICT_GPU_COMPUTE] = "no more work than the others, and as fast a GPU",
		[VERDICT_CPU_CONTENTION] = "CPUs of its own",
		[VERDICT_CPU_THROTTLED] = "a higher CPU limit",
		[VERDICT_DISK_IO] = "faster storage, or take its reads and writes out of the step",
		[VERDICT_PAGE_FAULTS] = "enough memory, and let it reuse its buffers",
		[VERDICT_INPUT_PIPELINE] = "its input sooner, by more workers or prefetching",
		[VERDICT_GPU_THROTTLED] =
			"a GPU that keeps its clocks: check its cooling and power",
		[VERDICT_PCIE_LINK] = "a sound PCIe link",
	};
	struct phrase name = phrase_seat(t->lineup, late);

	if (cause && remedies[cause->kind])
		finding_recommend(t->finding, "Give %s %s. A faster network would not help.",
				  name.text, remedies[cause->kind]);
	else
		finding_recommend(t->finding,
				  "Find what keeps %s%s. Nothing that is done to the other ranks "
				  "or to the collectives would help.",
				  name.text, cause ? place_of(t, cause).text : "");
	finding_recommend(t->finding,
			  "For a verdict on that rank alone, record it with 'ebprof --pid %u%s'.",
			  own_pid(t->lineup, late), late->gpu ? " --gpu" : "");
}

static void tell_lateness(const struct telling *t, const struct seat *late)
{
	const struct attendance *own = &late->attendance;
	struct formatted lateness = phrase_ns(seat_lateness(late));
	const char *round = late->steps ? "step" : "collective";

	if (late->by_samples) {
		finding_evidence(
			t->finding,
			"It waits for other ranks %s of its time, and the early ranks %s. "
			"Waits for messages have no spans, so this rests on stack samples.",
			phrase_percent(late->slack.whole).text,
			phrase_percent(late->slack.whole +
				       (double)own->lateness_ns / late->slack.window_ns)
				.text);
		return;
	}
	if (t->lineup->by_durations) {
		finding_evidence(
			t->finding,
			"It spends %s less in collectives than the early ranks do, for each "
			"%s. The ranks share no clock or were not recorded together, so "
			"only such means are compared.",
			lateness.text, round);
		return;
	}
	finding_evidence(t->finding,
			 "It was the last to arrive in %s of its %s collectives, and %s behind the "
			 "early ranks for each %s.",
			 format_count(own->times_last).text, format_count(own->matched).text,
			 lateness.text, round);
	if (own->stood_in)
		finding_evidence(
			t->finding,
			"In %s more, the last had itself been waiting, and passes the blame on.",
			format_count(own->stood_in).text);
	if (!(t->lineup->clock_error_ns <
	      (double)own->lateness_ns / (double)MAX(own->times_last, 1)))
		finding_evidence(t->finding, "The hosts' clocks may be further apart than that, so "
					     "this rests on its collectives being the shortest.");
}

static void list_other_late(const struct telling *t, const struct seat *late)
{
	size_t count = count_late(t->lineup, late->never_arrived) - 1, listed = 0;
	struct phrase list = { "" };

	vec_for_each(seat, &t->lineup->seats)
		if (seat != late && (late->never_arrived ? seat->never_arrived : seat->is_late) &&
		    listed < NAMED_RANKS)
			phrase_list(&list, listed++, count, phrase_seat(t->lineup, seat).text);
	if (count > listed)
		list = phrase_of("%s and %zu more", list.text, count - listed);
	if (count)
		finding_evidence(t->finding, "The same goes for %s.", list.text);
}

/* The first of those that have long been in a collective as the recording ends, or NULL. */
static const struct seat *find_stuck(const struct lineup *lineup, size_t *count)
{
	const struct seat *first = NULL;

	*count = 0;
	vec_for_each(seat, &lineup->seats) {
		if (!seat->open.start || seat->open.end - seat->open.start < lineup->patience_ns)
			continue;
		first = (*count)++ && first->open.start <= seat->open.start ? first : seat;
	}
	return first;
}

static void tell_absence(const struct telling *t, const struct seat *late)
{
	size_t stuck;
	const struct seat *waiter = find_stuck(t->lineup, &stuck);

	if (waiter)
		finding_evidence(
			t->finding,
			"When the recording ended, %zu of the %zu ranks had been in %s for up "
			"to %s%s, and it had not begun its part.",
			stuck, t->lineup->seats.count,
			phrase_name(t->summary, (name_id)waiter->open.name).text,
			format_duration(waiter->open.end - waiter->open.start).text,
			t->lineup->present ? "" : " or more");
	finding_recommend(
		t->finding,
		"See where %s is: 'ebprof report --json' has its threads' last stacks. It "
		"may hang, have ended, or have skipped a collective.",
		phrase_seat(t->lineup, late).text);
}

static void tell_missing(const struct telling *t)
{
	const struct lineup *lineup = t->lineup;

	if (lineup->world_size > lineup->seats.count)
		finding_evidence(
			t->finding,
			"Only %zu of the job's %u ranks %s recorded. A wait for another counts "
			"as collective.",
			lineup->seats.count, lineup->world_size,
			lineup->seats.count == 1 ? "was" : "were");
}

static void explain_late(const struct telling *t, const struct seat *late)
{
	size_t others = count_late(t->lineup, late->never_arrived) - 1;
	struct phrase who = phrase_seat(t->lineup, late);
	struct diagnosis cause;
	bool has_cause = causes_find(&t->c->causes, late, &cause);

	if (others)
		who = phrase_of("%s and %zu more", who.text, others);
	finding_headline(t->finding, "%s is spent waiting for %s%s", t->opening.text, who.text,
			 late->never_arrived ? ", which never arrived" : " to arrive");
	if (has_cause)
		finding_extend_headline(t->finding, "; %s %s %s", others ? "the first" : "it",
					late->never_arrived ? "is" : "spends longer",
					doing(t, &cause).text);
	(late->never_arrived ? tell_absence : tell_lateness)(t, late);
	if (has_cause)
		tell_cause(t, &cause);
	list_other_late(t, late);
	if (t->c->own_ns)
		finding_evidence(
			t->finding,
			"Whatever the others do while they wait is not the cause. The late "
			"rank's own time meanwhile is in the share too.");
	tell_missing(t);
	if (!late->never_arrived)
		advise(t, late, has_cause ? &cause : NULL);
}

static void advise_evenness(const struct telling *t)
{
	finding_recommend(t->finding, "Even out each step's work over the ranks, as by batching "
				      "sequences of like length, and give each CPUs of its own.");
}

static void explain_straggler(const struct telling *t)
{
	const struct seat *late = lineup_latest(t->lineup);
	uint64_t waiting = 0;

	vec_for_each(seat, &t->lineup->seats)
		waiting |= seat->gpu ? seat->attendance.waiting_ns : 0;
	if (late) {
		explain_late(t, late);
	} else if (waiting) {
		finding_headline(t->finding,
				 "%s is spent in collectives, waiting for one rank or another to "
				 "arrive",
				 t->opening.text);
		finding_evidence(t->finding, "No rank is late much more than the others.");
		advise_evenness(t);
	}
}

static struct phrase main_call(const struct telling *t)
{
	struct tally_query query = { VERDICT_COLLECTIVE, BY_SUBJECT, .only_named = true };
	name_id most = tally_largest(&t->verdict->account, query).blame.subject;

	return most ? phrase_of(", the most in %s", phrase_name(t->summary, most).text)
		    : phrase_of("%s", "");
}

static void explain_messages(const struct telling *t)
{
	finding_headline(t->finding, "%s is spent waiting for MPI's messages%s", t->opening.text,
			 main_call(t).text);
	finding_evidence(t->finding, "This rests on stack samples, which do not tell a wait for "
				     "another rank from the transfer itself.");
	tell_missing(t);
	finding_recommend(t->finding, "Send fewer and larger messages, or compute while they are "
				      "on their way.");
}

static bool tell_late_leaver(const struct telling *t)
{
	vec_for_each(seat, &t->lineup->seats) {
		if (!seat->is_excused || !seat_leaves_late(seat))
			continue;
		finding_evidence(
			t->finding,
			"The late arrivals of %s come from its leaving the collective "
			"before late. Its data may cross a slow link, its own or another's.",
			phrase_seat(t->lineup, seat).text);
		return true;
	}
	return false;
}

static void explain_collectives(const struct telling *t)
{
	const struct ranks_case *c = t->c;
	double waiting = (double)c->unblamed_ns / (double)c->collective_ns;
	bool is_told = t->finding->headline != NULL;
	bool is_from_leaving = tell_late_leaver(t);

	finding_headline(t->finding, "%s is spent in collectives%s%s", t->opening.text,
			 main_call(t).text,
			 waiting > 0.5 ? ", waiting for one rank or another" : "");
	if (t->lineup->meetings)
		finding_evidence(t->finding, "Of that, %s is before the last rank arrives%s.",
				 phrase_percent(waiting).text,
				 c->latest || is_from_leaving
					 ? ""
					 : ", and no rank is late much more than the others");
	else if (!is_told)
		finding_evidence(t->finding, "No other rank's part in them was recorded, so this "
					     "includes any wait for a late one.");
	tell_missing(t);
	if (waiting > 0.5 && !is_from_leaving)
		advise_evenness(t);
	if (is_told)
		return;
	if (!t->lineup->meetings || t->lineup->world_size > t->lineup->seats.count)
		finding_recommend(t->finding,
				  "Record all ranks at one time and merge the captures, "
				  "to see whether one is late.");
	finding_recommend(t->finding,
			  "Use fewer and larger collectives, send less, or overlap them "
			  "with compute.");
}

void ranks_explain(void *self, const struct verdict *verdict, struct finding *finding)
{
	const struct ranks_case *c = self;
	struct telling t = {
		c,
		c->lineup,
		c->lineup->summary,
		verdict,
		finding,
		phrase_of("%s of %s", phrase_percent(finding->share).text, verdict->basis)
	};

	if (finding->kind == VERDICT_STRAGGLER)
		explain_straggler(&t);
	else if (finding->kind == VERDICT_COLLECTIVE && c->spinning_ns > c->collective_ns / 2)
		explain_messages(&t);
	else if (finding->kind == VERDICT_COLLECTIVE && c->collective_ns)
		explain_collectives(&t);
}

void ranks_name_late(const struct summary *summary, struct finding *primary)
{
	const struct lineup *lineup = summary->lineup;

	if (!lineup)
		return;

	size_t stuck;
	const struct seat *late = lineup_latest(lineup), *waiter = find_stuck(lineup, &stuck);

	if (late && primary->kind != VERDICT_STRAGGLER)
		finding_extend_headline(primary, "; %s %s", phrase_seat(lineup, late).text,
					late->never_arrived ? "never arrived at a collective"
					: late->by_samples  ? "keeps the others waiting"
							    : "is late for its collectives");
	if (waiter && !(late && late->never_arrived))
		finding_extend_headline(
			primary, "; %s still in %s after %s, so the job may be hung",
			stuck > 1 ? phrase_of("%zu ranks were", stuck).text
				  : phrase_of("%s was", phrase_seat(lineup, waiter).text).text,
			phrase_name(summary, (name_id)waiter->open.name).text,
			format_duration(waiter->open.end - waiter->open.start).text);
}
