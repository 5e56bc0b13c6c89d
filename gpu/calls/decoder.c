#include "gpu/calls/decoder.h"

#include <string.h>
#include <sys/param.h>

#include "base/table.h"
#include "base/units.h"
#include "gpu/calls/allocations.h"
#include "gpu/calls/arguments.h"
#include "gpu/calls/handles.h"
#include "importers/cuts.h"
#include "timeline/vocabulary.h"

struct function {
	bool known; /* else only a newer ebprof has it in its table */
	struct call call;
	name_id name, category;
};

struct call_key {
	uint64_t time;
	uint32_t tid, function;
};

struct calls_decoding {
	struct decoding *decoding;
	struct timeline *timeline;
	struct table functions; /* uint16_t: struct function */
	struct table open;      /* struct call_key: a copy of its latest struct gpu_call */
	VEC(struct gpu_call *) handle_changes; /* copies, until their functions are known */
	struct handles *handles;
	struct allocations *allocations;
	uint64_t unnamed_launches;
};

static void *create(struct decoding *decoding)
{
	struct calls_decoding *self = xcalloc(1, sizeof(*self));

	*self = (struct calls_decoding){ decoding,
					 decoding_timeline(decoding),
					 TABLE_OF(uint16_t, struct function),
					 TABLE_OF(struct call_key, struct gpu_call *),
					 .handles = handles_new(decoding),
					 .allocations = allocations_new(decoding) };
	return self;
}

static void survey_function(struct calls_decoding *self, const struct gpu_function *record)
{
	static const char *const categories[] = { [API_RUNTIME] = CAT_GPU_RUNTIME,
						  [API_DRIVER] = CAT_GPU_DRIVER,
						  [API_HIP] = CAT_GPU_RUNTIME,
						  [API_NCCL] = CAT_COLLECTIVE };
	struct function *function = table_put(&self->functions, &record->number);
	char *symbol = xstrndup((const char *)(record + 1), record->length);

	function->known = calls_find(symbol, record->major, &function->call);
	if (function->known) {
		function->name = timeline_intern(self->timeline, function->call.name);
		function->category =
			timeline_intern(self->timeline, categories[function->call.api]);
	}
	free(symbol);
}

static struct call_key key_of(const struct gpu_call *record)
{
	return (struct call_key){ record->header.time, record->header.tid, record->function };
}

static struct gpu_call *copy_of(const struct gpu_call *record, size_t size)
{
	return memcpy(xcalloc(1, size), record, size);
}

static void survey_call(struct calls_decoding *self, const struct gpu_call *record, size_t size)
{
	if (record->header.kind == GPU_CALLS_OPEN) {
		struct call_key key = key_of(record);
		struct gpu_call **latest = table_put(&self->open, &key);

		if (!*latest || (*latest)->duration < record->duration) {
			free(*latest);
			*latest = copy_of(record, size);
		}
	} else if (record->changes_handles) {
		vec_push(&self->handle_changes, copy_of(record, size));
	}
}

static bool is_call(const struct record_header *header)
{
	return header->kind >= GPU_CALLS_RETURNED && header->kind <= GPU_CALLS_OPEN;
}

static void survey(void *context, const struct record_header *header, size_t size)
{
	struct calls_decoding *self = context;
	const struct gpu_function *function = (const void *)header;
	const struct gpu_kernel_name *name = (const void *)header;

	if (header->kind == GPU_CALLS_FUNCTION && size >= sizeof(*function) &&
	    function->length <= size - sizeof(*function))
		survey_function(self, function);
	else if (header->kind == GPU_CALLS_KERNEL_NAME && size >= sizeof(*name) &&
		 name->length <= size - sizeof(*name))
		handles_set_name(self->handles, name->pid, name->handle, header->time, name->module,
				 (const char *)(name + 1), name->length);
	else if (header->kind == GPU_CALLS_HANDLES_LOST)
		handles_distrust(self->handles, header->time);
	else if (is_call(header) && values_fit((const void *)header, size))
		survey_call(self, (const void *)header, size);
}

