#include "target/symbol_search.h"

#include <string.h>
#include <sys/param.h>

#include "base/io.h"
#include "base/vec.h"

/* Small enough to stay in the CPU's cache. */
#define CHUNK_BYTES (8192 * sizeof(Elf64_Sym))
#define MAX_NAME 1024
#define MAX_MATCHES 256

struct match {
	uint64_t offset; /* in the string table */
	size_t name;
};

struct search {
	int fd;
	const char *clue;
	const char *const *names;
	size_t count;
	char *chunk;
	VEC(struct match) matches;
	uint64_t offset_bits[64]; /* a bit for each match, by its offset's remainder */
};

static bool find_table(Elf *elf, uint32_t type, GElf_Shdr *table, GElf_Shdr *strings)
{
	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));)
		if (gelf_getshdr(section, table) && table->sh_type == type)
			return gelf_getshdr(elf_getscn(elf, table->sh_link), strings);
	return false;
}

static void match_names(struct search *search, size_t clue_at, size_t size, uint64_t base)
{
	for (size_t i = 0; i < search->count && search->matches.count < MAX_MATCHES; i++) {
		const char *name = search->names[i];
		size_t lead = strstr(name, search->clue) - name, length = strlen(name) + 1;

		if (lead > clue_at || length > size - (clue_at - lead) ||
		    memcmp(search->chunk + clue_at - lead, name, length) != 0)
			continue;

		uint64_t offset = base + clue_at - lead;

		vec_push(&search->matches, (struct match){ offset, i });
		search->offset_bits[offset / 64 % 64] |= 1ULL << offset % 64;
	}
}

/* Chunks overlap, so that each name is whole in one of them. */
static void search_strings(struct search *search, const GElf_Shdr *strings)
{
	size_t clue_length = strlen(search->clue);

	for (uint64_t base = 0; base < strings->sh_size; base += CHUNK_BYTES - MAX_NAME) {
		ssize_t size = io_read_at(search->fd, search->chunk,
					  MIN(CHUNK_BYTES, strings->sh_size - base),
					  strings->sh_offset + base);

		if (size <= 0)
			return;
		for (const char *at = search->chunk;
		     (at = memmem(at, search->chunk + size - at, search->clue, clue_length)); at++)
			match_names(search, at - search->chunk, size, base);
	}
}

static void search_table(struct search *search, const GElf_Shdr *table, Elf64_Sym *symbols)
{
	const Elf64_Sym *entries = (const void *)search->chunk;

	for (uint64_t base = 0; base < table->sh_size; base += CHUNK_BYTES) {
		ssize_t size = io_read_at(search->fd, search->chunk,
					  MIN(CHUNK_BYTES, table->sh_size - base),
					  table->sh_offset + base);

		if (size <= 0)
			return;
		for (size_t i = 0; i < size / sizeof(*entries); i++) {
			uint32_t offset = entries[i].st_name;

			if (!(search->offset_bits[offset / 64 % 64] >> offset % 64 & 1))
				continue;
			vec_for_each(match, &search->matches)
				if (match->offset == offset && entries[i].st_shndx != SHN_UNDEF)
					symbols[match->name] = entries[i];
		}
	}
}

void symbol_search(const struct elf_file *file, const char *clue, const char *const *names,
		   size_t count, Elf64_Sym *symbols)
{
	struct search search = { elf_file_fd(file), clue, names, count };
	Elf *elf = elf_file_handle(file);
	GElf_Shdr table, strings;

	memset(symbols, 0, count * sizeof(*symbols));
	if (!find_table(elf, SHT_SYMTAB, &table, &strings) &&
	    !find_table(elf, SHT_DYNSYM, &table, &strings))
		return;
	search.chunk = xcalloc(1, CHUNK_BYTES);
	search_strings(&search, &strings);
	if (search.matches.count)
		search_table(&search, &table, symbols);
	vec_free(&search.matches);
	free(search.chunk);
}
