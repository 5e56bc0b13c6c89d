/* The Python source. It finds interpreters, and lets its programs at those that pass the check. */
#include "sources/python/python.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/table.h"
#include "record/readings.h"
#include "sources/python/check.h"
#include "sources/python/decoder.h"
#include "sources/python/frames.h"
#include "sources/python/gil.h"
#include "sources/python/reader.h"
#include "sources/samples/worker.h"
#include "sources/sched/sched.h"
#include "target/process.h"
#include "timeline/vocabulary.h"

#define MAX_PROCESSES 8192
/* A tick apart, which outlasts whatever a loader or an interpreter was in the middle of. */
#define CHECKS_TO_FAIL 10

/* A process that has an interpreter. */
struct candidate {
	bool seen;                      /* with its interpreter loaded, and not only expected */
	bool settled;                   /* it was accepted or refused */
	unsigned failures;              /* in a row */
	const struct mapped_file *file; /* the interpreter's */
	const char *problem;            /* at the last failure */
};

struct python {
	struct recorder *recorder;
	const struct record_options *options;
	VEC(struct python_interpreter *) interpreters; /* by file id; NULL for other files */
	struct table candidates;                       /* by pid */
	bool loaded, any_accepted, any_refused, any_missed, is_kept;
	int processes_fd;
	struct python_frames *frames;
	struct python_gil_bpf *gil; /* NULL unless it is at work */
	struct code_catalog *catalog;
	struct table states; /* for the thread that reads sleepers alone */
	pthread_mutex_t lock;
	struct table accepted; /* under the lock: a struct python_process for each pid */
};

static int prepare(struct recorder *recorder, const struct record_options *options, void **self,
		   struct error *error)
{
	struct python *python = *self = xcalloc(1, sizeof(*python));

	*python = (struct python){ recorder,
				   options,
				   .candidates = TABLE_OF(pid_t, struct candidate),
				   .processes_fd = -1,
				   .catalog = code_catalog_new(),
				   .states = PYTHON_STATES,
				   .lock = PTHREAD_MUTEX_INITIALIZER,
				   .accepted = TABLE_OF(pid_t, struct python_process) };
	return 0;
}

static void *inspect(void *self, const struct mapped_file *file)
{
	struct python *python = self;
	struct python_interpreter found;

	if (!python_interpreter_find(file, &found))
		return NULL;
	while (python->interpreters.count <= file->id)
		vec_push(&python->interpreters, NULL);
	return python->interpreters.items[file->id] =
		       memcpy(xcalloc(1, sizeof(found)), &found, sizeof(found));
}

/* Each half works without the other. */
static void load_programs(struct python *python)
{
	struct recorder *recorder = python->recorder;
	struct error error;

	python->loaded = true;
	python->processes_fd = bpf_map_create(BPF_MAP_TYPE_HASH, "ebprof_python", sizeof(pid_t),
					      sizeof(struct python_process), MAX_PROCESSES, NULL);
	if (!stack_worker_of(recorder))
		recorder_note(recorder, SOURCE_ID_PYTHON, "Python frames need the source samples");
	else if (python_frames_new(recorder, python->processes_fd, python->catalog, &python->frames,
				   &error))
		recorder_partial(recorder, SOURCE_ID_PYTHON, "no Python frames: %s", error.text);
	if (!sched_loaded(recorder)) {
		recorder_note(recorder, SOURCE_ID_PYTHON,
			      "waits for the GIL need the source sched");
	} else if (gil_load(recorder, python->processes_fd, &python->gil, &error)) {
		recorder_partial(recorder, SOURCE_ID_PYTHON, "no waits for the GIL: %s",
				 error.text);
		gil_free(python->gil);
		python->gil = NULL;
	}
}

static void refuse(struct python *python, const struct mapped_file *file, const char *why)
{
	python->any_refused = true;
	recorder_limited(python->recorder, SOURCE_ID_PYTHON, "%s is Python %s, and %s", file->path,
			 python->interpreters.items[file->id]->version, why);
}

