#include "symbols/symbolizer.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/io.h"
#include "symbols/debug_files.h"
#include "symbols/debuginfod.h"
#include "symbols/elf_tables.h"
#include "symbols/process.h"
#include "symbols/stubs.h"

#define LONGEST_BUILD_ID 64

struct symbolizer {
	struct held_processes held;
	struct debug_places places;
};

int symbol_options_check(const struct symbol_options *options, struct error *error)
{
	struct debuginfod *debuginfod = NULL;
	struct stat status;

	vec_for_each(folder, &options->debug_dirs) {
		int failure = stat(*folder, &status)    ? errno
			      : S_ISDIR(status.st_mode) ? 0
							: ENOTDIR;

		if (failure)
			return error_usage(error,
					   "cannot use --debug-dir '%s': %s; give the folder that "
					   "holds the debug files",
					   *folder, strerror(failure));
	}

	int failure = options->debuginfod ? debuginfod_open(&debuginfod, error) : 0;

	debuginfod_close(debuginfod);
	return failure;
}

struct symbolizer *symbolizer_new(const struct symbol_options *options)
{
	struct symbolizer *symbolizer = xcalloc(1, sizeof(*symbolizer));

	symbolizer->places.folders = &options->debug_dirs;
	/* symbol_options_check has reported any failure. */
	if (options->debuginfod)
		debuginfod_open(&symbolizer->places.debuginfod, &(struct error){ 0 });
	return symbolizer;
}

void symbolizer_free(struct symbolizer *symbolizer)
{
	if (!symbolizer)
		return;
	held_processes_free(&symbolizer->held);
	debuginfod_close(symbolizer->places.debuginfod);
	free(symbolizer);
}

struct symbol_process *symbolizer_hold_process(struct symbolizer *symbolizer, pid_t pid)
{
	return held_processes_add(&symbolizer->held, pid);
}

/* The cheapest source first, and each only while an address still has no name. */
static void offer_file(struct symbolizer *symbolizer, const struct elf_file *file, const char *path,
		       const struct symbol_process *process, struct matcher *matcher)
{
	if (matcher->unnamed)
		elf_offer_symbols(file, SHT_SYMTAB, STT_NOTYPE, matcher);
	if (matcher->unnamed)
		elf_offer_symbols(file, SHT_DYNSYM, STT_NOTYPE, matcher);
	if (matcher->unnamed)
		stubs_offer_plt(file, matcher);
	if (matcher->unnamed)
		debug_files_offer_embedded(file, matcher);
	if (matcher->unnamed)
		debug_files_offer(&symbolizer->places, file, path, process, matcher);
}

void symbolizer_name_file(struct symbolizer *symbolizer, const struct mapped_file *file,
			  const struct symbol_process *process, const struct address_batch *batch)
{
	struct matcher matcher;

	matcher_init(&matcher, batch->addresses, batch->count);
	offer_file(symbolizer, file->elf, held_process_path(process, file->path), process,
		   &matcher);
	if (matcher.unnamed)
		stubs_offer_places(file->elf, basename(file->path), &matcher);
	matcher_finish(&matcher, batch);
}

/* Every 64-bit process has the same one, and its section headers come last. */
int symbolizer_copy_vdso(void)
{
	const Elf64_Ehdr *image = (const void *)getauxval(AT_SYSINFO_EHDR);
	int fd = image ? memfd_create("vdso", MFD_CLOEXEC) : -1;

	if (fd >= 0)
		io_write(fd, image, image->e_shoff + image->e_shnum * sizeof(Elf64_Shdr));
	return fd;
}

void symbolizer_name_vdso(struct symbolizer *symbolizer, const struct address_batch *batch)
{
	int fd = symbolizer_copy_vdso();
	struct matcher matcher;

	if (fd < 0)
		return;

	struct elf_file *vdso = elf_file_open(fd);

	matcher_init(&matcher, batch->addresses, batch->count);
	if (vdso) {
		stubs_offer_bodies(vdso, &matcher);
		offer_file(symbolizer, vdso, "vdso64.so", NULL, &matcher);
	}
	matcher_finish(&matcher, batch);
	elf_file_close(vdso);
	close(fd);
}

static void spell_build_id(void *context, uint32_t type, const void *data, size_t size,
			   uint64_t address)
{
	char **hex = context;

	if (type != NT_GNU_BUILD_ID || *hex || size < 2 || size > LONGEST_BUILD_ID)
		return;
	*hex = xcalloc(size + 1, 2);
	for (size_t i = 0; i < size; i++)
		snprintf(*hex + 2 * i, 3, "%02x", ((const uint8_t *)data)[i]);
}

/* The section first: a debug file keeps it, but its segments may point at nothing. */
char *symbolizer_build_id(const struct elf_file *file)
{
	struct {
		Elf64_Nhdr header;
		char owner[sizeof(ELF_NOTE_GNU)];
		uint8_t id[LONGEST_BUILD_ID];
	} note = { 0 };
	size_t size = elf_read_section(file, ".note.gnu.build-id", &note, sizeof(note));
	char *hex = NULL;

	if (note.header.n_namesz == sizeof(note.owner) &&
	    size >= sizeof(note.header) + sizeof(note.owner) + note.header.n_descsz)
		spell_build_id(&hex, note.header.n_type, note.id, note.header.n_descsz, 0);
	if (!hex)
		elf_file_visit_notes(file, ELF_NOTE_GNU, spell_build_id, &hex);
	return hex;
}
