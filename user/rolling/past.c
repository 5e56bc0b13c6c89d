#include "rolling/past.h"

#include <string.h>
#include <xxhash.h>

#include "base/table.h"
#include "base/units.h"
#include "bpf/lifecycle.h"

#define BYTES_FOR_EACH_SOURCE (32 * MIB)
/* Nothing says when these are no longer needed, so they do fill their share. */
#define BYTES_WITH_NO_OWNER (2 * MIB)

struct kept {
	struct past_key key;
	uint64_t first_kept, last_kept; /* by a count of changes */
	struct owner owner;
	uint32_t size;
	bool was_orphan; /* at the last sweep. A task's birth may come after its first records */
	struct record_header record[];
};

typedef VEC(struct kept *) kept_list;

struct past {
	struct table kept;
	uint64_t changes;
	size_t bytes[SOURCE_ID_LIMIT][OWNER_TASK + 1];
	bool overflowed[SOURCE_ID_LIMIT];
};

struct past_key key_of_content(const struct record_header *record, size_t size)
{
	return key_of(record, record->tid, XXH3_64bits(record + 1, size - sizeof(*record)));
}

struct past_key key_of_task(uint32_t id)
{
	return (struct past_key){ SOURCE_ID_RECORDER, RECORD_THREAD_FOUND, id };
}

uint64_t hash_of_text(const char *text, uint64_t seed)
{
	return XXH3_64bits_withSeed(text, strlen(text), seed);
}

struct past *past_new(void)
{
	struct past *past = xcalloc(1, sizeof(*past));

	past->kept = TABLE_OF(struct past_key, struct kept *);
	return past;
}

static kept_list list_all(const struct past *past)
{
	kept_list all = { 0 };
	struct kept **kept;

	for (size_t at = 0; (kept = table_next(&past->kept, &at, NULL));)
		vec_push(&all, *kept);
	return all;
}

void past_free(struct past *past)
{
	struct kept **kept;

	for (size_t at = 0; (kept = table_next(&past->kept, &at, NULL));)
		free(*kept);
	table_free(&past->kept);
	free(past);
}

static size_t *bytes_like(struct past *past, const struct kept *kept)
{
	return &past->bytes[kept->key.source][kept->owner.kind];
}

void past_drop(struct past *past, struct past_key key)
{
	struct kept **found = table_get(&past->kept, &key), *kept = found ? *found : NULL;

	if (!kept)
		return;
	*bytes_like(past, kept) -= sizeof(*kept) + kept->size;
	table_remove(&past->kept, &key);
	free(kept);
}

static int by_first_kept(const void *a, const void *b)
{
	return COMPARE((*(struct kept *const *)a)->first_kept,
		       (*(struct kept *const *)b)->first_kept);
}

static int by_last_kept(const void *a, const void *b)
{
	return COMPARE((*(struct kept *const *)a)->last_kept,
		       (*(struct kept *const *)b)->last_kept);
}

static bool is_orphan(const struct past *past, const struct kept *kept)
{
	return kept->owner.kind == OWNER_TASK &&
	       !past_find(past, key_of_task(kept->owner.id), NULL);
}

static void make_room(struct past *past, const struct kept *newest)
{
	size_t most =
		newest->owner.kind == OWNER_TASK ? BYTES_FOR_EACH_SOURCE : BYTES_WITH_NO_OWNER;
	const size_t *bytes = bytes_like(past, newest);

	if (newest->owner.kind == OWNER_RECORDING || *bytes <= most)
		return;

	kept_list all = list_all(past);

	vec_sort(&all, by_last_kept);
	vec_for_each(kept, &all) {
		if (*bytes <= most / 4 * 3 || *kept == newest || bytes_like(past, *kept) != bytes)
			continue;
		past->overflowed[newest->key.source] |=
			newest->owner.kind == OWNER_TASK && !is_orphan(past, *kept);
		past_drop(past, (*kept)->key);
	}
	vec_free(&all);
}

struct record_header *past_keep(struct past *past, struct past_key key, struct owner owner,
				const struct record_header *record, size_t size)
{
	struct kept **place = table_put(&past->kept, &key), *old = *place;
	struct kept *kept = *place = xreallocarray(NULL, 1, sizeof(*kept) + size);

	past->changes++;
	*kept = (struct kept){ key, old ? old->first_kept : past->changes, past->changes, owner,
			       (uint32_t)size };
	memcpy(kept->record, record, size);
	*bytes_like(past, kept) += sizeof(*kept) + size;
	if (old)
		*bytes_like(past, old) -= sizeof(*old) + old->size;
	free(old);
	make_room(past, kept);
	return kept->record;
}

void past_add(struct past *past, struct owner owner, const struct record_header *record,
	      size_t size)
{
	past_keep(past, key_of(record, past->changes, UINT64_MAX), owner, record, size);
}

void past_keep_two(struct past *past, uint32_t id, struct owner owner,
		   const struct record_header *record, size_t size)
{
	size_t former_size;
	const struct record_header *former = past_find(past, key_of(record, id, 0), &former_size);

	if (former)
		past_keep(past, key_of(record, id, 1), owner, former, former_size);
	past_keep(past, key_of(record, id, 0), owner, record, size);
}

void past_merge(struct past *past, struct past_key key, struct owner owner,
		const struct record_header *record, size_t fixed, const field_list *fields)
{
	size_t size;
	const char *old = past_find(past, key, &size);
	field_list former = { 0 };
	byte_list merged = { memcpy(xcalloc(1, fixed), record, fixed), fixed, fixed };

	fields_pack(&merged, (struct fields){ fields->items, fields->count });
	if (old)
		fields_unpack(old + fixed, size - fixed, &former);
	vec_for_each(field, &former)
		if (!fields_find(fields, field->key))
			fields_pack(&merged, (struct fields){ field, 1 });
	past_keep(past, key, owner, (const void *)merged.items, merged.count);
	vec_free(&former);
	vec_free(&merged);
}

const void *past_find(const struct past *past, struct past_key key, size_t *size)
{
	struct kept **kept = table_get(&past->kept, &key);

	if (kept && size)
		*size = (*kept)->size;
	return kept ? (*kept)->record : NULL;
}

void past_sweep(struct past *past)
{
	kept_list all = list_all(past);

	vec_for_each(each, &all) {
		struct kept *kept = *each;
		bool orphan = is_orphan(past, kept);

		if (orphan && kept->was_orphan)
			past_drop(past, kept->key);
		else
			kept->was_orphan = orphan;
	}
	vec_free(&all);
}

void past_visit(const struct past *past, record_visitor *visit, void *context)
{
	kept_list all = list_all(past);

	vec_sort(&all, by_first_kept);
	vec_for_each(kept, &all)
		visit(context, (*kept)->record, (*kept)->size);
	vec_free(&all);
}

bool past_has_overflowed(const struct past *past, unsigned source)
{
	return past->overflowed[source];
}
