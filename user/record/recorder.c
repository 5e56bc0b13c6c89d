#include "record/recorder.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "record/agents.h"
#include "record/followed.h"
#include "record/identify.h"
#include "record/journal.h"
#include "record/kernel.h"
#include "record/notices.h"
#include "record/rings.h"
#include "record/sampling.h"
#include "record/selection.h"
#include "record/standby.h"
#include "record/targets.h"
#include "record/window.h"
#include "sources/table.h"
#include "timeline/vocabulary.h"

int recorder_check(const struct record_options *options, struct error *error)
{
	uint64_t selected;
	int failure = selection_parse(options, &selected, error);

	if (!failure)
		failure = targets_check(options, error);
	if (failure || selection_can_do_without_bpf(options))
		return failure;
	return features_check_privileges(error);
}

/* Each mapped file and each link holds a descriptor. */
static void raise_file_limit(struct inherited *inherited)
{
	getrlimit(RLIMIT_NOFILE, &inherited->open_files);

	rlim_t most = inherited->open_files.rlim_max;

	setrlimit(RLIMIT_NOFILE, &(struct rlimit){ most, most });
}

static int prepare_source(struct recorder *recorder, const struct source *source,
			  struct error *error)
{
	struct active_source active = { source,
					.requested = selection_demands(recorder->options, source) };
	size_t samplers = recorder->samplers.count;
	bool is_refused = recorder->without_bpf && !source->needs_no_bpf;

	active.dormant = source->dormant;
	if (!source->dormant || is_refused)
		notice_text(recorder, RECORD_SOURCE_OK, source->id, source->name, NULL);
	if (is_refused) {
		recorder_unavailable(recorder, source->id, REASON_NO_BPF);
		return 0;
	}

	int failure = source->prepare(recorder, recorder->options, &active.self, error);

	if (!failure)
		failure = kernel_attach(recorder, source->name, error);
	if (!failure) {
		vec_push(&recorder->sources, active);
		return 0;
	}
	recorder->kernel_programs.count = 0;
	recorder->samplers.count = samplers;
	link_closer_wait(recorder->closer);
	if (active.self)
		source->destroy(active.self);
	if (active.requested)
		return failure;
	recorder_unavailable(recorder, source->id, error->text);
	warn_user("%s is unavailable: %s", source->name, error->text);
	return 0;
}

static int prepare_sources(struct recorder *recorder, struct error *error)
{
	int failure = selection_parse(recorder->options, &recorder->selected, error);

	for (const struct source *const *source = all_sources; !failure && *source; source++)
		if (recorder_wants(recorder, (*source)->id))
			failure = prepare_source(recorder, *source, error);
	if (!failure && !recorder->sources.count)
		return error_set(error, ENOTSUP,
				 "no source can run on this host; run 'ebprof doctor'");
	return failure;
}

bool recorder_wants(const struct recorder *recorder, enum source_id source)
{
	return recorder->selected >> source & 1;
}

void *recorder_source(const struct recorder *recorder, enum source_id source)
{
	vec_for_each(active, &recorder->sources)
		if (active->source->id == source)
			return active->self;
	return NULL;
}

void recorder_wake(struct recorder *recorder, enum source_id source)
{
	vec_for_each(active, &recorder->sources) {
		if (active->source->id != source || !active->dormant)
			continue;
		active->dormant = false;
		notice_text(recorder, RECORD_SOURCE_OK, source, active->source->name, NULL);
	}
}

static int place_probes(struct recorder *recorder, struct error *error)
{
	int failure = 0;

	vec_for_each(followed, &recorder->processes) {
		failure = followed_inspect(recorder, *followed, error);
		if (failure && (*followed)->root)
			return failure;
		if (failure && failure != -ESRCH)
			recorder_warn(recorder, "%s", error->text);
	}
	failure = 0;
	vec_for_each(active, &recorder->sources)
		if (!failure && active->source->check)
			failure = active->source->check(active->self, error);
	vec_for_each(followed, &recorder->processes)
		failure = failure ?: followed_attach(recorder, *followed, error);
	return failure;
}

static int start_bpf(struct recorder *recorder, struct error *error)
{
	struct btf *types = NULL;
	int failure = features_check_privileges(error)
			      ?: features_find(&recorder->features, &types, error);

	/* A multi-uprobe link can be made only through the main thread. */
	vec_for_each(pid, &recorder->options->pids)
		if (process_live_thread(*pid) != *pid)
			recorder->features.multi_uprobes = false;
	failure = failure ?: kernel_open(recorder, types, error);
	return failure ?: targets_listen(recorder, error);
}