static void refuse_layout(struct python *python, const struct candidate *candidate)
{
	char *why = xasprintf("its %s are not laid out as in that release", candidate->problem);

	refuse(python, candidate->file, why);
	free(why);
}

static const char *why_unknown(const struct python_interpreter *interpreter)
{
	if (!python_release_find(interpreter->major, interpreter->minor))
		return "only 3.10 to 3.14 can be read";
	if (interpreter->free_threaded)
		return "free-threaded builds cannot be read";
	return interpreter->debug ? "debug builds cannot be read" : NULL;
}

static void accept_process(struct python *python, pid_t pid, const struct python_process *process,
			   const char *version)
{
	char key[16];

	if (bpf_map_update_elem(python->processes_fd, &pid, process, BPF_ANY) != 0) {
		recorder_partial(python->recorder, SOURCE_ID_PYTHON,
				 "some processes are left out: %s; record fewer at once",
				 strerror(errno));
		return;
	}
	pthread_mutex_lock(&python->lock);
	*(struct python_process *)table_put(&python->accepted, &pid) = *process;
	pthread_mutex_unlock(&python->lock);
	python->any_accepted = true;
	snprintf(key, sizeof(key), "%d", pid);
	recorder_row(python->recorder, SOURCE_ID_PYTHON, TABLE_PYTHON, key,
		     FIELDS(field_uint("pid", pid), field_text("version", version),
			    field_bool("gil_measured", python->gil != NULL)));
}

/* True once the process is settled. */
static bool try_process(struct python *python, const struct target_process *target,
			const struct mapping *mapping, struct candidate *candidate)
{
	const struct python_interpreter *interpreter =
		python->interpreters.items[mapping->file->id];
	const char *unknown = why_unknown(interpreter);
	struct python_process process;
	enum check_result result = CHECK_TOO_EARLY;

	recorder_wake(python->recorder, SOURCE_ID_PYTHON);
	if (unknown) {
		refuse(python, mapping->file, unknown);
		return true;
	}
	if (!python->loaded)
		load_programs(python);
	candidate->file = mapping->file;
	candidate->seen |= mapping->loaded;
	if (mapping->loaded)
		result = python_check(target->pid, interpreter, mapping, target->mappings.items,
				      &process, &candidate->problem);
	candidate->failures = result == CHECK_FAILED ? candidate->failures + 1 : 0;
	if (candidate->failures >= (python->options->dry_run ? 1 : CHECKS_TO_FAIL)) {
		refuse_layout(python, candidate);
		return true;
	}
	recorder_describe(python->recorder, "pid %d: Python %s is read, and not changed",
			  target->pid, interpreter->version);
	if (result == CHECK_PASSED)
		accept_process(python, target->pid, &process, interpreter->version);
	return result == CHECK_PASSED;
}

/* Of two interpreters, the first one's symbols stand in for the other's. */
static void consider(struct python *python, const struct target_process *target)
{
	struct candidate *candidate = table_get(&python->candidates, &target->pid);

	if (candidate && candidate->settled)
		return;
	vec_for_each(mapping, &target->mappings) {
		uint32_t id = mapping->file->id;

		if (id >= python->interpreters.count || !python->interpreters.items[id])
			continue;
		candidate = table_put(&python->candidates, &target->pid);
		candidate->settled = try_process(python, target, mapping, candidate);
		return;
	}
}

static int attach(void *self, struct target_process *process, const struct mapped_file *file,
		  void *plan, struct error *error)
{
	consider(self, process);
	return 0;
}

/* Nothing announces that an interpreter has started, or that an exec has loaded it again. */
static void tick(void *self)
{
	struct python *python = self;

	for (size_t i = 0;
	     python->interpreters.count && i < recorder_process_count(python->recorder); i++)
		consider(python, recorder_process_at(python->recorder, i));
}

