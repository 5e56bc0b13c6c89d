#include "gpu/calls/table.h"

#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "base/memory.h"
#include "base/strings.h"
#include "gpu/calls/rows.h"

#define LONGEST_SYMBOL 128

static bool cut_suffix(char *text, const char *suffix)
{
	size_t length = strlen(text), cut = strlen(suffix);
	bool found = length > cut && strcmp(text + length - cut, suffix) == 0;

	if (found)
		text[length - cut] = '\0';
	return found;
}

static bool find_api(const char *name, enum api *api)
{
	static const char *const prefixes[] = {
		[API_RUNTIME] = "cuda", [API_DRIVER] = "cu", [API_HIP] = "hip", [API_NCCL] = "nccl"
	};

	for (*api = 0; *api < ARRAY_SIZE(prefixes); ++*api)
		if (starts_with(name, prefixes[*api]))
			return true;
	return false;
}

static bool has_word(const char *words, const char *word)
{
	size_t length = strlen(word);

	for (const char *at = words; (at = strstr(at, word)); at += length)
		if ((at == words || at[-1] == ' ') && (!at[length] || at[length] == ' '))
			return true;
	return false;
}

static const struct call *find_row(const char *name, unsigned major)
{
	for (const struct call *row = call_rows; row->symbols; row++)
		if ((!row->major || !major || row->major == major) && has_word(row->symbols, name))
			return row;
	return NULL;
}

bool calls_find(const char *symbol, unsigned major, struct call *call)
{
	char name[LONGEST_SYMBOL];
	enum api api;

	/* It is C++ in the libraries that rocBLAS was built against. */
	if (starts_with(symbol, "_Z24hipExtModuleLaunchKernelP18ihipModuleSymbol_tjjjjjjm"))
		symbol = "hipExtModuleLaunchKernel";
	if (!find_api(symbol + strspn(symbol, "_"), &api) || strchr(symbol, ' ') ||
	    snprintf(name, sizeof(name), "%s", symbol) >= (int)sizeof(name))
		return false;

	bool per_thread =
		cut_suffix(name, "_ptsz") || cut_suffix(name, "_ptds") || cut_suffix(name, "_spt");
	const struct call *row = find_row(name, major);

	if (!row)
		return false;
	*call = *row;
	call->api = api;
	call->per_thread = per_thread;
	if (row->async_stream && strstr(name, "Async"))
		call->at.stream = row->async_stream;
	/* It is what the versions differ in. */
	if (row->major && !major)
		call->at.stream = 0;
	cut_suffix(name, "_v2");
	if (row->effect < EFFECT_LOOK_UP)
		memcpy(call->name, name, strnlen(name, sizeof(call->name) - 1));
	return true;
}

enum source_id calls_source(enum api api)
{
	return api == API_NCCL ? SOURCE_ID_NCCL : api == API_HIP ? SOURCE_ID_HIP : SOURCE_ID_CUDA;
}

/* From 1, or 0 if it is not in this list. */
static unsigned word_of(place at, unsigned list)
{
	return at & list ? (at & PLACE_OFFSET) / sizeof(uint64_t) + 1 : 0;
}

union gpu_site calls_site(const struct call *call)
{
	place places[sizeof(call->at) / sizeof(place)];
	union gpu_site site = { 0 };

	memcpy(places, &call->at, sizeof(places));
	for (size_t i = 0; i < ARRAY_SIZE(places); i++) {
		site.arguments = MAX(site.arguments, word_of(places[i], PLACE_ARGUMENTS));
		site.fields = MAX(site.fields, word_of(places[i], PLACE_FIELDS));
	}
	site.unregisters = call->effect == EFFECT_UNREGISTER;
	site.fields_argument = word_of(call->at.fields, PLACE_ARGUMENTS);
	site.output_argument = word_of(call->at.output, PLACE_ARGUMENTS);
	site.pitch_argument = word_of(call->at.pitch, PLACE_ARGUMENTS);
	site.is_batch = call->is_batch;
	site.is_look_up = call->effect == EFFECT_LOOK_UP;
	site.changes_handles = call->effect >= EFFECT_LOOK_UP;
	/* The driver's handles have nothing to do with the program's code. */
	if (call->api != API_DRIVER)
		site.kernel_argument = word_of(call->at.kernel, PLACE_ARGUMENTS);
	return site;
}
