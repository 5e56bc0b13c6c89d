#include "target/symbols.h"

#include <elfutils/libdwelf.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/table.h"
#include "base/units.h"

#define DEBUG_FOLDER "/usr/lib/debug/.build-id"
#define LONGEST_BUILD_ID 64
#define MOST_DYNAMIC_ENTRIES 4096
/* A sparse file can claim tables of any size. The largest real ones are a quarter of this. */
#define LARGEST_TABLE GIB

struct symbols {
	const struct elf_file *file;
	Elf *elf; /* not the file's own handle, which would keep every table that it has read */
	VEC(struct symbol) functions;
	string_list imports;
	VEC(char *) copied_names;
	bool complete;
	int debug_fd;
	Elf *debug;
	bool slots_read;
	struct table slots; /* address: const char * */
};

struct symbol_table {
	Elf_Data *entries, *names;
};

static Elf_Data *section_data(Elf_Scn *section, GElf_Shdr *header)
{
	if (!section || !gelf_getshdr(section, header) || header->sh_size > LARGEST_TABLE ||
	    header->sh_flags & SHF_COMPRESSED)
		return NULL;

	Elf_Data *data = elf_getdata(section, NULL);

	return data && data->d_buf && data->d_size ? data : NULL;
}

static bool open_table(Elf *elf, Elf_Scn *section, struct symbol_table *table)
{
	GElf_Shdr header;

	table->entries = section_data(section, &header);
	if (!table->entries)
		return false;
	table->names = section_data(elf_getscn(elf, header.sh_link), &header);
	return table->names && !((char *)table->names->d_buf)[table->names->d_size - 1];
}

/* Returns its name, or NULL past the end. */
static const char *table_entry(const struct symbol_table *table, size_t index, GElf_Sym *entry)
{
	if (index > INT32_MAX || !gelf_getsym(table->entries, (int)index, entry))
		return NULL;
	if (entry->st_name >= table->names->d_size)
		return "";
	return (char *)table->names->d_buf + entry->st_name;
}

static Elf_Scn *next_section(Elf *elf, Elf_Scn *section, uint32_t type)
{
	GElf_Shdr header;

	while ((section = elf_nextscn(elf, section)))
		if (gelf_getshdr(section, &header) && header.sh_type == type)
			break;
	return section;
}

size_t symbols_length_without_version(const char *name)
{
	size_t length = strcspn(name, "@./");

	/* Go's names have no version, but may have a module's. */
	return name[length] == '@' ? length : length + strlen(name + length);
}

static const char *without_version(struct symbols *symbols, const char *name)
{
	size_t length = symbols_length_without_version(name);

	if (!name[length] || length > KIB)
		return name;
	vec_push(&symbols->copied_names, xstrndup(name, length));
	return symbols->copied_names.items[symbols->copied_names.count - 1];
}

static bool read_table(struct symbols *symbols, Elf *elf, uint32_t section_type)
{
	bool dynamic = section_type == SHT_DYNSYM;
	struct symbol_table table;
	const char *name;
	GElf_Sym entry;

	if (!open_table(elf, next_section(elf, NULL, section_type), &table))
		return false;
	for (size_t i = 1; (name = table_entry(&table, i, &entry)); i++) {
		int type = GELF_ST_TYPE(entry.st_info);

		if (!*name)
			continue;
		if (entry.st_shndx == SHN_UNDEF) {
			if (dynamic)
				vec_push(&symbols->imports, name);
		} else if ((type == STT_FUNC || type == STT_GNU_IFUNC) &&
			   elf_file_permissions(symbols->file, entry.st_value) & PF_X) {
			vec_push(&symbols->functions,
				 (struct symbol){ entry.st_value, entry.st_size,
						  without_version(symbols, name),
						  type == STT_GNU_IFUNC, dynamic });
		}
	}
	return true;
}

