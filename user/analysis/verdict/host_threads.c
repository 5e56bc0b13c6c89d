/* The words for waits that another thread or process ends, or that nothing does. */
#include <math.h>

#include "analysis/path/leaders.h"
#include "analysis/path/stack_traits.h"
#include "analysis/verdict/host_case.h"
#include "timeline/vocabulary.h"

#define VERY_BUSY 0.5
#define NOTABLE_GIL_WAIT 0.05

struct function_count {
	struct stack_traits *traits;
	struct table ns_by_function;
	name_id busiest;
	uint64_t busiest_ns, total_ns;
};

static void count_sample(void *context, const struct weighed_stack *sample)
{
	struct function_count *count = context;
	name_id function = count->traits[sample->stack].function;

	if (!sample->on_cpu || !function)
		return;

	uint64_t *ns = table_put(&count->ns_by_function, &function);

	add_saturating(ns, sample->weight_ns);
	add_saturating(&count->total_ns, sample->weight_ns);
	if (*ns > count->busiest_ns) {
		count->busiest = function;
		count->busiest_ns = *ns;
	}
}

/* For a thread that is beside the path, so that no culprit has its functions. */
static void name_busiest_function(const struct host_case *c, struct thread_id thread)
{
	struct timeline *timeline = c->summary->timeline;
	struct function_count count = { stack_traits_of_all(timeline),
					TABLE_OF(name_id, uint64_t) };
	struct thread_stacks ends = { 0 };
	struct error error;
	int failure = 0;

	for (track_id id = 0; !failure && id < timeline_track_count(timeline); id++) {
		const struct track *track = timeline_track_at(timeline, id);

		if (track->kind == TRACK_SAMPLES && track->pid == thread.pid &&
		    track->tid == thread.tid)
			failure = thread_stacks_read(timeline, id, &ends, count_sample, &count,
						     &error);
	}
	if (!failure && count.busiest)
		finding_evidence(
			c->finding, "%s spends %s of all its CPU time in %s.",
			phrase_thread(c->summary, thread).text,
			phrase_percent((double)count.busiest_ns / (double)count.total_ns).text,
			phrase_name(c->summary, count.busiest).text);
	table_free(&count.ns_by_function);
	free(count.traits);
}

static const char *advice_for_holder(enum activity activity)
{
	switch (activity) {
	case ACTIVITY_RUNNING:
	case ACTIVITY_FAULTING:
		return "Do less work under the lock, or split it so that threads rarely need the "
		       "same one.";
	case ACTIVITY_PREEMPTED:
	case ACTIVITY_CROWDED:
	case ACTIVITY_QUEUED:
	case ACTIVITY_THROTTLED:
		return "The holder itself lacks a CPU. Run fewer threads, or give the job more "
		       "CPUs.";
	case ACTIVITY_FILE:
	case ACTIVITY_PAGE_IN:
	case ACTIVITY_SOCKET:
		return "Move the holder's I/O out of the lock: copy the data under it, and release "
		       "it before reading or writing.";
	case ACTIVITY_UNMEASURED:
		return "The holder was not recorded. If it is another process, add it with --pid, "
		       "or record the job with --cgroup.";
	default:
		return "Have the holder release the lock before it sleeps or waits.";
	}
}

void explain_lock_wait(const struct host_case *c)
{
	struct culprit holder = case_largest_named(c, BY_OTHER, 0);
	struct culprit doing = case_largest(c, BY_OTHER_ACTIVITY, 0);
	enum activity activity = doing.blame.other_activity;
	bool is_deadlock = c->summary->deadlocks.count &&
			   (activity == ACTIVITY_LOCK || activity == ACTIVITY_WAITING || !activity);
	struct phrase who = case_is_mostly(c, holder)
				    ? phrase_thread(c->summary, holder.blame.other)
				    : phrase_of("its holder");

	if (activity && !is_deadlock && case_is_mostly(c, doing))
		case_headline(c, "waiting for a lock%s, while %s is %s", case_in_place(c, 0).text,
			      who.text, activity_words(activity));
	else
		case_headline(c, "waiting for a lock%s", case_in_place(c, 0).text);
	case_list(c, "thread", BY_THREAD, 0);
	case_list_places(c, 0);
	case_list(c, "holder", BY_OTHER, 0);
	case_list(c, "what the holder was doing", BY_OTHER_ACTIVITY, 0);
	if (activity == ACTIVITY_RUNNING && holder.ns)
		name_busiest_function(c, holder.blame.other);
	case_list(c, "holder that was not recorded", BY_SUBJECT, ONLY(ACTIVITY_LOCK));
	if (!is_deadlock)
		finding_recommend(c->finding, "%s", advice_for_holder(activity));
}

