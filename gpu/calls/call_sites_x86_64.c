/* Follows the registers through a function. Where paths meet, only what they agree on is kept. */
#include <Zydis/Zydis.h>
#include <string.h>

#include "base/table.h"
#include "gpu/calls/call_sites.h"

#define REGISTERS 16
#define CALLER_SAVED 0xfc7 /* rax, rcx, rdx, rsi, rdi and r8 to r11 */
#define MOST_PASSES 8

struct registers {
	struct known_argument values[REGISTERS];
};

struct walk {
	struct extent extent;
	instruction_list instructions;
	uint8_t *bytes;
	struct table arrivals; /* a jump's target: struct registers */
	bool changed;
};

static struct known_argument value_of(const struct registers *registers,
				      const struct instruction *is,
				      const ZydisDecodedOperand *source)
{
	ZydisRegister base = source->mem.base;

	if (source->type == ZYDIS_OPERAND_TYPE_IMMEDIATE)
		return (struct known_argument){ ARGUMENT_ADDRESS, source->imm.value.u };
	if (source->type == ZYDIS_OPERAND_TYPE_REGISTER &&
	    ZydisRegisterGetClass(source->reg.value) == ZYDIS_REGCLASS_GPR64)
		return registers->values[ZydisRegisterGetId(source->reg.value)];
	if (source->type != ZYDIS_OPERAND_TYPE_MEMORY || is->indexed)
		return (struct known_argument){ 0 };
	if (base == ZYDIS_REGISTER_RIP && (is->takes_address || source->size == 64))
		return (struct known_argument){ is->takes_address ? ARGUMENT_ADDRESS
								  : ARGUMENT_CONTENT,
						is->reference };
	return (struct known_argument){ 0 };
}

/* What a mov or a lea puts in a register of 32 bits or more. */
static struct known_argument value_moved(const struct walk *walk, const struct registers *registers,
					 const struct instruction *is)
{
	ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
	ZydisDecodedInstruction decoded;
	ZydisDecoder decoder;
	const uint8_t *bytes = walk->bytes + (is->address - walk->extent.start);

	ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
	if (ZYAN_FAILED(ZydisDecoderDecodeFull(&decoder, bytes, is->length, &decoded, operands)) ||
	    (decoded.mnemonic != ZYDIS_MNEMONIC_MOV && decoded.mnemonic != ZYDIS_MNEMONIC_LEA) ||
	    operands[0].size < 32)
		return (struct known_argument){ 0 };
	return value_of(registers, is, &operands[1]);
}

static void step(const struct walk *walk, struct registers *registers, const struct instruction *is)
{
	unsigned written = is->written | (is->control == CONTROL_CALL ? CALLER_SAVED : 0);
	struct known_argument value = { 0 };

	if (is->control == CONTROL_NEXT && written)
		value = value_moved(walk, registers, is);
	for (int i = 0; i < REGISTERS; i++)
		if (written >> i & 1)
			registers->values[i] = value;
}

/* Returns whether anything had to be forgotten. */
static bool merge(struct registers *into, const struct registers *from)
{
	bool changed = false;

	for (int i = 0; i < REGISTERS; i++) {
		struct known_argument *value = &into->values[i];

		if (value->kind && (value->kind != from->values[i].kind ||
				    value->address != from->values[i].address)) {
			*value = (struct known_argument){ 0 };
			changed = true;
		}
	}
	return changed;
}

static void note_jump(struct walk *walk, const struct registers *registers, uint64_t target)
{
	struct registers *known = table_get(&walk->arrivals, &target);

	walk->changed |= !known || merge(known, registers);
	if (!known)
		*(struct registers *)table_put(&walk->arrivals, &target) = *registers;
}

static void walk_once(struct walk *walk, call_site_list *sites)
{
	enum {
		RCX = 1,
		RDX = 2,
		RSI = 6,
		RDI = 7
	};
	struct registers registers = { 0 };
	const struct known_argument *values = registers.values;
	bool falls_in = true, has_table = false;

	vec_for_each(is, &walk->instructions)
		has_table |= is->control == CONTROL_JUMP && !is->target && !is->reference;
	vec_for_each(is, &walk->instructions) {
		const struct registers *arrival = table_get(&walk->arrivals, &is->address);
		bool jumps = is->control == CONTROL_JUMP || is->control == CONTROL_BRANCH;
		bool stays = is->target >= walk->extent.start && is->target < walk->extent.end;

		if (is->padding && !falls_in && !arrival)
			continue;
		if (!falls_in)
			registers = arrival && !has_table ? *arrival : (struct registers){ 0 };
		else if (arrival)
			merge(&registers, arrival);
		if (jumps && stays)
			note_jump(walk, &registers, is->target);
		else if (jumps || is->control == CONTROL_CALL)
			vec_push(sites, (struct call_site){ *is,
							    { values[RDI], values[RSI], values[RDX],
							      values[RCX] } });
		step(walk, &registers, is);
		falls_in = is->control == CONTROL_NEXT || is->control == CONTROL_CALL ||
			   is->control == CONTROL_BRANCH;
	}
}

void call_sites_find(struct code *code, uint64_t address, call_site_list *sites)
{
	struct walk walk = { .arrivals = TABLE_OF(uint64_t, struct registers) };
	size_t first = sites->count;

	if (!code_extent(code, address, &walk.extent) ||
	    !code_decode(code, &walk.extent, &walk.instructions)) {
		vec_free(&walk.instructions);
		return;
	}
	walk.bytes = xcalloc(walk.extent.end - walk.extent.start, 1);
	elf_file_read(code_file(code), walk.extent.start, walk.bytes,
		      walk.extent.end - walk.extent.start);
	walk.changed = true;
	for (int pass = 0; pass < MOST_PASSES && walk.changed; pass++) {
		sites->count = first;
		walk.changed = false;
		walk_once(&walk, sites);
	}
	if (walk.changed)
		sites->count = first;
	free(walk.bytes);
	table_free(&walk.arrivals);
	vec_free(&walk.instructions);
}
