#include "timeline/collectives.h"

#include <ctype.h>

#include "base/table.h"
#include "timeline/gpu/devices.h"
#include "timeline/vocabulary.h"

#define LETTERS 64

/* Of two spans of one collective, the later kind here is the closer to it. */
enum layer {
	LAYER_NONE,
	LAYER_DECLARED, /* EBPROF_COLLECTIVE */
	LAYER_FUNCTION, /* one of MPI's, from --func */
	LAYER_XLA,
	LAYER_BACKEND, /* of torch.distributed, on its worker thread */
	LAYER_MPI,
	LAYER_KERNEL,
};

struct operation {
	const char *letters, *name;
	bool synchronizes;
};

/* One whose letters are within another's comes after it. */
static const struct operation operations[] = {
	{ "allreduce", "all_reduce", true },
	{ "reducescatter", "reduce_scatter", true },
	{ "allgather", "all_gather", true },
	{ "alltoall", "all_to_all", true },
	{ "barrier", "barrier", true },
	{ "psum", "all_reduce", true },
	{ "broadcast", "broadcast" },
	{ "bcast", "broadcast" },
	{ "reduce", "reduce" },
	{ "gather", "gather" },
	{ "scatter", "scatter" },
	{ "sendrecv", "send_recv" },
	{ "send", "send_recv" },
	{ "recv", "send_recv" },
};

static const struct operation unnamed = { "", OPERATION_UNNAMED, true };

struct meaning {
	bool is_known;
	enum layer layer;
	const struct operation *operation;
	bool is_message;
};

/* A track that has a collective still to give. */
struct head {
	struct timeline_cursor *cursor;
	struct collective next;
	enum layer layer;
	uint64_t busy_until; /* the end of the last that was given */
};

struct collective_cursor {
	struct timeline *timeline;
	struct table meanings; /* by name and category */
	VEC(struct head) heads;
	struct collective current;
	name_id key_bytes, key_size, key_communicator, key_torch_size, key_torch_group, key_op_type;
	bool has_kernels, gives_messages;
	int failure;
	struct error error;
};

/* Libraries differ in case and in punctuation. `whole` allows only MPI's and JAX's endings. */
static const struct operation *find_operation(const char *name, bool whole)
{
	static const char *const endings[] = { "", "v", "w", "c", "vc", "block", "invariant" };
	char letters[LETTERS];
	size_t length = 0;

	for (; *name && *name != '(' && length < LETTERS - 1 && !(whole && *name == '.'); name++)
		if (isalpha((unsigned char)*name))
			letters[length++] = (char)tolower((unsigned char)*name);
	letters[length] = '\0';
	for (size_t i = 0; i < ARRAY_SIZE(operations); i++) {
		const char *found = strstr(letters, operations[i].letters);

		if (found && !whole)
			return &operations[i];
		for (size_t j = 0; found == letters && j < ARRAY_SIZE(endings); j++)
			if (strcmp(found + strlen(operations[i].letters), endings[j]) == 0)
				return &operations[i];
	}
	return NULL;
}

static const char *after(const char *text, const char *start)
{
	return strncmp(text, start, strlen(start)) == 0 ? text + strlen(start) : NULL;
}

bool frame_is_message(const char *function)
{
	static const char *const calls[] = { "Send", "Ssend", "Rsend",  "Recv",   "Mrecv",  "Wait",
					     "Test", "Probe", "Mprobe", "Iprobe", "Improbe" };
	const char *rest = after(function, "MPI_") ?: after(function, "PMPI_");

	for (size_t i = 0; rest && i < ARRAY_SIZE(calls); i++)
		if (after(rest, calls[i]))
			return !strstr(rest, "_init");
	return false;
}

/* NCCL's calls, and PyTorch's "c10d::" and "nccl:" spans, only queue the work. */
static struct meaning find_meaning(const char *name, const char *category)
{
	bool is_kernel = strcmp(category, CAT_KERNEL) == 0;
	const struct operation *operation = NULL;
	enum layer layer = LAYER_NONE;
	const char *rest;

