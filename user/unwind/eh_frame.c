#include "unwind/eh_frame.h"

#include <dwarf.h>

#include "base/units.h"
#include "base/vec.h"
#include "target/unwind_table.h"

#define LARGEST_COMMON_PART 256
#define LARGEST_ENTRY (256 * KIB)
#define LARGEST_INDEXED (16 * MIB)
#define LARGEST_LOADED (256 * MIB)

struct eh_frame {
	const struct elf_file *file;
	struct unwind_table table;
	VEC(struct unwind_index) index; /* in place of the file's table, if it is not empty */
	uint64_t section;
	byte_list loaded; /* from there */
};

/* A function's entry, after the part that it shares with others. */
struct entry {
	struct cfi_program program;
	uint64_t size;
	uint8_t pointer_encoding;
	bool has_extras;
};

static bool fetch(const struct eh_frame *frames, uint64_t address, void *data, size_t size)
{
	uint64_t offset = address - frames->section;

	if (offset >= frames->loaded.count || size > frames->loaded.count - offset)
		return elf_file_read(frames->file, address, data, size) == size;
	memcpy(data, frames->loaded.items + offset, size);
	return true;
}

/* `place` is the pointer's own address. */
static uint64_t read_pointer(struct cursor *cursor, uint8_t encoding, uint64_t place)
{
	uint64_t base = (encoding & 0x70) == DW_EH_PE_pcrel ? place : 0;

	switch (encoding & 0x0f) {
	case DW_EH_PE_udata4:
		return base + cursor_unsigned(cursor, 4);
	case DW_EH_PE_sdata4:
		return base + cursor_signed(cursor, 4);
	case DW_EH_PE_absptr:
	case DW_EH_PE_udata8:
	case DW_EH_PE_sdata8:
		return base + cursor_unsigned(cursor, 8);
	default:
		cursor->failed = true;
		return 0;
	}
}

/* Each letter says what comes next. */
static bool read_extras(struct cursor letters, struct cursor extras, struct entry *entry)
{
	while (cursor_has_more(&letters)) {
		uint64_t letter = cursor_unsigned(&letters, 1);

		if (letter == 'R')
			entry->pointer_encoding = (uint8_t)cursor_unsigned(&extras, 1);
		else if (letter == 'P')
			read_pointer(&extras, (uint8_t)cursor_unsigned(&extras, 1), 0);
		else if (letter == 'L')
			cursor_take(&extras, 1);
		else if (letter == 'S')
			entry->program.is_signal = true;
		else
			return false;
	}
	return !extras.failed;
}

static bool read_common_part(struct cursor part, struct entry *entry)
{
	if (cursor_unsigned(&part, 4) != 0 || !cursor_unsigned(&part, 1))
		return false;

	struct cursor letters =
		cursor_take(&part, strnlen((const char *)part.at, part.end - part.at));

	cursor_take(&part, 1);
	entry->program.code_scale = cursor_uleb(&part);
	entry->program.data_scale = cursor_sleb(&part);
	entry->has_extras = cursor_has_more(&letters);
	if (cursor_uleb(&part) != REGISTER_IP)
		return false;
	if (entry->has_extras &&
	    (cursor_unsigned(&letters, 1) != 'z' ||
	     !read_extras(letters, cursor_take(&part, cursor_uleb(&part)), entry)))
		return false;
	entry->program.common = part;
	return !part.failed;
}

/* The entry points into `bytes`. */
static bool read_entry(const struct eh_frame *frames, uint64_t address, byte_list *bytes,
		       struct entry *entry)
{
	struct {
		uint32_t size, distance; /* back from this field to the common part */
	} head;
	uint32_t common_size;

	if (!fetch(frames, address, &head, sizeof(head)) || !head.distance ||
	    head.size < sizeof(head) || head.size > LARGEST_ENTRY)
		return false;

	uint64_t common = address + sizeof(head.size) - head.distance,
		 body = address + sizeof(head);
	size_t size = head.size - sizeof(head.distance);

	vec_reserve(bytes, LARGEST_COMMON_PART + size);

	uint8_t *start = bytes->items;
	struct cursor own = { start + LARGEST_COMMON_PART, start + LARGEST_COMMON_PART + size };

