#include "gpu/calls/catalog.h"

#include <string.h>

/* What a file's symbols say about it. */
struct survey {
	enum source_id source;
	bool defines_calls;
	bool throws;
	bool may_have_runtime; /* the CUDA runtime imports dlvsym, and little else does */
	bool has_runtime, has_driver;
	bool imports_library; /* so it has no copy of its own */
	unsigned major;
};

static void survey_import(struct survey *survey, const char *name)
{
	survey->throws |= !strcmp(name, "__cxa_throw") || !strcmp(name, "_Unwind_Resume") ||
			  (!strncmp(name, "_ZSt", 4) && strstr(name, "__throw_"));
	survey->may_have_runtime |= !strcmp(name, "dlvsym");
	survey->imports_library |=
		!strcmp(name, survey->source == SOURCE_ID_NCCL ? "ncclAllReduce"
							       : "__cudaRegisterFatBinary");
}

static void survey_symbol(void *context, const char *name, const GElf_Sym *entry)
{
	struct survey *survey = context;
	struct call call;

	if (entry->st_shndx == SHN_UNDEF) {
		survey_import(survey, name);
	} else if (GELF_ST_TYPE(entry->st_info) == STT_FUNC && strncmp(name, "_Z", 2) != 0) {
		survey->defines_calls |=
			calls_find(name, 0, &call) && calls_source(call.api) == survey->source;
		survey->has_runtime |= !strcmp(name, "__cudaRegisterFatBinary");
		survey->has_driver |= !strcmp(name, "cuGetExportTable");
		/* A static runtime has no soname to tell its version. */
		if (!strcmp(name, "cudaLaunchCooperativeKernelMultiDevice"))
			survey->major = 12;
		else if (!strcmp(name, "cudaMemDiscardBatchAsync"))
			survey->major = 13;
	}
}

/* NVIDIA's runtime and driver never throw, whatever they are linked with. */
static bool may_throw(const struct survey *survey, enum api api)
{
	return survey->throws && !(api == API_RUNTIME && survey->has_runtime) &&
	       !(api == API_DRIVER && survey->has_driver);
}

static void list_functions(struct catalog *catalog, const struct survey *survey)
{
	struct symbols *symbols = symbols_load(catalog->file->elf);
	struct planner *planner = planner_new(catalog->file->elf, symbols);
	uint64_t last_address = 0;

	for (size_t i = 0; i < symbols_count(symbols); i++) {
		const struct symbol *symbol = symbols_at(symbols, i);
		struct call call;

		/* A function with several names is probed once. */
		if (symbol->address == last_address || symbol->indirect ||
		    !calls_find(symbol->name, catalog->major, &call) ||
		    calls_source(call.api) != survey->source)
			continue;
		last_address = symbol->address;

		struct traced_function function = { xstrdup(symbol->name), calls_site(&call),
						    .may_throw = may_throw(survey, call.api) };

		function.problem = planner_call(planner, symbol->address, &function.plan);
		vec_push(&catalog->functions, function);
	}
	planner_free(planner);
	symbols_free(symbols);
}

static bool has_kernels(const struct elf_file *elf, enum source_id source)
{
	return elf_file_has_section(elf, source == SOURCE_ID_HIP ? ".hipFatBinSegment"
								 : ".nvFatBinSegment");
}

struct catalog *call_catalog_new(const struct mapped_file *file, enum source_id source)
{
	struct survey survey = { source };
	bool kernels = has_kernels(file->elf, source);

	symbols_visit(file->elf, SHT_DYNSYM, survey_symbol, &survey);
	/* The full table may be huge, so it is read only where a static library is likely. */
	if (source != SOURCE_ID_HIP && !survey.imports_library &&
	    (kernels || survey.may_have_runtime))
		symbols_visit(file->elf, SHT_SYMTAB, survey_symbol, &survey);
	/* A static libstdc++ leaves no imports. */
	survey.throws |= elf_file_has_section(file->elf, ".gcc_except_table");
	kernels &= source != SOURCE_ID_NCCL;
	if (!survey.defines_calls && !kernels)
		return NULL;

	struct catalog *catalog = xcalloc(1, sizeof(*catalog));

	*catalog = (struct catalog){ file, .major = survey.major };
	catalog->hidden_runtime = source == SOURCE_ID_CUDA && kernels && survey.may_have_runtime &&
				  !survey.has_runtime && !survey.imports_library;
	if (survey.defines_calls)
		list_functions(catalog, &survey);
	return catalog;
}

void call_catalog_free(struct catalog *catalog)
{
	vec_for_each(function, &catalog->functions) {
		free(function->symbol);
		vec_free(&function->plan.returns);
	}
	vec_free(&catalog->functions);
	free(catalog);
}
