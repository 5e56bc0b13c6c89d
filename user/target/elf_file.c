#include "target/elf_file.h"

#include <limits.h>
#include <string.h>

#include "base/io.h"
#include "base/units.h"
#include "base/vec.h"

#define PAGE_MASK (~(uint64_t)4095)
#define MAX_SEGMENTS 1024
#define MAX_NOTE_BYTES MIB
#define MAX_SECTION_NAME_BYTES (16 * MIB)

#define LONGEST_HASH_CHAIN 4096

struct elf_file {
	int fd;
	Elf *elf;
	VEC(GElf_Phdr) segments;
};

/* libelf allocates for each section, and with no e_shnum a sparse file can claim billions. */
static bool is_x86_64_program(int fd)
{
	Elf64_Ehdr header;

	return io_read_at(fd, &header, sizeof(header), 0) == sizeof(header) &&
	       memcmp(header.e_ident, ELFMAG, SELFMAG) == 0 &&
	       header.e_ident[EI_CLASS] == ELFCLASS64 && header.e_machine == EM_X86_64 &&
	       header.e_ident[EI_DATA] == ELFDATA2LSB &&
	       (header.e_type == ET_EXEC || header.e_type == ET_DYN) &&
	       (header.e_shnum || !header.e_shoff);
}

struct elf_file *elf_file_open(int fd)
{
	size_t count;

	elf_version(EV_CURRENT);

	Elf *elf = is_x86_64_program(fd) ? elf_begin(fd, ELF_C_READ, NULL) : NULL;

	if (!elf || elf_getphdrnum(elf, &count) != 0 || count > MAX_SEGMENTS) {
		elf_end(elf);
		return NULL;
	}

	struct elf_file *file = xcalloc(1, sizeof(*file));

	file->fd = fd;
	file->elf = elf;
	for (size_t i = 0; i < count; i++) {
		GElf_Phdr segment;

		if (gelf_getphdr(elf, (int)i, &segment))
			vec_push(&file->segments, segment);
	}
	return file;
}

void elf_file_close(struct elf_file *file)
{
	if (!file)
		return;
	elf_end(file->elf);
	vec_free(&file->segments);
	free(file);
}

int elf_file_fd(const struct elf_file *file)
{
	return file->fd;
}

Elf *elf_file_handle(const struct elf_file *file)
{
	return file->elf;
}

static const GElf_Phdr *segment_at(const struct elf_file *file, uint64_t address)
{
	vec_for_each(segment, &file->segments)
		if (segment->p_type == PT_LOAD && address - segment->p_vaddr < segment->p_filesz)
			return segment;
	return NULL;
}

bool elf_file_offset_of(const struct elf_file *file, uint64_t address, uint64_t *offset)
{
	const GElf_Phdr *segment = segment_at(file, address);

	if (segment)
		*offset = address - segment->p_vaddr + segment->p_offset;
	return segment != NULL;
}

bool elf_file_address_of(const struct elf_file *file, uint64_t offset, uint64_t *address)
{
	vec_for_each(segment, &file->segments) {
		if (segment->p_type == PT_LOAD && offset - segment->p_offset < segment->p_filesz) {
			*address = offset - segment->p_offset + segment->p_vaddr;
			return true;
		}
	}
	return false;
}

bool elf_file_load_bias(const struct elf_file *file, uint64_t start, uint64_t offset,
			uint64_t *bias)
{
	vec_for_each(segment, &file->segments) {
		if (segment->p_type == PT_LOAD && segment->p_flags & PF_X &&
		    offset >= (segment->p_offset & PAGE_MASK) &&
		    offset < segment->p_offset + segment->p_filesz) {
			*bias = start - (offset - segment->p_offset + segment->p_vaddr);
			return true;
		}
	}
	return false;
}

uint32_t elf_file_permissions(const struct elf_file *file, uint64_t address)
{
	const GElf_Phdr *segment = segment_at(file, address);

	return segment ? segment->p_flags : 0;
}

size_t elf_file_read(const struct elf_file *file, uint64_t address, void *data, size_t size)
{
	const GElf_Phdr *segment = segment_at(file, address);

	if (!segment)
		return 0;

	uint64_t skipped = address - segment->p_vaddr, left = segment->p_filesz - skipped;
	ssize_t got =
		io_read_at(file->fd, data, size < left ? size : left, segment->p_offset + skipped);

	return got < 0 ? 0 : (size_t)got;
}

bool elf_file_find_section(const struct elf_file *file, const char *name, GElf_Shdr *header)
{
	Elf *elf = file->elf;
	size_t names;

	/* libelf reads the whole table of names, and would unpack it. */
	if (elf_getshdrstrndx(elf, &names) != 0 || !gelf_getshdr(elf_getscn(elf, names), header) ||
	    header->sh_size > MAX_SECTION_NAME_BYTES || header->sh_flags & SHF_COMPRESSED)
		return false;
	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));)
		if (gelf_getshdr(section, header) &&
		    strcmp(elf_strptr(elf, names, header->sh_name) ?: "", name) == 0)
			return true;
	return false;
}

