#include "target/elf_file.h"

#include <limits.h>
#include <string.h>

#include "base/io.h"
#include "base/units.h"
#include "base/vec.h"

#define PAGE_MASK (~(uint64_t)4095)
#define MAX_SEGMENTS 1024
#define MAX_NOTE_BYTES MIB

struct elf_file {
	int fd;
	Elf *elf;
	VEC(GElf_Phdr) segments;
};

static bool is_x86_64_program(Elf *elf)
{
	GElf_Ehdr header;

	return elf_kind(elf) == ELF_K_ELF && gelf_getclass(elf) == ELFCLASS64 &&
	       gelf_getehdr(elf, &header) && header.e_machine == EM_X86_64 &&
	       header.e_ident[EI_DATA] == ELFDATA2LSB &&
	       (header.e_type == ET_EXEC || header.e_type == ET_DYN);
}

struct elf_file *elf_file_open(int fd)
{
	size_t count;

	elf_version(EV_CURRENT);

	Elf *elf = elf_begin(fd, ELF_C_READ, NULL);

	if (!elf || !is_x86_64_program(elf) || elf_getphdrnum(elf, &count) != 0 ||
	    count > MAX_SEGMENTS) {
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

	if (elf_getshdrstrndx(elf, &names) != 0)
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
	vec_for_each(segment, &file->segments) {
		if (segment->p_type != PT_NOTE || segment->p_filesz > MAX_NOTE_BYTES)
			continue;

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

uint64_t elf_file_find_export(const struct elf_file *file, const char *name)
{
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
