/*
 * The file that cProfile writes, a dict in Python's marshal format:
 * {function: (outermost calls, calls, own s, total s, {caller: (calls, outermost calls, own,
 * total)})}
 */
#include <endian.h>
#include <errno.h>
#include <sys/param.h>

#include "base/units.h"
#include "exporters/format.h"
#include "exporters/guide.h"
#include "exporters/output.h"
#include "exporters/pstats/profile.h"

#define NO_FILE "~"
#define ESTIMATED "estimated from on-CPU stack samples: ncalls counts samples, not calls"
#define INCOMPLETE "some calls are missing; `ebprof report` says why, under the source python"

enum marshal_type {
	MARSHAL_DICT = '{',
	MARSHAL_DICT_END = '0',
	MARSHAL_TUPLE = '(',
	MARSHAL_INT = 'i',
	MARSHAL_FLOAT = 'g',
	MARSHAL_TEXT = 'u',
};

struct caller {
	struct edge edge;
	const struct cost *cost;
};

typedef VEC(struct caller) caller_list;

static void put_type(struct writer *out, enum marshal_type type)
{
	writer_put(out, &(char){ (char)type }, 1);
}

static void put_number(struct writer *out, enum marshal_type type, uint64_t number)
{
	put_type(out, type);
	writer_put(out, &(uint32_t){ htole32(MIN(number, INT32_MAX)) }, sizeof(uint32_t));
}

static void put_seconds(struct writer *out, uint64_t ns)
{
	union {
		double seconds;
		uint64_t bits;
	} value = { (double)ns / NS_PER_S };

	put_type(out, MARSHAL_FLOAT);
	writer_put(out, &(uint64_t){ htole64(value.bits) }, sizeof(uint64_t));
}

static void put_text(struct writer *out, const char *text)
{
	put_number(out, MARSHAL_TEXT, strlen(text));
	writer_puts(out, text);
}

static void put_function(struct writer *out, struct timeline *timeline, struct function function)
{
	put_number(out, MARSHAL_TUPLE, 3);
	put_text(out, function.file ? timeline_text(timeline, function.file) : NO_FILE);
	put_number(out, MARSHAL_INT, function.line);
	put_text(out, timeline_text(timeline, function.name));
}

static void put_cost(struct writer *out, const struct cost *cost, bool of_caller)
{
	put_number(out, MARSHAL_TUPLE, of_caller ? 4 : 5);
	put_number(out, MARSHAL_INT, of_caller ? cost->calls : cost->outermost_calls);
	put_number(out, MARSHAL_INT, of_caller ? cost->outermost_calls : cost->calls);
	put_seconds(out, cost->own_ns);
	put_seconds(out, cost->total_ns);
}

static int compare_functions(const void *a, const void *b)
{
	return memcmp(a, b, sizeof(struct function));
}

static int compare_callers(const void *a, const void *b)
{
	return memcmp(a, b, sizeof(struct edge));
}

static void put_profile(struct writer *out, struct timeline *timeline,
			const struct profile *profile)
{
	VEC(struct function) functions = { 0 };
	caller_list callers = { 0 };
	struct function key;
	struct caller next;
	size_t done = 0;

	for (size_t at = 0; table_next(&profile->functions, &at, &key);)
		vec_push(&functions, key);
	for (size_t at = 0; (next.cost = table_next(&profile->edges, &at, &next.edge));)
		vec_push(&callers, next);
	vec_sort(&functions, compare_functions);
	vec_sort(&callers, compare_callers);
	put_type(out, MARSHAL_DICT);
	vec_for_each(function, &functions) {
		put_function(out, timeline, *function);
		put_cost(out, table_get(&profile->functions, function), false);
		put_type(out, MARSHAL_DICT);
		for (; done < callers.count &&
		       compare_functions(&callers.items[done].edge.callee, function) == 0;
		     done++) {
			put_function(out, timeline, callers.items[done].edge.caller);
			put_cost(out, callers.items[done].cost, true);
		}
		put_type(out, MARSHAL_DICT_END);
		writer_end_record(out);
	}
	put_type(out, MARSHAL_DICT_END);
	vec_free(&functions);
	vec_free(&callers);
}

static bool lacks_calls(struct timeline *timeline)
{
	const struct timeline_info *info = timeline_info(timeline);

	vec_for_each(source, &info->sources)
		if (strcmp(timeline_text(timeline, source->name), "python") == 0 &&
		    (source->lost || source->lost_unknown))
			return true;
	return info->truncated;
}

/* The format has no place for a remark, so it becomes a function that was never called. */
static void add_remark(struct profile *profile, struct timeline *timeline, const char *remark)
{
	char *name = xasprintf("<%s>", remark);

	table_put(&profile->functions,
		  &(struct function){ .name = timeline_intern(timeline, name) });
	free(name);
}

static int write_file(struct timeline *timeline, struct profile *profile,
		      const struct export_target *target, struct error *error)
{
	const char *remark = profile->samples        ? ESTIMATED
			     : lacks_calls(timeline) ? INCOMPLETE
						     : NULL;
	struct output output;
	int failure = output_open(&output, target, target->name ?: PSTATS_FILE_NAME, false, error);

	if (remark)
		add_remark(profile, timeline, remark);
	if (!failure)
		put_profile(&output.writer, timeline, profile);
	failure = failure ?: output_publish(&output, error);
	if (!failure)
		guide_print(target, "snakeviz", "snakeviz ", output.name, "");
	if (!failure && remark)
		guide_remark(target, "(%s)", remark);
	output_close(&output);
	return failure;
}

int pstats_export(struct timeline *timeline, const struct export_target *target,
		  struct error *error)
{
	struct profile profile;
	int failure = profile_gather(&profile, timeline, error);

	if (!failure && !profile.functions.count)
		failure = error_set(error, ENODATA,
				    "the format pstats needs Python calls or samples with Python "
				    "frames, and the input has neither; record a Python program "
				    "with --python-calls");
	failure = failure ?: write_file(timeline, &profile, target, error);
	profile_free(&profile);
	return failure;
}
