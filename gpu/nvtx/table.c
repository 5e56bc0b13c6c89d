#include "gpu/nvtx/table.h"

#include <string.h>
#include <sys/param.h>

#include "base/units.h"
#include "base/vec.h"

#define CHUNK_SIZE (64UL * 1024)
#define MOST_DATA (64 * MIB)
#define MOST_RELOCATIONS (256 * MIB)
#define MOST_CANDIDATES 4096

_Static_assert(FIRST_SLOT + SLOT_COUNT == WORD_OF(functionTable_CORE), "the slots fill their row");

/* By address. The linker keeps a dead copy for each further source file that includes NVTX. */
typedef VEC(struct nvtx_table) candidate_list;

static bool has_fresh_head(const void *bytes)
{
	const nvtxGlobals_t *globals = bytes;

	return globals->etblCallbacks.struct_size == sizeof(NvtxExportTableCallbacks) &&
	       globals->etblVersionInfo.struct_size == sizeof(NvtxExportTableVersionInfo) &&
	       globals->etblVersionInfo.version == NVTX_VERSION &&
	       !globals->etblVersionInfo.reserved0 && !globals->initState;
}

static void search(const struct elf_file *file, uint64_t start, uint64_t size,
		   candidate_list *candidates)
{
	uint64_t words[(CHUNK_SIZE + sizeof(nvtxGlobals_t)) / sizeof(uint64_t)];
	uint64_t end = start + MIN(size, MOST_DATA);

	for (uint64_t at = roundup(start, sizeof(uint64_t)); at < end; at += CHUNK_SIZE) {
		size_t got = elf_file_read(file, at, words, MIN(sizeof(words), end - at));

		for (size_t i = 0; i < CHUNK_SIZE && i + sizeof(nvtxGlobals_t) <= got;
		     i += sizeof(uint64_t)) {
			const uint64_t *head = words + i / sizeof(uint64_t);

			if (!has_fresh_head(head) || candidates->count == MOST_CANDIDATES)
				continue;
			vec_push(candidates, (struct nvtx_table){ at + i });
			memcpy(&candidates->items[candidates->count - 1].fresh, head,
			       sizeof(nvtxGlobals_t));
		}
	}
}

static void find_candidates(const struct elf_file *file, candidate_list *candidates)
{
	GElf_Shdr section;
	GElf_Phdr segment;

	/* The rest of the writable data is far larger in C++. */
	if (elf_file_find_section(file, ".data", &section)) {
		search(file, section.sh_addr, section.sh_size, candidates);
		return;
	}
	for (int i = 0, searched = 0;
	     searched < 4 && gelf_getphdr(elf_file_handle(file), i, &segment); i++) {
		if (segment.p_type == PT_LOAD && segment.p_flags & PF_W) {
			search(file, segment.p_vaddr, segment.p_filesz, candidates);
			searched++;
		}
	}
}

static int compare_with_address(const void *address, const void *table)
{
	uint64_t wanted = *(const uint64_t *)address;
	uint64_t start = ((const struct nvtx_table *)table)->address;

	return wanted < start ? -1 : wanted - start >= sizeof(nvtxGlobals_t);
}

/* Some linkers leave a pointer zero in the file, and have its value only in its relocation. */
static void relocate(const struct elf_file *file, candidate_list *candidates)
{
	Elf64_Rela entries[CHUNK_SIZE / sizeof(Elf64_Rela)];
	GElf_Shdr section;

	if (!elf_file_find_section(file, ".rela.dyn", &section))
		return;
	for (uint64_t at = 0; at < MIN(section.sh_size, MOST_RELOCATIONS); at += sizeof(entries)) {
		size_t got = elf_file_read(file, section.sh_addr + at, entries,
					   MIN(sizeof(entries), section.sh_size - at));

		for (const Elf64_Rela *entry = entries; entry < entries + got / sizeof(*entry);
		     entry++) {
			struct nvtx_table *table =
				bsearch(&entry->r_offset, candidates->items, candidates->count,
					sizeof(*table), compare_with_address);

			if (table && ELF64_R_TYPE(entry->r_info) == R_X86_64_RELATIVE)
				table->fresh.words[(entry->r_offset - table->address) /
						   sizeof(uint64_t)] = (uint64_t)entry->r_addend;
		}
	}
}

/* A dead copy lists the live one's slots, so only the live one lists its own. */
static bool lists_own_slots(const struct nvtx_table *table)
{
	static const int sizes[] = { NVTX_CBID_CORE_SIZE,   NVTX_CBID_CUDA_SIZE,
				     NVTX_CBID_OPENCL_SIZE, NVTX_CBID_CUDART_SIZE,
				     NVTX_CBID_CORE2_SIZE,  NVTX_CBID_SYNC_SIZE };
	const uint64_t *word = table->fresh.words + WORD_OF(functionTable_CORE);
	int slot = 0;

	for (size_t module = 0; module < ARRAY_SIZE(sizes); module++)
		for (int i = 0; i <= sizes[module]; i++)
			if (*word++ !=
			    (i && i < sizes[module] ? nvtx_slot_address(table, slot++) : 0))
				return false;
	return true;
}

static bool is_live(const struct elf_file *file, const struct nvtx_table *table)
{
	for (int slot = 0; slot < SLOT_COUNT; slot++)
		if (!(elf_file_permissions(file, nvtx_first_call(table, slot)) & PF_X))
			return false;
	return elf_file_permissions(file, table->address) & PF_W && lists_own_slots(table);
}

bool nvtx_table_find(const struct elf_file *file, struct nvtx_table *table)
{
	candidate_list candidates = { 0 };
	bool found = false;

	find_candidates(file, &candidates);
	if (candidates.count && !nvtx_first_call(candidates.items, 0))
		relocate(file, &candidates);
	for (size_t i = 0; i < candidates.count && !found; i++)
		if ((found = is_live(file, &candidates.items[i])))
			*table = candidates.items[i];
	vec_free(&candidates);
	return found;
}

bool nvtx_table_matches(const struct nvtx_table *table, uint64_t bias,
			const union table_image *live)
{
	for (size_t i = WORD_OF(etblCallbacks); i < ARRAY_SIZE(live->words); i++) {
		uint64_t word = table->fresh.words[i];
		bool is_pointer = i == WORD_OF(etblCallbacks.GetModuleFunctionTable) ||
				  i >= WORD_OF(etblVersionInfo.SetInjectionNvtxVersion);

		if (i - FIRST_SLOT >= SLOT_COUNT &&
		    live->words[i] != word + (is_pointer && word ? bias : 0))
			return false;
	}
	return live->globals.initState <= NVTX_INIT_STATE_COMPLETE;
}
