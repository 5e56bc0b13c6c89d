/* Reads for the follower the sources whose every record is a whole span. */
#include <sys/param.h>

#include "bpf/funcs.h"
#include "bpf/gpu_calls.h"
#include "bpf/mpi.h"
#include "bpf/nvtx.h"
#include "bpf/onnxruntime.h"
#include "bpf/scope_calls.h"
#include "gpu/calls/table.h"
#include "rolling/spans/state.h"
#include "sources/mpi/collectives.h"
#include "sources/plugins/records.h"
#include "sources/traceme/entries.h"
#include "timeline/vocabulary.h"

/* What the readers below make of a record. */
struct call_seen {
	struct span_title title;
	uint32_t pid;
	uint64_t duration;
	enum {
		CALL_ENDED,
		CALL_OPEN_SO_FAR, /* its source says so each second, and its decoder keeps it */
		CALL_LEFT_OPEN,
	} state;
};

static void name_function(struct follower *follower, unsigned source, uint32_t number,
			  const char *name, size_t length)
{
	char **known = table_put(&follower->functions, (uint32_t[]){ source, number });

	free(*known);
	*known = xstrndup(name, length);
}

static struct span_title title_by_number(const struct follower *follower, unsigned source,
					 uint32_t number)
{
	char **known = table_get(&follower->functions, (uint32_t[]){ source, number });

	return (struct span_title){ text_of(""), text_of(known ? *known : "") };
}

static struct span_title title_in(const void *bytes, size_t length)
{
	return (struct span_title){ text_of(""), { bytes, strnlen(bytes, length) } };
}

static bool read_func(struct follower *follower, const struct record_header *record, size_t size,
		      struct call_seen *seen)
{
	const struct funcs_name *name = (const void *)record;
	const struct funcs_call *call = (const void *)record;

	if (record->kind == FUNCS_NAME && size >= sizeof(*name))
		name_function(follower, record->source, name->function, (const char *)(name + 1),
			      MIN(name->length, size - sizeof(*name)));
	if (record->kind == FUNCS_NAME || record->kind > FUNCS_STILL_OPEN || size < sizeof(*call))
		return false;
	*seen = (struct call_seen){ title_by_number(follower, record->source, call->function),
				    call->pid, call->duration,
				    record->kind == FUNCS_STILL_OPEN ? CALL_LEFT_OPEN
								     : CALL_ENDED };
	return true;
}

static bool read_scope_call(struct follower *follower, const struct record_header *record,
			    size_t size, struct call_seen *seen)
{
	const struct scope_begin_record *site = (const void *)record;
	const struct scope_span_record *span = (const void *)record;

	if (record->kind == SCOPE_CALL_BEGIN_SITE && size >= sizeof(*site))
		name_function(follower, record->source, site->site, (const char *)(site + 1),
			      MIN(site->name_length, size - sizeof(*site)));
	if (record->kind != SCOPE_CALL_SPAN || size < sizeof(*span))
		return false;
	*seen = (struct call_seen){
		span->name_length ? title_in(span + 1, MIN(span->name_length, size - sizeof(*span)))
				  : title_by_number(follower, record->source, span->site),
		span->pid,
		span->ending == SCOPE_ENDED ? span->duration : 0,
		span->ending == SCOPE_OPEN ? CALL_LEFT_OPEN : CALL_ENDED,
	};
	return true;
}

static bool read_nvtx(struct follower *follower, const struct record_header *record, size_t size,
		      struct call_seen *seen)
{
	const struct nvtx_event_record *range = (const void *)record;

	if (record->kind != NVTX_PUSH || size < sizeof(*range))
		return false;
	*seen = (struct call_seen){
		title_in(range + 1,
			 range->wide ? 0 : MIN(range->name_length, size - sizeof(*range))),
		range->pid,
		range->duration,
		range->ended ? CALL_ENDED : CALL_LEFT_OPEN,
	};
	return true;
}

static bool read_onnxruntime(struct follower *follower, const struct record_header *record,
			     size_t size, struct call_seen *seen)
{
	const struct ort_span *span = (const void *)record;

	if ((record->kind != ORT_RUN && record->kind != ORT_NODE) || size < sizeof(*span))
		return false;
	*seen = (struct call_seen){
		record->kind == ORT_RUN
			? (struct span_title){ text_of(follower->has_marked_steps ? "" : CAT_STEP),
					       text_of("model_run") }
			: title_in(span + 1, MIN(span->name_length, size - sizeof(*span))),
		span->pid,
		span->duration,
		span->ending == ORT_OPEN ? CALL_LEFT_OPEN : CALL_ENDED,
	};
	return true;
}

static void name_gpu_call(struct follower *follower, const struct gpu_function *function,
			  size_t size)
{
	char *symbol = xstrndup((const char *)(function + 1),
				MIN(function->length, size - sizeof(*function)));
	struct call call;

	if (calls_find(symbol, function->major, &call))
		name_function(follower, function->header.source, function->number, call.name,
			      strlen(call.name));
	free(symbol);
}

static bool read_gpu_call(struct follower *follower, const struct record_header *record,
			  size_t size, struct call_seen *seen)
{
	const struct gpu_call *call = (const void *)record;

	if (record->kind == GPU_CALLS_FUNCTION && size >= sizeof(struct gpu_function))
		name_gpu_call(follower, (const void *)record, size);
	if (record->kind < GPU_CALLS_RETURNED || record->kind > GPU_CALLS_OPEN ||
	    size < sizeof(*call))
		return false;
	*seen = (struct call_seen){ title_by_number(follower, record->source, call->function),
				    call->pid, call->duration,
				    record->kind == GPU_CALLS_OPEN ? CALL_OPEN_SO_FAR
								   : CALL_ENDED };
	return true;
}

