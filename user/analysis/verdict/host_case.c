#include "analysis/verdict/host_case.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/param.h>

#include "timeline/counter_names.h"

#define LISTED 3
#define NOTABLE_PART 0.05
#define TELLING_PART 0.25
#define MOST 0.6
#define BUSY_SHARE 0.1

void case_headline(const struct host_case *c, const char *format, ...)
{
	struct phrase rest;
	va_list args;

	va_start(args, format);
	vsnprintf(rest.text, sizeof(rest.text), format, args);
	va_end(args);
	finding_headline(c->finding, "%s of %s is spent %s", phrase_percent(c->finding->share).text,
			 c->verdict->basis, rest.text);
}

struct culprit case_largest(const struct host_case *c, unsigned facets, unsigned activities)
{
	return tally_largest(&c->verdict->account,
			     (struct tally_query){ c->finding->kind, facets, activities });
}

struct culprit case_largest_named(const struct host_case *c, unsigned facet, unsigned activities)
{
	return tally_largest(&c->verdict->account,
			     (struct tally_query){ c->finding->kind, facet, activities, true });
}

static double part_of(const struct host_case *c, uint64_t ns)
{
	return (double)ns / (double)c->verdict->account.path.ns[c->finding->kind];
}

bool case_is_mostly(const struct host_case *c, struct culprit culprit)
{
	return part_of(c, culprit.ns) >= MOST;
}

struct formatted case_part(const struct host_case *c, uint64_t ns)
{
	return phrase_percent(part_of(c, ns));
}

struct formatted case_share(const struct host_case *c, uint64_t ns)
{
	return phrase_percent((double)ns / (double)c->verdict->account.path.total_ns);
}

/* A native stack of a sleep ends in the C library, whose function only repeats the kind. */
static bool is_sleeping_call(const struct summary *summary, name_id function)
{
	vec_for_each(known, &summary->samples.off_cpu.native) {
		const char *module = timeline_text(summary->timeline, known->place);

		if (known->name == function)
			return strstr(module, "libc.") || strstr(module, "libc-") ||
			       strstr(module, "libpthread") || strstr(module, "ld-musl");
	}
	return false;
}

static culprit_list named_culprits(const struct host_case *c, unsigned facet, unsigned activities)
{
	culprit_list all = tally(&c->verdict->account,
				 (struct tally_query){ c->finding->kind, facet, activities, true });
	bool is_on_cpu = c->finding->kind == VERDICT_CPU_COMPUTE ||
			 activities == ONLY(ACTIVITY_RUNNING) ||
			 activities == ONLY(ACTIVITY_FAULTING);
	size_t kept = 0;

	vec_for_each(culprit, &all) {
		if (kept == LISTED || part_of(c, culprit->ns) < NOTABLE_PART)
			break;
		if (facet != BY_FUNCTION || is_on_cpu ||
		    !is_sleeping_call(c->summary, culprit->blame.function))
			all.items[kept++] = *culprit;
	}
	all.count = kept;
	return all;
}

static struct phrase name_facet(const struct host_case *c, const struct blame *blame)
{
	if (blame->thread.tid || blame->other.tid)
		return phrase_thread(c->summary, blame->thread.tid ? blame->thread : blame->other);
	if (blame->activity || blame->other_activity)
		return phrase_of("%s", activity_words(blame->activity ?: blame->other_activity));
	return phrase_name(c->summary, blame->subject ?: blame->scope ?: blame->function);
}

void case_list(const struct host_case *c, const char *label, unsigned facet, unsigned activities)
{
	culprit_list named = named_culprits(c, facet, activities);
	struct phrase list = { "" };
	bool goes_without_saying = named.count == 1 && c->verdict->account.leaders.count == 1 &&
				   case_is_leader(c, named.items[0].blame.thread);

	vec_for_each(culprit, &named)
		list = phrase_of("%s%s%s %s", list.text, culprit == named.items ? "" : ", ",
				 name_facet(c, &culprit->blame).text,
				 case_part(c, culprit->ns).text);
	if (named.count && !goes_without_saying)
		finding_evidence(c->finding, "Of that time, by %s: %s.", label, list.text);
	vec_free(&named);
}

