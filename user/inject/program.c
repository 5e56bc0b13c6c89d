#include "inject/program.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

#include "base/io.h"
#include "target/process.h"

#define RANDOM_BYTES 16

struct program *program_new(pid_t pid)
{
	struct program *program = xcalloc(1, sizeof(*program));

	*program = (struct program){ .pid = pid, .memory = -1, .cache = file_cache_new() };
	return program;
}

void program_free(struct program *program)
{
	if (program->memory >= 0)
		close(program->memory);
	vec_for_each(study, &program->studies)
		eh_frame_free(study->frames);
	vec_free(&program->studies);
	vec_free(&program->files);
	file_cache_free(program->cache);
	free(program);
}

/* Before 2.34 the files were called libc-2.17.so and so on. */
static bool is_called(const struct mapping *mapping, const char *stem)
{
	const char *name = mapping->file->name;
	size_t length = strlen(stem);

	return strncmp(name, stem, length) == 0 &&
	       (strncmp(name + length, ".so", 3) == 0 || strncmp(name + length, "-2.", 3) == 0);
}

static uint64_t find_export(const struct mapping *mapping, const char *name)
{
	uint64_t address = mapping->file ? elf_file_find_export(mapping->file->elf, name) : 0;

	return address ? address + mapping->load_bias : 0;
}

/* The kernel's own copy of the auxiliary vector is empty in the middle of an exec. */
static bool read_auxiliary(pid_t tid, uint64_t type, uint64_t *value)
{
	uint64_t vector[128] = { 0 };

	io_read_text((char *)vector, sizeof(vector), "/proc/%d/auxv", tid);
	for (size_t i = 0; i + 1 < ARRAY_SIZE(vector) && vector[i]; i += 2) {
		*value = vector[i + 1];
		if (vector[i] == type)
			return true;
	}
	return false;
}

static bool is_32_bit(pid_t tid)
{
	char header[EI_NIDENT];

	return io_read_text(header, sizeof(header), "/proc/%d/exe", tid) > EI_CLASS &&
	       header[EI_CLASS] == ELFCLASS32;
}

static bool has_thread_sanitizer(const struct program *program)
{
	vec_for_each(mapping, &program->files)
		if (is_called(mapping, "libtsan"))
			return true;
	return find_export(&program->files.items[0], "__tsan_init");
}

static int refuse(const struct program *program, const char *reason, struct error *error)
{
	return error_set(error, ENOEXEC, "process %d %s", program->pid, reason);
}

static int still_starting(const struct program *program, struct error *error)
{
	return error_set(error, EAGAIN,
			 "process %d has not loaded glibc yet; record it once it has started",
			 program->pid);
}

static int find_glibc(struct program *program, pid_t tid, struct error *error)
{
	uint64_t loader_base;

	if (is_32_bit(tid))
		return refuse(program, "is a 32-bit program; the agent needs a 64-bit one", error);
	vec_for_each(mapping, &program->files) {
		if (strstr(mapping->file->name, "-musl"))
			return refuse(program, "uses musl; the agent needs a build for glibc",
				      error);
		if (is_called(mapping, "libc") && program->libc.file)
			return refuse(program,
				      "has two copies of libc; run it without LD_AUDIT or dlmopen",
				      error);
		if (is_called(mapping, "libc"))
			program->libc = *mapping;
		else if (is_called(mapping, "libpthread"))
			program->libpthread = *mapping;
		else if (is_called(mapping, "libdl"))
			program->libdl = *mapping;
		else if (is_called(mapping, "ld") || is_called(mapping, "ld-linux-x86-64"))
			program->loader = *mapping;
	}
	if (!program->files.count || !read_auxiliary(tid, AT_BASE, &loader_base))
		return still_starting(program, error);
	/* A static program has a loader too, once it has used dlopen. */
	if (!loader_base && program->loader.file != program->files.items[0].file)
		return refuse(program, "is linked statically; the agent needs a dynamic build",
			      error);
	if (!program->libc.file)
		return still_starting(program, error);
	if (has_thread_sanitizer(program))
		return refuse(program,
			      "uses ThreadSanitizer, which crashes on a thread that it did not "
			      "start; record a build without it",
			      error);
	if (!find_export(&program->libc, "gnu_get_libc_version"))
		return refuse(program,
			      "has a libc that is not glibc, as musl's is; the agent needs a build "
			      "for glibc",
			      error);
	return program->loader.file ? 0 : still_starting(program, error);
}

