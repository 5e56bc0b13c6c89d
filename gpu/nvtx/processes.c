/* Brings each way in which a process calls NVTX under a probe, and says what is left out. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "gpu/nvtx/guarded_write.h"
#include "gpu/nvtx/library.h"
#include "gpu/nvtx/state.h"

#define ACCESS_ADVICE "allow ebprof CAP_SYS_PTRACE, process_vm_readv and process_vm_writev"
#define LAUNCH_ADVICE "start the job with 'ebprof -- COMMAND'"

/* One visit of one mapped file. */
struct visit {
	struct nvtx *self;
	struct target_process *target;
	struct nvtx_process *process;
	const struct mapping *mapping;
	struct nvtx_file *file;
};

static struct nvtx_process *find_process(struct nvtx *self, pid_t pid)
{
	struct nvtx_process *process = table_get(&self->processes, &pid);

	if (!process) {
		process = table_put(&self->processes, &pid);
		process->lock_fd = -1;
	}
	return process;
}

static struct probed_file *find_probed(const struct nvtx_process *process,
				       const struct nvtx_file *file)
{
	vec_for_each(probed, &process->probed)
		if (probed->file == file)
			return probed;
	return NULL;
}

void nvtx_reset_probes(struct nvtx *self, pid_t pid, const struct nvtx_file *file)
{
	struct nvtx_process *process = find_process(self, pid);
	struct probed_file *probed = find_probed(process, file);

	if (probed)
		*probed = process->probed.items[--process->probed.count];
}

static void leave_out(const struct visit *visit, const char *because)
{
	visit->self->explained = true;
	recorder_limited(visit->self->recorder, SOURCE_ID_NVTX,
			 "the ranges of %s are left out, because %s", visit->file->mapped->name,
			 because);
}

static bool is_denial(int failure)
{
	return failure == -EPERM || failure == -EACCES || failure == -ENOSYS;
}

static void report_lateness(const struct visit *visit)
{
	if (!visit->self->started)
		return;
	if (visit->file->role == FILE_LIBRARY)
		recorder_partial(
			visit->self->recorder, SOURCE_ID_NVTX,
			"a new process was reached late, and its first calls are not counted");
	else
		recorder_partial(
			visit->self->recorder, SOURCE_ID_NVTX,
			"%s was reached late, in a new process or at its first use of "
			"NVTX, so its first calls are not counted; to have them, " LAUNCH_ADVICE,
			visit->file->mapped->name);
}

static bool probe_once(const struct visit *visit, const struct patch *patch)
{
	const struct probed_file *probed = find_probed(visit->process, visit->file);

	if (probed)
		return probed->placed;

	bool placed = nvtx_probe(visit->self, visit->target, visit->file, patch);

	vec_push(&visit->process->probed, (struct probed_file){ visit->file, placed });
	visit->self->explained = true;
	if (placed && (visit->file->role != FILE_LIBRARY || !visit->self->offers))
		report_lateness(visit);
	if (placed && visit->file->role != FILE_LIBRARY) {
		recorder_note(visit->self->recorder, SOURCE_ID_NVTX,
			      "the names of domains, categories and registered strings cannot be "
			      "recovered after an attach; to have them, " LAUNCH_ADVICE);
	}
	return placed;
}

struct root_place {
	pid_t tid;
	uint64_t address;
};

static bool read_root(const struct root_place *place, struct library_root *root)
{
	return process_read_memory(place->tid, place->address, root, sizeof(*root)) == 0 &&
	       root->magic == LIBRARY_MAGIC;
}

static bool has_root(const void *place)
{
	return read_root(place, &(struct library_root){ 0 });
}

/* Whether ebprof's library is its NVTX tool, this one's or that of an ebprof that started it. */
static bool is_served(const struct visit *visit)
{
	vec_for_each(mapping, &visit->target->mappings) {
		struct nvtx_file **file = table_get(&visit->self->files, &mapping->file->id);
		struct library_root root;

		if (file && (*file)->role == FILE_LIBRARY &&
		    read_root(&(struct root_place){ process_live_thread(visit->target->pid),
						    mapping->load_bias + (*file)->root },
			      &root) &&
		    root.serving)
			return true;
	}
	return false;
}

/* False for a library that was loaded since the process's mappings were read. */
static bool is_known_code(const struct visit *visit, uint64_t address)
{
	vec_for_each(mapping, &visit->target->mappings)
		if (mapping->loaded &&
		    elf_file_permissions(mapping->file->elf, address - mapping->load_bias) & PF_X)
			return true;
	return false;
}

static bool will_be_served(const struct visit *visit)
{
	return visit->mapping->loaded ? offer_reached(&visit->self->offer, visit->target->pid)
				      : visit->self->offers;
}

