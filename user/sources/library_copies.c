#include "sources/library_copies.h"

#include "base/clock.h"
#include "base/units.h"
#include "target/process.h"
#include "target/start_up.h"

/* Most children run another program at once, and until then they may share their parent's gate. */
#define AGE_TO_ENTER_CHILD (200 * NS_PER_MS)

static bool is_known(const struct library_copies *copies, const struct target_process *process,
		     uint64_t load_bias)
{
	vec_for_each(known, &copies->list)
		if (known->process == process && known->load_bias == load_bias)
			return true;
	return false;
}

static bool is_forked_child(pid_t pid)
{
	struct task_status status;

	return task_read_status(pid, &status) == 0 && status.forked_only;
}

struct library_copy *library_copies_find(struct library_copies *copies,
					 struct target_process *process,
					 const struct mapped_file *file, const void *library)
{
	vec_for_each(mapping, &process->mappings) {
		struct library_copy copy = { process, library, mapping->load_bias };

		if (mapping->file != file || !mapping->loaded ||
		    is_known(copies, process, mapping->load_bias))
			continue;
		if (process_is_starting_up(process->pid, &process->mappings))
			return NULL;
		if (copies->has_started && is_forked_child(process->pid))
			copy.not_before = clock_now() + AGE_TO_ENTER_CHILD;
		vec_push(&copies->list, copy);
		return &copies->list.items[copies->list.count - 1];
	}
	return NULL;
}

void library_copies_forget(struct library_copies *copies, pid_t pid)
{
	for (size_t i = copies->list.count; i--;)
		if (copies->list.items[i].process->pid == pid)
			copies->list.items[i] = copies->list.items[--copies->list.count];
}
