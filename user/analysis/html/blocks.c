#include "analysis/html/blocks.h"

#include <sys/param.h>

#define COARSEST 63
#define ROW_BRACKETS (3UL * BLOCK_ROWS)

void blocks_init(struct blocks *blocks, const struct focus *focus, size_t budget)
{
	*blocks = (struct blocks){ .focus = focus, .budget = budget - ROW_BRACKETS };
}

static uint64_t gap_before(const block_row *row, const struct block *block)
{
	return block->start - (block > row->items ? block[-1].end : 0);
}

/* No less than blocks_write_row writes. No time within a block is more than its length. */
static size_t size_of(const block_row *row, const struct block *block)
{
	size_t length = data_uint_size(block->end - block->start);
	size_t size = data_uint_size(gap_before(row, block)) + length + LONGEST_LABEL;

	return block->count == 1 ? size : size + data_uint_size(block->count) + 3 * length;
}

static bool belong_together(const struct blocks *blocks, const struct block *a,
			    const struct block *b)
{
	unsigned bits = blocks->grain_bits[a->zone];

	if (b->start < a->end || blocks->flat)
		return true;
	return bits && a->zone == b->zone && !((a->longest | b->longest) >> bits) &&
	       a->start >> bits == b->start >> bits;
}

static void merge(struct block *into, const struct block *next)
{
	uint64_t end = MAX(into->end, next->end);

	/* Where spans overlap, a moment counts once. */
	for (size_t part = 0; part < ARRAY_SIZE(into->ns); part++)
		into->ns[part] += MIN(next->ns[part], end - into->end);
	into->end = end;
	into->count += next->count;
	into->mixed |= next->mixed || next->name != into->name;
	if (next->longest > into->longest) {
		into->longest = next->longest;
		into->name = next->name;
		into->category = next->category;
		into->flags = next->flags;
	}
	free(into->arguments);
	free(next->arguments);
	into->arguments = NULL;
}

static void merge_again(struct blocks *blocks)
{
	memset(blocks->bytes, 0, sizeof(blocks->bytes));
	for (block_row *row = blocks->rows; row < blocks->rows + BLOCK_ROWS; row++) {
		size_t kept = 0;

		vec_for_each(block, row)
			if (kept && belong_together(blocks, &row->items[kept - 1], block))
				merge(&row->items[kept - 1], block);
			else
				row->items[kept++] = *block;
		row->count = kept;
		vec_for_each(block, row)
			blocks->bytes[block->zone] += size_of(row, block);
	}
}

/* The two steps together may take as much as all the rest. */
static void coarsen(struct blocks *blocks)
{
	enum zone chosen = ZONES;
	size_t most = 0;

	for (enum zone zone = 0; zone < ZONES; zone++) {
		size_t claim = blocks->bytes[zone] * (zone == ZONE_ELSEWHERE ? 1 : 2);
		unsigned bits = blocks->grain_bits[zone];

		if (claim > most && bits < COARSEST && blocks->focus->zones[zone].end >> bits) {
			chosen = zone;
			most = claim;
		}
	}
	if (chosen == ZONES)
		blocks->flat = true;
	else
		blocks->grain_bits[chosen]++;
	merge_again(blocks);
}

void blocks_fit(struct blocks *blocks)
{
	const size_t *bytes = blocks->bytes;

	while (bytes[ZONE_ELSEWHERE] + bytes[ZONE_SLOWEST] + bytes[ZONE_MEDIAN] > blocks->budget &&
	       !blocks->flat)
		coarsen(blocks);
}

static block_row *row_for(struct blocks *blocks, uint32_t lane, uint32_t depth)
{
	uint8_t *place =
		lane < BLOCK_LANES && depth < BLOCK_ROWS ? &blocks->row_at[lane][depth] : NULL;

	if (place && !*place && blocks->row_count < BLOCK_ROWS - 1)
		*place = (uint8_t)++blocks->row_count;
	return &blocks->rows[(place && *place ? *place : BLOCK_ROWS) - 1];
}

struct block *blocks_add(struct blocks *blocks, uint32_t lane, uint32_t depth, unsigned part,
			 const struct block *span)
{
	block_row *row = row_for(blocks, lane, depth);
	struct block added = *span;

	added.count = 1;
	added.longest = added.ns[part] = span->end - span->start;
	added.zone = focus_zone(blocks->focus, span->start, span->end);
	blocks_fit(blocks);

	vec_push(row, added);

	struct block *last = &row->items[row->count - 1];

	if (row->count > 1 && belong_together(blocks, last - 1, last)) {
		row->count--;
		last--;
		blocks->bytes[last->zone] -= size_of(row, last);
		merge(last, &added);
	}
	blocks->bytes[last->zone] += size_of(row, last);
	return last->count == 1 ? last : NULL;
}

void blocks_write_row(const block_row *row, bool by_part, struct writer *out)
{
	data_open(out, NULL, '[');
	vec_for_each(block, row) {
		data_uint(out, NULL, gap_before(row, block));
		data_uint(out, NULL, block->end - block->start);
		data_int(out, NULL, block->count == 1 ? block->label : -1 - (int64_t)block->label);
		if (block->count == 1)
			continue;
		data_uint(out, NULL, block->count);
		data_uint(out, NULL, block->ns[0]);
		data_uint(out, NULL, by_part ? block->ns[1] : block->longest);
		data_uint(out, NULL, by_part ? block->ns[2] : block->mixed);
	}
	data_close(out, ']');
}

void blocks_free(struct blocks *blocks)
{
	for (block_row *row = blocks->rows; row < blocks->rows + BLOCK_ROWS; row++) {
		vec_for_each(block, row)
			free(block->arguments);
		vec_free(row);
	}
}