static void change_handles(struct calls_decoding *self, struct values values)
{
	const struct call *call = values.call;
	const struct gpu_call *record = values.record;
	uint64_t original, alias, module;

	if (call->effect == EFFECT_ALIAS && values_get(values, call->at.kernel, &original) &&
	    values_get(values, call->at.alias, &alias))
		handles_set_alias(self->handles, record->pid, alias, record->header.time, original);
	else if (call->effect == EFFECT_UNLOAD)
		handles_unload(self->handles, record->pid,
			       values_get(values, call->at.module, &module) ? module : ALL_MODULES,
			       record->header.time);
}

static void apply_handle_changes(struct calls_decoding *self)
{
	vec_for_each(record, &self->handle_changes) {
		const struct function *function = table_get(&self->functions, &(*record)->function);

		if (function && function->known)
			change_handles(self, (struct values){ &function->call, *record });
		free(*record);
	}
	vec_free(&self->handle_changes);
}

static struct field name_kernel(struct calls_decoding *self, struct values values)
{
	const struct gpu_call *record = values.record;
	const char *name = NULL;
	uint64_t handle;

	if (values_get(values, values.call->at.kernel, &handle))
		name = handles_name(self->handles, record->pid, handle, record->header.time);
	self->unnamed_launches += !name;
	return name ? field_text(KEY_KERNEL, name) : field_text(KEY_UNREADABLE, KEY_KERNEL);
}

static void add_span(struct calls_decoding *self, const struct function *function,
		     const struct gpu_call *record)
{
	struct values values = { &function->call, record };
	/* In a save it is cut as it is added, with how long it had lasted. */
	uint64_t window = decoding_is_given_earlier(self->decoding)
				  ? 0
				  : timeline_info(self->timeline)->start;
	uint64_t start = record->header.time, end = start + MIN(record->duration, ~start);
	struct event span = { EVENT_SPAN, record->header.kind != GPU_CALLS_RETURNED, function->name,
			      function->category, MAX(start, window) };
	struct track track = { TRACK_THREAD, record->pid, record->header.tid };
	struct arguments arguments;

	if (end < window || start > timeline_info(self->timeline)->end)
		return;
	span.duration = end - span.start;
	arguments.count = 0;
	if (function->call.at.kernel)
		arguments_add(&arguments, name_kernel(self, values));
	arguments_describe(&arguments, values);
	arguments_add(&arguments, field_if(start < window, field_bool(KEY_BEGAN_EARLIER, true)));
	decoding_add_with(self->decoding, timeline_track(self->timeline, track), &span,
			  (struct fields){ arguments.items, arguments.count });
}

static void add_call(struct calls_decoding *self, const struct gpu_call *record)
{
	const struct function *function = table_get(&self->functions, &record->function);

	if (!function) {
		decoding_malformed(self->decoding);
	} else if (!function->known) {
		decoding_partial(self->decoding, "only a newer ebprof can read some of its calls");
	} else if (function->name) {
		add_span(self, function, record);
		allocations_add(self->allocations, (struct values){ &function->call, record });
	}
}

static void decode(void *context, const struct record_header *header, size_t size)
{
	struct calls_decoding *self = context;
	const struct gpu_call *record = (const void *)header;

	apply_handle_changes(self);
	if (!is_call(header))
		return;
	if (!values_fit(record, size)) {
		decoding_malformed(self->decoding);
		return;
	}
	if (header->kind == GPU_CALLS_OPEN)
		return;

	struct call_key key = key_of(record);
	struct gpu_call **open = table_get(&self->open, &key);

	if (open) {
		free(*open);
		table_remove(&self->open, &key);
	}
	add_call(self, record);
}

static void finish(void *context)
{
	struct calls_decoding *self = context;
	struct gpu_call **open;

	apply_handle_changes(self);
	for (size_t at = 0; (open = table_next(&self->open, &at, NULL));) {
		add_call(self, *open);
		free(*open);
	}
	if (self->unnamed_launches) {
		char *remark = xasprintf("the kernel's name is unknown for %s of the launches",
					 format_count(self->unnamed_launches).text);

		decoding_note(self->decoding, remark);
		free(remark);
	}
	allocations_finish(self->allocations);
	handles_free(self->handles);
	table_free(&self->open);
	table_free(&self->functions);
	free(self);
}

const struct decoder gpu_calls_decoder = { create, survey, decode, finish };
