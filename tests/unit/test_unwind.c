/* The reader of .eh_frame, against libdw on real libraries, and on damaged and made-up input. */
#include <dwarf.h>
#include <elfutils/libdw.h>
#include <sys/mman.h>
#include <sys/sendfile.h>

#include "base/units.h"
#include "tests/unit/own_code.h"
#include "unwind/eh_frame.h"
#include "unwind/expression.h"

#define STACK 0x7000000
#define BYTES(...) (const uint8_t[]){ __VA_ARGS__ }, sizeof((uint8_t[]){ __VA_ARGS__ })

/* Each word holds the complement of its address. */
static bool read_anywhere(void *context, uint64_t address, uint64_t *word)
{
	*word = ~address;
	return true;
}

static const struct frame_memory memory = { read_anywhere };

static struct frame_state some_state(void)
{
	struct frame_state state = { .known = ALL_REGISTERS };

	for (int i = 0; i < REGISTER_COUNT; i++)
		state.values[i] = STACK + 0x1000 * i;
	return state;
}

static void compare_rules(Dwarf_Frame *theirs, const struct frame_rules *ours)
{
	struct recovery frame = ours->of[FRAME_ADDRESS];
	Dwarf_Op room[3], *rule;
	size_t count;
	bool is_signal;

	assert_int_equal(dwarf_frame_info(theirs, NULL, NULL, &is_signal), REGISTER_IP);
	assert_int_equal(is_signal, ours->is_signal);
	if (dwarf_frame_cfa(theirs, &rule, &count) == 0 && rule->atom == DW_OP_bregx) {
		assert_int_equal(frame.kind, RECOVER_FROM_REGISTER);
		assert_int_equal(frame.detail, rule->number);
		assert_int_equal(frame.number, rule->number2);
	} else {
		assert_int_equal(frame.kind, RECOVER_AS_EXPRESSION);
	}
	for (int i = 0; i < REGISTER_COUNT; i++) {
		assert_int_equal(dwarf_frame_register(theirs, i, room, &rule, &count), 0);

		bool is_saved = count && rule == room && rule->atom == DW_OP_call_frame_cfa &&
				rule[count - 1].atom != DW_OP_stack_value;

		assert_int_equal(is_saved, ours->of[i].kind == RECOVER_AT_OFFSET);
		if (is_saved)
			assert_int_equal(ours->of[i].number, count > 1 ? rule[1].number : 0);
	}
}

static void compare_library(const char *library, bool is_loaded)
{
	struct own_code code = own_code_open(library);
	Dwarf_CFI *table = dwarf_getcfi_elf(elf_file_handle(code.elf));
	struct eh_frame *frames = eh_frame_new(code.elf);
	size_t compared = 0;
	GElf_Shdr text;

	assert_true(elf_file_find_section(code.elf, ".text", &text));
	if (is_loaded)
		eh_frame_load(frames);
	for (uint64_t at = text.sh_addr; at < text.sh_addr + text.sh_size; at += 97) {
		struct frame_rules ours;
		Dwarf_Frame *theirs = NULL;
		bool found = dwarf_cfi_addrframe(table, at, &theirs) == 0;

		assert_int_equal(eh_frame_find(frames, at, &ours), found);
		if (found)
			compare_rules(theirs, &ours);
		compared += found;
		free(theirs);
	}
	assert_true(compared > 4000);
	eh_frame_free(frames);
	dwarf_cfi_end(table);
	own_code_close(&code);
}

static void test_rules_agree_with_libdw(void **state)
{
	compare_library("libc.so.6", false);
	compare_library("libm.so.6", true);
	compare_library("libstdc++.so.6", false);
}

static void damage(const struct elf_file *file, const char *name, int fd, uint64_t *seed)
{
	GElf_Shdr section;

	assert_true(elf_file_find_section(file, name, &section));
	for (uint64_t i = 0; i < section.sh_size / 200; i++)
		assert_int_equal(
			pwrite(fd, &(uint8_t){ (uint8_t)random_below(seed, 256) }, 1,
			       (off_t)(section.sh_offset + random_below(seed, section.sh_size))),
			1);
}