	if (is_kernel && is_collective_kernel(name))
		return (struct meaning){ true, LAYER_KERNEL,
					 find_operation(name, false) ?: &unnamed };
	if ((rest = after(name, "MPI_") ?: after(name, "PMPI_"))) {
		layer = strcmp(category, CAT_MPI) == 0 ? LAYER_MPI : LAYER_FUNCTION;
		operation = find_operation(frame_is_message(name) ? "sendrecv" : rest, true);
	} else if ((rest = after(name, "gloo:") ?: after(name, "mpi:")) && *rest != ':') {
		layer = LAYER_BACKEND;
		operation = find_operation(rest, false);
	} else if (strcmp(category, CAT_COLLECTIVE) == 0) {
		rest = after(name, "nccl");
		layer = LAYER_DECLARED;
		if (!rest || !isupper((unsigned char)*rest))
			operation = find_operation(name, false) ?: &unnamed;
	} else if (is_kernel || strcmp(category, CAT_CPU_OP) == 0) {
		/* XLA's "reduce", "gather" and "scatter" are arithmetic. */
		layer = is_kernel ? LAYER_KERNEL : LAYER_XLA;
		operation = find_operation(name, true);
		operation = operation && operation->synchronizes ? operation : NULL;
	}
	if (!operation)
		return (struct meaning){ true };
	return (struct meaning){ true, layer, operation,
				 layer != LAYER_DECLARED &&
					 strcmp(operation->name, "send_recv") == 0 };
}

bool may_be_collective(const char *name, const char *category)
{
	struct meaning meaning = find_meaning(name, category);

	return meaning.layer && !meaning.is_message;
}

bool frame_is_collective(const char *function, const char *file)
{
	const struct operation *operation = NULL;

	if (after(function, "gloo::"))
		operation = find_operation(strrchr(function, ':'), false);
	else if (strstr(file, "distributed_c10d.py"))
		operation = find_operation(function, false);
	return operation ? operation->synchronizes
			 : strstr(function, "MPI_") && may_be_collective(function, CAT_FUNC);
}

static struct meaning meaning_of(struct collective_cursor *cursor, const struct event *span)
{
	struct meaning *meaning =
		table_put(&cursor->meanings, (name_id[]){ span->name, span->category });

	if (!meaning->is_known)
		*meaning = find_meaning(timeline_text(cursor->timeline, span->name),
					timeline_text(cursor->timeline, span->category));
	return *meaning;
}

static void describe(struct collective_cursor *cursor, const struct event *span,
		     const struct operation *operation, struct collective *collective)
{
	uint64_t size = 0;

	if (!event_number(span, cursor->key_size, &size))
		event_number(span, cursor->key_torch_size, &size);
	collective->start = span->start;
	collective->end = span->start + span->duration;
	collective->name = span->name;
	collective->operation = operation->name;
	collective->synchronizes = operation->synchronizes;
	collective->unfinished = span->unfinished;
	collective->group_size = size <= INT32_MAX ? (uint32_t)size : 0;
	collective->group =
		event_text_id(cursor->timeline, span, cursor->key_communicator)
			?: event_text_id(cursor->timeline, span, cursor->key_torch_group);
	if (!event_number(span, cursor->key_bytes, &collective->bytes))
		collective->bytes = 0;
}

static void close_head(struct collective_cursor *cursor, struct head *head)
{
	struct error later;
	int failure =
		timeline_cursor_close(head->cursor, cursor->failure ? &later : &cursor->error);

	cursor->failure = cursor->failure ?: failure;
	*head = cursor->heads.items[--cursor->heads.count];
}

