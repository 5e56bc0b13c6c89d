#include "symbols/stubs.h"

#include <inttypes.h>

#include "base/table.h"
#include "symbols/elf_tables.h"
#include "target/code_x86_64.h"

#define STUB_SIZE 16
#define SHORT_STUB_SIZE 8
#define PLT_SUFFIX "@plt"

struct stub {
	uint64_t address, size;
};

struct plt_search {
	const struct elf_file *file;
	struct matcher *matcher;
	struct table stubs; /* the slot that it jumps through: struct stub */
	VEC(uint64_t) resolvers;
	VEC(struct stub) resolved; /* the stub of each resolver */
};

/* The jump that the code begins with, after any endbr64. */
static bool leading_jump(const struct elf_file *file, uint64_t address, struct instruction *jump)
{
	uint8_t bytes[STUB_SIZE];
	size_t size = elf_file_read(file, address, bytes, sizeof(bytes));

	if (!instruction_decode(bytes, size, address, jump))
		return false;

	size_t first = jump->length;

	if (jump->control == CONTROL_NEXT && jump->quiet && !jump->written &&
	    !instruction_decode(bytes + first, size - first, address + first, jump))
		return false;
	return jump->control == CONTROL_JUMP;
}

static void find_stubs(struct plt_search *search, const char *section)
{
	struct instruction jump;
	GElf_Shdr header;

	if (!elf_file_find_section(search->file, section, &header))
		return;

	uint64_t size = header.sh_entsize == SHORT_STUB_SIZE ? SHORT_STUB_SIZE : STUB_SIZE;

	vec_for_each(match, &search->matcher->matches) {
		uint64_t offset = match->address - header.sh_addr;
		struct stub stub = { match->address - offset % size, size };

		if (!match->symbol.name && offset < header.sh_size &&
		    leading_jump(search->file, stub.address, &jump) && jump.reference)
			*(struct stub *)table_put(&search->stubs, &jump.reference) = stub;
	}
}

static void offer_stub(struct plt_search *search, const struct stub *stub, const char *name)
{
	matcher_offer(search->matcher, &(struct symbol){ stub->address, stub->size, name }, NULL,
		      PLT_SUFFIX);
}

static void read_relocation(void *context, const Elf64_Rela *relocation)
{
	struct plt_search *search = context;
	unsigned type = ELF64_R_TYPE(relocation->r_info);
	char name[LONGEST_LINKER_NAME];

	if (type != R_X86_64_JUMP_SLOT && type != R_X86_64_GLOB_DAT && type != R_X86_64_IRELATIVE)
		return;

	const struct stub *stub = table_get(&search->stubs, &relocation->r_offset);

	if (!stub)
		return;
	if (type == R_X86_64_IRELATIVE) {
		vec_push(&search->resolvers, relocation->r_addend);
		vec_push(&search->resolved, *stub);
	} else if (elf_dynamic_name(search->file, ELF64_R_SYM(relocation->r_info), name)) {
		offer_stub(search, stub, name);
	}
	table_remove(&search->stubs, &relocation->r_offset);
}

/* A call to one of the file's own IFUNCs has the resolver's address in place of a name. */
static void name_by_resolver(struct plt_search *search)
{
	struct matcher resolvers;

	matcher_init(&resolvers, search->resolvers.items, search->resolvers.count);
	elf_offer_symbols(search->file, SHT_DYNSYM, STT_GNU_IFUNC, &resolvers);
	elf_offer_symbols(search->file, SHT_SYMTAB, STT_GNU_IFUNC, &resolvers);
	vec_for_each(match, &resolvers.matches)
		if (match->symbol.name)
			offer_stub(search, &search->resolved.items[match->index],
				   match->symbol.name);
	matcher_free(&resolvers);
}

void stubs_offer_plt(const struct elf_file *file, struct matcher *matcher)
{
	static const char *const sections[] = { ".plt", ".plt.sec", ".plt.got", ".iplt" };
	struct plt_search search = { file, matcher, TABLE_OF(uint64_t, struct stub) };

	for (size_t i = 0; i < ARRAY_SIZE(sections); i++)
		find_stubs(&search, sections[i]);
	if (search.stubs.count)
		elf_visit_relocations(file, read_relocation, &search);
	if (search.resolved.count)
		name_by_resolver(&search);
	table_free(&search.stubs);
	vec_free(&search.resolvers);
	vec_free(&search.resolved);
}

void stubs_offer_bodies(const struct elf_file *file, struct matcher *matcher)
{
	struct symbols *symbols = symbols_load_exports(file);
	struct code *code = code_new(file, symbols);

	for (size_t i = 0; i < symbols_count(symbols); i++) {
		struct symbol symbol = *symbols_at(symbols, i);
		struct instruction jump;
		struct extent body;

		if (!leading_jump(file, symbol.address, &jump) || !jump.target ||
		    symbols_around(symbols, jump.target) ||
		    !code_extent(code, jump.target, &body) || body.start != jump.target)
			continue;
		symbol.address = body.start;
		symbol.size = body.end - body.start;
		matcher_offer(matcher, &symbol, NULL, NULL);
	}
	code_free(code);
	symbols_free(symbols);
}

void stubs_offer_places(const struct elf_file *file, const char *name, struct matcher *matcher)
{
	struct code *code = code_new(file, NULL);
	struct extent function;

	vec_for_each(match, &matcher->matches) {
		if (match->symbol.name || !code_extent(code, match->address, &function))
			continue;

		char *place = xasprintf("%s+0x%" PRIx64, name, function.start);

		matcher_offer(matcher, &(struct symbol){ match->address, 1, place }, NULL, NULL);
		free(place);
	}
	code_free(code);
}