bool elf_file_has_section(const struct elf_file *file, const char *name)
{
	return elf_file_find_section(file, name, &(GElf_Shdr){ 0 });
}

void elf_file_visit_notes(const struct elf_file *file, const char *owner, elf_note_visitor *visit,
			  void *context)
{
	uint64_t left = MAX_NOTE_BYTES;

	vec_for_each(segment, &file->segments) {
		if (segment->p_type != PT_NOTE || segment->p_filesz > left)
			continue;
		left -= segment->p_filesz;

		Elf_Data *data = elf_getdata_rawchunk(
			file->elf, (int64_t)segment->p_offset, segment->p_filesz,
			segment->p_align == 8 ? ELF_T_NHDR8 : ELF_T_NHDR);
		size_t next = 0, name, body;
		GElf_Nhdr note;

		while (data && (next = gelf_getnote(data, next, &note, &name, &body))) {
			const char *bytes = data->d_buf;

			if (note.n_namesz == strlen(owner) + 1 &&
			    memcmp(bytes + name, owner, note.n_namesz) == 0)
				visit(context, note.n_type, bytes + body, note.n_descsz,
				      segment->p_vaddr + body);
		}
	}
}

static bool read_item(const struct elf_file *file, uint64_t table, uint64_t index, void *item,
		      size_t size)
{
	return io_read_at(file->fd, item, size, table + index * size) == (ssize_t)size;
}

static uint64_t address_if_named(const struct elf_file *file, const GElf_Shdr *symbols,
				 uint32_t index, const char *name)
{
	size_t size = strlen(name) + 1;
	char *found = xcalloc(size, 1);
	GElf_Shdr names;
	Elf64_Sym symbol;
	bool is_named = read_item(file, symbols->sh_offset, index, &symbol, sizeof(symbol)) &&
			symbol.st_shndx != SHN_UNDEF &&
			gelf_getshdr(elf_getscn(file->elf, symbols->sh_link), &names) &&
			read_item(file, names.sh_offset + symbol.st_name, 0, found, size) &&
			memcmp(found, name, size) == 0;

	free(found);
	return is_named ? symbol.st_value : 0;
}

/* As the loader does it. A library's names may take a hundred megabytes. */
static uint64_t find_by_hash(const struct elf_file *file, const GElf_Shdr *table, const char *name)
{
	struct {
		uint32_t buckets, first_symbol, filter_words, filter_shift;
	} header;
	uint32_t hash = 5381, index, link = 0;
	uint64_t address = 0;
	GElf_Shdr symbols;

	for (const char *letter = name; *letter; letter++)
		hash = hash * 33 + (uint8_t)*letter;
	if (!gelf_getshdr(elf_getscn(file->elf, table->sh_link), &symbols) ||
	    !read_item(file, table->sh_offset, 0, &header, sizeof(header)) || !header.buckets)
		return 0;

	uint64_t buckets = table->sh_offset + sizeof(header) + header.filter_words * 8ULL;
	uint64_t chains = buckets + header.buckets * sizeof(index);

	if (!read_item(file, buckets, hash % header.buckets, &index, sizeof(index)) || !index)
		return 0;
	/* A link is a symbol's hash, whose lowest bit ends the chain. */
	for (int i = 0; i < LONGEST_HASH_CHAIN && !address && !(link & 1); i++, index++) {
		if (!read_item(file, chains, index - header.first_symbol, &link, sizeof(link)))
			return 0;
		if ((link | 1) == (hash | 1))
			address = address_if_named(file, &symbols, index, name);
	}
	return address;
}

uint64_t elf_file_find_export(const struct elf_file *file, const char *name)
{
	GElf_Shdr hashes;

	if (elf_file_find_section(file, ".gnu.hash", &hashes) && hashes.sh_type == SHT_GNU_HASH)
		return find_by_hash(file, &hashes, name);
	for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));) {
		GElf_Shdr header;
		GElf_Sym symbol;

		if (!gelf_getshdr(section, &header) || header.sh_type != SHT_DYNSYM)
			continue;

		Elf_Data *data = elf_getdata(section, NULL);

		for (int i = 0; data && gelf_getsym(data, i, &symbol); i++) {
			const char *found = elf_strptr(file->elf, header.sh_link, symbol.st_name);

			if (symbol.st_shndx != SHN_UNDEF && found && strcmp(found, name) == 0)
				return symbol.st_value;
		}
	}
	return 0;
}

char *elf_file_interpreter(const struct elf_file *file)
{
	char path[PATH_MAX];

	vec_for_each(segment, &file->segments) {
		if (segment->p_type != PT_INTERP || segment->p_filesz > sizeof(path))
			continue;

		ssize_t got = io_read_at(file->fd, path, segment->p_filesz, segment->p_offset);

		return got > 0 ? xstrndup(path, got) : NULL;
	}
	return NULL;
}