static bool read_mpi(struct follower *follower, const struct record_header *record, size_t size,
		     struct call_seen *seen)
{
	const struct mpi_call *call = (const void *)record;

	if (record->kind > MPI_CALL_END_UNSEEN || size < sizeof(*call) ||
	    call->collective >= mpi_collective_count)
		return false;
	*seen = (struct call_seen){ title_in(mpi_collectives[call->collective].name, INT16_MAX),
				    call->pid, call->duration,
				    record->kind == MPI_CALL_OPEN ? CALL_OPEN_SO_FAR : CALL_ENDED };
	return true;
}

static bool read_plugin(struct follower *follower, const struct record_header *record, size_t size,
			struct call_seen *seen)
{
	const struct plugin_record *span = (const void *)record;

	if (record->kind != PLUGIN_SPAN || size < sizeof(*span))
		return false;
	*seen = (struct call_seen){ title_in(span->text, size - sizeof(*span)), 0, span->number };
	return true;
}

static void pass_on(struct follower *follower, const struct record_header *record,
		    const struct call_seen *seen)
{
	struct span_start start = { seen->title, record->time | TICK_IS_TIME, record->tid };
	struct span_key key = { record->source, seen->pid, record->tid, record->time };

	follower_name(follower, &seen->title);
	if (seen->state == CALL_OPEN_SO_FAR)
		follower_sight(follower, key, &start, clock_now());
	else if (seen->state == CALL_LEFT_OPEN)
		follower_whole(follower, key, &start,
			       MIN(clock_now(), lives_end(&follower->lives, seen->pid, record->tid,
							  record->time)) |
				       TICK_IS_TIME);
	else if (seen->duration >= follower->shortest)
		follower_whole(follower, key, &start, start.stamp + seen->duration);
}

/* Its text is `name#key=value,key=value#`. */
static struct span_title title_of_traceme(const char *text, size_t length)
{
	const char *args = length && text[length - 1] == '#' ? memchr(text, '#', length) : NULL;
	bool is_step = args && memmem(args, text + length - args, KEY_STEP_NUM "=",
				      strlen(KEY_STEP_NUM "="));

	return (struct span_title){ text_of(is_step ? CAT_STEP : ""),
				    { text, args ? (size_t)(args - text) : length } };
}

static void read_traceme(struct follower *follower, const struct record_header *record, size_t size)
{
	const struct traceme_batch *batch = (const void *)(record + 1);
	bool is_drained = record->kind == TRACEME_DRAINED;
	const struct traceme_entry *entry;

	for (size_t at = sizeof(*record) + sizeof(*batch);
	     (entry = traceme_entry_at(record, size, at));
	     at = is_drained ? at + traceme_entry_bytes(entry) : size) {
		struct record_header header = { record->source, .tid = is_drained ? 0 : record->tid,
						.time = (uint64_t)entry->start -
							batch->wall_offset };
		uint64_t duration = (uint64_t)entry->end - (uint64_t)entry->start;

		if (entry->start >= 0 && entry->end >= entry->start &&
		    (duration >= follower->shortest || follower_wants_names(follower)))
			pass_on(follower, &header,
				&(struct call_seen){
					title_of_traceme(traceme_entry_text(entry), entry->length),
					is_drained ? record->tid : batch->owner, duration });
	}
}

void call_reader_take(struct follower *follower, const struct record_header *record, size_t size,
		      uint64_t seen_open)
{
	static bool (*const readers[SOURCE_ID_LIMIT])(
		struct follower *, const struct record_header *, size_t, struct call_seen *) = {
		[SOURCE_ID_FUNCS] = read_func,     [SOURCE_ID_SCOPE_CALLS] = read_scope_call,
		[SOURCE_ID_NVTX] = read_nvtx,      [SOURCE_ID_ONNXRUNTIME] = read_onnxruntime,
		[SOURCE_ID_CUDA] = read_gpu_call,  [SOURCE_ID_HIP] = read_gpu_call,
		[SOURCE_ID_NCCL] = read_gpu_call,  [SOURCE_ID_MPI] = read_mpi,
		[SOURCE_ID_PLUGINS] = read_plugin,
	};
	__auto_type read = readers[record->source % SOURCE_ID_LIMIT];
	struct call_seen seen;

	if (record->source == SOURCE_ID_TRACEME &&
	    (record->kind == TRACEME_DRAINED || record->kind == TRACEME_HEARD))
		read_traceme(follower, record, size);
	if (!read || !read(follower, record, size, &seen))
		return;
	if (!seen_open) {
		pass_on(follower, record, &seen);
		return;
	}
	follower_name(follower, &seen.title);
	follower_sight(follower,
		       (struct span_key){ record->source, seen.pid, record->tid, record->time },
		       &(struct span_start){ seen.title, record->time | TICK_IS_TIME, record->tid,
					     .carry = CARRY_RECORD,
					     .extra = { (const char *)record, size } },
		       seen_open);
}

void call_reader_free(struct follower *follower)
{
	char **name;

	for (size_t at = 0; (name = table_next(&follower->functions, &at, NULL));)
		free(*name);
	table_free(&follower->functions);
}
