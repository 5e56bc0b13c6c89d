#include "sources/traceme/library.h"

#include <fnmatch.h>
#include <stdio.h>
#include <string.h>

#include "target/instruction_x86_64.h"
#include "target/symbol_search.h"

#define RECORDER "_ZN3tsl8profiler15TraceMeRecorder"

static const struct {
	const char *pattern;
	enum traceme_kind kind;
} known_files[] = {
	{ "libtensorflow_framework.so*", TRACEME_IN_TENSORFLOW },
	{ "libjax_common.so", TRACEME_IN_JAX },
	{ "xla_extension.so", TRACEME_IN_JAX },
	{ "xla_*_plugin.so", TRACEME_IN_PLUGIN },
	{ "*pjrt*plugin*.so", TRACEME_IN_PLUGIN },
};

/* The names hold the types, so a function whose arguments have changed is not found. */
static const char *const symbol_names[TRACEME_SYMBOLS] = {
	[TRACEME_GATE] = "_ZN3tsl8profiler8internal13g_trace_levelE",
	[TRACEME_RECORD] = RECORDER "6RecordEONS1_5EventE",
	[TRACEME_SESSION] = "_ZN3tsl8profiler12_GLOBAL__N_116g_session_activeE",
	[TRACEME_CLEAR] = RECORDER "5ClearEv",
	[TRACEME_CONSUME] = RECORDER "7ConsumeEv",
	[TRACEME_FREE_EVENTS] =
		"_ZNSt6vectorIN3tsl8profiler15TraceMeRecorder12ThreadEventsESaIS3_EED2Ev",
	[TRACEME_ADD_PROFILER] =
		"_ZN3tsl8profiler23RegisterProfilerFactoryESt8functionIFSt10unique_ptrINS0_17Profil"
		"erInterfaceESt14default_deleteIS3_EERKN10tensorflow14ProfileOptionsEEE",
	[TRACEME_FLUSH] = RECORDER "5FlushEv",
	[TRACEME_REGISTRY] = "_ZZN3tsl8profiler9PerThreadINS0_12_GLOBAL__N_119ThreadLocalRecorderE"
			     "E8Registry3GetEvE9singleton",
	[TRACEME_INSTANCE] = RECORDER "3GetEv",
	[TRACEME_LOCK] = "_ZN3tsl5mutex4lockEv",
	[TRACEME_UNLOCK] = "_ZN3tsl5mutex6unlockEv",
};

/* Those that are not listed are functions. */
static const uint8_t variable_sizes[TRACEME_SYMBOLS] = {
	[TRACEME_GATE] = sizeof(int),
	[TRACEME_SESSION] = sizeof(int),
	[TRACEME_REGISTRY] = sizeof(void *),
};

static bool is_as_expected(const struct elf_file *elf, const Elf64_Sym *symbol, size_t size)
{
	if (size)
		return ELF64_ST_TYPE(symbol->st_info) == STT_OBJECT && symbol->st_size == size;
	return ELF64_ST_TYPE(symbol->st_info) == STT_FUNC &&
	       elf_file_permissions(elf, symbol->st_value) & PF_X;
}

static const char *first_lacking(const uint64_t *symbols)
{
	for (int i = 0; i < TRACEME_SYMBOLS; i++) {
		bool is_lock = i == TRACEME_LOCK || i == TRACEME_UNLOCK;

		if (!symbols[i] &&
		    (i < TRACEME_NEEDED_SYMBOLS || (is_lock && symbols[TRACEME_INSTANCE])))
			return symbol_names[i];
	}
	return NULL;
}

static uint64_t find_probe_offset(const struct elf_file *elf, uint64_t function)
{
	uint8_t code[LONGEST_INSTRUCTION];
	struct instruction first;
	uint64_t offset;

	if (!function ||
	    !instruction_decode(code, elf_file_read(elf, function, code, sizeof(code)), function,
				&first) ||
	    first.probing == PROBING_UNSAFE || !elf_file_offset_of(elf, function, &offset))
		return 0;
	return offset;
}

struct traceme_library *traceme_library_inspect(const struct mapped_file *file)
{
	Elf64_Sym found[TRACEME_SYMBOLS];
	GElf_Shdr dynamic;
	size_t known = 0;

	while (fnmatch(known_files[known].pattern, file->name, 0) != 0)
		if (++known == ARRAY_SIZE(known_files))
			return NULL;

	struct traceme_library *library = xcalloc(1, sizeof(*library));
	struct traceme_settings *settings = &library->settings;

	symbol_search(file->elf, "N3tsl", symbol_names, TRACEME_SYMBOLS, found);
	for (int i = 0; i < TRACEME_SYMBOLS; i++)
		if (is_as_expected(file->elf, &found[i], variable_sizes[i]))
			settings->symbols[i] = found[i].st_value;
	if (elf_file_find_section(file->elf, ".dynamic", &dynamic))
		settings->dynamic_section = dynamic.sh_addr;
	settings->kind = known_files[known].kind;
	snprintf(settings->library, sizeof(settings->library), "%s", file->name);
	library->file = file;
	library->lacking = first_lacking(settings->symbols);
	library->probe_offset = find_probe_offset(file->elf, settings->symbols[TRACEME_RECORD]);
	return library;
}