static void test_damage_stays_within_bounds(void **state)
{
	struct own_code code = own_code_open("libc.so.6");
	int copy = memfd_create("damaged", 0);
	uint64_t seed = 1, stepped = 0, refused = 0;
	GElf_Shdr text;

	assert_true(elf_file_find_section(code.elf, ".text", &text));
	assert_true(sendfile(copy, code.fd, &(off_t){ 0 }, GIB) > 0);

	struct elf_file *file = elf_file_open(copy);

	for (int round = 0; round < 20; round++) {
		damage(code.elf, round % 8 == 7 ? ".eh_frame_hdr" : ".eh_frame", copy, &seed);

		struct eh_frame *frames = eh_frame_new(file);

		eh_frame_load(frames);
		for (int i = 0; i < 5000; i++) {
			struct frame_state registers = some_state();
			struct frame_rules rules;

			if (eh_frame_find(frames, text.sh_addr + random_below(&seed, text.sh_size),
					  &rules))
				stepped += frame_step(&rules, &memory, &registers) == STEP_DONE;
			else
				refused++;
		}
		eh_frame_free(frames);
	}
	assert_true(stepped > 10000 && refused > 10000);
	elf_file_close(file);
	close(copy);
	own_code_close(&code);
}

static bool run(const uint8_t *code, size_t size, uint64_t address, struct frame_rules *rules)
{
	struct cfi_program program = { { code, code }, { code, code + size }, 0, 1, -8 };

	return cfi_run(&program, address, rules);
}

static void test_instructions_that_ask_too_much(void **state)
{
	uint8_t remembering[100];
	struct frame_rules rules;

	/* Register 117,440,512 costs nothing. */
	assert_true(run(BYTES(DW_CFA_offset_extended, 0x80, 0x80, 0x80, 0x38, 1), 0, &rules));
	assert_false(run(memset(remembering, DW_CFA_remember_state, sizeof(remembering)),
			 sizeof(remembering), 0, &rules));
	assert_false(run(BYTES(DW_CFA_restore_state), 0, &rules));
	assert_false(run(BYTES(DW_CFA_def_cfa_expression, 3, DW_OP_lit0), 0, &rules));
	assert_false(run(BYTES(DW_CFA_def_cfa_offset, 0x80, 0x80, 0x80, 0x80, 0x10), 0, &rules));
	assert_false(run(BYTES(DW_CFA_high_user, 0), 0, &rules));
}

static void test_a_step_restores_what_was_saved(void **state)
{
	struct frame_state before = some_state(), after = before;
	uint64_t frame = before.values[REGISTER_SP] + 32;
	struct frame_rules rules;

	assert_true(run(BYTES(DW_CFA_def_cfa, REGISTER_SP, 32, DW_CFA_offset | REGISTER_IP, 1,
			      DW_CFA_offset | REGISTER_RBX, 2, DW_CFA_register, REGISTER_R12,
			      REGISTER_RDI, DW_CFA_advance_loc | 5, DW_CFA_undefined, REGISTER_IP),
			4, &rules));
	assert_int_equal(frame_step(&rules, &memory, &after), STEP_DONE);
	assert_int_equal(after.values[REGISTER_SP], frame);
	assert_int_equal(after.values[REGISTER_IP], ~(frame - 8));
	assert_int_equal(after.values[REGISTER_RBX], ~(frame - 16));
	assert_int_equal(after.values[REGISTER_R12], before.values[REGISTER_RDI]);
	assert_int_equal(after.values[REGISTER_R15], before.values[REGISTER_R15]);
	assert_false(frame_knows(&after, REGISTER_RAX));
}

static bool evaluate(const uint8_t *code, size_t size, uint64_t *value)
{
	struct frame_state registers = some_state();

	return expression_evaluate(&(struct expression_scope){ &registers, &memory }, code, size,
				   value);
}

static void test_expressions(void **state)
{
	uint64_t value;

	assert_true(evaluate(
		BYTES(DW_OP_breg0, 0x78, DW_OP_deref, DW_OP_const2s, 0xfe, 0xff, DW_OP_plus),
		&value));
	assert_int_equal(value, ~(STACK - 8ULL) - 2);
	assert_false(evaluate(BYTES(DW_OP_plus), &value));
	assert_false(evaluate(BYTES(DW_OP_breg31, 0), &value));
	assert_false(evaluate(BYTES(DW_OP_const4u, 0), &value));
	assert_false(evaluate(BYTES(DW_OP_lit0, DW_OP_lit0, DW_OP_skip, 0xfd, 0xff), &value));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_rules_agree_with_libdw),
		cmocka_unit_test(test_damage_stays_within_bounds),
		cmocka_unit_test(test_instructions_that_ask_too_much),
		cmocka_unit_test(test_a_step_restores_what_was_saved),
		cmocka_unit_test(test_expressions),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