/* At the end of its track, another head takes this one's place. */
static void advance(struct collective_cursor *cursor, struct head *head)
{
	for (const struct event *span; (span = timeline_cursor_next(head->cursor));) {
		if (span->kind != EVENT_SPAN)
			continue;

		struct meaning meaning = meaning_of(cursor, span);

		if (!meaning.layer || (meaning.is_message && !cursor->gives_messages) ||
		    (meaning.layer == LAYER_KERNEL) != head->next.is_on_gpu ||
		    (meaning.layer == LAYER_XLA && !event_arg(span, cursor->key_op_type)))
			continue;
		head->layer = meaning.layer;
		head->next.is_message = meaning.is_message;
		head->next.is_on_worker =
			meaning.layer == LAYER_BACKEND || meaning.layer == LAYER_XLA;
		describe(cursor, span, meaning.operation, &head->next);
		cursor->has_kernels |= head->next.is_on_gpu;
		return;
	}
	close_head(cursor, head);
}

static struct collective_cursor *open_cursor(struct timeline *timeline, uint32_t pid, bool messages)
{
	struct collective_cursor *cursor = xcalloc(1, sizeof(*cursor));

	*cursor = (struct collective_cursor){
		timeline,
		TABLE_OF(name_id[2], struct meaning),
		.gives_messages = messages,
		.key_bytes = timeline_intern(timeline, KEY_BYTES),
		.key_size = timeline_intern(timeline, KEY_GROUP_SIZE),
		.key_communicator = timeline_intern(timeline, KEY_COMMUNICATOR),
		.key_torch_size = timeline_intern(timeline, "Group size"),
		.key_torch_group = timeline_intern(timeline, "Process Group Name"),
		.key_op_type = timeline_intern(timeline, KEY_OP_TYPE),
	};
	for (track_id id = 0; id < timeline_track_count(timeline); id++) {
		const struct track *track = timeline_track_at(timeline, id);

		if (track->pid != pid ||
		    (track->kind != TRACK_THREAD && track->kind != TRACK_DEVICE))
			continue;
		vec_push(
			&cursor->heads,
			(struct head){ timeline_cursor_open_flat(timeline, id),
				       { .track = id, .is_on_gpu = track->kind == TRACK_DEVICE } });
		advance(cursor, &cursor->heads.items[cursor->heads.count - 1]);
	}
	return cursor;
}

struct collective_cursor *collectives_open(struct timeline *timeline, uint32_t pid)
{
	return open_cursor(timeline, pid, false);
}

struct collective_cursor *collectives_open_with_messages(struct timeline *timeline, uint32_t pid)
{
	return open_cursor(timeline, pid, true);
}

/* Whether a closer span of the same collective follows. Only a declared one spans threads. */
static bool is_wrapper(const struct collective_cursor *cursor, enum layer layer)
{
	const struct collective *span = &cursor->current;

	if (cursor->has_kernels && (layer == LAYER_DECLARED || layer == LAYER_XLA))
		return true;
	vec_for_each(head, &cursor->heads)
		if (head->layer > layer && !head->next.is_message && head->next.start < span->end &&
		    (layer == LAYER_DECLARED || head->next.track == span->track))
			return true;
	return false;
}

const struct collective *collectives_next(struct collective_cursor *cursor)
{
	while (cursor->heads.count && !cursor->failure) {
		struct head *first = cursor->heads.items;

		vec_for_each(head, &cursor->heads)
			if (head->next.start < first->next.start)
				first = head;

		enum layer layer = first->layer;
		bool is_nested = !first->next.is_on_gpu && first->next.start < first->busy_until;

		cursor->current = first->next;
		advance(cursor, first);
		if (is_nested || is_wrapper(cursor, layer))
			continue;
		if (first->next.track == cursor->current.track)
			first->busy_until = cursor->current.end;
		return &cursor->current;
	}
	return NULL;
}

int collectives_close(struct collective_cursor *cursor, struct error *error)
{
	if (!cursor)
		return 0;
	while (cursor->heads.count)
		close_head(cursor, cursor->heads.items);

	int failure = cursor->failure;

	if (failure)
		*error = cursor->error;
	table_free(&cursor->meanings);
	vec_free(&cursor->heads);
	free(cursor);
	return failure;
}
