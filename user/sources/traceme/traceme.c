/*
 * The scopes that TensorFlow and JAX have built in. The agent opens each recorder's gate and drains
 * its queues. While the gate is someone else's, a probe listens instead, which costs more.
 */
#include "bpf/traceme.h"
#include "base/clock.h"
#include "base/units.h"
#include "record/agents.h"
#include "sources/traceme/decoder.h"
#include "sources/traceme/probes.h"
#include "target/process.h"

/* Most children run another program at once, and until then they may share their parent's gate. */
#define AGE_TO_ENTER_CHILD (200 * NS_PER_MS)

/* One recorder in one process. */
struct copy {
	struct target_process *process;
	const struct traceme_library *library;
	uint64_t load_bias, not_before;
	bool is_probed, has_agent;
};

struct traceme {
	struct recorder *recorder;
	const struct record_options *options;
	struct traceme_probes probes;
	VEC(struct traceme_library *) libraries;
	VEC(struct copy) copies;
	bool has_started, has_used_agent, has_copies;
};

static int prepare(struct recorder *recorder, const struct record_options *options, void **result,
		   struct error *error)
{
	struct traceme *self = *result = xcalloc(1, sizeof(*self));

	self->recorder = self->probes.recorder = recorder;
	self->options = options;
	return 0;
}

static void *inspect(void *context, const struct mapped_file *file)
{
	struct traceme *self = context;
	struct traceme_library *library = traceme_library_inspect(file);

	if (library)
		vec_push(&self->libraries, library);
	return library;
}

static void listen_to(struct traceme *self, struct copy *copy)
{
	copy->is_probed = true;
	traceme_listen(&self->probes, copy->process, copy->library);
}

static int read_variable(const struct copy *copy, enum traceme_symbol symbol, int otherwise)
{
	uint64_t address = copy->load_bias + copy->library->settings.symbols[symbol];
	pid_t pid = copy->process->pid;
	int value, failure = process_read_memory(pid, address, &value, sizeof(value));

	if (failure)
		failure = process_read_memory(process_live_thread(pid), address, &value,
					      sizeof(value));
	return failure ? otherwise : value;
}

static bool has_own_profiler(const struct traceme *self, const struct copy *copy)
{
	vec_for_each(other, &self->copies)
		if (other->process == copy->process &&
		    (other == copy || copy->library->settings.kind == TRACEME_IN_PLUGIN) &&
		    read_variable(other, TRACEME_SESSION, 0))
			return true;
	return false;
}

static void hand_to_agent(struct traceme *self, struct copy *copy)
{
	struct traceme_settings settings = copy->library->settings;
	pid_t pid = copy->process->pid;

	settings.load_bias = copy->load_bias;
	traceme_follow_threads(&self->probes, pid);
	copy->has_agent = self->has_used_agent = true;
	recorder_describe(self->recorder,
			  "pid %d: the trace level of %s is set to 2, and its queues are drained",
			  pid, settings.library);
	recorder_describe(self->recorder,
			  "pid %d: %s gets a hook to make way for its own profiler; it stays", pid,
			  settings.library);
	if (settings.kind == TRACEME_IN_TENSORFLOW)
		recorder_describe(self->recorder,
				  "pid %d: tf.profiler.experimental.Trace is switched on", pid);
	recorder_extend_agent(self->recorder, SOURCE_ID_TRACEME, pid, &settings, sizeof(settings));
	if (copy->is_probed)
		recorder_partial(self->recorder, SOURCE_ID_TRACEME,
				 "events just after the end of another profiler are missing");
	else if (copy->not_before)
		recorder_partial(self->recorder, SOURCE_ID_TRACEME,
				 "the first events of a forked child are missing");
	else if (self->has_started)
		recorder_note(self->recorder, SOURCE_ID_TRACEME,
			      "%s was recorded from shortly after it was loaded", settings.library);
}

