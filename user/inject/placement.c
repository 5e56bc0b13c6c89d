#include "inject/placement.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/ptrace.h>

#include "base/io.h"
#include "target/process.h"

#define BOOT_ROOM 64

static size_t compose_stub(const struct program *program, uint8_t page[STUB_PAGE])
{
	size_t size = stub_label_at(0, stub_end);

	memcpy(page, stub_start, size);
	memcpy(page + size, &program->imports, sizeof(program->imports));
	return size + sizeof(program->imports);
}

/* It is the last page of anonymous code, or the last but one until the page after it is in use. */
static uint64_t find_stub(const struct program *program)
{
	uint8_t wanted[STUB_PAGE], found[STUB_PAGE];
	size_t size = compose_stub(program, wanted), capacity = 0;
	uint64_t address = 0;
	char path[32], *line = NULL;

	snprintf(path, sizeof(path), "/proc/%d/maps", process_live_thread(program->pid));

	FILE *maps = fopen(path, "re");

	while (maps && !address && getline(&line, &capacity, maps) > 0) {
		char *at;
		uint64_t start = strtoull(line, &at, 16), end = strtoull(at + 1, &at, 16);

		if (strcmp(at, " r-xp 00000000 00:00 0 \n") != 0)
			continue;
		for (uint64_t back = STUB_PAGE; back <= 2UL * STUB_PAGE && back <= end - start;
		     back += STUB_PAGE)
			if (program_peek(program, end - back, found, size) &&
			    memcmp(found, wanted, size) == 0)
				address = end - back;
	}
	free(line);
	if (maps)
		fclose(maps);
	return address;
}

/* Each byte must be the file's or, after a write that was cut short, the stub's. */
static bool is_unused(const struct program *program, const struct mapping *mapping,
		      uint64_t address, uint64_t offset)
{
	uint8_t memory[BOOT_ROOM], file[BOOT_ROOM] = { 0 };

	for (uint64_t i = 0; i < BOOT_ROOM; i++)
		if (elf_file_permissions(mapping->file->elf, address + i))
			return false;
	if (!program_peek(program, address + mapping->load_bias, memory, BOOT_ROOM) ||
	    io_read_at(mapping->file->fd, file, BOOT_ROOM, offset) < 0)
		return false;
	for (size_t i = 0; i < BOOT_ROOM; i++)
		if (memory[i] != file[i] && memory[i] != stub_start[i])
			return false;
	return true;
}

/* What follows a code segment in its last page is executable, and belongs to nothing. */
static uint64_t find_padding(const struct program *program, const struct mapping *mapping)
{
	GElf_Phdr segment;

	for (int i = 0;
	     mapping->file && gelf_getphdr(elf_file_handle(mapping->file->elf), i, &segment); i++) {
		uint64_t end = segment.p_vaddr + segment.p_memsz;
		uint64_t address = end + (-end & (STUB_PAGE - 1)) - BOOT_ROOM;

		if (segment.p_type == PT_LOAD && segment.p_flags == (PF_R | PF_X) &&
		    segment.p_filesz == segment.p_memsz && address >= end &&
		    is_unused(program, mapping, address,
			      address - segment.p_vaddr + segment.p_offset))
			return address + mapping->load_bias;
	}
	return 0;
}

int placement_find(const struct program *program, struct placement *placement, struct error *error)
{
	/* Those that are never unloaded. */
	const struct mapping *files[] = { &program->libc, &program->loader, &program->libpthread,
					  &program->files.items[0] };

	*placement = (struct placement){ .stub = find_stub(program) };
	for (size_t i = 0; i < ARRAY_SIZE(files) && !placement->stub && !placement->boot; i++)
		placement->boot = find_padding(program, files[i]);
	if (placement->stub || placement->boot)
		return 0;
	return error_set(error, EAGAIN,
			 "process %d has no spare bytes after its code; report its glibc's version",
			 program->pid);
}

/* Not through /proc/PID/mem, which a kernel may keep from writing to code. */
static int write_code(pid_t tid, uint64_t address, const uint8_t *code, size_t size)
{
	for (size_t at = 0; at < size; at += sizeof(long)) {
		long word;

		memcpy(&word, code + at, sizeof(word));
		if (ptrace(PTRACE_POKETEXT, tid, address + at, word) != 0)
			return -errno;
	}
	return 0;
}

int placement_write_boot(pid_t tid, uint64_t address)
{
	return write_code(tid, address, stub_start, stub_label_at(0, stub_boot_end));
}

int placement_write_stub(const struct program *program, pid_t tid, uint64_t address)
{
	uint8_t page[STUB_PAGE];

	return write_code(tid, address, page, compose_stub(program, page));
}
