#include "unwind/cfi.h"

#include <dwarf.h>

#include "base/memory.h"

#define MAX_REMEMBERED 8
/* Three instructions keep an operand in their low bits. */
#define SHORT_OPERAND 0x3f

struct row {
	struct recovery of[REGISTER_COUNT + 1];
};

struct machine {
	const struct cfi_program *program;
	struct cursor code;
	uint64_t location;
	struct row row, initial, remembered[MAX_REMEMBERED];
	size_t depth;
};

static struct recovery recovery_of(struct machine *machine, enum recovery_kind kind,
				   uint64_t detail, uint64_t number)
{
	machine->code.failed |= detail > UINT8_MAX || (int64_t)number != (int32_t)number;
	return (struct recovery){ kind, (uint8_t)detail, (int32_t)number };
}

static struct recovery read_offset(struct machine *machine, enum recovery_kind kind, bool is_signed)
{
	uint64_t units = is_signed ? cursor_sleb(&machine->code) : cursor_uleb(&machine->code);

	return recovery_of(machine, kind, 0, units * machine->program->data_scale);
}

static struct recovery read_expression(struct machine *machine, enum recovery_kind kind)
{
	struct cursor bytes = cursor_take(&machine->code, cursor_uleb(&machine->code));

	return recovery_of(machine, kind, bytes.end - bytes.at,
			   bytes.at - machine->program->common.at);
}

static struct recovery read_recovery(struct machine *machine, uint8_t operation, uint64_t number)
{
	switch (operation) {
	case DW_CFA_offset_extended:
	case DW_CFA_offset_extended_sf:
		return read_offset(machine, RECOVER_AT_OFFSET,
				   operation == DW_CFA_offset_extended_sf);
	case DW_CFA_val_offset:
	case DW_CFA_val_offset_sf:
		return read_offset(machine, RECOVER_AS_OFFSET, operation == DW_CFA_val_offset_sf);
	case DW_CFA_expression:
		return read_expression(machine, RECOVER_AT_EXPRESSION);
	case DW_CFA_val_expression:
		return read_expression(machine, RECOVER_AS_EXPRESSION);
	case DW_CFA_register:
		return recovery_of(machine, RECOVER_FROM_REGISTER, cursor_uleb(&machine->code), 0);
	case DW_CFA_undefined:
		return (struct recovery){ RECOVER_NOTHING };
	case DW_CFA_restore_extended:
		return number < REGISTER_COUNT ? machine->initial.of[number]
					       : (struct recovery){ 0 };
	default:
		machine->code.failed |= operation != DW_CFA_same_value;
		return (struct recovery){ RECOVER_BY_CONVENTION };
	}
}

/* Vector registers have rules too, which no caller's place depends on. */
static void set_register(struct machine *machine, uint8_t operation, uint64_t number)
{
	struct recovery recovery = read_recovery(machine, operation, number);

	if (number < REGISTER_COUNT)
		machine->row.of[number] = recovery;
}

static void set_frame_address(struct machine *machine, uint8_t operation)
{
	struct recovery *frame = &machine->row.of[FRAME_ADDRESS];
	uint64_t base = frame->detail, offset = frame->number;
	struct cursor *code = &machine->code;

	if (operation == DW_CFA_def_cfa || operation == DW_CFA_def_cfa_sf)
		frame->kind = RECOVER_FROM_REGISTER;
	if (operation != DW_CFA_def_cfa_offset && operation != DW_CFA_def_cfa_offset_sf)
		base = cursor_uleb(code);
	if (operation == DW_CFA_def_cfa_sf || operation == DW_CFA_def_cfa_offset_sf)
		offset = cursor_sleb(code) * machine->program->data_scale;
	else if (operation != DW_CFA_def_cfa_register)
		offset = cursor_uleb(code);
	/* Half a rule cannot amend an expression. A later instruction may still put that right. */
	*frame = recovery_of(machine,
			     frame->kind == RECOVER_FROM_REGISTER ? frame->kind : RECOVER_NOTHING,
			     base, offset);
}

static void advance(struct machine *machine, uint64_t units)
{
	machine->location += units * machine->program->code_scale;
}

static void execute(struct machine *machine, uint8_t operation)
{
	struct cursor *code = &machine->code;

	switch (operation) {
	case DW_CFA_advance_loc ... DW_CFA_advance_loc | SHORT_OPERAND:
		return advance(machine, operation & SHORT_OPERAND);
	case DW_CFA_advance_loc1 ... DW_CFA_advance_loc4:
		return advance(machine,
			       cursor_unsigned(code, 1U << (operation - DW_CFA_advance_loc1)));
	case DW_CFA_offset ... DW_CFA_offset | SHORT_OPERAND:
		return set_register(machine, DW_CFA_offset_extended, operation & SHORT_OPERAND);
	case DW_CFA_restore ... DW_CFA_restore | SHORT_OPERAND:
		return set_register(machine, DW_CFA_restore_extended, operation & SHORT_OPERAND);
	case DW_CFA_def_cfa ... DW_CFA_def_cfa_offset:
	case DW_CFA_def_cfa_sf:
	case DW_CFA_def_cfa_offset_sf:
		return set_frame_address(machine, operation);
	case DW_CFA_def_cfa_expression:
		machine->row.of[FRAME_ADDRESS] = read_expression(machine, RECOVER_AS_EXPRESSION);
		return;
	case DW_CFA_remember_state:
		code->failed |= machine->depth == MAX_REMEMBERED;
		if (!code->failed)
			machine->remembered[machine->depth++] = machine->row;
		return;
	case DW_CFA_restore_state:
		code->failed |= !machine->depth;
		if (!code->failed)
			machine->row = machine->remembered[--machine->depth];
		return;
	case DW_CFA_GNU_args_size:
		cursor_uleb(code);
		return;
	case DW_CFA_nop:
		return;
	default:
		return set_register(machine, operation, cursor_uleb(code));
	}
}

static bool run(struct machine *machine, struct cursor code, uint64_t address)
{
	machine->code = code;
	while (cursor_has_more(&machine->code) && machine->location <= address)
		execute(machine, (uint8_t)cursor_unsigned(&machine->code, 1));
	return !machine->code.failed;
}

/* With copies of the expressions, so that the rules outlive the instructions. */
static bool keep_row(const struct machine *machine, struct frame_rules *rules)
{
	size_t used = 0;

	*rules = (struct frame_rules){ .is_signal = machine->program->is_signal };
	for (size_t i = 0; i < ARRAY_SIZE(rules->of); i++) {
		struct recovery recovery = machine->row.of[i];

		if (recovery.kind >= RECOVER_AT_EXPRESSION) {
			if (used + recovery.detail > sizeof(rules->expressions))
				return false;
			memcpy(rules->expressions + used,
			       machine->program->common.at + recovery.number, recovery.detail);
			recovery.number = (int32_t)used;
			used += recovery.detail;
		}
		rules->of[i] = recovery;
	}
	return true;
}

bool cfi_run(const struct cfi_program *program, uint64_t address, struct frame_rules *rules)
{
	struct machine machine = { program, .location = program->start };

	if (!run(&machine, program->common, address))
		return false;
	machine.initial = machine.row;
	return run(&machine, program->own, address) && keep_row(&machine, rules);
}
