/* --python-calls: has the agent hook each target's CPython. */
#include "agent/python/releases.h"
#include "agent/python_calls/settings.h"
#include "base/table.h"
#include "base/units.h"
#include "importers/spans/decoder.h"
#include "record/agents.h"
#include "record/readings.h"
#include "sources/python/interpreter.h"
#include "sources/python_calls/start_up.h"

/* Short, since a new program's calls are missed until the agent is in. */
#define LOOK_INTERVAL (5 * NS_PER_MS)
/* A child may be about to exec, and a new program may be seen before its exec is reported. */
#define AGE_TO_HOOK (10 * NS_PER_MS)

struct python_calls {
	struct recorder *recorder;
	struct python_calls_settings settings;
	struct table interpreters; /* by the id of their file */
	struct table unsettled;    /* by pid: when its Python was first seen, or 0 */
	struct offer offer;
	char *variable;
	bool dry_run, found, asked;
};

static bool requested(const struct record_options *options)
{
	return options->python_calls;
}

static int validate(const struct record_options *options, struct error *error)
{
	if (options->read_only)
		return error_usage(error, "--python-calls needs the agent, which --read-only and "
					  "--all rule out; leave out one of them");
	return 0;
}

static void hook_process(struct python_calls *calls, pid_t pid,
			 const struct python_interpreter *python)
{
	calls->found = true;
	/* The agent would refuse it too, but only after it had been loaded. */
	if (python->major != 3 || python->minor < PYTHON_OLDEST_MINOR ||
	    python->minor > PYTHON_NEWEST_MINOR || python->free_threaded) {
		recorder_partial(calls->recorder, SOURCE_ID_PYTHON_CALLS,
				 "process %d runs Python %s%s, and calls are recorded only in "
				 "CPython 3.10 to 3.14 with a GIL",
				 pid, python->minor ? python->version : "before 3.10",
				 python->free_threaded ? ", free-threaded" : "");
		return;
	}
	calls->asked = true;
	recorder_describe(calls->recorder,
			  "pid %d: %s, which slows each call; a thread takes the GIL every 100 ms",
			  pid,
			  python->minor < 12 ? "a profile hook on each Python thread"
					     : "a tool in Python's sys.monitoring");
	recorder_use_agent(calls->recorder, SOURCE_ID_PYTHON_CALLS, pid, &calls->settings,
			   sizeof(calls->settings));
}

/* A command's files are only expected until it runs. */
static const struct python_interpreter *python_of(struct python_calls *calls,
						  const struct target_process *process)
{
	vec_for_each(mapping, &process->mappings) {
		const struct python_interpreter *python =
			table_get(&calls->interpreters, &mapping->file->id);

		if (python && (mapping->loaded || calls->dry_run))
			return python;
	}
	return NULL;
}

static void look_again(void *self, uint64_t now)
{
	struct python_calls *calls = self;

	for (size_t i = 0; calls->unsettled.count && i < recorder_process_count(calls->recorder);
	     i++) {
		const struct target_process *process = recorder_process_at(calls->recorder, i);
		uint64_t *seen = table_get(&calls->unsettled, &process->pid);
		const struct python_interpreter *python = seen ? python_of(calls, process) : NULL;

		if (!python)
			continue;
		*seen = *seen ?: now;
		if (now - *seen >= AGE_TO_HOOK) {
			table_remove(&calls->unsettled, &process->pid);
			hook_process(calls, process->pid, python);
		}
	}
}

static int prepare(struct recorder *recorder, const struct record_options *options, void **self,
		   struct error *error)
{
	struct python_calls *calls = *self = xcalloc(1, sizeof(*calls));

	*calls = (struct python_calls){
		recorder, .interpreters = TABLE_OF(uint32_t, struct python_interpreter),
		.unsettled = TABLE_OF(pid_t, uint64_t), .dry_run = options->dry_run
	};
	recorder_every(recorder, LOOK_INTERVAL, look_again, calls);
	if (!options->command)
		return 0;
	recorder_describe(recorder, "the command gets a file of ebprof's in its PYTHONPATH: each "
				    "Python waits for the agent as it starts, for at most 2 s");
	calls->variable = options->dry_run ? NULL : start_up_offer(&calls->offer);
	return 0;
}

static const char *variable(void *self)
{
	return ((struct python_calls *)self)->variable;
}

static void *inspect(void *self, const struct mapped_file *file)
{
	struct python_calls *calls = self;
	struct python_interpreter found;

	if (!python_interpreter_find(file, &found))
		return NULL;
	*(struct python_interpreter *)table_put(&calls->interpreters, &file->id) = found;
	return calls;
}

static int attach(void *self, struct target_process *process, const struct mapped_file *file,
		  void *plan, struct error *error)
{
	struct python_calls *calls = self;
	const struct python_interpreter *python = python_of(calls, process);

	if (python && !calls->settings.window_is_open)
		hook_process(calls, process->pid, python);
	else
		table_put(&calls->unsettled, &process->pid);
	return 0;
}

/* A file is not attached again after an exec. */
static void forget(void *self, pid_t pid)
{
	struct python_calls *calls = self;

	if (process_is_alive(pid))
		*(uint64_t *)table_put(&calls->unsettled, &pid) = 0;
	else
		table_remove(&calls->unsettled, &pid);
}

static void start(void *self, uint64_t now)
{
	((struct python_calls *)self)->settings.window_is_open = true;
}

static void finish(void *self, uint64_t end)
{
	offer_withdraw(&((struct python_calls *)self)->offer);
}

static void stop(void *self, uint64_t end)
{
	struct python_calls *calls = self;

	if (!calls->asked)
		recorder_unavailable(calls->recorder, SOURCE_ID_PYTHON_CALLS,
				     calls->found ? ""
						  : "--python-calls found no CPython in a target");
}

static void destroy(void *self)
{
	struct python_calls *calls = self;

	table_free(&calls->interpreters);
	table_free(&calls->unsettled);
	offer_free(&calls->offer);
	free(calls->variable);
	free(calls);
}

const struct source python_calls_source = {
	.name = "python",
	.id = SOURCE_ID_PYTHON_CALLS,
	.decoder = &spans_decoder_with_earlier,
	.needs_no_bpf = true,
	.requested = requested,
	.validate = validate,
	.prepare = prepare,
	.variable = variable,
	.inspect = inspect,
	.attach = attach,
	.forget = forget,
	.start = start,
	.finish = finish,
	.stop = stop,
	.destroy = destroy,
};