void explain_gil(const struct host_case *c)
{
	const struct profile *on_cpu = &c->summary->samples.on_cpu;
	struct culprit holder = case_largest_named(c, BY_OTHER, 0);
	struct phrase hot = phrase_of("the busy Python code");
	size_t waiters = 0;
	uint64_t waited_ns = 0;

	if (case_is_mostly(c, holder))
		case_headline(c, "waiting for Python's GIL, mostly while %s holds it",
			      phrase_thread(c->summary, holder.blame.other).text);
	else
		case_headline(c, "waiting for Python's GIL");
	vec_for_each(thread, &c->summary->threads) {
		add_saturating(&waited_ns, thread->gil_wait_ns);
		waiters += (double)thread->gil_wait_ns >
			   NOTABLE_GIL_WAIT * (double)c->summary->duration_ns;
	}
	if (waited_ns)
		finding_evidence(c->finding,
				 "The job's threads waited %s for the GIL in all, %zu of them for "
				 "over %s of the recording.",
				 format_duration(waited_ns).text, waiters,
				 phrase_percent(NOTABLE_GIL_WAIT).text);
	case_list(c, "holder", BY_OTHER, 0);
	case_list(c, "what the holder was doing", BY_OTHER_ACTIVITY, 0);
	if (on_cpu->python.count && on_cpu->total_ns) {
		const struct function_totals *busiest = on_cpu->python.items;

		hot = phrase_name(c->summary, busiest->name);
		finding_evidence(
			c->finding, "The busiest Python function is %s, with %s of the CPU time.",
			hot.text,
			phrase_percent((double)busiest->self_ns / (double)on_cpu->total_ns).text);
	}
	finding_recommend(
		c->finding,
		"Run %s in processes and not in threads (multiprocessing, "
		"ProcessPoolExecutor), or move it into native code that releases the GIL.",
		hot.text);
	if (case_is_mostly(c, holder) && !case_is_leader(c, holder.blame.other))
		finding_recommend(c->finding,
				  "If the work of %s can wait, have it do less at a time, or lower "
				  "sys.setswitchinterval so that it hands the GIL back sooner.",
				  phrase_thread(c->summary, holder.blame.other).text);
}

static void recommend_more_producers(const struct host_case *c, enum activity activity)
{
	const row_list *pythons = rows_of(c->summary->timeline, TABLE_PYTHON);
	double factor = 1 / fmax(1 - c->finding->share, 0.01);

	if (activity == ACTIVITY_CROWDED) {
		finding_recommend(c->finding, "The producers take CPUs from each other, so more of "
					      "them will not help. Give the job more CPUs, or "
					      "prepare the data ahead of time.");
		return;
	}
	finding_recommend(c->finding, "Input must come %s %.1f times as fast. Add workers%s%s.",
			  factor < 99 ? "about" : "over", factor,
			  pythons && pythons->count ? " (num_workers, num_parallel_calls)" : "",
			  activity == ACTIVITY_RUNNING
				  ? " if there are CPUs to spare"
				  : ", which costs little while they mostly wait");
}

static void explain_outside_producer(const struct host_case *c)
{
	struct culprit writer = case_largest_named(c, BY_SUBJECT, ONLY(ACTIVITY_OTHER_PROCESS));
	struct phrase name = writer.ns ? phrase_name(c->summary, writer.blame.subject)
				       : phrase_of("another process");

	case_headline(c, "waiting for input from %s, which was not recorded", name.text);
	case_list(c, "who ended the wait", BY_SUBJECT, ONLY(ACTIVITY_OTHER_PROCESS));
	finding_recommend(
		c->finding,
		"Record %s too, to see why it is slow: add it with --pid, or use --cgroup "
		"or 'ebprof -- COMMAND'.",
		name.text);
}

static bool has_worker_processes(const struct host_case *c)
{
	name_id fetch = case_largest_named(c, BY_SCOPE, ONLY(ACTIVITY_RUNNING)).blame.scope;

	return strstr(timeline_text(c->summary->timeline, fetch), "#_MultiProcessingDataLoader");
}

