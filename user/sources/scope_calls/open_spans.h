/* Moves spans that will never end from the BPF maps to the capture. */
#pragma once

#include "record/source.h"
#include "record/tap.h"

/* Two maps that are keyed by a struct scope_key. */
struct open_spans {
	enum source_id source;
	const struct bpf_map *spans, *stacks;
	void (*write)(struct recorder *recorder, record_writer *write, const void *span);
};

/* Unless `all`, it takes only those whose thread or process has gone, which frees their room. */
void open_spans_save(struct recorder *recorder, const struct open_spans *open, bool all);