static void tend_copy(struct traceme *self, struct copy *copy)
{
	if (copy->has_agent) {
		if (!copy->is_probed && has_own_profiler(self, copy))
			listen_to(self, copy);
	} else if (!has_own_profiler(self, copy) &&
		   read_variable(copy, TRACEME_GATE, TRACEME_CLOSED) == TRACEME_CLOSED) {
		hand_to_agent(self, copy);
	} else if (!copy->is_probed) {
		recorder_note(self->recorder, SOURCE_ID_TRACEME,
			      "another profiler was using %s, so ebprof only listened to that",
			      copy->library->settings.library);
		listen_to(self, copy);
	}
}

static void add_copy(struct traceme *self, struct copy copy)
{
	struct task_status status;

	if (self->has_started && task_read_status(copy.process->pid, &status) == 0 &&
	    status.forked_only)
		copy.not_before = clock_now() + AGE_TO_ENTER_CHILD;
	vec_push(&self->copies, copy);
	if (!copy.not_before)
		tend_copy(self, &self->copies.items[self->copies.count - 1]);
}

static int attach(void *context, struct target_process *process, const struct mapped_file *file,
		  void *plan, struct error *error)
{
	struct traceme *self = context;
	struct copy copy = { process, plan };
	const struct traceme_library *library = plan;

	/* Plugins need not be built on XLA. */
	if (library->settings.kind == TRACEME_IN_PLUGIN && !library->settings.symbols[TRACEME_GATE])
		return 0;
	recorder_wake(self->recorder, SOURCE_ID_TRACEME);
	self->has_copies = true;
	if (library->lacking)
		recorder_partial(self->recorder, SOURCE_ID_TRACEME,
				 "%s is stripped, or a version that ebprof does not know: it lacks "
				 "%s; use the framework's own profiler, or a newer ebprof",
				 file->name, library->lacking);
	else if (self->options->read_only)
		recorder_limited(self->recorder, SOURCE_ID_TRACEME,
				 "--read-only and --all open no gate, so operators, annotations "
				 "and allocations are left out unless another profiler is running");
	if (library->lacking || self->options->read_only) {
		listen_to(self, &copy);
		return 0;
	}
	vec_for_each(mapping, &process->mappings) {
		copy.load_bias = mapping->load_bias;
		if (mapping->file == file && mapping->loaded)
			add_copy(self, copy);
	}
	return 0;
}

static void forget(void *context, pid_t pid)
{
	struct traceme *self = context;

	for (size_t i = self->copies.count; i--;)
		if (self->copies.items[i].process->pid == pid)
			self->copies.items[i] = self->copies.items[--self->copies.count];
}

static void start(void *context, uint64_t now)
{
	struct traceme *self = context;

	self->has_started = true;
}

static void tick(void *context)
{
	struct traceme *self = context;

	traceme_follow_wall_clock(&self->probes);
	vec_for_each(copy, &self->copies)
		if (clock_now() >= copy->not_before)
			tend_copy(self, copy);
}

static void stop(void *context, uint64_t end)
{
	struct traceme *self = context;
	bool has_heard = traceme_has_heard(&self->probes);

	if (self->has_copies && !self->has_used_agent && !has_heard)
		recorder_unavailable(self->recorder, SOURCE_ID_TRACEME, "");
}

static void destroy(void *context)
{
	struct traceme *self = context;

	traceme_unload(&self->probes);
	vec_for_each(library, &self->libraries)
		free(*library);
	vec_free(&self->libraries);
	vec_free(&self->copies);
	free(self);
}

const struct source traceme_source = {
	.name = "traceme",
	.id = SOURCE_ID_TRACEME,
	.decoder = &traceme_decoder,
	.reports_late_starts = true,
	.dormant = true,
	.prepare = prepare,
	.inspect = inspect,
	.attach = attach,
	.forget = forget,
	.start = start,
	.tick = tick,
	.stop = stop,
	.destroy = destroy,
};
