#include "analysis/verdict/gpu/gpu.h"

#include <math.h>
#include <sys/param.h>

#include "analysis/path/leaders.h"
#include "analysis/verdict/gpu/inquiry.h"
#include "timeline/gpu/links.h"
#include "timeline/vocabulary.h"

static bool has_gpu_events(const struct summary *summary)
{
	const struct timeline *timeline = summary->timeline;

	vec_for_each(category, &summary->totals.categories.ops)
		if (gpu_category_is_call(timeline_text(timeline, category->name)))
			return true;
	for (track_id id = 0; id < timeline_track_count(timeline); id++)
		if (timeline_track_at(timeline, id)->kind == TRACK_DEVICE &&
		    timeline_track_events(timeline, id))
			return true;
	return false;
}

static void note_leaders(struct inquiry *inquiry)
{
	struct account account = { 0 };

	leaders_choose(inquiry->summary, &account);
	vec_for_each(leader, &account.leaders)
		((struct caller *)table_put(&inquiry->callers, leader))->is_leader = true;
	account_free(&account);
}

static void *create(struct summary *summary)
{
	if (!has_gpu_events(summary))
		return NULL;

	struct inquiry *inquiry = xcalloc(1, sizeof(*inquiry));
	struct process **process;

	*inquiry = (struct inquiry){
		summary,
		summary->timeline,
		.processes = TABLE_OF(uint32_t, struct process *),
		.callers = TABLE_OF(struct thread_id, struct caller),
		.transfer_category = timeline_intern(summary->timeline, CAT_TRANSFER),
		.collective_category = timeline_intern(summary->timeline, CAT_COLLECTIVE),
	};
	sorter_init(&inquiry->sorter, summary->timeline);
	note_leaders(inquiry);
	gpu_gather(inquiry);
	gpu_match_collectives(inquiry);
	vec_for_each(worker, &inquiry->workers)
		gpu_cover(inquiry, *worker);
	for (size_t position = 0; (process = table_next(&inquiry->processes, &position, NULL));) {
		gpu_find_awaited(inquiry, *process);
		gpu_guess_awaited(inquiry, *process);
	}
	gpu_examine_devices(inquiry);
	inquiry->failure = inquiry->failure ?: sorter_check(&inquiry->sorter, &inquiry->error);
	return inquiry;
}

static void count(void *self, const struct stretch *stretch)
{
	struct inquiry *inquiry = self;
	const struct ruling *ruling = &inquiry->ruling;
	enum verdict_kind kind = stretch->blame.kind;
	uint64_t ns = stretch->end - stretch->start;
	const struct open_call *call = &ruling->slow_call;
	struct open_call *longest = &inquiry->longest_call[kind];

	if (!stretch->is_counted)
		return;
	inquiry->idle_is_measured |= ruling->knows_work;
	/* Work that was waited for ran, whether or not it was traced. */
	if (ruling->knows_work && !ruling->is_busy && kind != VERDICT_GPU_COMPUTE &&
	    kind != VERDICT_GPU_THROTTLED)
		shares_add(&inquiry->idle, kind, ns);
	if (ruling->is_busy && !ruling->device)
		add_saturating(&inquiry->hidden_ns[kind], ns);
	if (ruling->is_guess)
		add_saturating(&inquiry->guessed_ns[kind], ns);
	if (ruling->is_presumed)
		add_saturating(&inquiry->presumed_ns[kind], ns);
	if (ruling->is_unawaited)
		add_saturating(&inquiry->unawaited_ns[kind], ns);
	if (call->name && kind == VERDICT_GPU_LAUNCH)
		add_saturating(&inquiry->slow_launch_ns, ns);
	if (ruling->is_busy)
		add_saturating(&inquiry->busy_ns, ns);
	if (call->name && call->end - call->start > longest->end - longest->start)
		*longest = *call;
	if (ruling->device)
		shares_add(&ruling->device->path, kind, ns);
	if (ruling->device && kind == VERDICT_GPU_THROTTLED)
		ruling->device->throttled_mhz_ns += (double)ruling->device->mhz * (double)ns;
}

static void fill_figures(const struct inquiry *inquiry, struct verdict *verdict)
{
	double ns[WORK_CLASSES] = { 0 }, communication = 0, hidden = 0;
	double all = (double)inquiry->summary->duration_ns * (double)inquiry->workers.count;
	bool is_traced = false;

	vec_for_each(each, &inquiry->workers) {
		const struct worker *worker = *each;

		for (enum work_class class = 0; class < WORK_CLASSES; class ++)
			ns[class] += (double)worker->ns[class];
		communication += (double)worker->communication_ns;
		hidden += (double)worker->hidden_ns;
		/* A TPU's copies are not in its trace, and its collectives look like compute. */
		is_traced |= worker->process->is_traced && !gpu_is_tpu(worker->device);
	}
	/* What a program does not declare may have run all the same. */
	if (all > 0 && (is_traced || ns[HOST_COPY] > 0))
		verdict->memory_transfer_pct = 100 * ns[HOST_COPY] / all;
	if (all > 0 && (is_traced || ns[COLLECTIVE] > 0))
		verdict->collective_comm_pct = 100 * ns[COLLECTIVE] / all;
	if (communication > 0 && (is_traced || inquiry->kernels)) {
		verdict->compute_to_comm_ratio = ns[COMPUTE] / communication;
		verdict->overlap_pct = 100 * hidden / communication;
	}
}

static void close_readers(struct inquiry *inquiry)
{
	struct process **process;

	for (size_t position = 0; (process = table_next(&inquiry->processes, &position, NULL));) {
		feed_close(&(*process)->awaited);
		feed_close(&(*process)->guesses);
		feed_close(&(*process)->side_guesses);
		feed_close(&(*process)->runs);
		feed_close(&(*process)->slow_calls);
	}
	vec_for_each(worker, &inquiry->workers) {
		feed_close(&(*worker)->cover);
		feed_close(&(*worker)->bursts);
	}
	vec_for_each(device, &inquiry->devices)
		if ((*device)->readings.sorter) {
			sorter_close(&(*device)->readings);
			(*device)->readings.sorter = NULL;
		}
}

static int finish(void *self, struct verdict *verdict, struct error *error)
{
	struct inquiry *inquiry = self;

	close_readers(inquiry);
	if (inquiry->failure) {
		*error = inquiry->error;
		return inquiry->failure;
	}
	fill_figures(inquiry, verdict);
	verdict->gpu_idle = inquiry->idle;
	verdict->gpu_idle_measured = inquiry->idle_is_measured;
	return sorter_check(&inquiry->sorter, error);
}

static void destroy(void *self)
{
	struct inquiry *inquiry = self;
	struct process **process;

	close_readers(inquiry);
	for (size_t position = 0; (process = table_next(&inquiry->processes, &position, NULL));) {
		vec_free(&(*process)->workers);
		free(*process);
	}
	vec_for_each(worker, &inquiry->workers)
		free(*worker);
	vec_for_each(device, &inquiry->devices)
		free(*device);
	table_free(&inquiry->processes);
	table_free(&inquiry->callers);
	vec_free(&inquiry->workers);
	vec_free(&inquiry->devices);
	vec_free(&inquiry->roles);
	sorter_free(&inquiry->sorter);
	free(inquiry);
}

const struct judge gpu_judge = { .create = create,
				 .settle = gpu_settle,
				 .finish = finish,
				 .explain = gpu_explain,
				 .destroy = destroy,
				 .count = count };
