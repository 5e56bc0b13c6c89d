/* Puts GPU work on its tracks with what is known of its launch, and adds it up for each step. */
#include <sys/param.h>

#include "base/units.h"
#include "timeline/internal.h"
#include "timeline/vocabulary.h"

/* Between two kernels that were both queued. */
#define LONGEST_GAP (100 * NS_PER_US)

/* Some of one step's work on one GPU. */
struct step_work {
	uint64_t gpu, start, end, ns, unfinished;
};

struct joining {
	struct timeline *timeline;
	uint32_t pid;
	name_id key_scope, key_step_num, key_step_guessed, key_before_launch;
	uint64_t step; /* that `sum` is of, or 0 */
	struct step_work sum;
};

static void add_step_work(struct step_work *sum, const struct step_work *more)
{
	sum->start = MIN(sum->start, more->start);
	sum->end = MAX(sum->end, more->end);
	sum->ns += MIN(more->ns, UINT64_MAX - sum->ns);
	sum->unfinished |= more->unfinished;
}

static void put_sum(struct joining *joining)
{
	if (joining->step)
		sorter_put(&joining->timeline->gpu.sorter,
			   (struct queue){ QUEUE_STEP_WORK, joining->pid }, joining->step,
			   &joining->sum, sizeof(joining->sum), NULL);
}

static void count_for_step(struct joining *joining, name_id gpu, const struct event *work)
{
	struct step_work more = { gpu, work->start, work->start + work->duration, work->duration,
				  work->unfinished };

	if (joining->step == work->link->step && joining->sum.gpu == gpu) {
		add_step_work(&joining->sum, &more);
		return;
	}
	put_sum(joining);
	joining->step = work->link->step;
	joining->sum = more;
}

static void link_piece(struct joining *joining, struct whole_event *whole, struct launch *launch)
{
	struct timeline *timeline = joining->timeline;
	struct gpu_linking *linking = &timeline->gpu;
	struct event *work = &whole->event;
	uint32_t path = (uint32_t)launch->path,
		 scope = path ? gpu_path_at(timeline, path)->scope : 0;

	whole->link = (struct gpu_link){ .launch = launch->id,
					 .piece = launch->first_piece++,
					 .launched = launch->start,
					 .step = launch->step,
					 .thread = (track_id)launch->thread,
					 .path = path };
	work->link = &whole->link;
	event_set_arg(whole, (struct arg){ linking->key_correlation, ARG_UINT,
					   .u = launch->call_correlation });
	if (scope)
		event_set_arg(
			whole,
			arg_of_text(joining->key_scope,
				    timeline_text(timeline, gpu_path_at(timeline, scope)->name)));
	if (launch->step)
		event_set_arg(whole, (struct arg){ joining->key_step_num, ARG_INT,
						   .u = launch->step_number });
	if (launch->step_guessed)
		event_set_arg(whole,
			      (struct arg){ joining->key_step_guessed, ARG_BOOL, .u = true });
	/* It stays where it was measured: moving it would hide that its neighbours are off too. */
	if (work->start < launch->start) {
		event_set_arg(whole, (struct arg){ joining->key_before_launch, ARG_UINT,
						   .u = launch->start - work->start });
		linking->early_work++;
		linking->earliest_ns = MAX(linking->earliest_ns, launch->start - work->start);
	}
}

static void join_work(struct joining *joining)
{
	struct timeline *timeline = joining->timeline;
	struct sorter *sorter = &timeline->gpu.sorter;
	struct sorter_reader work, launches;
	struct launch launch;
	uint64_t track;

	sorter_open(&launches, sorter, (struct queue){ QUEUE_LAUNCHES, joining->pid }, &launch,
		    sizeof(launch));
	sorter_open(&work, sorter, (struct queue){ QUEUE_WORK, joining->pid }, &track,
		    sizeof(track));
	for (; work.valid; sorter_next(&work)) {
		while (launches.valid && launches.key < work.key)
			sorter_next(&launches);
		if (launches.valid && launches.key == work.key) {
			link_piece(joining, &work.whole, &launch);
			count_for_step(joining, timeline_track_at(timeline, (track_id)track)->name,
				       &work.whole.event);
		}
		store_add(&timeline->store, (track_id)track, &work.whole.event);
	}
	put_sum(joining);
	sorter_close(&work);
	sorter_close(&launches);
}

/* The reader is at the step's first work, and moves past its last. */
static void finish_step(struct joining *joining, struct gpu_step *step, struct sorter_reader *work,
			uint64_t *previous_end)
{
	struct sorter *sorter = &joining->timeline->gpu.sorter;
	const struct step_work *part = work->record;
	struct step_work sum = { .start = UINT64_MAX };
	struct table gpus = TABLE_OF(name_id, bool);
	size_t position = 0;

	for (; work->valid && work->key == step->id; sorter_next(work)) {
		add_step_work(&sum, part);
		table_put(&gpus, &(name_id){ (name_id)part->gpu });
	}
	/* If the recording ended in such a gap, the rest of the step's work is missing. */
	step->unfinished |= sum.unfinished || sum.end + LONGEST_GAP > joining->timeline->info.end;
	step->work_ns = sum.ns;
	step->gpu_start = MIN(MAX(step->start, *previous_end), MAX(step->start, sum.start));
	step->gpu_end = *previous_end = MAX(step->end, sum.end);
	sorter_put(sorter, (struct queue){ QUEUE_PROCESS_STEPS, joining->pid }, step->start, step,
		   sizeof(*step), NULL);
	for (name_id gpu; table_next(&gpus, &position, &gpu);)
		sorter_put(sorter, (struct queue){ QUEUE_GPU_STEPS, gpu }, step->gpu_start, step,
			   sizeof(*step), NULL);
	table_free(&gpus);
}

static void join_steps(struct joining *joining)
{
	struct gpu_linking *linking = &joining->timeline->gpu;
	struct table previous_ends = TABLE_OF(uint64_t, uint64_t); /* by track */
	struct sorter_reader steps, work;
	struct host_step host;
	struct step_work part;

	sorter_open(&work, &linking->sorter, (struct queue){ QUEUE_STEP_WORK, joining->pid }, &part,
		    sizeof(part));
	sorter_open(&steps, &linking->sorter, (struct queue){ QUEUE_STEPS, joining->pid }, &host,
		    sizeof(host));
	for (; steps.valid; sorter_next(&steps)) {
		struct gpu_step step = { ++linking->steps, host.name, (int64_t)host.number,
					 host.unfinished,  steps.key, host.end };

		if (work.valid && work.key == step.id)
			finish_step(joining, &step, &work, table_put(&previous_ends, &host.track));
	}
	sorter_close(&steps);
	sorter_close(&work);
	table_free(&previous_ends);
}

void gpu_link_work(struct timeline *timeline, uint32_t pid)
{
	struct joining joining = {
		.timeline = timeline,
		.pid = pid,
		.key_scope = timeline_intern(timeline, KEY_SCOPE),
		.key_step_num = timeline_intern(timeline, KEY_STEP_NUM),
		.key_step_guessed = timeline_intern(timeline, KEY_STEP_GUESSED),
		.key_before_launch = timeline_intern(timeline, KEY_BEFORE_LAUNCH_NS),
	};

	join_work(&joining);
	join_steps(&joining);
}