	*entry = (struct entry){ 0 };
	if (!fetch(frames, common, &common_size, sizeof(common_size)) ||
	    common_size > LARGEST_COMMON_PART ||
	    !fetch(frames, common + sizeof(common_size), start, common_size) ||
	    !fetch(frames, body, start + LARGEST_COMMON_PART, size) ||
	    !read_common_part((struct cursor){ start, start + common_size }, entry))
		return false;
	entry->program.start = read_pointer(&own, entry->pointer_encoding, body);
	entry->size = read_pointer(&own, entry->pointer_encoding, 0);
	if (entry->has_extras)
		cursor_take(&own, cursor_uleb(&own));
	entry->program.own = own;
	return !own.failed;
}

static void load_section(struct eh_frame *frames, uint64_t largest)
{
	GElf_Shdr section;

	if (!elf_file_find_section(frames->file, ".eh_frame", &section) || !section.sh_size ||
	    section.sh_size > largest)
		return;
	frames->section = section.sh_addr;
	frames->loaded.items = xreallocarray(frames->loaded.items, section.sh_size, 1);
	frames->loaded.count =
		elf_file_read(frames->file, section.sh_addr, frames->loaded.items, section.sh_size);
}

static int compare_places(const void *a, const void *b)
{
	return COMPARE(((const struct unwind_index *)a)->code,
		       ((const struct unwind_index *)b)->code);
}

/* Static programs are often linked without a table. */
static void make_index(struct eh_frame *frames)
{
	byte_list bytes = { 0 };
	struct entry entry;
	uint32_t size;

	load_section(frames, LARGEST_INDEXED);

	uint64_t base = frames->section;

	for (uint64_t at = 0;
	     at < frames->loaded.count && fetch(frames, base + at, &size, sizeof(size)) && size;
	     at += sizeof(size) + size)
		if (read_entry(frames, base + at, &bytes, &entry) && entry.size)
			vec_push(&frames->index,
				 (struct unwind_index){ (int32_t)(entry.program.start - base),
							(int32_t)at });
	vec_sort(&frames->index, compare_places);
	frames->table = (struct unwind_table){ base, .count = frames->index.count };
	vec_free(&frames->loaded);
	vec_free(&bytes);
}

struct eh_frame *eh_frame_new(const struct elf_file *file)
{
	struct eh_frame *frames = xcalloc(1, sizeof(*frames));

	frames->file = file;
	if (!unwind_table_find(file, &frames->table))
		make_index(frames);
	return frames;
}

void eh_frame_free(struct eh_frame *frames)
{
	if (!frames)
		return;
	vec_free(&frames->index);
	vec_free(&frames->loaded);
	free(frames);
}

void eh_frame_load(struct eh_frame *frames)
{
	load_section(frames, LARGEST_LOADED);
	if (frames->index.count)
		return;
	vec_reserve(&frames->index, frames->table.count);
	frames->index.count = frames->table.count = unwind_table_read(
		frames->file, &frames->table, 0, frames->table.count, frames->index.items);
}

/* The address of the last entry whose function starts at or before this one, or 0. */
static uint64_t search(const struct eh_frame *frames, uint64_t address)
{
	const struct unwind_table *table = &frames->table;
	uint64_t found = 0;

	for (size_t low = 0, high = table->count; low < high;) {
		size_t middle = low + (high - low) / 2;
		struct unwind_index index;

		if (frames->index.count)
			index = frames->index.items[middle];
		else if (!unwind_table_read(frames->file, table, middle, 1, &index))
			return 0;
		if (table->base + index.code <= address) {
			found = table->base + index.description;
			low = middle + 1;
		} else {
			high = middle;
		}
	}
	return found;
}

bool eh_frame_find(struct eh_frame *frames, uint64_t address, struct frame_rules *rules)
{
	uint64_t place = search(frames, address);
	byte_list bytes = { 0 };
	struct entry entry;
	bool found = place && read_entry(frames, place, &bytes, &entry) &&
		     address - entry.program.start < entry.size &&
		     cfi_run(&entry.program, address, rules);

	vec_free(&bytes);
	return found;
}
