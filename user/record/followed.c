#include "record/followed.h"

#include <errno.h>
#include <string.h>
#include <sys/param.h>

#include "base/clock.h"
#include "lifecycle.skel.h"
#include "record/agents.h"
#include "record/kernel.h"
#include "record/late_starts.h"
#include "target/live_code.h"

/* A new process is scanned at doubling intervals, as its loader is still at work. */
#define FIRST_SCAN_INTERVAL (NS_PER_MS / 2)
#define UNWATCHED_SCAN_INTERVAL (100 * NS_PER_MS)
#define WATCHED_SCAN_INTERVAL NS_PER_S
/* Most children are gone by this age, and are spared the cost of a probe in their loader. */
#define AGE_TO_WATCH_LOADER (250 * NS_PER_MS)

/* Usually one thread ends because they all do, and then there is nothing to place again. */
#define TIME_FOR_ALL_TO_EXIT (50 * NS_PER_MS)

struct followed *followed_find(const struct recorder *recorder, pid_t pid)
{
	const size_t *index = table_get(&recorder->process_index, &pid);

	return index ? recorder->processes.items[*index] : NULL;
}

struct followed *followed_add(struct recorder *recorder, pid_t pid, uint64_t since)
{
	struct followed *followed = followed_find(recorder, pid);

	if (followed)
		return followed;
	followed = xcalloc(1, sizeof(*followed));
	*followed = (struct followed){ { pid }, .born = since, .unseen_since = since };
	*(size_t *)table_put(&recorder->process_index, &pid) = recorder->processes.count;
	vec_push(&recorder->processes, followed);
	return followed;
}

static void forget_program(struct recorder *recorder, struct followed *followed)
{
	recorder->unseen_processes += !followed->scanned;
	recorder->unseen_programs += !followed->scanned && followed->replaced;
	vec_for_each(active, &recorder->sources)
		if (active->source->forget)
			active->source->forget(active->self, followed->process.pid);
	agents_forget(recorder, followed->process.pid);
	followed->process.mappings.count = 0;
}

static void free_followed(struct followed *followed)
{
	vec_free(&followed->process.mappings);
	vec_free(&followed->attached_files);
	vec_free(&followed->links);
	free(followed);
}

void followed_remove(struct recorder *recorder, struct followed *followed)
{
	size_t index = *(size_t *)table_get(&recorder->process_index, &followed->process.pid);
	struct followed *last = recorder->processes.items[--recorder->processes.count];

	recorder->processes.items[index] = last;
	*(size_t *)table_get(&recorder->process_index, &last->process.pid) = index;
	table_remove(&recorder->process_index, &followed->process.pid);
	forget_program(recorder, followed);
	link_closer_take(recorder->closer, &followed->links, 0);
	free_followed(followed);
}

static void drop_probes(struct recorder *recorder, struct followed *followed)
{
	link_closer_take(recorder->closer, &followed->links, 0);
	followed->attached_files.count = 0;
	followed->watching_loader = false;
	followed->anchor = 0;
}

void followed_thread_ended(struct recorder *recorder, struct followed *followed, pid_t tid,
			   uint64_t time)
{
	if (tid != followed->anchor || recorder->features.multi_uprobes)
		return;
	followed->anchor = -1;
	followed->unseen_since = time;
	followed->next_scan = time + TIME_FOR_ALL_TO_EXIT;
}

void followed_restart(struct recorder *recorder, struct followed *followed, uint64_t time,
		      bool probes_ended)
{
	/* The moment between a fork and its exec is not a program that was missed. */
	followed->scanned |= !followed->replaced;
	forget_program(recorder, followed);
	followed->replaced = true;
	/* Closing them now would hold up the new ones, with their semaphores already raised. */
	if (probes_ended)
		followed->anchor = -1;
	followed->scanned = followed->launching;
	followed->launching = false;
	followed->born = followed->unseen_since = time;
	followed->next_scan = 0;
}

size_t recorder_process_count(const struct recorder *recorder)
{
	return recorder->processes.count;
}

struct target_process *recorder_process_at(const struct recorder *recorder, size_t index)
{
	return &recorder->processes.items[index]->process;
}

int recorder_expect_file(struct recorder *recorder, const char *path, struct error *error)
{
	struct mapped_file *file = file_cache_open(recorder->files, path);

	if (!file)
		return error_set(error, ENOEXEC,
				 "'%s' is not an x86-64 program or library; check the path", path);
	vec_push(&recorder->expected_files, (struct mapping){ .file = file });
	return 0;
}

bool followed_needs_files(const struct recorder *recorder)
{
	vec_for_each(active, &recorder->sources)
		if (active->source->inspect)
			return true;
	return false;
}

