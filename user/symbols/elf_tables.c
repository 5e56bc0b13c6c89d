#include "symbols/elf_tables.h"

#include <string.h>

#include "base/io.h"
#include "base/units.h"

/* A sparse file can claim tables of any size, and any number of them. */
#define MOST_TABLE_BYTES (256 * MIB)
#define ENTRIES_AT_ONCE 2048
#define USUAL_NAME 256

struct symbol_sections {
	int fd;
	GElf_Shdr entries, names;
};

static bool is_readable(const GElf_Shdr *header)
{
	return header->sh_type != SHT_NOBITS && !(header->sh_flags & SHF_COMPRESSED);
}

/* Returns how many bytes it read, which stop at the end of the section. */
static size_t read_part(int fd, const GElf_Shdr *section, uint64_t at, void *data, size_t size)
{
	if (at >= section->sh_size || !is_readable(section))
		return 0;

	uint64_t left = section->sh_size - at;
	ssize_t got = io_read_at(fd, data, size < left ? size : left, section->sh_offset + at);

	return got < 0 ? 0 : (size_t)got;
}

size_t elf_read_section(const struct elf_file *file, const char *name, void *data, size_t size)
{
	GElf_Shdr header;

	if (!elf_file_find_section(file, name, &header))
		return 0;
	return read_part(elf_file_fd(file), &header, 0, data, size);
}

static bool find_symbols(const struct elf_file *file, uint32_t type, struct symbol_sections *table)
{
	Elf *elf = elf_file_handle(file);

	table->fd = elf_file_fd(file);
	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));)
		if (gelf_getshdr(section, &table->entries) && table->entries.sh_type == type)
			return table->entries.sh_size <= MOST_TABLE_BYTES &&
			       gelf_getshdr(elf_getscn(elf, table->entries.sh_link), &table->names);
	return false;
}

static void read_name(const struct symbol_sections *table, uint32_t at,
		      char name[LONGEST_LINKER_NAME])
{
	size_t got = read_part(table->fd, &table->names, at, name, USUAL_NAME);

	if (!memchr(name, '\0', got))
		got = read_part(table->fd, &table->names, at, name, LONGEST_LINKER_NAME - 1);
	name[got] = '\0';
	name[symbols_length_without_version(name)] = '\0';
}

/* Hand-written code often has a size and no type. */
static bool is_of_type(const Elf64_Sym *entry, int wanted)
{
	int type = ELF64_ST_TYPE(entry->st_info);

	return type == wanted ||
	       (wanted == STT_NOTYPE && (type == STT_FUNC || type == STT_GNU_IFUNC));
}

static void offer_entry(const struct symbol_sections *table, const Elf64_Sym *entry,
			struct matcher *matcher)
{
	char name[LONGEST_LINKER_NAME];

	if (entry->st_shndx == SHN_UNDEF || entry->st_shndx == SHN_ABS ||
	    !matcher_wants(matcher, entry->st_value, entry->st_size))
		return;
	read_name(table, entry->st_name, name);
	matcher_offer(matcher,
		      &(struct symbol){ entry->st_value, entry->st_size, name,
					ELF64_ST_TYPE(entry->st_info) == STT_GNU_IFUNC,
					ELF64_ST_BIND(entry->st_info) != STB_LOCAL },
		      NULL, NULL);
}

void elf_offer_symbols(const struct elf_file *file, uint32_t table_type, int type,
		       struct matcher *matcher)
{
	Elf64_Sym entries[ENTRIES_AT_ONCE];
	struct symbol_sections table;
	size_t got;

	if (!find_symbols(file, table_type, &table))
		return;
	for (uint64_t at = 0;
	     (got = read_part(table.fd, &table.entries, at, entries, sizeof(entries)));
	     at += sizeof(entries))
		for (size_t i = 0; i < got / sizeof(*entries); i++)
			if (is_of_type(&entries[i], type))
				offer_entry(&table, &entries[i], matcher);
}

bool elf_dynamic_name(const struct elf_file *file, uint32_t index, char name[LONGEST_LINKER_NAME])
{
	struct symbol_sections table;
	Elf64_Sym entry;

	if (!find_symbols(file, SHT_DYNSYM, &table) ||
	    read_part(table.fd, &table.entries, index * sizeof(entry), &entry, sizeof(entry)) <
		    sizeof(entry))
		return false;
	read_name(&table, entry.st_name, name);
	return true;
}

void elf_visit_relocations(const struct elf_file *file, elf_relocation_visitor *visit,
			   void *context)
{
	Elf64_Rela entries[ENTRIES_AT_ONCE];
	uint64_t left = MOST_TABLE_BYTES;
	GElf_Shdr header;
	size_t got;

	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf_file_handle(file), section));) {
		if (!gelf_getshdr(section, &header) || header.sh_type != SHT_RELA ||
		    !(header.sh_flags & SHF_ALLOC) || header.sh_size > left)
			continue;
		left -= header.sh_size;
		for (uint64_t at = 0;
		     (got = read_part(elf_file_fd(file), &header, at, entries, sizeof(entries)));
		     at += sizeof(entries))
			for (size_t i = 0; i < got / sizeof(*entries); i++)
				visit(context, &entries[i]);
	}
}