/* The library waits for the answer, so it gets one even if it could not be probed. */
static void visit_library(const struct visit *visit)
{
	struct nvtx *self = visit->self;
	struct root_place place = { process_live_thread(visit->target->pid),
				    visit->mapping->load_bias + visit->file->root };
	struct task_status status;
	struct library_root root;

	probe_once(visit, NULL);
	if (read_root(&place, &root) && root.declined_xla)
		recorder_note(self->recorder, SOURCE_ID_NVTX,
			      "XLA's ranges are off, since they cost its own profiler the names "
			      "of operations; to have them, start the job with 'ebprof --sources "
			      "+nvtx -- COMMAND'");
	if (visit->process->answered || !self->offer.open ||
	    task_read_status(visit->target->pid, &status) != 0)
		return;

	union library_answer answer = {
		{ status.inner_tid, recorder_source(self->recorder, SOURCE_ID_SCOPES) != NULL }
	};

	uint64_t address = place.address + offsetof(struct library_root, answer);
	int failure = process_read_memory(place.tid, place.address, &root, sizeof(root))
			      ?: guarded_write(place.tid, address, answer.word, has_root, &place);

	visit->process->answered = !failure;
	/* Or each new process would wait for its answer in vain. */
	if (is_denial(failure)) {
		offer_withdraw(&self->offer);
		recorder_partial(self->recorder, SOURCE_ID_NVTX,
				 "cannot answer the NVTX library, so new processes are left out: "
				 "%s; " ACCESS_ADVICE,
				 strerror(-failure));
	}
	if (read_root(&place, &root) && root.gave_up == status.inner_tid)
		report_lateness(visit);
}

static void visit_exports(const struct visit *visit)
{
	if (find_probed(visit->process, visit->file))
		return;
	if (!will_be_served(visit) && !is_served(visit)) {
		if (!visit->file->problem) {
			probe_once(visit, NULL);
			return;
		}
		leave_out(visit, visit->file->problem);
	}
	vec_push(&visit->process->probed, (struct probed_file){ visit->file, false });
}

static struct loaded_table *find_table(const struct visit *visit)
{
	struct nvtx_process *process = visit->process;
	struct patch patch = { visit->target->pid, &visit->file->table, visit->mapping->load_bias };

	vec_for_each(table, &process->tables)
		if (table->patch.table == patch.table && table->patch.bias == patch.bias)
			return table;
	vec_push(&process->tables, (struct loaded_table){ patch });
	return &process->tables.items[process->tables.count - 1];
}

/* False only while another ebprof is undoing its patches. */
static bool share_lock(struct nvtx_process *process, pid_t pid)
{
	char path[32];

	snprintf(path, sizeof(path), "/proc/%d/mem", pid);
	if (process->lock_fd < 0)
		process->lock_fd = open(path, O_RDONLY | O_CLOEXEC);
	return flock(process->lock_fd, LOCK_SH | LOCK_NB) == 0 || errno != EWOULDBLOCK;
}

/* NULL, or why the table is not to be patched, whatever it holds. */
static const char *find_objection(const struct visit *visit)
{
	const struct nvtx *self = visit->self;

	if (self->options->read_only)
		return "seeing them takes writing to the process, which --read-only and --all "
		       "rule out";
	if (strstr(visit->file->mapped->path, "/nvtx/_lib/"))
		return "Python's nvtx package makes no calls unless a tool was there "
		       "first; " LAUNCH_ADVICE;
	return nvtx_file_plan(visit->file);
}

static void describe_patch(const struct visit *visit, const struct patch *patch, bool fresh)
{
	recorder_describe(visit->self->recorder,
			  "pid %d, %s: %zu words of its NVTX table are pointed at code that does "
			  "nothing%s, and emptied again at the end%s",
			  patch->pid, visit->file->mapped->path, patch_size(patch),
			  fresh ? " once it has made its first NVTX call" : "",
			  visit->file->landings.spared ? ""
						       : "; pushes and pops return 0 meanwhile");
}

static void apply(const struct visit *visit, struct loaded_table *table, bool fresh)
{
	const struct patch *patch = &table->patch;
	union table_image live;

	if (visit->self->options->dry_run) {
		describe_patch(visit, patch, fresh);
		table->abandoned = true;
		probe_once(visit, patch);
		return;
	}
	if (!share_lock(visit->process, patch->pid))
		return;
	/* Also if it cannot be probed: a child is born with its parent's patch. */
	table->held = true;
	table->abandoned = !probe_once(visit, patch);
	if (table->abandoned || patch_read(patch, &live) < TABLE_EMPTY ||
	    patch_is_whole(patch, &live))
		return;
	report_lateness(visit);

	int failure = patch_apply(patch);

	if (!failure || failure == -ECANCELED || failure == -ESRCH ||
	    patch_read(patch, &live) < TABLE_EMPTY)
		return;
	table->abandoned = true;
	recorder_partial(visit->self->recorder, SOURCE_ID_NVTX,
			 "cannot write the NVTX table of %s: %s; " ACCESS_ADVICE,
			 visit->file->mapped->name, strerror(-failure));
}

