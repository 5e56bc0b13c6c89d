#include "target/start_up.h"

#include <string.h>

#include "target/process.h"

/*
 * The loader makes its calls from the very top of the stack, so the first word there returns into
 * it. The program's _start overwrites that with padding, followed by the padding's address.
 */
bool process_is_starting_up(pid_t pid, const mapping_list *mappings)
{
	struct task_status status;
	struct {
		uint64_t second, first;
	} top;

	if (task_read_status(pid, &status) != 0 ||
	    process_read_memory(pid, status.stack_start - sizeof(top), &top, sizeof(top)) != 0 ||
	    top.second == status.stack_start - sizeof(top.first))
		return false;
	vec_for_each(mapping, mappings)
		if (mapping->loaded && strncmp(mapping->file->name, "ld-", 3) == 0 &&
		    elf_file_permissions(mapping->file->elf, top.first - mapping->load_bias) & PF_X)
			return true;
	return false;
}