static int open_recorder(struct recorder *recorder, const struct record_options *options,
			 int capture_fd, struct record_tap *tap, struct error *error)
{
	*recorder = (struct recorder){
		.options = options,
		.shared_fd = -1,
		.losses_fd = -1,
		.control_fd = -1,
		.closer = link_closer_new(),
		.files = file_cache_new(),
		.process_index = TABLE_OF(pid_t, size_t),
		.tap = tap,
		.writer = tap ? capture_writer_to_sink(tap->take, tap->context)
			      : capture_writer_new(capture_fd, options->max_size),
	};
	if (tap && tap->reader)
		recorder_exclude(recorder, tap->reader);
	recorder->signal_fd = signals_catch(&recorder->inherited.blocked_signals);
	raise_file_limit(&recorder->inherited);
	recorder->journal = recorder->signal_fd < 0 ? NULL : journal_new(recorder->writer);
	if (!recorder->journal)
		return error_set(error, errno, "cannot start: %s; check the limits with ulimit -a",
				 strerror(errno));
	notice_clocks(recorder);

	int failure = start_bpf(recorder, error);

	if (!failure || !selection_can_do_without_bpf(options))
		return failure;
	recorder_warn(recorder, WARNING_NO_BPF "%s", error->text);
	targets_watch_proc(recorder);
	return kernel_do_without(recorder, error);
}

static int set_up(struct recorder *recorder, int capture_fd, struct error *error)
{
	notice_setting(recorder);
	identify_begin(recorder);

	int failure = prepare_sources(recorder, error);

	failure = failure ?: targets_find(recorder, capture_fd == STDOUT_FILENO, error);
	failure = failure ?: place_probes(recorder, error);
	recorder->is_prepared = true;
	return failure;
}

static void tear_down(struct recorder *recorder)
{
	if (recorder->shared)
		recorder->shared->armed = 0;
	agents_free(recorder);
	followed_detach_all(recorder);
	link_closer_take(recorder->closer, &recorder->kernel_links, 0);
	link_closer_free(recorder->closer);
	rings_free(recorder->rings);
	vec_for_each(active, &recorder->sources) {
		active->source->destroy(active->self);
		vec_free(&active->inspections);
		vec_free(&active->late_forks);
	}
	vec_free(&recorder->sources);
	readings_free(recorder);
	targets_free(recorder);
	identify_free(recorder);
	followed_free_all(recorder);
	file_cache_free(recorder->files);
	kernel_close(recorder);
	journal_free(recorder->journal);
	capture_writer_free(recorder->writer);
	vec_for_each(notice, &recorder->notices)
		free(*notice);
	vec_free(&recorder->notices);
	signals_release(&recorder->signal_fd, &recorder->inherited.blocked_signals);
}

static int record(const struct record_options *options, int capture_fd, struct record_tap *tap,
		  struct record_result *result, struct error *error)
{
	struct recorder recorder;
	int failure = open_recorder(&recorder, options, capture_fd, tap, error);

	recorder.command = result->command;
	failure = failure ?: set_up(&recorder, capture_fd, error);
	if (!failure && !options->dry_run)
		failure = window_run(&recorder, capture_fd, result, error);
	if (!result->started)
		result->interruption =
			signals_release(&recorder.signal_fd, &recorder.inherited.blocked_signals);
	tear_down(&recorder);
	return failure;
}

static int run(const struct record_options *given, int capture_fd, struct record_tap *tap,
	       struct record_result *result, struct error *error)
{
	struct record_options options = *given;

	*result = (struct record_result){ 0 };

	int failure = standby_afar(&options, tap ? tap->end_fd : -1, capture_fd == STDOUT_FILENO,
				   result, error)
			      ?: record(&options, capture_fd, tap, result, error);

	vec_free(&options.pids);
	return failure;
}

int recorder_run(const struct record_options *options, int capture_fd, struct record_result *result,
		 struct error *error)
{
	return run(options, capture_fd, NULL, result, error);
}

int recorder_run_tapped(const struct record_options *options, struct record_tap *tap,
			struct record_result *result, struct error *error)
{
	return run(options, -1, tap, result, error);
}

/* The sources of one name are there together, since one may build on another. */
static int try_named(struct recorder *recorder, const char *name, struct error *error)
{
	int failure = 0;

	for (const struct source *const *source = all_sources; !failure && *source; source++) {
		void *self = NULL;

		if (strcmp((*source)->name, name) == 0 && recorder_wants(recorder, (*source)->id))
			failure = (*source)->prepare(recorder, recorder->options, &self, error);
		if (self)
			vec_push(&recorder->sources, (struct active_source){ *source, self });
	}
	vec_for_each(active, &recorder->sources)
		active->source->destroy(active->self);
	recorder->sources.count = 0;
	return failure;
}

int recorder_try_sources(source_reporter *report, struct error *error)
{
	const struct record_options options = { .dry_run = true, .quiet = true, .buffer_size = 1 };
	struct recorder recorder;
	int failure = open_recorder(&recorder, &options, -1, NULL, error)
			      ?: selection_parse(&options, &recorder.selected, error);

	for (const struct source *const *source = all_sources; !failure && *source; source++) {
		const struct source *const *first = all_sources;
		const char *name = (*source)->name;
		struct error cause;

		while (strcmp((*first)->name, name) != 0)
			first++;
		if (first == source)
			report(name, try_named(&recorder, name, &cause) ? &cause : NULL);
	}
	tear_down(&recorder);
	return failure;
}