void explain_input_pipeline(const struct host_case *c)
{
	struct culprit producer = case_largest(c, BY_THREAD, 0);
	enum activity activity = case_largest(c, BY_ACTIVITY, 0).blame.activity;
	struct phrase place = case_in_place(c, ONLY(activity));
	bool is_leader = case_is_leader(c, producer.blame.thread);

	if (activity == ACTIVITY_OTHER_PROCESS) {
		explain_outside_producer(c);
		return;
	}
	if (is_leader && activity == ACTIVITY_RUNNING && has_worker_processes(c)) {
		case_headline(c, "taking batches over from the loader's workers");
		finding_recommend(c->finding, "Each tensor is handed over by itself, so return "
					      "fewer and larger ones from collate_fn.");
		place = (struct phrase){ "" };
	} else if (is_leader && activity == ACTIVITY_RUNNING) {
		case_headline(c, "making input on the thread that uses it, computing%s",
			      place.text);
		finding_recommend(
			c->finding,
			"Make input in the background (num_workers above 0, prefetch), so "
			"that it overlaps the rest of the step.");
	} else if (is_leader) {
		case_headline(c, "fetching the next batch%s", place.text);
		finding_recommend(c->finding,
				  "Make input in the background, with more workers if it has some "
				  "(num_workers, num_parallel_calls, prefetch).");
	} else {
		bool is_one = case_is_mostly(c, producer);

		case_headline(c, "waiting for input from %s%s, mostly %s%s",
			      phrase_thread(c->summary, producer.blame.thread).text,
			      is_one ? "" : " and others", activity_words(activity), place.text);
		recommend_more_producers(c, activity);
	}
	case_list(c, "producer", BY_THREAD, 0);
	case_list(c, "what the producer was doing", BY_ACTIVITY, 0);
	case_list_places(c, ONLY(activity));
	if (place.text[0] && activity == ACTIVITY_RUNNING)
		finding_recommend(c->finding,
				  "Speed up the work%s, or do it once and store the result.",
				  place.text);
}

/* A thread that works while the path sleeps may be what the sleeps are for. */
static const struct thread_times *find_busy_neighbour(const struct host_case *c)
{
	vec_for_each(thread, &c->summary->threads)
		if (!thread->is_bystander &&
		    (double)thread->running_ns + (double)thread->runnable_ns >
			    VERY_BUSY * (double)c->summary->duration_ns &&
		    !case_is_leader(c, (struct thread_id){ thread->pid, thread->tid }))
			return thread;
	return NULL;
}

static void point_at_neighbour(const struct host_case *c, const struct thread_times *busy)
{
	struct phrase name = phrase_thread(c->summary, (struct thread_id){ busy->pid, busy->tid });
	struct formatted share =
		phrase_percent(((double)busy->running_ns + (double)busy->runnable_ns) /
			       (double)c->summary->duration_ns);

	finding_extend_headline(c->finding, ", while %s is busy %s of the time", name.text,
				share.text);
	finding_evidence(c->finding, "%s ran for %s, and was not seen to end these waits.",
			 name.text, format_duration(busy->running_ns).text);
	name_busiest_function(c, (struct thread_id){ busy->pid, busy->tid });
	finding_recommend(c->finding,
			  "If the sleeps poll for the work of %s, that thread is the real limit: "
			  "speed it up, and wait on a condition or a queue instead.",
			  name.text);
}

static void recommend_for_idleness(const struct host_case *c, enum activity activity,
				   const char *subject, const char *place)
{
	if (activity == ACTIVITY_STOPPED)
		finding_recommend(c->finding, "Let it go on (kill -CONT, or leave the debugger), "
					      "and record again.");
	else if (activity == ACTIVITY_OTHER_PROCESS)
		finding_recommend(c->finding,
				  "If %s is part of the job, record it too: add it with --pid, or "
				  "use --cgroup or 'ebprof -- COMMAND'.",
				  subject);
	else if (c->summary->stall != STALL_NONE ||
		 (leaders_lack_whole_step(c->summary) && !leaders_have_steps(c->summary)))
		finding_recommend(c->finding, "If it should be working, its threads' last stacks "
					      "show what they wait for.");
	else if (activity == ACTIVITY_SLEEP)
		finding_recommend(c->finding,
				  "Record it while it has work to do. If it had, the sleeps or "
				  "timeouts%s set its pace: shorten them.",
				  place);
	else
		finding_recommend(c->finding, "Record it while it has work to do.");
}

void explain_idle(const struct host_case *c)
{
	enum activity activity = case_largest(c, BY_ACTIVITY, 0).blame.activity;
	struct culprit awaited = case_largest_named(c, BY_SUBJECT, ONLY(activity));
	struct phrase place = case_in_place(c, ONLY(activity));
	struct phrase subject = awaited.ns ? phrase_name(c->summary, awaited.blame.subject)
					   : phrase_of("another process");
	const struct thread_times *busy = find_busy_neighbour(c);

	if (activity == ACTIVITY_OTHER_PROCESS)
		case_headline(c, "waiting%s for %s, which was not recorded", place.text,
			      subject.text);
	else if (activity == ACTIVITY_WAITING && awaited.ns)
		case_headline(c, "waiting%s for %s", place.text,
			      timeline_text(c->summary->timeline, awaited.blame.subject));
	else if (activity == ACTIVITY_WAITING)
		case_headline(c, "waiting%s, with nothing to do", place.text);
	else
		case_headline(c, "%s%s", activity_words(activity), place.text);
	case_list(c, "thread", BY_THREAD, 0);
	case_list(c, "state", BY_ACTIVITY, 0);
	case_list_places(c, 0);
	if (busy && activity != ACTIVITY_STOPPED)
		point_at_neighbour(c, busy);
	recommend_for_idleness(c, activity, subject.text, place.text);
}