/* There will be no more checks. One failure may be that of a check that raced with an exec. */
static void give_up(struct python *python, const struct candidate *candidate)
{
	if (candidate->settled)
		return;
	if (candidate->failures > 1)
		refuse_layout(python, candidate);
	else
		python->any_missed |= candidate->seen;
}

static void forget(void *self, pid_t pid)
{
	struct python *python = self;
	const struct candidate *candidate = table_get(&python->candidates, &pid);

	if (!candidate)
		return;
	give_up(python, candidate);
	table_remove(&python->candidates, &pid);
	bpf_map_delete_elem(python->processes_fd, &pid);
	pthread_mutex_lock(&python->lock);
	table_remove(&python->accepted, &pid);
	pthread_mutex_unlock(&python->lock);
}

static void save(void *self, uint64_t now)
{
	struct python *python = self;

	if (python->gil)
		gil_save(python->recorder, python->gil, now);
}

static void stop(void *self, uint64_t end)
{
	struct python *python = self;
	const struct candidate *candidate;

	save(python, end);
	for (size_t at = 0; (candidate = table_next(&python->candidates, &at, NULL));)
		give_up(python, candidate);
	if (python->any_missed)
		recorder_note(python->recorder, SOURCE_ID_PYTHON,
			      "an interpreter did not run for long enough to be checked and read");
	if (python->any_refused && !python->any_accepted)
		recorder_unavailable(python->recorder, SOURCE_ID_PYTHON,
				     "the stacks have native frames only");
	else if (python->loaded && !python->frames && !python->gil &&
		 !python->options->python_calls)
		recorder_unavailable(python->recorder, SOURCE_ID_PYTHON,
				     "add samples or sched to --sources");
}

static void destroy(void *self)
{
	struct python *python = self;

	if (python->is_kept)
		return;
	python_frames_free(python->frames);
	gil_free(python->gil);
	code_catalog_free(python->catalog);
	if (python->processes_fd >= 0)
		close(python->processes_fd);
	vec_for_each(interpreter, &python->interpreters)
		free(*interpreter);
	vec_free(&python->interpreters);
	table_free(&python->candidates);
	table_free(&python->accepted);
	table_free(&python->states);
	free(python);
}

static bool find_accepted(struct python *python, pid_t pid, struct python_process *process)
{
	if (!python)
		return false;
	pthread_mutex_lock(&python->lock);

	const struct python_process *found = table_get(&python->accepted, &pid);

	if (found)
		*process = *found;
	pthread_mutex_unlock(&python->lock);
	return found != NULL;
}

size_t python_read_sleeper(void *python, pid_t pid, pid_t tid, uint64_t thread_pointer, void *out,
			   size_t room)
{
	struct python *self = python;
	struct python_stack *stack = out;
	struct python_process process;

	if (room < sizeof(*stack) || !find_accepted(python, pid, &process))
		return 0;
	python_read_frames(&process, (struct python_thread){ pid, tid, thread_pointer },
			   self->catalog, &self->states, stack);
	stack->header = (struct record_header){ STACK_SCRIPT_SOURCE, .tid = tid };
	return stack->count ? PYTHON_STACK_SIZE(stack->count) : 0;
}

bool python_is_gil(void *python, pid_t pid, uint64_t futex)
{
	struct python_process process;

	return find_accepted(python, pid, &process) && futex - process.gil < PYTHON_GIL_SIZE;
}

void python_keep(void *python)
{
	if (python)
		((struct python *)python)->is_kept = true;
}

const struct source python_source = {
	.name = "python",
	.id = SOURCE_ID_PYTHON,
	.decoder = &python_decoder,
	.reports_late_starts = true,
	.dormant = true,
	.prepare = prepare,
	.inspect = inspect,
	.attach = attach,
	.forget = forget,
	.tick = tick,
	.poll = save,
	.stop = stop,
	.destroy = destroy,
};
