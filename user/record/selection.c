#include "record/selection.h"

#include <stdio.h>
#include <string.h>

#include "sources/table.h"

static uint64_t sources_named(const char *name)
{
	uint64_t ids = 0;

	for (const struct source *const *source = all_sources; *source; source++)
		if (strcasecmp(name, (*source)->name) == 0 || strcasecmp(name, "all") == 0)
			ids |= 1ULL << (*source)->id;
	return ids;
}

static int unknown_source(const char *name, struct error *error)
{
	char names[256] = "";
	uint64_t listed = 0;

	for (const struct source *const *source = all_sources; *source; source++) {
		size_t used = strlen(names);

		if (!(listed >> (*source)->id & 1))
			snprintf(names + used, sizeof(names) - used, "%s%s", used ? ", " : "",
				 (*source)->name);
		listed |= sources_named((*source)->name);
	}
	return error_usage(error, "--sources: there is no source '%s'; choose from %s", name,
			   names);
}

struct wishes {
	uint64_t only, added, removed;
};

static int parse_list(const char *list, struct wishes *wishes, struct error *error)
{
	char *copy = xstrdup(list), *rest = NULL;
	int failure = 0;

	for (char *word = strtok_r(copy, ", ", &rest); word && !failure;
	     word = strtok_r(NULL, ", ", &rest)) {
		const char *name = word + (*word == '+' || *word == '-');
		uint64_t ids = sources_named(name);

		if (!ids)
			failure = unknown_source(name, error);
		*(*word == '+'   ? &wishes->added
		  : *word == '-' ? &wishes->removed
				 : &wishes->only) |= ids;
	}
	free(copy);
	return failure;
}

bool selection_demands(const struct record_options *options, const struct source *source)
{
	return (source->requested && source->requested(options)) ||
	       (source->needed && source->needed(options));
}

int selection_parse(const struct record_options *options, uint64_t *selected, struct error *error)
{
	struct wishes wishes = { 0 };

	vec_for_each(list, &options->sources) {
		int failure = parse_list(*list, &wishes, error);

		if (failure)
			return failure;
	}

	uint64_t wanted = ((wishes.only ?: UINT64_MAX) | wishes.added) & ~wishes.removed;

	*selected = 0;
	for (const struct source *const *at = all_sources; *at; at++) {
		const struct source *source = *at;
		uint64_t bit = 1ULL << source->id;
		bool on = selection_demands(options, source) ||
			  (!source->requested && wanted & bit &&
			   ((wishes.only | wishes.added) & bit || !source->applies ||
			    source->applies()));

		if (on && wishes.removed & bit)
			return error_usage(error,
					   "--sources turns off %s, which another option needs; "
					   "leave out one of them",
					   source->name);

		int failure = on && source->validate ? source->validate(options, error) : 0;

		if (failure)
			return failure;
		*selected |= on ? bit : 0;
	}

	uint64_t named = wishes.only | wishes.added, cupti = sources_named("cupti");

	if ((options->cupti ||
	     (named & cupti & ~wishes.removed && named != sources_named("all"))) &&
	    !(*selected & cupti))
		return error_usage(error,
				   "cupti loads an agent into the target; add --gpu for that");
	if (!*selected)
		return error_usage(error, "--sources leaves nothing to record; name a source, and "
					  "give funcs a --func, --usdt or --scope");
	return 0;
}

/* Someone who forgot sudo, and asked for nothing on a GPU, is better served by the error. */
bool selection_can_do_without_bpf(const struct record_options *options)
{
	bool asked = options->gpu_processes, some_need_it = false;
	uint64_t selected;
	struct error ignored;

	if (options->all || selection_parse(options, &selected, &ignored))
		return false;
	for (const struct source *const *source = all_sources; *source; source++) {
		bool demanded = selection_demands(options, *source);

		if ((*source)->needs_no_bpf)
			asked |= demanded;
		else if (demanded)
			return false;
		else
			some_need_it |= selected >> (*source)->id & 1;
	}
	return asked || !some_need_it;
}

bool selection_mentions(const struct record_options *options, const char *name)
{
	struct wishes wishes = { 0 };
	struct error ignored;

	vec_for_each(list, &options->sources)
		parse_list(*list, &wishes, &ignored);
	return (wishes.only | wishes.added) & sources_named(name);
}
