/* Naming addresses in the kernel's list, in a perf map, and in this program's own files. */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/auxv.h>
#include <sys/mman.h>

#include "base/io.h"
#include "base/units.h"
#include "symbols/kernel.h"
#include "symbols/matcher.h"
#include "symbols/process.h"
#include "tests/unit/scratch.h"

#define MOST_ADDRESSES 512
#define LIBRARY "/lib/x86_64-linux-gnu/libz.so.1"

static const struct symbol_options no_options;
static char names[MOST_ADDRESSES][LONGEST_SYMBOL_TEXT + 64];

static void keep_name(void *context, size_t index, const struct address_name *name)
{
	assert_string_equal(names[index], "");
	snprintf(names[index], sizeof(*names), "%s%s%s", name->function, name->module ? " in " : "",
		 name->module ?: "");
}

static struct address_batch batch_of(const uint64_t *addresses, size_t count)
{
	for (size_t i = 0; i < count; i++)
		names[i][0] = '\0';
	return (struct address_batch){ addresses, count, keep_name };
}

static void assert_names(const char *const *wanted, size_t count)
{
	for (size_t i = 0; i < count; i++)
		assert_string_equal(names[i], wanted[i]);
}

static int file_with(const char *text)
{
	int fd = open("file", O_RDWR | O_CREAT | O_TRUNC, 0600);

	assert_int_equal(io_write(fd, text, strlen(text)), 0);
	return fd;
}

static void the_kernels_gaps_get_no_neighbours_name(void **state)
{
	static const uint64_t addresses[] = { 0x1010, 0x1fff, 0x2000, 0x3008, 0x5008,
					      0x8110, 0x9000, 0xa008, 0xfff,  0x1010 };
	static const char *const wanted[] = { "first",       "first", "second", "", "",
					      "send in nic", "",      "",       "", "first" };
	struct address_batch batch = batch_of(addresses, ARRAY_SIZE(addresses));
	struct error error;

	close(file_with("2000 t second.isra.0\n1000 T __first\n1000 T first\n3000 T _etext\n"
			"5000 D data\n8100 t send\t[nic]\na000 t bpf_prog_unloaded\t[bpf]\nx\n"));
	assert_int_equal(kernel_symbols_name("file", &batch, &error), 0);
	assert_names(wanted, ARRAY_SIZE(wanted));

	close(file_with("0000000000000000 T first\n"));
	assert_int_equal(kernel_symbols_name("file", &batch, &error), -EPERM);
	assert_contains(error.text, "kptr_restrict");
}

static void the_innermost_symbol_wins_and_long_names_are_cut(void **state)
{
	static const uint64_t addresses[] = { 10, 20, 30, 100, 200 };
	static const char *const wanted[] = { "outer", "a::inner", "outer", "" };
	struct address_batch batch = batch_of(addresses, ARRAY_SIZE(addresses));
	char *endless = xasprintf("%020000d", 0);
	struct matcher matcher;

	matcher_init(&matcher, addresses, batch.count);
	matcher_offer(&matcher, &(struct symbol){ 20, 10, "_ZN1a5innerEv" }, NULL, NULL);
	matcher_offer(&matcher, &(struct symbol){ 0, 100, "outer" }, NULL, NULL);
	matcher_offer(&matcher, &(struct symbol){ 200, 1, endless }, NULL, NULL);
	matcher_finish(&matcher, &batch);
	assert_names(wanted, ARRAY_SIZE(wanted));
	assert_int_equal(strlen(names[4]), LONGEST_SYMBOL_TEXT - 1);
	assert_contains(names[4], "0...");
	free(endless);
}

static void a_perf_map_is_read_past_a_line_without_end(void **state)
{
	static const uint64_t addresses[] = { 0x10, 0x28, 0x30, 0x40, 0x50 };
	static const char *const wanted[] = { "old", "new one", "", "after", "last" };
	struct address_batch batch = batch_of(addresses, ARRAY_SIZE(addresses));
	char *text = xasprintf("10 20 old\n20 10 new one\r\n30 10\n-1 -1 all\n"
			       "30 10 %0200000d\n40 10 after\n50 10 last",
			       0);
	struct symbol_process process = { .perf_map = file_with(text) };

	assert_int_equal(symbolizer_name_generated(&process, &batch, &(struct error){ 0 }), 0);
	assert_names(wanted, ARRAY_SIZE(wanted));
	close(process.perf_map);
	free(text);
}

static void the_vdso_has_names(void **state)
{
	void *vdso = dlopen("linux-vdso.so.1", RTLD_NOW | RTLD_NOLOAD);
	uint64_t offset = (uintptr_t)dlsym(vdso, "__vdso_time") - getauxval(AT_SYSINFO_EHDR);
	struct symbolizer *symbolizer = symbolizer_new(&no_options);
	struct address_batch batch = batch_of(&offset, 1);

	symbolizer_name_vdso(symbolizer, &batch);
	assert_string_equal(names[0], "time");
	symbolizer_free(symbolizer);
}

/* Returns how many of the addresses have `name`. */
static size_t count_in_file(int fd, const uint64_t *addresses, const char *name)
{
	struct mapped_file file = { .path = "/nowhere", .fd = fd, .elf = elf_file_open(fd) };
	struct address_batch batch = batch_of(addresses, MOST_ADDRESSES);
	struct symbolizer *symbolizer = symbolizer_new(&no_options);
	size_t count = 0;

	if (file.elf)
		symbolizer_name_file(symbolizer, &file, NULL, &batch);
	for (size_t i = 0; i < MOST_ADDRESSES; i++)
		count += strcmp(names[i], name) == 0;
	symbolizer_free(symbolizer);
	elf_file_close(file.elf);
	return count;
}

static void stubs_have_names_and_no_damage_to_a_file_does_harm(void **state)
{
	int original = open(LIBRARY, O_RDONLY), fd = memfd_create("library", 0);
	struct elf_file *library = elf_file_open(original);
	uint64_t addresses[MOST_ADDRESSES], seed = 1;
	uint8_t *bytes = xcalloc(1, MIB);
	size_t size = io_read_at(original, bytes, MIB, 0), survivors = 0;
	GElf_Shdr stubs;

	assert_true(elf_file_find_section(library, ".plt", &stubs));
	for (size_t i = 0; i < MOST_ADDRESSES; i++)
		addresses[i] = stubs.sh_addr + 16 * i + 2;
	assert_int_equal(count_in_file(original, addresses, "free@plt"), 1);
	for (int round = 0; round < 300; round++) {
		assert_int_equal(pwrite(fd, bytes, size, 0), size);
		/* The headers and tables are at the two ends. */
		for (int i = 0; i < 40; i++) {
			uint8_t byte = random_below(&seed, 256);
			size_t at = i % 2 ? random_below(&seed, 8 * KIB)
					  : size - 1 - random_below(&seed, 2 * KIB);

			assert_int_equal(pwrite(fd, &byte, 1, at), 1);
		}
		survivors += count_in_file(fd, addresses, "free@plt");
	}
	assert_in_range(survivors, 1, 299);
	elf_file_close(library);
	close(original);
	close(fd);
	free(bytes);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		scratch_test(the_kernels_gaps_get_no_neighbours_name),
		cmocka_unit_test(the_innermost_symbol_wins_and_long_names_are_cut),
		scratch_test(a_perf_map_is_read_past_a_line_without_end),
		cmocka_unit_test(the_vdso_has_names),
		cmocka_unit_test(stubs_have_names_and_no_damage_to_a_file_does_harm),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
