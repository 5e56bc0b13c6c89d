/* The machine code of a file: where each stretch of it lies, and what jumps into it. */
#pragma once

#include "base/vec.h"
#include "target/elf_file.h"
#include "target/instruction_x86_64.h"
#include "target/symbols.h"

struct code;

/* Both arguments must outlive the result. Finding and decoding extents works without symbols. */
struct code *code_new(const struct elf_file *file, struct symbols *symbols);
void code_free(struct code *code);
uint64_t code_size(const struct code *code);
bool code_is_go(const struct code *code);
const struct elf_file *code_file(const struct code *code);

/* A function, or a part of one that the compiler put elsewhere. */
struct extent {
	uint64_t start, end;
	bool cold;
	bool described;    /* the unwind table has it */
	bool landing_pads; /* and says that an exception may resume in it */
};

/* From the symbols, or else from the unwind table. False if neither has the address. */
bool code_extent(struct code *code, uint64_t address, struct extent *extent);

typedef VEC(struct instruction) instruction_list;

/* Appends its instructions. False, with nothing appended, unless they fill it exactly. */
bool code_decode(const struct code *code, const struct extent *extent,
		 instruction_list *instructions);

/*
 * For a call or a jump that goes through the global offset table, itself or by a stub: the name of
 * what it reaches, or "" if that is unknown. NULL for any other.
 */
const char *code_import(struct code *code, const struct instruction *transfer);

/* Whether the address starts another function, or a long jump from another extent may land on it.
 */
bool code_entered_from_afar(struct code *code, const struct extent *extent, uint64_t address);
/* Whether any instruction in the file may move to another stack. It decodes them all. */
bool code_may_switch_stacks(const struct code *code);
