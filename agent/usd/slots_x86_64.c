#include "agent/usd/slots.h"

#include <dlfcn.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "agent/loader.h"
#include "agent/usd/hooks.h"

#define MAX_MODULES 1024
#define PAGE_BYTES 4096UL
#define CLASS_NAME "14TraceCollector"

struct module {
	uintptr_t base;
	const Elf64_Dyn *dynamic;
	uintptr_t sealed_start, sealed_end; /* what the loader has made read-only */
	char *path;
	void *handle;                  /* keeps it loaded; NULL until its slots are known */
	void **slots[2][HOOKED_COUNT]; /* a module may have both kinds of relocation */
};

static struct {
	unsigned long long loads;
	size_t count;
	bool too_many;
	struct module all[MAX_MODULES];
} modules;

static uint64_t dynamic_value(const struct module *module, int64_t tag)
{
	for (const Elf64_Dyn *entry = module->dynamic; entry && entry->d_tag; entry++)
		if (entry->d_tag == tag)
			return entry->d_un.d_val;
	return 0;
}

/* The loader adds the base in place, unless the section is read-only. */
static const void *dynamic_pointer(const struct module *module, int64_t tag)
{
	uint64_t value = dynamic_value(module, tag);

	return (const void *)(value && value < module->base ? value + module->base : value);
}

static struct module module_of(const struct dl_phdr_info *info)
{
	struct module module = { info->dlpi_addr };

	for (const Elf64_Phdr *part = info->dlpi_phdr; part < info->dlpi_phdr + info->dlpi_phnum;
	     part++) {
		uintptr_t start = module.base + part->p_vaddr;

		if (part->p_type == PT_DYNAMIC)
			module.dynamic = (const void *)start;
		if (part->p_type == PT_GNU_RELRO) {
			module.sealed_start = start & -PAGE_BYTES;
			module.sealed_end = (start + part->p_memsz) & -PAGE_BYTES;
		}
	}
	return module;
}

static int note_module(struct dl_phdr_info *info, size_t size, void *loads)
{
	*(unsigned long long *)loads = info->dlpi_adds;
	if (info->dlpi_adds == modules.loads)
		return 1;

	struct module module = module_of(info);
	const char *names = dynamic_pointer(&module, DT_STRTAB);

	for (size_t i = 0; i < modules.count; i++)
		if (modules.all[i].dynamic == module.dynamic)
			return 0;
	if (!names ||
	    !memmem(names, dynamic_value(&module, DT_STRSZ), CLASS_NAME, strlen(CLASS_NAME)))
		return 0;
	if (modules.count < MAX_MODULES && (module.path = strdup(info->dlpi_name)))
		modules.all[modules.count++] = module;
	else
		modules.too_many = true;
	return 0;
}

static void find_slots(struct module *module, int64_t table_tag, int64_t size_tag)
{
	const Elf64_Rela *table = dynamic_pointer(module, table_tag);
	const Elf64_Sym *symbols = dynamic_pointer(module, DT_SYMTAB);
	const char *names = dynamic_pointer(module, DT_STRTAB);
	size_t count = table ? dynamic_value(module, size_tag) / sizeof(*table) : 0;

	for (size_t i = 0; i < count; i++) {
		unsigned type = ELF64_R_TYPE(table[i].r_info);

		if (type != R_X86_64_JUMP_SLOT && type != R_X86_64_GLOB_DAT)
			continue;

		const char *name = names + symbols[ELF64_R_SYM(table[i].r_info)].st_name;

		for (int function = 0; function < HOOKED_COUNT; function++)
			if (strcmp(name, usd.names[function]) == 0)
				module->slots[type == R_X86_64_GLOB_DAT][function] =
					(void **)(module->base + table[i].r_offset);
	}
}

/* A module is listed before it is relocated, and dlopen waits until that is done. */
static bool adopt(struct module *module)
{
	void *handle = dlopen(*module->path ? module->path : NULL, RTLD_LAZY | RTLD_NOLOAD);
	struct link_map *map;

	free(module->path);
	module->path = NULL;
	if (!handle)
		return false;
	if (dlinfo(handle, RTLD_DI_LINKMAP, &map) || map->l_ld != module->dynamic) {
		dlclose(handle);
		return false;
	}
	find_slots(module, DT_JMPREL, DT_PLTRELSZ);
	find_slots(module, DT_RELA, DT_RELASZ);
	module->handle = handle;
	return true;
}

static void find_new_modules(void)
{
	unsigned long long loads = 0;

	loader_keep_forks_out();
	dl_iterate_phdr(note_module, &loads);
	for (size_t i = modules.count; i--;)
		if (!modules.all[i].handle && !adopt(&modules.all[i]))
			modules.all[i] = modules.all[--modules.count];
	modules.loads = loads;
	loader_let_forks_in();
}

static bool write_slot(const struct module *module, void **slot, void *function)
{
	uintptr_t page = (uintptr_t)slot & -PAGE_BYTES;
	bool sealed = page >= module->sealed_start && page < module->sealed_end;

	if (!slot || __atomic_load_n(slot, __ATOMIC_RELAXED) == function)
		return true;
	if (sealed && mprotect((void *)page, PAGE_BYTES, PROT_READ | PROT_WRITE))
		return false;
	__atomic_store_n(slot, function, __ATOMIC_SEQ_CST);
	if (sealed)
		mprotect((void *)page, PAGE_BYTES, PROT_READ);
	return true;
}

static bool write_slots(enum hooked first, void *const functions[HOOKED_COUNT])
{
	bool written = true;

	for (struct module *module = modules.all; module < modules.all + modules.count; module++)
		for (int i = first; i < HOOKED_COUNT && module->handle; i++)
			written &= write_slot(module, module->slots[0][i], functions[i]) &&
				   write_slot(module, module->slots[1][i], functions[i]);
	return written;
}

/* All are looked at again, since a lazy binding that was under way overwrites its slot. */
bool slots_divert(void)
{
	find_new_modules();
	return write_slots(0, usd_hooks) && !modules.too_many;
}

void **slots_own(enum hooked function)
{
	for (struct module *module = modules.all; module < modules.all + modules.count; module++)
		if (module->handle == usd.handle)
			return module->slots[0][function] ?: module->slots[1][function];
	return NULL;
}

void slots_restore(bool keep_scope)
{
	_Static_assert(HOOKED_SCOPE == 0, "it is skipped by starting at 1");

	write_slots(keep_scope, usd.hooked);
	modules.loads = 0;
	modules.too_many = false;
	while (modules.count)
		dlclose(modules.all[--modules.count].handle);
}
