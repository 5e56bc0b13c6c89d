/* Reads the maps in batches: a walk from key to key starts over when a probe deletes its key. */
#include "sources/scope_calls/open_spans.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <signal.h>
#include <string.h>

#include "bpf/scope_calls.h"

#define BATCH_SIZE 256

typedef VEC(struct scope_key) key_list;

static bool has_gone(uint32_t task)
{
	return kill((pid_t)task, 0) != 0 && errno == ESRCH;
}

static int find_keys(const struct bpf_map *map, bool all, key_list *found)
{
	void *values = xcalloc(BATCH_SIZE, bpf_map__value_size(map));
	struct scope_key keys[BATCH_SIZE];
	uint32_t bucket = 0;
	int result = 0;

	while (!result) {
		uint32_t count = BATCH_SIZE;

		result = bpf_map_lookup_batch(bpf_map__fd(map), &bucket, &bucket, keys, values,
					      &count, NULL);
		if (result && result != -ENOENT)
			break;
		for (uint32_t i = 0; i < count; i++) {
			if (all || has_gone(keys[i].owner))
				vec_push(found, keys[i]);
		}
	}
	free(values);
	return result == -ENOENT ? 0 : result;
}

void open_spans_save(struct recorder *recorder, const struct open_spans *open, bool all)
{
	void *span = xcalloc(1, bpf_map__value_size(open->spans));
	int spans = bpf_map__fd(open->spans);
	key_list keys = { 0 };
	int result = find_keys(open->spans, all, &keys);

	vec_for_each(key, &keys)
		if (bpf_map_lookup_elem(spans, key, span) == 0 &&
		    bpf_map_delete_elem(spans, key) == 0)
			open->write(recorder, recorder_write, span);
	keys.count = 0;
	if (!result && !all && recorder_wants_open_spans(recorder))
		result = find_keys(open->spans, true, &keys);
	vec_for_each(key, &keys)
		if (bpf_map_lookup_elem(spans, key, span) == 0)
			open->write(recorder, recorder_write_open, span);
	keys.count = 0;
	if (!result && !all)
		result = find_keys(open->stacks, false, &keys);
	vec_for_each(key, &keys)
		bpf_map_delete_elem(bpf_map__fd(open->stacks), key);
	vec_free(&keys);
	free(span);
	if (result)
		recorder_partial(recorder, open->source,
				 "cannot read the spans that are still open: %s",
				 strerror(-result));
}