static bool read_debug_file(struct symbols *symbols, Elf *elf)
{
	char hex[2 * LONGEST_BUILD_ID + 1];
	const void *id;
	ssize_t size = dwelf_elf_gnu_build_id(elf, &id);

	if (size < 2 || size > LONGEST_BUILD_ID)
		return false;
	for (ssize_t i = 0; i < size; i++)
		snprintf(hex + 2 * i, 3, "%02x", ((const uint8_t *)id)[i]);

	char *path = xasprintf(DEBUG_FOLDER "/%.2s/%s.debug", hex, hex + 2);

	symbols->debug_fd = open(path, O_RDONLY | O_CLOEXEC);
	free(path);
	if (symbols->debug_fd < 0)
		return false;
	symbols->debug = elf_begin(symbols->debug_fd, ELF_C_READ, NULL);
	return symbols->debug && read_table(symbols, symbols->debug, SHT_SYMTAB);
}

int symbols_compare(const void *left, const void *right)
{
	const struct symbol *a = left, *b = right;

	if (a->address != b->address)
		return COMPARE(a->address, b->address);
	return COMPARE(b->indirect, a->indirect) ?: COMPARE(b->exported, a->exported) ?:
	       COMPARE(strspn(a->name, "_"), strspn(b->name, "_")) ?:
	       COMPARE(strlen(a->name), strlen(b->name)) ?: strcmp(a->name, b->name);
}

static struct symbols *load(const struct elf_file *file, bool all)
{
	struct symbols *symbols = xcalloc(1, sizeof(*symbols));
	Elf *elf = elf_begin(elf_file_fd(file), ELF_C_READ, NULL);

	symbols->file = file;
	symbols->elf = elf;
	symbols->debug_fd = -1;
	symbols->slots = TABLE_OF(uint64_t, const char *);
	read_table(symbols, elf, SHT_DYNSYM);
	symbols->complete =
		all && (read_table(symbols, elf, SHT_SYMTAB) || read_debug_file(symbols, elf));
	vec_sort(&symbols->functions, symbols_compare);
	return symbols;
}

struct symbols *symbols_load(const struct elf_file *file)
{
	return load(file, true);
}

struct symbols *symbols_load_exports(const struct elf_file *file)
{
	return load(file, false);
}

void symbols_visit(const struct elf_file *file, uint32_t table_type, symbol_visitor *visit,
		   void *context)
{
	Elf *elf = elf_begin(elf_file_fd(file), ELF_C_READ, NULL);
	struct symbol_table table;
	const char *name;
	GElf_Sym entry;

	if (open_table(elf, next_section(elf, NULL, table_type), &table))
		for (size_t i = 1; (name = table_entry(&table, i, &entry)); i++)
			if (*name)
				visit(context, name, &entry);
	elf_end(elf);
}

void symbols_free(struct symbols *symbols)
{
	if (!symbols)
		return;
	vec_for_each(name, &symbols->copied_names)
		free(*name);
	vec_free(&symbols->copied_names);
	vec_free(&symbols->functions);
	vec_free(&symbols->imports);
	table_free(&symbols->slots);
	elf_end(symbols->elf);
	elf_end(symbols->debug);
	if (symbols->debug_fd >= 0)
		close(symbols->debug_fd);
	free(symbols);
}

size_t symbols_count(const struct symbols *symbols)
{
	return symbols->functions.count;
}

const struct symbol *symbols_at(const struct symbols *symbols, size_t index)
{
	return &symbols->functions.items[index];
}