static void *inspect_file(struct active_source *active, const struct mapped_file *file)
{
	while (active->inspections.count <= file->id)
		vec_push(&active->inspections, (struct inspection){ 0 });
	if (active->source->inspect && !active->inspections.items[file->id].done)
		active->inspections.items[file->id] =
			(struct inspection){ true, active->source->inspect(active->self, file) };
	return active->inspections.items[file->id].plan;
}

static void add_expected(mapping_list *mappings, struct mapping expected)
{
	vec_for_each(mapping, mappings)
		if (mapping->file == expected.file)
			return;
	vec_push(mappings, expected);
}

int followed_inspect(struct recorder *recorder, struct followed *followed, struct error *error)
{
	struct target_process *process = &followed->process;
	struct task_status status;
	int failure = 0;

	if (!followed_needs_files(recorder))
		return 0;
	process->mappings.count = 0;
	if (followed->launching)
		launch_expected_files(recorder->launch, recorder->files, &process->mappings);
	else
		failure = mappings_read(recorder->files, process->pid, &process->mappings, error);
	if (!process->mappings.count)
		return failure;
	followed->scanned = true;
	if (task_read_status(process->pid, &status) == 0)
		process->seccomp = status.seccomp_mode;
	vec_for_each(expected, &recorder->expected_files)
		add_expected(&process->mappings, *expected);
	vec_for_each(mapping, &process->mappings)
		vec_for_each(active, &recorder->sources)
			inspect_file(active, mapping->file);
	return failure;
}

static void describe_probes(struct recorder *recorder, pid_t pid, const struct mapped_file *file,
			    const struct probe_request *request)
{
	size_t semaphores = 0;

	for (size_t i = 0; i < request->site_count; i++)
		semaphores += request->sites[i].semaphore != 0;
	recorder_describe(recorder, "pid %d, %s: %zu %s%s%s, for %s", pid, file->path,
			  request->site_count, request->on_return ? "uretprobe" : "uprobe",
			  request->site_count == 1 ? "" : "s",
			  semaphores ? " with a semaphore raised" : "", request->purpose);
}

static int check_sites(const struct target_process *process, const struct mapped_file *file,
		       const struct probe_request *request, struct error *error)
{
	struct live_code code = { process->pid, &process->mappings, file };
	const char *problem = NULL;

	for (size_t i = 0; !problem && i < request->site_count; i++)
		problem = live_code_problem(&code, request->sites[i].offset);
	live_code_close(&code);
	if (!problem)
		return 0;
	return error_set(error, ENOTSUP,
			 "%s of process %d is not probed for %s, because %s; probe other code, or "
			 "run it without that",
			 file->path, process->pid, request->purpose, problem);
}

int recorder_attach(struct recorder *recorder, struct target_process *process,
		    const struct mapped_file *file, const struct probe_request *request,
		    struct error *error)
{
	struct followed *followed = followed_find(recorder, process->pid);
	size_t first = followed->links.count;
	int failure = check_sites(process, file, request, error);

	if (failure)
		return failure;
	if (recorder->options->dry_run) {
		if (request->site_count)
			describe_probes(recorder, process->pid, file, request);
		return 0;
	}

	if (followed->anchor <= 0)
		followed->anchor = process_live_thread(process->pid);
	if (recorder->features.multi_uprobes && process_live_thread(process->pid) != process->pid)
		return error_set(error, ENOTSUP,
				 "the main thread of process %d has exited, so %s cannot be "
				 "probed; record it by --pid, anew",
				 process->pid, file->path);

	/* If the pid has gone to a stranger meanwhile, the kernel has cleared its bit. */
	failure = recorder_is_target(recorder, process->pid)
			  ? uprobes_attach(request, file->fd, followed->anchor, &followed->links)
			  : -ESRCH;

	if (!failure)
		return 0;
	link_closer_take(recorder->closer, &followed->links, first);
	if (!process_is_alive(process->pid) || !recorder_is_target(recorder, process->pid))
		return error_set(error, ESRCH, "process %d has ended; give one that is running",
				 process->pid);
	return error_set(error, failure == -ESRCH ? EINVAL : failure,
			 "cannot probe %s in %s of process %d: %s; %s", request->purpose,
			 file->path, process->pid, strerror(-failure),
			 failure == -EMFILE ? "raise 'ulimit -Hn', or probe fewer functions"
					    : "run 'ebprof doctor'");
}

