/*
 * /proc/kallsyms gives no sizes, so a function runs to the next symbol of the same owner. That
 * would give unloaded code its neighbour's name, so a module's last function stops at the end of
 * its page, and a BPF program's size is asked of the kernel.
 */
#include "symbols/kernel.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/table.h"
#include "symbols/matcher.h"

#define BPF_MODULE "bpf"
#define MOST_BPF_FUNCTIONS 256
#define PAGE_SIZE 4096

struct kernel_symbol {
	uint64_t address;
	uint32_t name, module; /* offsets in `texts` */
	char type;
};

struct kernel_table {
	VEC(struct kernel_symbol) symbols;
	VEC(char) texts;
	bool bpf_read;
	struct table bpf_sizes; /* address: uint32_t */
};

static uint32_t keep_text(struct kernel_table *table, const char *text, size_t length)
{
	uint32_t at = table->texts.count;

	vec_reserve(&table->texts, length + 1);
	memcpy(table->texts.items + at, text, length);
	table->texts.items[at + length] = '\0';
	table->texts.count += length + 1;
	return at;
}

/* "ffffffffc0a01000 t name\t[module]" */
static void parse_symbol(struct kernel_table *table, const char *line)
{
	char *rest;
	struct kernel_symbol symbol = { .address = strtoull(line, &rest, 16) };

	if (!symbol.address || strlen(rest) < 4)
		return;

	const char *name = rest + 3, *module = strstr(name, "\t[");

	symbol.type = rest[1];
	symbol.name = keep_text(table, name, strcspn(name, "\t\n"));
	if (module)
		symbol.module = keep_text(table, module + 2, strcspn(module + 2, "]"));
	vec_push(&table->symbols, symbol);
}

static int compare_addresses(const void *left, const void *right)
{
	const struct kernel_symbol *a = left, *b = right;

	return COMPARE(a->address, b->address);
}

static void read_symbols(struct kernel_table *table, const char *path)
{
	FILE *file = fopen(path, "re");
	size_t capacity = 0;
	char *line = NULL;

	keep_text(table, "", 0);
	if (!file)
		return;
	while (getline(&line, &capacity, file) > 0)
		parse_symbol(table, line);
	free(line);
	fclose(file);
	vec_sort(&table->symbols, compare_addresses);
}

static void read_bpf_program(struct kernel_table *table, int fd)
{
	uint64_t starts[MOST_BPF_FUNCTIONS] = { 0 };
	uint32_t sizes[MOST_BPF_FUNCTIONS] = { 0 };
	struct bpf_prog_info info;
	uint32_t length = sizeof(info);

	/* The kernel refuses padding that is not zero. */
	memset(&info, 0, sizeof(info));
	info.nr_jited_ksyms = info.nr_jited_func_lens = MOST_BPF_FUNCTIONS;
	info.jited_ksyms = (uintptr_t)starts;
	info.jited_func_lens = (uintptr_t)sizes;
	if (bpf_obj_get_info_by_fd(fd, &info, &length) != 0)
		return;
	for (size_t i = 0; i < MOST_BPF_FUNCTIONS && starts[i]; i++)
		*(uint32_t *)table_put(&table->bpf_sizes, &starts[i]) = sizes[i];
}

static uint64_t bpf_size(struct kernel_table *table, uint64_t address)
{
	for (uint32_t id = 0; !table->bpf_read && bpf_prog_get_next_id(id, &id) == 0;) {
		int fd = bpf_prog_get_fd_by_id(id);

		if (fd >= 0) {
			read_bpf_program(table, fd);
			close(fd);
		}
	}
	table->bpf_read = true;

	const uint32_t *size = table_get(&table->bpf_sizes, &address);

	return size ? *size : 0;
}

/* Whatever else the module has, its code takes whole pages, so the rest of this one is its own. */
static uint64_t rest_of_page(uint64_t address)
{
	return PAGE_SIZE - address % PAGE_SIZE;
}

static bool is_function(const struct kernel_symbol *symbol, const char *name)
{
	static const char *const ends[] = { "_etext", "_einittext" };

	for (size_t i = 0; i < ARRAY_SIZE(ends); i++)
		if (strcmp(name, ends[i]) == 0)
			return false;
	return strchr("tTwW", symbol->type);
}

/* `next` is the first symbol at a higher address, or NULL. */
static void offer(struct kernel_table *table, const struct kernel_symbol *symbol,
		  const struct kernel_symbol *next, struct matcher *matcher)
{
	const char *name = table->texts.items + symbol->name;
	const char *module = table->texts.items + symbol->module;
	uint64_t size = next ? next->address - symbol->address : UINT64_MAX;

	if (!matcher_wants(matcher, symbol->address, size) || !is_function(symbol, name))
		return;
	if (strcmp(module, BPF_MODULE) == 0) {
		size = bpf_size(table, symbol->address);
	} else if (!next || strcmp(module, table->texts.items + next->module) != 0 ||
		   (*module && !strchr("tTwW", next->type))) {
		size = size < rest_of_page(symbol->address) ? size : rest_of_page(symbol->address);
	}
	matcher_offer(matcher, &(struct symbol){ symbol->address, size, name },
		      *module ? module : NULL, NULL);
}

int kernel_symbols_name(const char *path, const struct address_batch *batch, struct error *error)
{
	struct kernel_table table = { .bpf_sizes = TABLE_OF(uint64_t, uint32_t) };
	struct matcher matcher;

	if (!batch->count)
		return 0;
	read_symbols(&table, path);
	matcher_init(&matcher, batch->addresses, batch->count);

	const struct kernel_symbol *symbols = table.symbols.items;
	size_t count = table.symbols.count;

	for (size_t i = 0, next = 0; i < count; i++) {
		while (next < count && symbols[next].address <= symbols[i].address)
			next++;
		offer(&table, &symbols[i], next < count ? &symbols[next] : NULL, &matcher);
	}
	matcher_finish(&matcher, batch);
	vec_free(&table.symbols);
	vec_free(&table.texts);
	table_free(&table.bpf_sizes);
	if (!count)
		return error_set(
			error, EPERM,
			"kernel frames have no names, because /proc/kallsyms shows no "
			"addresses; that takes CAP_SYSLOG, and kernel.kptr_restrict below 2");
	return 0;
}

int symbolizer_name_kernel(const struct address_batch *batch, struct error *error)
{
	return kernel_symbols_name("/proc/kallsyms", batch, error);
}
