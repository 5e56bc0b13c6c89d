/*
 * Fits a track's spans into a number of bytes, as they stream by. Whenever they outgrow it, the
 * grain doubles, and the spans that are shorter than a grain and start in the same one become a
 * block. Each zone of the focus has a grain of its own.
 */
#pragma once

#include "analysis/html/focus.h"

/* The last row takes every span that finds no other, and merges those that overlap. */
#define BLOCK_ROWS 48
#define BLOCK_LANES 32
#define LONGEST_LABEL 8
/* With this many bytes, any track fits. */
#define BLOCKS_LEAST_BUDGET (BLOCK_ROWS * (6 * LONGEST_UINT + LONGEST_LABEL + 3UL))

/* One span, or several that were merged. */
struct block {
	uint64_t start, end; /* in the page's time */
	uint64_t count, longest;
	uint64_t ns[3];         /* covered by its spans, by the `part` that each was added with */
	name_id name, category; /* of the longest */
	uint32_t label;         /* for the caller */
	uint8_t flags;          /* the same; those of the longest */
	uint8_t zone;
	bool mixed;      /* its spans have several names */
	char *arguments; /* of one span, or NULL; it is freed with the block */
};

typedef VEC(struct block) block_row;

struct blocks {
	block_row rows[BLOCK_ROWS];
	/* The row of each lane and depth, plus one; 0 for none. */
	uint8_t row_at[BLOCK_LANES][BLOCK_ROWS];
	unsigned grain_bits[ZONES]; /* 0 while nothing is merged */

	/* Private. */
	const struct focus *focus;
	size_t budget, bytes[ZONES];
	unsigned row_count;
	bool flat; /* no grain was coarse enough, so each row is one block */
};

void blocks_init(struct blocks *blocks, const struct focus *focus, size_t budget);
/*
 * Takes `start`, `end`, `name`, `category` and `flags` from `span`. Returns its copy, to be given
 * arguments before the next call, or NULL if it was merged at once.
 */
struct block *blocks_add(struct blocks *blocks, uint32_t lane, uint32_t depth, unsigned part,
			 const struct block *span);
/* Call after the last span. */
void blocks_fit(struct blocks *blocks);
/*
 * An array of numbers. A span is the gap before it, its length and its label. A block has the label
 * as -1 - label, and then its count and either `ns`, or ns[0], `longest` and `mixed`.
 */
void blocks_write_row(const block_row *row, bool by_part, struct writer *out);
void blocks_free(struct blocks *blocks);