static int find_imports(struct program *program, struct error *error)
{
	const struct mapping *libc = &program->libc;
	const struct mapping *threads =
		find_export(libc, "pthread_create") ? libc : &program->libpthread;
	const struct mapping *loading = find_export(libc, "dlopen") ? libc : &program->libdl;
	struct stub_imports *imports = &program->imports;

	*imports = (struct stub_imports){
		.errno_location = find_export(libc, "__errno_location"),
		.pthread_create = find_export(threads, "pthread_create"),
		.pthread_detach = find_export(threads, "pthread_detach"),
		.register_atfork = find_export(libc, "__register_atfork"),
		.dlopen = find_export(loading, "dlopen") ?: find_export(libc, "__libc_dlopen_mode"),
		.dlerror = find_export(loading, "dlerror"),
	};
	program->syscall_function = find_export(libc, "syscall");
	program->is_before_2_34 = threads != libc;
	/* Code that has seen it missing takes no locks, so it must not be loaded late. */
	if (!threads->file)
		return error_set(error, EAGAIN,
				 "process %d has a glibc before 2.34 and no libpthread; start it "
				 "with LD_PRELOAD=libpthread.so.0",
				 program->pid);
	if (!imports->errno_location || !imports->pthread_create || !imports->pthread_detach ||
	    !imports->register_atfork || !imports->dlopen || !program->syscall_function)
		return refuse(program, "has a glibc that ebprof does not know; report its version",
			      error);
	return 0;
}

int program_read(struct program *program, struct error *error)
{
	pid_t tid = process_live_thread(program->pid);
	char path[32];

	if (program->memory >= 0)
		close(program->memory);
	program->files.count = 0;
	program->libc = program->loader = program->libpthread = program->libdl =
		(struct mapping){ 0 };

	/* First, so that it fails if any of what follows is about an earlier program. */
	snprintf(path, sizeof(path), "/proc/%d/mem", tid);
	program->memory = open(path, O_RDWR | O_CLOEXEC);
	if (program->memory < 0 && (errno == ENOENT || errno == ESRCH))
		return still_starting(program, error);
	if (program->memory < 0)
		return error_set(error, errno, "cannot open the memory of process %d: %s; use sudo",
				 program->pid, strerror(errno));
	return mappings_read(program->cache, program->pid, &program->files, error)
		       ?: find_glibc(program, tid, error)
				  ?: find_imports(program, error);
}

/*
 * The old memory outlives an exec if another process shares it, as after a vfork. The kernel gives
 * each program random bytes, which an earlier and less privileged one cannot have guessed.
 */
bool program_is_run_by(const struct program *program, pid_t tid)
{
	uint8_t known[RANDOM_BYTES], live[RANDOM_BYTES];
	uint64_t address;

	return read_auxiliary(tid, AT_RANDOM, &address) &&
	       program_peek(program, address, known, sizeof(known)) &&
	       process_read_memory(tid, address, live, sizeof(live)) == 0 &&
	       memcmp(known, live, sizeof(live)) == 0;
}

void program_study(struct program *program, const struct mapping *mapping)
{
	if (program_studied(program, mapping))
		return;
	while (program->studies.count <= mapping->file->id)
		vec_push(&program->studies, (struct study){ 0 });

	struct eh_frame *frames = eh_frame_new(mapping->file->elf);

	eh_frame_load(frames);
	program->studies.items[mapping->file->id] =
		(struct study){ frames, find_export(mapping, "malloc"), true };
}

const struct study *program_studied(const struct program *program, const struct mapping *mapping)
{
	uint32_t id = mapping->file->id;

	return id < program->studies.count && program->studies.items[id].done
		       ? &program->studies.items[id]
		       : NULL;
}

const struct mapping *program_code_at(const struct program *program, uint64_t address)
{
	vec_for_each(mapping, &program->files)
		if (elf_file_permissions(mapping->file->elf, address - mapping->load_bias) & PF_X)
			return mapping;
	return NULL;
}

bool program_is_libc(const struct program *program, const struct mapping *mapping)
{
	return mapping->file == program->libc.file || mapping->file == program->libpthread.file ||
	       mapping->file == program->libdl.file;
}

bool program_peek(const struct program *program, uint64_t address, void *data, size_t size)
{
	return io_read_at(program->memory, data, size, address) == (ssize_t)size;
}

bool program_poke(const struct program *program, uint64_t address, const void *data, size_t size)
{
	return pwrite(program->memory, data, size, (off_t)address) == (ssize_t)size;
}
