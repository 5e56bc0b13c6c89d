#include "symbols/debug_files.h"

#include <fcntl.h>
#include <limits.h>
#include <lzma.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>
#include <zlib.h>

#include "base/io.h"
#include "base/units.h"
#include "symbols/debuginfod.h"
#include "symbols/elf_tables.h"
#include "symbols/process.h"
#include "symbols/untrusted_path.h"

#define SYSTEM_FOLDER "/usr/lib/debug"
/* For all files together: a target can make sparse ones for nothing. */
#define MOST_CHECKSUMMED (8 * GIB)
#define LARGEST_EMBEDDED (16 * MIB)
#define LARGEST_UNPACKED (128 * MIB)
#define PIECE_SIZE (64 * KIB)

struct search {
	struct debug_places *places;
	struct matcher *matcher;
	char *build_id;          /* or NULL */
	char *folder;            /* that holds the stripped file */
	char link[NAME_MAX + 9]; /* .gnu_debuglink: a name, padding and a CRC; empty if none */
	uint32_t crc;
	char *mismatch; /* the path of the first file that had the right name only */
};

static void read_link(const struct elf_file *file, struct search *search)
{
	size_t size = elf_read_section(file, ".gnu_debuglink", search->link, sizeof(search->link));
	size_t crc_at = (strnlen(search->link, size) + 4) & ~3UL;

	if (crc_at + sizeof(search->crc) > size || strchr(search->link, '/'))
		search->link[0] = '\0';
	else
		memcpy(&search->crc, search->link + crc_at, sizeof(search->crc));
}

static bool has_crc(const struct search *search, int fd)
{
	uint8_t piece[PIECE_SIZE];
	off_t size = lseek(fd, 0, SEEK_END);
	uLong crc = 0;
	ssize_t got;

	if (size < 0 || (uint64_t)size > MOST_CHECKSUMMED - search->places->checksummed)
		return false;
	search->places->checksummed += size;
	for (off_t at = 0; at < size && (got = io_read_at(fd, piece, sizeof(piece), at)) > 0;
	     at += got)
		crc = crc32(crc, piece, got);
	return crc == search->crc;
}

static bool belongs(const struct search *search, const struct elf_file *debug)
{
	char *id = symbolizer_build_id(debug);
	bool same = id && search->build_id ? strcmp(id, search->build_id) == 0
					   : *search->link && has_crc(search, elf_file_fd(debug));

	free(id);
	return same;
}

/* Closes `fd`, which may be an error. */
static bool try_file(struct search *search, int fd, const char *path)
{
	if (fd < 0)
		return false;

	struct elf_file *debug = elf_file_open(fd);
	bool has_symbols = debug && elf_file_has_section(debug, ".symtab");
	bool found = has_symbols && belongs(search, debug);

	if (found)
		elf_offer_symbols(debug, SHT_SYMTAB, STT_NOTYPE, search->matcher);
	else if (has_symbols && !search->mismatch)
		search->mismatch = xstrdup(path);
	elf_file_close(debug);
	close(fd);
	return found;
}

/* Frees `path`. */
static bool try_path(struct search *search, int root, char *path)
{
	bool found = try_file(search, untrusted_open(root, path), path);

	free(path);
	return found;
}

static bool try_debug_folder(struct search *search, int root, const char *folder)
{
	const char *id = search->build_id, *link = search->link;

	if (id &&
	    try_path(search, root, xasprintf("%s/.build-id/%.2s/%s.debug", folder, id, id + 2)))
		return true;
	return *link &&
	       (try_path(search, root, xasprintf("%s%s/%s", folder, search->folder, link)) ||
		try_path(search, root, xasprintf("%s/%s", folder, link)));
}

/* The target chooses these paths, so they must lead to nothing that it could not read itself. */
static bool try_as_target(struct search *search, const struct symbol_process *process)
{
	const char *folder = search->folder, *link = search->link;
	struct identity own;

	if (!process || !process->root || !identity_assume(&process->identity, &own))
		return false;

	int root = process->root->fd;
	bool found = try_debug_folder(search, root, SYSTEM_FOLDER) ||
		     (*link && (try_path(search, root, xasprintf("%s/%s", folder, link)) ||
				try_path(search, root, xasprintf("%s/.debug/%s", folder, link))));

	identity_restore(&own);
	return found;
}

void debug_files_offer(struct debug_places *places, const struct elf_file *file, const char *path,
		       const struct symbol_process *process, struct matcher *matcher)
{
	const char *slash = strrchr(path, '/');
	/* A memfd's name may be anything, and must not lead out of a folder of debug files. */
	size_t folder_length = slash && !strstr(path, "/../") ? slash - path : 0;
	struct search search = { .places = places,
				 .matcher = matcher,
				 .build_id = symbolizer_build_id(file),
				 .folder = xstrndup(path, folder_length) };
	bool found = false;

	read_link(file, &search);
	/* A copy of the file from before it was stripped will do too. */
	vec_for_each(folder, places->folders)
		found = found || try_debug_folder(&search, AT_FDCWD, *folder) ||
			try_path(&search, AT_FDCWD, xasprintf("%s/%s", *folder, basename(path)));
	found = found || try_as_target(&search, process) ||
		try_debug_folder(&search, AT_FDCWD, SYSTEM_FOLDER);
	if (!found && places->debuginfod && search.build_id)
		found = try_file(&search, debuginfod_fetch(places->debuginfod, search.build_id),
				 "the file from debuginfod");
	if (!found && search.mismatch)
		warn_user("%s gives no names, because it is not from the same build as %s; give "
			  "that build's debug files with --debug-dir",
			  search.mismatch, path);
	free(search.mismatch);
	free(search.build_id);
	free(search.folder);
}

static bool unpack(const uint8_t *packed, size_t size, int fd)
{
	lzma_stream stream = LZMA_STREAM_INIT;
	lzma_ret result = lzma_stream_decoder(&stream, LARGEST_UNPACKED, 0);
	uint8_t piece[PIECE_SIZE];

	stream.next_in = packed;
	stream.avail_in = size;
	while (result == LZMA_OK && stream.total_out < LARGEST_UNPACKED) {
		stream.next_out = piece;
		stream.avail_out = sizeof(piece);
		result = lzma_code(&stream, LZMA_FINISH);
		if (io_write(fd, piece, sizeof(piece) - stream.avail_out) != 0)
			result = LZMA_MEM_ERROR;
	}
	lzma_end(&stream);
	return result == LZMA_STREAM_END;
}

void debug_files_offer_embedded(const struct elf_file *file, struct matcher *matcher)
{
	GElf_Shdr header;

	if (!elf_file_find_section(file, ".gnu_debugdata", &header) ||
	    header.sh_size > LARGEST_EMBEDDED)
		return;

	uint8_t *packed = xcalloc(header.sh_size + 1, 1);
	size_t size = elf_read_section(file, ".gnu_debugdata", packed, header.sh_size);
	int fd = memfd_create("debugdata", MFD_CLOEXEC);
	struct elf_file *table = fd >= 0 && unpack(packed, size, fd) ? elf_file_open(fd) : NULL;

	if (table)
		elf_offer_symbols(table, SHT_SYMTAB, STT_NOTYPE, matcher);
	elf_file_close(table);
	if (fd >= 0)
		close(fd);
	free(packed);
}
