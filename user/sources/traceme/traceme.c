/*
 * The scopes that TensorFlow and JAX have built in. The agent opens each recorder's gate and drains
 * its queues. While the gate is someone else's, a probe listens instead, which costs more.
 */
#include "bpf/traceme.h"
#include "base/clock.h"
#include "base/table.h"
#include "record/agents.h"
#include "sources/library_copies.h"
#include "sources/traceme/decoder.h"
#include "sources/traceme/probes.h"
#include "target/process.h"

/* A probe belongs to a file and not to a copy, so it outlives an exec. */
struct probe_key {
	uint32_t pid, file;
};

struct traceme {
	struct recorder *recorder;
	const struct record_options *options;
	struct traceme_probes probes;
	VEC(struct traceme_library *) libraries;
	struct library_copies copies;
	struct table is_probed; /* by probe_key */
	bool has_used_agent, has_copies;
};

static int prepare(struct recorder *recorder, const struct record_options *options, void **result,
		   struct error *error)
{
	struct traceme *self = *result = xcalloc(1, sizeof(*self));

	self->recorder = self->probes.recorder = recorder;
	self->options = options;
	self->is_probed = TABLE_OF(struct probe_key, bool);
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

static const struct traceme_library *library_of(const struct library_copy *copy)
{
	return copy->library;
}

static void listen_to(struct traceme *self, struct library_copy *copy)
{
	struct probe_key key = { copy->process->pid, library_of(copy)->file->id };
	bool *is_probed = table_put(&self->is_probed, &key);

	if (!*is_probed)
		traceme_listen(&self->probes, copy->process, copy->library);
	copy->has_listened = *is_probed = true;
}

static int read_variable(const struct library_copy *copy, enum traceme_symbol symbol, int otherwise)
{
	uint64_t address = copy->load_bias + library_of(copy)->settings.symbols[symbol];
	pid_t pid = copy->process->pid;
	int value, failure = process_read_memory(pid, address, &value, sizeof(value));

	if (failure)
		failure = process_read_memory(process_live_thread(pid), address, &value,
					      sizeof(value));
	return failure ? otherwise : value;
}

static bool has_own_profiler(const struct traceme *self, const struct library_copy *copy)
{
	vec_for_each(other, &self->copies.list)
		if (other->process == copy->process &&
		    (other == copy || library_of(copy)->settings.kind == TRACEME_IN_PLUGIN) &&
		    read_variable(other, TRACEME_SESSION, 0))
			return true;
	return false;
}

static void hand_to_agent(struct traceme *self, struct library_copy *copy)
{
	struct traceme_settings settings = library_of(copy)->settings;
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
	if (copy->has_listened)
		recorder_partial(self->recorder, SOURCE_ID_TRACEME,
				 "events just after the end of another profiler are missing");
	else if (copy->not_before)
		recorder_partial(self->recorder, SOURCE_ID_TRACEME,
				 "the first events of a forked child are missing");
	else if (self->copies.has_started)
		recorder_note(self->recorder, SOURCE_ID_TRACEME,
			      "%s was recorded from shortly after it was loaded", settings.library);
}

static void tend_copy(struct traceme *self, struct library_copy *copy)
{
	if (clock_now() < copy->not_before)
		return;
	if (copy->has_agent) {
		if (has_own_profiler(self, copy))
			listen_to(self, copy);
	} else if (!has_own_profiler(self, copy) &&
		   read_variable(copy, TRACEME_GATE, TRACEME_CLOSED) == TRACEME_CLOSED) {
		hand_to_agent(self, copy);
	} else {
		if (!copy->has_listened)
			recorder_note(
				self->recorder, SOURCE_ID_TRACEME,
				"another profiler was using %s, so ebprof only listened to that",
				library_of(copy)->settings.library);
		listen_to(self, copy);
	}
}

static void find_copies(struct traceme *self, struct target_process *process,
			const struct traceme_library *library)
{
	struct library_copy *copy;

	if (library->lacking || self->options->read_only)
		return;
	while ((copy = library_copies_find(&self->copies, process, library->file, library)))
		tend_copy(self, copy);
}

static int attach(void *context, struct target_process *process, const struct mapped_file *file,
		  void *plan, struct error *error)
{
	struct traceme *self = context;
	const struct traceme_library *library = plan;

	/* Plugins need not be built on XLA. */
	if (library->settings.kind == TRACEME_IN_PLUGIN && !library->settings.symbols[TRACEME_GATE])
		return 0;
	recorder_wake(self->recorder, SOURCE_ID_TRACEME);
	self->has_copies = true;
	/* The pid is another process's now, or the probe ended with a thread. */
	table_remove(&self->is_probed, &(struct probe_key){ process->pid, file->id });
	if (library->lacking)
		recorder_partial(self->recorder, SOURCE_ID_TRACEME,
				 "%s is stripped, or a version that ebprof does not know: it lacks "
				 "%s; use the framework's own profiler, or a newer ebprof",
				 file->name, library->lacking);
	else if (self->options->read_only)
		recorder_limited(self->recorder, SOURCE_ID_TRACEME,
				 "--read-only and --all open no gate, so operators, annotations "
				 "and allocations are left out unless another profiler is running");
	if (library->lacking || self->options->read_only)
		listen_to(self, &(struct library_copy){ process, library });
	find_copies(self, process, library);
	return 0;
}

static void forget(void *context, pid_t pid)
{
	struct traceme *self = context;

	library_copies_forget(&self->copies, pid);
}

static void start(void *context, uint64_t now)
{
	struct traceme *self = context;

	self->copies.has_started = true;
}

static void tick(void *context)
{
	struct traceme *self = context;

	traceme_follow_wall_clock(&self->probes);
	vec_for_each(copy, &self->copies.list)
		tend_copy(self, copy);
	vec_for_each(library, &self->libraries)
		for (size_t i = 0; i < recorder_process_count(self->recorder); i++)
			find_copies(self, recorder_process_at(self->recorder, i), *library);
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
	vec_free(&self->copies.list);
	table_free(&self->is_probed);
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
