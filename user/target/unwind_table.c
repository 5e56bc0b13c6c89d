#include "target/unwind_table.h"

#include <dwarf.h>

#include "base/units.h"

#define MOST_ENTRIES (16 * MIB)

static bool read_header(const struct elf_file *file, uint64_t address, struct unwind_table *table)
{
	struct {
		uint8_t version, pointer_encoding, count_encoding, table_encoding;
		int32_t frames;
		uint32_t count;
	} header;

	if (elf_file_read(file, address, &header, sizeof(header)) != sizeof(header) ||
	    header.pointer_encoding != (DW_EH_PE_pcrel | DW_EH_PE_sdata4) ||
	    header.count_encoding != DW_EH_PE_udata4 ||
	    header.table_encoding != (DW_EH_PE_datarel | DW_EH_PE_sdata4) ||
	    header.count > MOST_ENTRIES)
		return false;
	*table = (struct unwind_table){ address, address + sizeof(header), header.count };
	return true;
}

bool unwind_table_find(const struct elf_file *file, struct unwind_table *table)
{
	GElf_Phdr segment;

	for (int i = 0; gelf_getphdr(elf_file_handle(file), i, &segment); i++)
		if (segment.p_type == PT_GNU_EH_FRAME && read_header(file, segment.p_vaddr, table))
			return true;
	return false;
}

size_t unwind_table_read(const struct elf_file *file, const struct unwind_table *table,
			 size_t first, size_t count, struct unwind_index *entries)
{
	size_t size = sizeof(*entries);

	return elf_file_read(file, table->entries + first * size, entries, count * size) / size;
}
