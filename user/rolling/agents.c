/* The keepers of what an agent says only once: names, devices and clocks. */
#include "agent/spans/records.h"
#include "bpf/cupti.h"
#include "bpf/gpu_counters.h"
#include "rolling/keeper.h"

/* The header of an agent's record has its process. */
static void keep_for_agent(struct past *past, const struct record_header *record, size_t size)
{
	past_keep(past, key_of_content(record, size), WHILE_ALIVE(record->tid), record, size);
}

static void retire_cupti(void *self, struct past *past, const struct record_header *record,
			 size_t size)
{
	if (record->kind == CUPTI_RECORD_CLOCK)
		past_keep_two(past, record->tid, WHILE_ALIVE(record->tid), record, size);
	else if (record->kind != CUPTI_RECORD_CALL && record->kind != CUPTI_RECORD_WORK)
		keep_for_agent(past, record, size);
}

static void retire_gpu_counters(void *self, struct past *past, const struct record_header *record,
				size_t size)
{
	if (record->kind != GPU_COUNTERS_BATCH)
		keep_for_agent(past, record, size);
}

static void retire_spans(void *self, struct past *past, const struct record_header *record,
			 size_t size)
{
	if (record->kind == SPANS_NAME || record->kind == SPANS_STOPPED)
		keep_for_agent(past, record, size);
}

const struct keeper cupti_keeper = { retire_cupti };
const struct keeper gpu_counters_keeper = { retire_gpu_counters };
const struct keeper spans_keeper = { retire_spans };
