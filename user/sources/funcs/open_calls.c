#include "sources/funcs/open_calls.h"

#include <bpf/bpf.h>

#include "bpf/funcs.h"

/* `last_seen` is 0 for a call that is taken to be running still. */
static void write_call(struct recorder *recorder, record_writer *write, uint32_t pid, uint32_t tid,
		       const struct funcs_frame *frame, uint64_t last_seen)
{
	struct funcs_call call = {
		.header = { .source = SOURCE_ID_FUNCS,
			    .kind = last_seen ? FUNCS_ABANDONED : FUNCS_STILL_OPEN,
			    .tid = tid,
			    .time = frame->start },
		.pid = pid,
		.function = frame->function,
		.duration = last_seen > frame->start ? last_seen - frame->start : 0,
	};

	write(recorder, &call.header, sizeof(call), NULL, 0);
}

static void write_parked(struct recorder *recorder, int map, const struct funcs_parked_key *key)
{
	struct funcs_parked call, upset;

	if (key->link == FUNCS_LINK_UPSET || bpf_map_lookup_elem(map, key, &call) != 0)
		return;

	struct funcs_parked_key upset_key = funcs_upset_key(key->pid, call.tid, key->goroutine);

	if (!call.left_at && bpf_map_lookup_elem(map, &upset_key, &upset) == 0 &&
	    upset.left_at >= call.frame.start)
		call.left_at = call.frame.start;
	write_call(recorder, recorder_write, key->pid, call.tid, &call.frame, call.left_at);
}

void open_calls_drain_parked(struct recorder *recorder, const struct bpf_map *parked, pid_t pid)
{
	VEC(struct funcs_parked_key) keys = { 0 };
	struct funcs_parked_key key;
	int map = bpf_map__fd(parked);
	/* A walk starts again when another process deletes the entry that it is at. */
	size_t steps = 4 * (size_t)bpf_map__max_entries(parked);

	for (void *at = NULL; steps-- && bpf_map_get_next_key(map, at, &key) == 0; at = &key)
		if (!pid || key.pid == (uint32_t)pid)
			vec_push(&keys, key);
	/* The calls first, since they refer to the other entries. */
	vec_for_each(found, &keys) {
		write_parked(recorder, map, found);
		if (found->link != FUNCS_LINK_UPSET)
			bpf_map_delete_elem(map, found);
	}
	vec_for_each(found, &keys)
		if (found->link == FUNCS_LINK_UPSET)
			bpf_map_delete_elem(map, found);
	vec_free(&keys);
}

void open_calls_write_stacks(struct recorder *recorder, const struct bpf_map *threads,
			     record_writer *write)
{
	int map = bpf_map__fd(threads);
	struct funcs_thread thread;
	size_t steps = 4 * (size_t)bpf_map__max_entries(threads);
	uint32_t id;

	for (void *at = NULL; steps-- && bpf_map_get_next_key(map, at, &id) == 0; at = &id) {
		if (bpf_map_lookup_elem(map, &id, &thread) != 0)
			continue;
		for (uint32_t i = 0; i < thread.depth && i < FUNCS_STACK_DEPTH; i++)
			write_call(recorder, write, thread.pid, thread.tid, &thread.frames[i], 0);
	}
}
