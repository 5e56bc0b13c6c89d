/* Has the agent record the operators of each target that has loaded PyTorch. */
#include <string.h>
#include <sys/param.h>

#include "agent/pytorch/settings.h"
#include "base/clock.h"
#include "importers/spans/decoder.h"
#include "record/agents.h"
#include "record/readings.h"
#include "sources/pytorch/workers.h"
#include "target/process.h"
#include "target/start_up.h"

#define FASTEST_LOOK (5 * NS_PER_MS)
#define SLOWEST_LOOK (100 * NS_PER_MS)
/* Most children are about to run another program, and one of vfork's is in its parent's memory. */
#define TIME_TO_EXEC (200 * NS_PER_MS)

struct candidate {
	struct target_process *process;
	bool was_there; /* before the window */
	bool entered;
	uint64_t since, next_look;
};

struct pytorch {
	struct recorder *recorder;
	bool input_shapes, looking, started;
	VEC(struct candidate) candidates;
};

static bool needed(const struct record_options *options)
{
	return options->input_shapes;
}

static int prepare(struct recorder *recorder, const struct record_options *options, void **result,
		   struct error *error)
{
	struct pytorch *self = *result = xcalloc(1, sizeof(*self));

	*self = (struct pytorch){ recorder, options->input_shapes };
	vec_for_each(pid, &options->pids)
		workers_offer(recorder, *pid);
	return 0;
}

static void *inspect(void *self, const struct mapped_file *file)
{
	return strncmp(file->name, TORCH_LIBRARY, strlen(TORCH_LIBRARY)) ? NULL : (void *)file;
}

static bool has_torch(const struct target_process *process)
{
	vec_for_each(mapping, &process->mappings)
		if (mapping->loaded && inspect(NULL, mapping->file))
			return true;
	return false;
}

/* False unless it has the agent's callback from its parent. */
static bool read_child(const struct target_process *process, pid_t inner_pid,
		       struct torch_child *child)
{
	vec_for_each(mapping, &process->mappings) {
		const struct mapped_file *file = mapping->file;
		uint64_t address = strstr(file->name, "ebprof-agent")
					   ? elf_file_find_export(file->elf, TORCH_CHILD_EXPORT)
					   : 0;

		if (address &&
		    !process_read_memory(process->pid, mapping->load_bias + address, child,
					 sizeof(*child)) &&
		    child->pid == inner_pid)
			return true;
	}
	return false;
}

/* A forked child keeps its first operators for the agent, and is left alone if it runs none. */
static bool is_ready(const struct candidate *candidate, uint64_t now)
{
	const struct target_process *process = candidate->process;
	struct task_status status;
	struct torch_child child;

	if (!has_torch(process) || task_read_status(process->pid, &status) ||
	    process_is_starting_up(process->pid, &process->mappings))
		return false;
	if (candidate->was_there || !status.forked_only)
		return true;
	if (read_child(process, status.inner_tid, &child))
		return child.has_run;
	return now - candidate->since >= TIME_TO_EXEC;
}

static void look_at(struct pytorch *self, struct candidate *candidate, uint64_t now)
{
	struct torch_settings settings = { self->input_shapes, !candidate->was_there };

	if (candidate->entered || now < candidate->next_look)
		return;
	candidate->next_look = now + MIN((now - candidate->since) / 16, SLOWEST_LOOK);
	candidate->entered = is_ready(candidate, now);
	if (candidate->entered)
		recorder_use_agent(self->recorder, SOURCE_ID_PYTORCH, candidate->process->pid,
				   &settings, sizeof(settings));
}

static void look_again(void *context, uint64_t now)
{
	struct pytorch *self = context;

	vec_for_each(candidate, &self->candidates)
		look_at(self, candidate, now);
}

static struct candidate *find_candidate(struct pytorch *self, pid_t pid)
{
	vec_for_each(candidate, &self->candidates)
		if (candidate->process->pid == pid)
			return candidate;
	return NULL;
}

static int attach(void *context, struct target_process *process, const struct mapped_file *file,
		  void *plan, struct error *error)
{
	struct pytorch *self = context;
	uint64_t now = clock_now();

	if (!self->looking) {
		self->looking = true;
		recorder_wake(self->recorder, SOURCE_ID_PYTORCH);
		recorder_every(self->recorder, FASTEST_LOOK, look_again, self);
	}
	if (!find_candidate(self, process->pid))
		vec_push(&self->candidates,
			 (struct candidate){ process, !self->started, .since = now });
	look_at(self, find_candidate(self, process->pid), now);
	return 0;
}

/* A file is not attached again after an exec, so the process stays a candidate. */
static void forget(void *context, pid_t pid)
{
	struct pytorch *self = context;
	struct candidate *candidate = find_candidate(self, pid);

	if (!candidate)
		return;
	for (size_t i = 0; i < recorder_process_count(self->recorder); i++) {
		if (recorder_process_at(self->recorder, i) == candidate->process) {
			*candidate = (struct candidate){ candidate->process, .since = clock_now() };
			return;
		}
	}
	*candidate = self->candidates.items[--self->candidates.count];
}

static void start(void *context, uint64_t now)
{
	((struct pytorch *)context)->started = true;
}

static void destroy(void *context)
{
	struct pytorch *self = context;

	if (self)
		vec_free(&self->candidates);
	free(self);
}

const struct source pytorch_source = {
	.name = "pytorch",
	.id = SOURCE_ID_PYTORCH,
	.decoder = &spans_decoder,
	.reports_late_starts = true,
	.dormant = true,
	.needs_no_bpf = true,
	.needed = needed,
	.prepare = prepare,
	.inspect = inspect,
	.attach = attach,
	.forget = forget,
	.start = start,
	.destroy = destroy,
};
