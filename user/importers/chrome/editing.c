/* Reads and changes events and headers by their texts, so that a dialect needs no table of ids. */
#include "importers/chrome/trace.h"
#include "timeline/vocabulary.h"

#define STEP_PREFIX NAME_PROFILER_STEP "#"

bool trace_is(const struct trace *trace, name_id name, const char *text)
{
	return strcmp(timeline_text(trace->timeline, name), text) == 0;
}

struct arg *trace_arg(struct trace *trace, struct whole_event *whole, const char *key)
{
	for (uint32_t i = 0; i < whole->event.arg_count; i++)
		if (trace_is(trace, whole->args[i].key, key))
			return &whole->args[i];
	return NULL;
}

bool trace_take_number(struct trace *trace, struct whole_event *whole, const char *key,
		       uint64_t *number)
{
	struct arg *arg = trace_arg(trace, whole, key);

	if (!arg)
		return false;

	struct arg taken = *arg;

	memmove(arg, arg + 1, (whole->args + --whole->event.arg_count - arg) * sizeof(*arg));
	if (taken.type == ARG_TEXT)
		number_to_arg(taken.text.bytes, taken.text.length, &taken);
	if (taken.type == ARG_UINT)
		*number = taken.u;
	return taken.type == ARG_UINT;
}

void trace_drop_arg(struct trace *trace, struct whole_event *whole, const char *key)
{
	trace_take_number(trace, whole, key, &(uint64_t){ 0 });
}

void trace_rename_arg(struct trace *trace, struct whole_event *whole, const char *old,
		      const char *new)
{
	struct arg *arg = trace_arg(trace, whole, old);

	if (arg)
		arg->key = timeline_intern(trace->timeline, new);
}

void trace_set_text(struct trace *trace, struct whole_event *whole, const char *key,
		    const char *text)
{
	event_set_arg(whole, arg_of_text(timeline_intern(trace->timeline, key), text));
}

bool trace_arg_as_double(const struct arg *arg, double *value)
{
	static const char *const words[] = { "NaN", "Infinity", "-Infinity" };

	if (arg->type != ARG_TEXT) {
		*value = arg->type == ARG_DOUBLE ? arg->d
			 : arg->type == ARG_INT  ? (double)arg->i
						 : (double)arg->u;
		return true;
	}
	for (size_t i = 0; i < ARRAY_SIZE(words); i++) {
		if (arg->text.length == strlen(words[i]) &&
		    memcmp(arg->text.bytes, words[i], arg->text.length) == 0) {
			*value = strtod(words[i], NULL);
			return true;
		}
	}
	return false;
}

void trace_unquote_numbers(struct whole_event *whole)
{
	for (struct arg *arg = whole->args; arg < whole->args + whole->event.arg_count; arg++)
		if (arg->type == ARG_TEXT)
			number_to_arg(arg->text.bytes, arg->text.length, arg);
}

bool trace_split_step_name(struct trace *trace, struct whole_event *whole)
{
	const char *name = timeline_text(trace->timeline, whole->event.name);
	size_t skipped = strlen(STEP_PREFIX);
	struct arg number = { trace->key_step_num };

	if (strncmp(name, STEP_PREFIX, skipped) != 0 ||
	    !number_to_arg(name + skipped, strlen(name + skipped), &number) ||
	    number.type != ARG_UINT)
		return false;
	number.type = ARG_INT;
	whole->event.name = timeline_intern(trace->timeline, NAME_PROFILER_STEP);
	event_set_arg(whole, number);
	return true;
}

yajl_val header_member(yajl_val object, const char *key)
{
	return key ? yajl_tree_get(object, (const char *[]){ key, NULL }, yajl_t_any) : object;
}

const char *header_text(yajl_val object, const char *key)
{
	yajl_val value = header_member(object, key);

	return YAJL_IS_STRING(value) ? value->u.string : "";
}

bool header_number(yajl_val object, const char *key, uint64_t *number)
{
	yajl_val value = header_member(object, key);
	const char *text = YAJL_IS_NUMBER(value) ? value->u.number.r : header_text(value, NULL);
	struct arg arg;

	if (!number_to_arg(text, strlen(text), &arg))
		return false;
	/* As it is after a tool that holds every number as a double. */
	if (arg.type == ARG_DOUBLE && arg.d >= 0 && arg.d < 0x1p64)
		arg = (struct arg){ .type = ARG_UINT, .u = (uint64_t)arg.d };
	if (arg.type == ARG_UINT)
		*number = arg.u;
	return arg.type == ARG_UINT;
}

yajl_val header_item(yajl_val array, size_t index)
{
	return YAJL_IS_ARRAY(array) && index < array->u.array.len ? array->u.array.values[index]
								  : NULL;
}