static int attach_source(struct recorder *recorder, struct active_source *active,
			 struct followed *followed, const struct mapped_file *file,
			 bool after_lapse, struct error *error)
{
	void *plan = inspect_file(active, file);
	size_t links = followed->links.count;

	if (!plan || !active->source->attach)
		return 0;

	int failure = active->source->attach(active->self, &followed->process, file, plan, error);

	if (recorder->start && (followed->links.count > links || failure == -ESRCH)) {
		if (!active->source->reports_late_starts)
			late_starts_add(recorder, active, followed);
		/* No source can tell: a dead probe's semaphore stays up until its next hit. */
		else if (after_lapse)
			recorder_partial(recorder, active->source->id,
					 "a probe ended with a thread and was placed again; "
					 "events in between are not counted");
	}
	if (!failure || failure == -ESRCH)
		return 0;
	if (active->requested && !recorder->is_prepared)
		return failure;
	recorder_partial(recorder, active->source->id, "%s", error->text);
	return 0;
}

/* Without it, new libraries are found by scanning alone. */
static void watch_loader(struct recorder *recorder, struct followed *followed)
{
	struct probe_site site = { 0 };
	struct probe_request request = { recorder->lifecycle->progs.on_libraries_changed, false,
					 &site, 1, "noticing new libraries" };
	struct error ignored;

	followed->watching_loader = true;
	vec_for_each(mapping, &followed->process.mappings) {
		const struct mapped_file *file = mapping->file;
		uint64_t address = strncmp(file->name, "ld", 2) == 0
					   ? elf_file_find_export(file->elf, "_dl_debug_state")
					   : 0;

		if (address && elf_file_offset_of(file->elf, address, &site.offset))
			recorder_attach(recorder, &followed->process, file, &request, &ignored);
	}
}

/* False if it was attached already. */
static bool mark_attached(struct followed *followed, const struct mapped_file *file)
{
	vec_for_each(id, &followed->attached_files)
		if (*id == file->id)
			return false;
	vec_push(&followed->attached_files, file->id);
	return true;
}

int followed_attach(struct recorder *recorder, struct followed *followed, struct error *error)
{
	link_list dead = { 0 };
	int failure = 0;

	/* Closed last, because that would lower the semaphores if the new ones were not there. */
	if (followed->anchor < 0 && followed->process.mappings.count) {
		dead = followed->links;
		followed->links = (link_list){ 0 };
		drop_probes(recorder, followed);
	}
	vec_for_each(mapping, &followed->process.mappings) {
		if (!mark_attached(followed, mapping->file))
			continue;
		vec_for_each(active, &recorder->sources)
			failure = failure
					  ?: attach_source(recorder, active, followed,
							   mapping->file, dead.count > 0, error);
	}
	if (!failure && !recorder->without_bpf && !followed->watching_loader &&
	    followed->process.mappings.count &&
	    (!recorder->start || clock_now() - followed->born >= AGE_TO_WATCH_LOADER))
		watch_loader(recorder, followed);
	link_closer_take(recorder->closer, &dead, 0);
	vec_free(&dead);
	return failure;
}

static void scan(struct recorder *recorder, struct followed *followed)
{
	uint64_t now = clock_now(), age = now - followed->born;
	bool settled = followed->watching_loader && age >= AGE_TO_WATCH_LOADER;
	struct error error;
	int failure = followed_inspect(recorder, followed, &error);

	if (failure && failure != -ESRCH && process_is_alive(followed->process.pid))
		recorder_warn(recorder, "%s", error.text);
	followed_attach(recorder, followed, &error);
	followed->unseen_since = now;
	followed->next_scan =
		now + (settled ? WATCHED_SCAN_INTERVAL
			       : MAX(FIRST_SCAN_INTERVAL, MIN(age, UNWATCHED_SCAN_INTERVAL)));
}

uint64_t followed_scan_due(struct recorder *recorder, uint64_t now)
{
	uint64_t next = UINT64_MAX;

	if (!followed_needs_files(recorder))
		return next;
	vec_for_each(followed, &recorder->processes) {
		if ((*followed)->launching)
			continue;
		if ((*followed)->next_scan <= now)
			scan(recorder, *followed);
		next = MIN(next, (*followed)->next_scan);
	}
	return next;
}

void followed_scan_unsettled(struct recorder *recorder)
{
	vec_for_each(followed, &recorder->processes)
		if (!(*followed)->watching_loader)
			(*followed)->next_scan = 0;
	followed_scan_due(recorder, 0);
}

void followed_poll_sources(struct recorder *recorder, uint64_t now)
{
	vec_for_each(active, &recorder->sources)
		if (active->source->poll)
			active->source->poll(active->self, now);
}

void followed_detach_all(struct recorder *recorder)
{
	vec_for_each(followed, &recorder->processes)
		link_closer_take(recorder->closer, &(*followed)->links, 0);
}

void followed_free_all(struct recorder *recorder)
{
	vec_for_each(followed, &recorder->processes)
		free_followed(*followed);
	vec_free(&recorder->processes);
	vec_free(&recorder->expected_files);
	table_free(&recorder->process_index);
}
