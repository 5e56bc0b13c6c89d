#include "gpu/calls/catalog.h"

#include <string.h>

static void survey_import(struct survey *survey, const char *name)
{
	survey->throws |= !strcmp(name, "__cxa_throw") || !strcmp(name, "_Unwind_Resume") ||
			  (!strncmp(name, "_ZSt", 4) && strstr(name, "__throw_"));
	survey->may_have_runtime |= !strcmp(name, "dlvsym");
	survey->imports_nccl |= !strcmp(name, "ncclAllReduce");
	survey->imports_runtime |= !strcmp(name, "__cudaRegisterFatBinary");
}

static void survey_symbol(void *context, const char *name, const GElf_Sym *entry)
{
	struct survey *survey = context;
	struct call call;

	if (entry->st_shndx == SHN_UNDEF) {
		survey_import(survey, name);
	} else if (GELF_ST_TYPE(entry->st_info) == STT_FUNC && strncmp(name, "_Z", 2) != 0) {
		if (calls_find(name, 0, &call))
			survey->sources |= 1ULL << calls_source(call.api);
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

static void list_functions(struct catalog *catalog, const struct survey *survey,
			   enum source_id source)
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
		    calls_source(call.api) != source)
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

static struct survey survey_exports(struct surveys *last, const struct mapped_file *file)
{
	if (last->file != file) {
		*last = (struct surveys){ file };
		symbols_visit(file->elf, SHT_DYNSYM, survey_symbol, &last->exports);
	}
	return last->exports;
}

static struct survey survey_all(struct surveys *last)
{
	if (!last->has_all) {
		last->has_all = true;
		last->all = last->exports;
		symbols_visit(last->file->elf, SHT_SYMTAB, survey_symbol, &last->all);
	}
	return last->all;
}

/* If so, it has no copy of its own. */
static bool imports_library(const struct survey *survey, enum source_id source)
{
	return source == SOURCE_ID_NCCL ? survey->imports_nccl : survey->imports_runtime;
}

struct catalog *call_catalog_new(const struct mapped_file *file, enum source_id source,
				 struct surveys *last)
{
	struct survey survey = survey_exports(last, file);
	bool kernels = has_kernels(file->elf, source);

	/* The full table may be huge, so it is read only where a static library is likely. */
	if (source != SOURCE_ID_HIP && !imports_library(&survey, source) &&
	    (kernels || survey.may_have_runtime))
		survey = survey_all(last);

	bool defines_calls = survey.sources >> source & 1;

	/* A static libstdc++ leaves no imports. */
	survey.throws |= elf_file_has_section(file->elf, ".gcc_except_table");
	kernels &= source != SOURCE_ID_NCCL;
	if (!defines_calls && !kernels)
		return NULL;

	struct catalog *catalog = xcalloc(1, sizeof(*catalog));

	*catalog = (struct catalog){ file, .major = survey.major };
	catalog->hidden_runtime = source == SOURCE_ID_CUDA && kernels && survey.may_have_runtime &&
				  !survey.has_runtime && !survey.imports_runtime;
	if (defines_calls)
		list_functions(catalog, &survey, source);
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