static size_t count_below(const struct symbols *symbols, uint64_t address)
{
	size_t low = 0, high = symbols->functions.count;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (symbols->functions.items[middle].address < address)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

const struct symbol *symbols_around(const struct symbols *symbols, uint64_t address)
{
	size_t end = count_below(symbols, address + 1);

	if (!end)
		return NULL;

	uint64_t start = symbols_at(symbols, end - 1)->address;

	for (size_t i = count_below(symbols, start); i < end; i++)
		if (address - start < symbols_at(symbols, i)->size)
			return symbols_at(symbols, i);
	return NULL;
}

const struct symbol *symbols_named(const struct symbols *symbols, const char *name)
{
	vec_for_each(symbol, &symbols->functions)
		if (strcmp(symbol->name, name) == 0)
			return symbol;
	return NULL;
}

bool symbols_complete(const struct symbols *symbols)
{
	return symbols->complete;
}

void symbols_libraries(const struct symbols *symbols, int64_t tag, string_list *names)
{
	Elf *elf = symbols->elf;
	struct symbol_table table;
	GElf_Dyn entry;

	if (!open_table(elf, next_section(elf, NULL, SHT_DYNAMIC), &table))
		return;
	for (int i = 0; i < MOST_DYNAMIC_ENTRIES && gelf_getdyn(table.entries, i, &entry); i++)
		if (entry.d_tag == tag && entry.d_un.d_val < table.names->d_size)
			vec_push(names,
				 xstrndup((char *)table.names->d_buf + entry.d_un.d_val, PATH_MAX));
}

bool symbols_imports(const struct symbols *symbols, const char *name)
{
	vec_for_each(import, &symbols->imports)
		if (strcmp(*import, name) == 0)
			return true;
	return false;
}

static const char *slot_content(const struct symbols *symbols, const struct symbol_table *table,
				const GElf_Rela *relocation)
{
	const struct symbol *resolver;
	GElf_Sym entry;

	switch (GELF_R_TYPE(relocation->r_info)) {
	case R_X86_64_JUMP_SLOT:
	case R_X86_64_GLOB_DAT:
		return table ? table_entry(table, GELF_R_SYM(relocation->r_info), &entry) : NULL;
	case R_X86_64_IRELATIVE:
		resolver = symbols_around(symbols, relocation->r_addend);
		return resolver ? resolver->name : NULL;
	default:
		return NULL;
	}
}

/* `table` is NULL if the file has no dynamic symbols. */
typedef void relocation_visitor(void *context, const struct symbol_table *table,
				const GElf_Rela *relocation);

static void visit_relocations(Elf *elf, relocation_visitor *visit, void *context)
{
	struct symbol_table table;
	bool dynamic = open_table(elf, next_section(elf, NULL, SHT_DYNSYM), &table);

	for (Elf_Scn *section = NULL; (section = next_section(elf, section, SHT_RELA));) {
		GElf_Shdr header;
		GElf_Rela relocation;
		Elf_Data *data = section_data(section, &header);

		if (!data || !(header.sh_flags & SHF_ALLOC))
			continue;
		for (int i = 0; gelf_getrela(data, i, &relocation); i++)
			visit(context, dynamic ? &table : NULL, &relocation);
	}
}

static void read_slot(void *context, const struct symbol_table *table, const GElf_Rela *relocation)
{
	struct symbols *symbols = context;
	const char *name = slot_content(symbols, table, relocation);

	if (name)
		*(const char **)table_put(&symbols->slots, &relocation->r_offset) = name;
}

struct pointer_visit {
	pointer_visitor *visit;
	void *context;
};

static void show_pointer(void *context, const struct symbol_table *table,
			 const GElf_Rela *relocation)
{
	const struct pointer_visit *pointers = context;
	unsigned type = GELF_R_TYPE(relocation->r_info);
	GElf_Sym entry;

	if (type == R_X86_64_RELATIVE)
		pointers->visit(pointers->context, relocation->r_offset, relocation->r_addend);
	else if (type == R_X86_64_GLOB_DAT && table &&
		 table_entry(table, GELF_R_SYM(relocation->r_info), &entry) &&
		 entry.st_shndx != SHN_UNDEF)
		pointers->visit(pointers->context, relocation->r_offset, entry.st_value);
}

void symbols_visit_pointers(const struct symbols *symbols, pointer_visitor *visit, void *context)
{
	visit_relocations(symbols->elf, show_pointer, &(struct pointer_visit){ visit, context });
}

const char *symbols_slot_name(struct symbols *symbols, uint64_t slot)
{
	if (!symbols->slots_read)
		visit_relocations(symbols->elf, read_slot, symbols);
	symbols->slots_read = true;

	const char **name = table_get(&symbols->slots, &slot);

	return name ? *name : NULL;
}