name_id case_place(const struct host_case *c, unsigned activities)
{
	static const unsigned facets[] = { BY_FUNCTION, BY_SCOPE };
	name_id place = 0;

	for (size_t i = 0; !place && i < ARRAY_SIZE(facets); i++) {
		culprit_list named = named_culprits(c, facets[i], activities);

		if (named.count && part_of(c, named.items[0].ns) >= TELLING_PART)
			place = named.items[0].blame.function ?: named.items[0].blame.scope;
		vec_free(&named);
	}
	return place;
}

struct phrase case_in_place(const struct host_case *c, unsigned activities)
{
	name_id place = case_place(c, activities);

	return place ? phrase_of(" in %s", phrase_name(c->summary, place).text)
		     : (struct phrase){ "" };
}

void case_list_places(const struct host_case *c, unsigned activities)
{
	case_list(c, "the nearest sample's function", BY_FUNCTION, activities);
	case_list(c, "scope", BY_SCOPE, activities);
}

bool case_is_leader(const struct host_case *c, struct thread_id thread)
{
	vec_for_each(leader, &c->verdict->account.leaders)
		if (leader->pid == thread.pid && leader->tid == thread.tid)
			return true;
	return false;
}

const char *activity_words(enum activity activity)
{
	static const char *const words[] = {
		[ACTIVITY_UNMEASURED] = "not measured",
		[ACTIVITY_RUNNING] = "computing",
		[ACTIVITY_FAULTING] = "handling page faults",
		[ACTIVITY_PREEMPTED] = "preempted from outside the job",
		[ACTIVITY_CROWDED] = "preempted by the job's own threads",
		[ACTIVITY_QUEUED] = "waiting for a CPU after a wake-up",
		[ACTIVITY_THROTTLED] = "held by a CPU limit",
		[ACTIVITY_LOCK] = "waiting for a lock",
		[ACTIVITY_GIL] = "waiting for the GIL",
		[ACTIVITY_FILE] = "waiting for storage",
		[ACTIVITY_PAGE_IN] = "waiting for a page",
		[ACTIVITY_SOCKET] = "waiting on a socket",
		[ACTIVITY_SLEEP] = "asleep on a timer",
		[ACTIVITY_OTHER_PROCESS] = "waiting for another process",
		[ACTIVITY_WAITING] = "waiting for something that was not seen to come",
		[ACTIVITY_STOPPED] = "stopped by a signal or a debugger",
		[ACTIVITY_GPU] = "waiting for a GPU",
	};

	return (activity < ARRAY_SIZE(words) ? words[activity] : NULL) ?: "waiting";
}

struct cpu_demand cpu_demand_of(const struct summary *summary)
{
	double duration = (double)MAX(summary->duration_ns, 1);
	struct cpu_demand demand = { 0 };

	vec_for_each(thread, &summary->threads) {
		if (thread->is_bystander)
			continue;

		double wanted =
			((double)thread->running_ns + (double)thread->runnable_ns) / duration;

		demand.used += (double)thread->running_ns / duration;
		demand.wanted += wanted;
		demand.busy_threads += wanted >= BUSY_SHARE;
	}
	for (track_id id = 0; id < timeline_track_count(summary->timeline); id++)
		demand.cpus += timeline_track_at(summary->timeline, id)->kind == TRACK_CPU;
	return demand;
}

double per_second(const struct summary *summary, const char *series)
{
	vec_for_each(counter, &summary->counters)
		if (counter->series &&
		    strcmp(timeline_text(summary->timeline, counter->name), series) == 0)
			return counter->total * NS_PER_S / (double)summary->duration_ns;
	return NAN;
}

const struct row *tightest_limit(const struct summary *summary)
{
	const row_list *limits = rows_of(summary->timeline, TABLE_LIMITS);
	const struct row *tightest = NULL;
	double most = 0;

	for (size_t i = 0; limits && i < limits->count; i++) {
		double ns = row_number(limits->items[i], "throttled_ns");

		if (ns > most) {
			most = ns;
			tightest = limits->items[i];
		}
	}
	return tightest;
}
