#include "target/code_x86_64.h"

#include <string.h>
#include <sys/param.h>

#include "base/table.h"
#include "base/units.h"
#include "target/symbol_names.h"
#include "target/unwind_table.h"

#define LARGEST_EXTENT (4 * MIB)
#define LARGEST_CODE (2 * GIB)
#define CHUNK_SIZE MIB

struct range {
	uint64_t start, size;
};

/* How a frame description starts, with the pointer encoding that every x86-64 compiler uses. */
struct unwind_description {
	uint32_t length, common_part;
	int32_t start; /* from this field */
	uint32_t size;
	uint8_t handler_table_size;
};

struct code {
	const struct elf_file *file;
	struct symbols *symbols;
	VEC(struct range) segments;
	uint64_t size;
	bool go;
	uint64_t unwind_header;
	VEC(struct unwind_index) unwind_table;
	bool jumps_scanned;
	struct table far_targets; /* a set of addresses */
};

static void read_unwind_table(struct code *code)
{
	struct unwind_table table;

	if (!unwind_table_find(code->file, &table))
		return;
	code->unwind_header = table.base;
	vec_reserve(&code->unwind_table, table.count);
	code->unwind_table.count =
		unwind_table_read(code->file, &table, 0, table.count, code->unwind_table.items);
}

struct code *code_new(const struct elf_file *file, struct symbols *symbols)
{
	struct code *code = xcalloc(1, sizeof(*code));
	Elf *elf = elf_file_handle(file);
	GElf_Phdr segment;

	code->file = file;
	code->symbols = symbols;
	code->far_targets = TABLE_OF(uint64_t, bool);
	code->go = elf_file_has_section(file, ".go.buildinfo") ||
		   elf_file_has_section(file, ".gopclntab");
	read_unwind_table(code);
	for (int i = 0; gelf_getphdr(elf, i, &segment); i++) {
		if (segment.p_type == PT_LOAD && segment.p_flags & PF_X) {
			vec_push(&code->segments,
				 (struct range){ segment.p_vaddr, segment.p_filesz });
			code->size += MIN(segment.p_filesz, LARGEST_CODE);
		}
	}
	return code;
}

void code_free(struct code *code)
{
	if (!code)
		return;
	vec_free(&code->segments);
	vec_free(&code->unwind_table);
	table_free(&code->far_targets);
	free(code);
}

uint64_t code_size(const struct code *code)
{
	return code->size;
}

bool code_is_go(const struct code *code)
{
	return code->go;
}

const struct elf_file *code_file(const struct code *code)
{
	return code->file;
}

/* The last entry that starts at or before the address, or NULL. */
static const struct unwind_index *find_unwind_index(const struct code *code, uint64_t address)
{
	size_t low = 0, high = code->unwind_table.count;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (code->unwind_header + code->unwind_table.items[middle].code <= address)
			low = middle + 1;
		else
			high = middle;
	}
	return low ? &code->unwind_table.items[low - 1] : NULL;
}

static bool unwind_extent(const struct code *code, uint64_t address, struct extent *extent)
{
	const struct unwind_index *index = find_unwind_index(code, address);
	struct unwind_description entry;

	if (!index)
		return false;

	uint64_t start = code->unwind_header + index->code;
	uint64_t at = code->unwind_header + index->description;

	if (elf_file_read(code->file, at, &entry, sizeof(entry)) != sizeof(entry) ||
	    at + offsetof(struct unwind_description, start) + entry.start != start ||
	    address - start >= entry.size)
		return false;
	*extent = (struct extent){ start, start + entry.size, .described = true,
				   .landing_pads = entry.handler_table_size != 0 };
	return true;
}

bool code_extent(struct code *code, uint64_t address, struct extent *extent)
{
	const struct symbol *symbol = code->symbols ? symbols_around(code->symbols, address) : NULL;

	*extent = (struct extent){ 0 };
	if (!(elf_file_permissions(code->file, address) & PF_X))
		return false;
	if (!unwind_extent(code, address, extent) && !symbol)
		return false;
	if (symbol) {
		extent->start = symbol->address;
		extent->end = symbol->address + MIN(symbol->size, UINT64_MAX - symbol->address);
		extent->cold = symbol_is_cold_part(symbol->name);
	}
	return address < extent->end;
}

