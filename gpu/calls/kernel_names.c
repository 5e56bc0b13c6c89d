#include "gpu/calls/kernel_names.h"

#include <bpf/bpf.h>
#include <string.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/units.h"
#include "bpf/gpu_calls.h"
#include "gpu/calls/kernel_code.h"
#include "gpu_calls.skel.h"

#define HURRIED_TIME (50 * NS_PER_MS)
#define LARGEST_QUICK_FILE (32 * MIB)

struct file_address {
	struct kernel_file *file; /* NULL if it is in none */
	uint64_t address;
};

void kernel_names_add_file(struct kernel_names *names, const struct mapped_file *file)
{
	struct stat status = { 0 };

	fstat(file->fd, &status);
	vec_push(&names->files, (struct kernel_file){ file, status.st_ino, status.st_size });
}

void kernel_names_free(struct kernel_names *names)
{
	vec_for_each(file, &names->files)
		if (file->code)
			kernel_code_free(file->code);
	vec_free(&names->files);
}

/* An overlay changes the device, and the high bits of the inode's number. */
static struct file_address find_by_inode(const struct kernel_names *names,
					 const struct gpu_address *place)
{
	struct file_address found = { 0 };

	vec_for_each(file, &names->files) {
		if ((uint32_t)file->inode != (uint32_t)place->inode ||
		    file->size != place->file_size)
			continue;
		if (found.file ||
		    !elf_file_address_of(file->file->elf, place->offset, &found.address))
			return (struct file_address){ 0 };
		found.file = file;
	}
	return found;
}

static struct file_address find_in_process(const struct kernel_names *names, pid_t pid,
					   uint64_t address)
{
	for (size_t i = 0; i < recorder_process_count(names->recorder); i++) {
		const struct target_process *process = recorder_process_at(names->recorder, i);

		if (process->pid != pid)
			continue;
		vec_for_each(mapping, &process->mappings) {
			if (!mapping->loaded ||
			    !elf_file_permissions(mapping->file->elf, address - mapping->load_bias))
				continue;
			vec_for_each(file, &names->files)
				if (file->file == mapping->file)
					return (struct file_address){
						file, address - mapping->load_bias
					};
		}
	}
	return (struct file_address){ 0 };
}

/* `pid` is 0 if the process's mappings may not be what they were. */
static struct file_address find(const struct kernel_names *names, pid_t pid,
				const struct gpu_address *place)
{
	struct file_address found = find_by_inode(names, place);

	if (!found.file)
		found = find_in_process(names, pid, place->address);
	if (found.file && !found.file->code)
		found.file->code = kernel_code_new(found.file->file->elf);
	return found;
}

/* HIP's kernels are known by the addresses of variables, which only the start-up code names. */
static bool is_slow(const struct kernel_names *names, const struct kernel_file *file)
{
	return file && file->size > LARGEST_QUICK_FILE &&
	       (names->source == SOURCE_ID_HIP || !kernel_code_has_all_symbols(file->code));
}

/* False if it was put off. */
static bool write_name(struct kernel_names *names, const struct gpu_handle *handle,
		       const struct gpu_first_use *use, bool is_current, bool hurried)
{
	pid_t pid = is_current ? (pid_t)handle->pid : 0;
	struct file_address stub = find(names, pid, &use->handle);

	if (hurried && is_slow(names, stub.file))
		return false;

	const char *name = stub.file ? kernel_code_name_at(stub.file->code, stub.address) : NULL;

	if (!name) {
		struct file_address caller = find(names, pid, &use->caller);

		if (hurried && is_slow(names, caller.file))
			return false;
		if (caller.file)
			name = kernel_code_name_launched(caller.file->code, caller.address,
							 use->outer_caller - use->caller.address +
								 caller.address);
	}
	/* An opaque handle may have its name from a look-up. An address may have an outdated one.
	 */
	if (!name && !stub.file && !use->handle.inode)
		return true;

	struct gpu_kernel_name record = { { names->source, GPU_CALLS_KERNEL_NAME,
					    .time = use->time },
					  handle->pid,
					  name ? strnlen(name, GPU_LONGEST_NAME + 1) : 0,
					  handle->value };

	if (record.length > GPU_LONGEST_NAME)
		record.length = 0;
	recorder_write(names->recorder, &record.header, sizeof(record), name, record.length);
	return true;
}

void kernel_names_write(struct kernel_names *names, struct gpu_calls_bpf *bpf, bool hurried)
{
	uint64_t deadline = hurried ? clock_now() + HURRIED_TIME : UINT64_MAX;
	VEC(struct gpu_handle) handles = { 0 };
	int map = bpf_map__fd(bpf->maps.kernels);
	struct gpu_first_use use;
	struct gpu_handle key;

	if (!__atomic_exchange_n(&bpf->bss->has_new_kernels, false, __ATOMIC_SEQ_CST))
		return;
	for (void *at = NULL; bpf_map_get_next_key(map, at, &key) == 0; at = &key)
		vec_push(&handles, key);
	vec_for_each(handle, &handles) {
		bool is_current =
			handle->generation == bpf->bss->generations[handle->pid % GPU_GENERATIONS];

		if (bpf_map_lookup_elem(map, handle, &use) != 0)
			continue;
		if (!use.answered && (clock_now() > deadline ||
				      !write_name(names, handle, &use, is_current, hurried))) {
			bpf->bss->has_new_kernels = true;
		} else if (!is_current) {
			bpf_map_delete_elem(map, handle);
		} else if (!use.answered) {
			use.answered = true;
			bpf_map_update_elem(map, handle, &use, BPF_EXIST);
		}
	}
	vec_free(&handles);
}