static bool is_unreadable(const struct patch *patch)
{
	uint32_t word;

	return is_denial(process_read_memory(patch->pid, patch->bias + patch->table->address, &word,
					     sizeof(word)));
}

static void visit_table(const struct visit *visit)
{
	struct nvtx *self = visit->self;
	struct loaded_table *table = find_table(visit);
	struct patch *patch = &table->patch;
	union table_image live = { 0 };

	if (table->abandoned)
		return;

	enum table_state state = visit->mapping->loaded ? patch_read(patch, &live) : TABLE_FRESH;

	if (state == TABLE_ABSENT && is_unreadable(patch)) {
		leave_out(visit, "its memory cannot be read; " ACCESS_ADVICE);
		table->abandoned = true;
		return;
	}
	/* Not will_be_served: a program's table is there before its environment is. */
	if (state == TABLE_FRESH && !table->seen)
		table->awaited = !self->offers && !is_served(visit);
	table->seen |= state != TABLE_ABSENT;
	table->awaited &= state <= TABLE_FRESH;
	if (state == TABLE_ABSENT ||
	    (state == TABLE_FRESH && !(table->awaited && self->options->dry_run)))
		return;
	/* A tool fills that slot, and a patch does not. */
	uint64_t tool =
		state == TABLE_FILLED ? live.words[FIRST_SLOT + SLOT(CORE2, DomainCreateA)] : 0;

	if (tool && is_served(visit)) {
		table->abandoned = true;
		return;
	}
	/* It may yet turn out to be ebprof's library. */
	if (tool && self->offers && !is_known_code(visit, tool))
		return;

	const char *objection = find_objection(visit);

	if (!objection && !patch->planned) {
		struct echoes echoes =
			nvtx_process_echoes(patch->pid, &visit->target->mappings, &self->echoes);

		patch_plan(patch, &visit->file->landings, &echoes);
	}
	if (!objection && state == TABLE_FILLED && patch_is_foreign(patch, &live))
		objection = "another NVTX tool receives them";
	if (objection) {
		leave_out(visit, objection);
		table->abandoned = true;
	} else if (!table->held || !patch_is_whole(patch, &live) ||
		   !find_probed(visit->process, visit->file)) {
		apply(visit, table, state == TABLE_FRESH);
	}
}

void nvtx_visit(struct nvtx *self, struct target_process *target, const struct mapping *mapping,
		struct nvtx_file *file)
{
	struct visit visit = { self, target, find_process(self, target->pid), mapping, file };

	if (file->role == FILE_LIBRARY)
		visit_library(&visit);
	else if (file->role == FILE_EXPORTS)
		visit_exports(&visit);
	/* Each of its ranges has a registered name, and stands for a call that is recorded. */
	else if (!nvtx_file_is(file->mapped, "libnccl.") ||
		 !recorder_source(self->recorder, SOURCE_ID_NCCL))
		visit_table(&visit);
}

static void release(struct nvtx *self, struct nvtx_process *process)
{
	bool alone = flock(process->lock_fd, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK;

	vec_for_each(table, &process->tables) {
		int failure = table->held && alone ? patch_undo(&table->patch) : 0;

		if (failure && failure != -ECANCELED && failure != -ESRCH && failure != -EFAULT)
			recorder_warn(self->recorder,
				      "cannot restore the NVTX table of process %d: %s; its calls "
				      "go on doing nothing",
				      table->patch.pid, strerror(-failure));
	}
	vec_free(&process->tables);
	if (process->lock_fd >= 0)
		close(process->lock_fd);
	process->lock_fd = -1;
	process->answered = false;
}

void nvtx_release(struct nvtx *self, pid_t pid)
{
	struct nvtx_process *process = table_get(&self->processes, &pid);

	if (!process)
		return;
	vec_for_each(table, &process->tables)
		self->ended_fresh |= table->awaited && self->started;
	release(self, process);
	if (process_is_alive(pid))
		return;
	vec_free(&process->probed);
	table_remove(&self->processes, &pid);
}

void nvtx_release_all(struct nvtx *self)
{
	struct nvtx_process *process;

	for (size_t at = 0; (process = table_next(&self->processes, &at, NULL));) {
		release(self, process);
		vec_free(&process->probed);
	}
	table_free(&self->processes);
}