bool code_decode(const struct code *code, const struct extent *extent,
		 instruction_list *instructions)
{
	size_t size = extent->end - extent->start, first = instructions->count, at = 0;
	struct instruction instruction;

	if (!size || size > LARGEST_EXTENT)
		return false;

	uint8_t *bytes = xreallocarray(NULL, size, 1);
	size_t got = elf_file_read(code->file, extent->start, bytes, size);

	for (; instruction_decode(bytes + at, got - at, extent->start + at, &instruction);
	     at += instruction.length)
		vec_push(instructions, instruction);
	free(bytes);
	if (at != size)
		instructions->count = first;
	return at == size;
}

static bool decode_at(const struct code *code, uint64_t address, struct instruction *instruction)
{
	uint8_t bytes[LONGEST_INSTRUCTION];
	size_t size = elf_file_read(code->file, address, bytes, sizeof(bytes));

	return instruction_decode(bytes, size, address, instruction);
}

static bool goes_through_slot(const struct instruction *transfer)
{
	return !transfer->target && transfer->reference && !transfer->indexed;
}

const char *code_import(struct code *code, const struct instruction *transfer)
{
	struct instruction stub;

	if (goes_through_slot(transfer))
		return symbols_slot_name(code->symbols, transfer->reference) ?: "";
	if (!transfer->target || symbols_around(code->symbols, transfer->target) ||
	    !decode_at(code, transfer->target, &stub))
		return NULL;
	/* A stub may start with endbr64. */
	if (stub.quiet && !stub.written && !decode_at(code, stub.address + stub.length, &stub))
		return NULL;
	if (stub.control != CONTROL_JUMP || !goes_through_slot(&stub))
		return NULL;
	return symbols_slot_name(code->symbols, stub.reference) ?: "";
}

/* Visits the code in chunks. A visitor returns how many bytes it is done with, or 0 to stop. */
typedef size_t chunk_visitor(void *context, const uint8_t *bytes, size_t size, uint64_t address);

static void visit_chunks(const struct code *code, chunk_visitor *visit, void *context)
{
	uint8_t *bytes = xreallocarray(NULL, CHUNK_SIZE, 1);

	vec_for_each(segment, &code->segments) {
		for (uint64_t at = 0, done = 1; done && at < segment->size; at += done) {
			size_t size =
				elf_file_read(code->file, segment->start + at, bytes, CHUNK_SIZE);

			done = visit(context, bytes, size, segment->start + at);
		}
	}
	free(bytes);
}

static uint64_t extent_start(const struct code *code, uint64_t address)
{
	const struct symbol *symbol = symbols_around(code->symbols, address);

	if (symbol)
		return symbol->address;

	const struct unwind_index *index = find_unwind_index(code, address);

	return index ? code->unwind_header + index->code : 0;
}

/* Decoding a large library would take seconds, so this looks at bytes, and finds a few too many. */
static size_t scan_far_jumps(void *context, const uint8_t *bytes, size_t size, uint64_t address)
{
	struct code *code = context;
	size_t at = 0;

	for (; at + 6 <= size; at++) {
		bool branch = bytes[at] == 0x0f && bytes[at + 1] >> 4 == 0x8;
		int32_t distance;

		if (bytes[at] != 0xe9 && !branch)
			continue;
		memcpy(&distance, bytes + at + 1 + branch, sizeof(distance));

		uint64_t target = address + at + 5 + branch + distance;

		if (!(elf_file_permissions(code->file, target) & PF_X))
			continue;

		uint64_t start = extent_start(code, target);

		if (start != target && start != extent_start(code, address + at))
			table_put(&code->far_targets, &target);
	}
	return at;
}

bool code_entered_from_afar(struct code *code, const struct extent *extent, uint64_t address)
{
	const struct symbol *symbol = symbols_around(code->symbols, address);

	if (code->size >= LARGEST_CODE || (symbol && symbol->address > extent->start))
		return true;
	if (!code->jumps_scanned)
		visit_chunks(code, scan_far_jumps, code);
	code->jumps_scanned = true;
	return table_get(&code->far_targets, &address);
}

static size_t scan_stack_switches(void *context, const uint8_t *bytes, size_t size,
				  uint64_t address)
{
	size_t end = size == CHUNK_SIZE ? size - LONGEST_INSTRUCTION : size, at = 0;
	struct instruction instruction;

	while (at < end) {
		if (!instruction_decode(bytes + at, size - at, address + at, &instruction)) {
			at++;
		} else if (instruction.loads_stack_pointer) {
			*(bool *)context = true;
			return 0;
		} else {
			at += instruction.length;
		}
	}
	return at;
}

bool code_may_switch_stacks(const struct code *code)
{
	bool found = false;

	visit_chunks(code, scan_stack_switches, &found);
	return found;
}
