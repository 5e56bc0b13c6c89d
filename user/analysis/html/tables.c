/* The facts of the recording, and the page's tables. Keys are named as in `report --json`. */
#include "sources/pcie/tables.h"
#include "analysis/html/budget.h"
#include "analysis/html/parts.h"
#include "analysis/ranks/lineup.h"
#include "timeline/rows.h"
#include "timeline/vocabulary.h"

#define PCIE_NODE_KEYS                                                                        \
	"address parent kind name vendor speed_gts width max_speed_gts max_width link_state " \
	"errors error_types acs_redirect"

static const struct row_table {
	const char *name, *keys;
	size_t budget;
} row_tables[] = {
	{ "network.flows",
	  "local peer protocol pid sent_bytes received_bytes rtt_ns retransmits duration_ns "
	  "network_limited_ns peer_limited_ns buffer_limited_ns resets_sent resets_received",
	  BUDGET_FLOWS - KB },
	{ "network.protocols", "unlisted_flows", KB },
	{ TABLE_GPUS,
	  "address index name busy_share kernel_ns collective_ns copy_ns htod_bytes "
	  "htod_bytes_per_s dtoh_bytes dtoh_bytes_per_s pcie_path_bytes_per_s",
	  BUDGET_GPUS },
	{ TABLE_RANKS,
	  "rank pid host node pod step_ns matched times_last lateness_ns waiting_ns late "
	  "never_arrived cause cause_in",
	  BUDGET_RANKS },
	{ PCIE_HOST, "virtual_machine devices_left_out", KB },
	{ PCIE_DEVICES,
	  PCIE_NODE_KEYS " netdev rdma_device block_device path_bytes_per_s numa_node numa_local "
			 "dma_bytes dma_complete",
	  BUDGET_PCIE },
	{ PCIE_BRIDGES, PCIE_NODE_KEYS, BUDGET_PCIE },
	{ PCIE_FINDINGS, "severity address text", BUDGET_PCIE - KB },
};

/* Writes each item of a vector as an array, for as long as they fit. */
#define WRITE_LIST(key, keys, budget, vec, write)                               \
	do {                                                                    \
		struct data_list list = data_list_open(out, key, keys, budget); \
                                                                                \
		vec_for_each(item, vec) {                                       \
			data_open(out, NULL, '[');                              \
			write(summary, out, item);                              \
			data_close(out, ']');                                   \
			if (!data_list_keep(&list))                             \
				break;                                          \
		}                                                               \
		data_list_close(&list, (vec)->count);                           \
	} while (0)

static void write_source(struct summary *summary, struct writer *out,
			 const struct timeline_source *source)
{
	data_name(out, NULL, text_or_null(summary, source->name), TITLE_WIDTH);
	data_text(out, NULL, source_status_name(source->status));
	data_text(out, NULL, text_or_null(summary, source->reason));
	data_measure(out, NULL, source_was_measured(source), source->events);
	data_measure(out, NULL, source_was_measured(source), source->lost);
	data_bool(out, NULL, source->lost_unknown);
}

static void write_warning(struct summary *summary, struct writer *out, const name_id *warning)
{
	data_text(out, NULL, text_or_null(summary, *warning));
}

static void write_process(struct summary *summary, struct writer *out,
			  const struct timeline_process *process)
{
	data_uint(out, NULL, process->pid);
	data_name(out, NULL, text_or_null(summary, process->name), TITLE_WIDTH);
	data_text(out, NULL, text_or_null(summary, process->command_line));
}

static void write_label(struct summary *summary, struct writer *out,
			const struct timeline_label *label)
{
	data_measure(out, NULL, label->pid, label->pid);
	data_name(out, NULL, text_or_null(summary, label->key), TITLE_WIDTH);
	data_name(out, NULL, text_or_null(summary, label->value), NAME_WIDTH);
}

static void write_recording(struct summary *summary, struct writer *out)
{
	const struct timeline_info *info = summary->info;
	VEC(struct timeline_process) traced = { 0 };

	data_uint(out, "duration_ns", summary->duration_ns);
	data_uint(out, "events", summary->events);
	data_uint(out, "lost", summary->lost);
	data_bool(out, "lost_unknown", summary->lost_unknown);
	data_bool(out, "truncated", info->truncated);
	data_measure(out, "start_unix_ns", info->start_unix_ns, info->start_unix_ns);
	data_name(out, "host", text_or_null(summary, info->host), TITLE_WIDTH);
	data_name(out, "kernel", text_or_null(summary, info->kernel_release), TITLE_WIDTH);
	data_text(out, "format", text_or_null(summary, info->format));
	data_name(out, "producer", text_or_null(summary, info->producer), TITLE_WIDTH);
	data_uint(out, "deadlocks", summary->deadlocks.count);
	vec_for_each(process, &info->processes)
		if (process->traced)
			vec_push(&traced, *process);
	WRITE_LIST("sources", "name status reason events lost lost_unknown", BUDGET_FACTS,
		   &info->sources, write_source);
	WRITE_LIST("warnings", "text", BUDGET_FACTS, &info->warnings, write_warning);
	WRITE_LIST("processes", "pid name command_line", BUDGET_FACTS, &traced, write_process);
	WRITE_LIST("labels", "pid key value", BUDGET_FACTS, &info->labels, write_label);
	vec_free(&traced);
}

void html_write_durations(struct writer *out, struct op *op)
{
	struct distribution *finished = &op->finished;

	data_uint(out, NULL, op->count);
	data_uint(out, NULL, op_unfinished(op));
	data_measure(out, NULL, finished->count, finished->sum / (finished->count ?: 1));
	for (const unsigned *percent = (unsigned[]){ 50, 99, 0 }; *percent; percent++) {
		uint64_t value = 0;
		bool known = distribution_percentile(finished, *percent, &value);

		data_measure(out, NULL, known, value);
	}
	data_measure(out, NULL, finished->count, finished->max);
}

static void write_op(struct summary *summary, struct writer *out, struct op *op)
{
	data_name(out, NULL, timeline_text(summary->timeline, op->name), NAME_WIDTH);
	data_name(out, NULL, timeline_text(summary->timeline, op->category), TITLE_WIDTH);
	data_uint(out, NULL, op->wall_ns);
	data_uint(out, NULL, op->self_ns);
	data_measure(out, NULL, op->in_gpu_process && !op->on_gpu, op->gpu_ns);
	data_bool(out, NULL, op->wall_ns < op->total_ns);
	html_write_durations(out, op);
}

static void write_thread(struct summary *summary, struct writer *out,
			 const struct thread_times *thread)
{
	data_name(out, NULL, text_or_null(summary, thread->name), TITLE_WIDTH);
	data_uint(out, NULL, thread->pid);
	data_uint(out, NULL, thread->tid);
	data_measure(out, NULL, thread->measured, thread->running_ns);
	data_measure(out, NULL, thread->measured, thread->runnable_ns);
	data_measure(out, NULL, thread->measured, thread->blocked_ns);
	data_measure(out, NULL, thread->measured, thread->preemptions);
	data_measure(out, NULL, thread->gil_measured, thread->gil_wait_ns);
	data_name(out, NULL, text_or_null(summary, thread->stacks.last.reason), NAME_WIDTH);
}

static void write_field(struct writer *out, struct field field)
{
	switch (field.type) {
	case FIELD_INT:
		return data_int(out, NULL, field.i);
	case FIELD_UINT:
		return data_uint(out, NULL, field.u);
	case FIELD_DOUBLE:
		return data_double(out, NULL, field.d);
	case FIELD_BOOL:
		return data_bool(out, NULL, field.u);
	default:
		return data_text(out, NULL, field.type == FIELD_TEXT ? field.text : NULL);
	}
}

static void write_row_table(struct summary *summary, struct writer *out,
			    const struct row_table *table)
{
	const row_list *rows = rows_of(summary->timeline, table->name);

	if (!rows)
		return data_null(out, table->name);

	struct data_list list = data_list_open(out, table->name, table->keys, table->budget);

	vec_for_each(row, rows) {
		char *keys = xstrdup(table->keys);

		data_open(out, NULL, '[');
		for (char *rest = keys; rest;)
			write_field(out, row_get(*row, strsep(&rest, " ")));
		data_close(out, ']');
		free(keys);
		if (!data_list_keep(&list))
			break;
	}
	data_list_close(&list, rows->count);
}

void html_write_tables(struct summary *summary, struct writer *out)
{
	struct data_list steps = data_list_open(out, "steps", DURATION_KEYS, KB);
	uint64_t self_ns = 0;

	data_open(out, NULL, '[');
	html_write_durations(out, &summary->totals.steps);
	data_close(out, ']');
	data_list_close(&steps, 1);
	write_recording(summary, out);
	WRITE_LIST("ops", "name cat wall_ns self_ns gpu_ns recursive " DURATION_KEYS, BUDGET_OPS,
		   &summary->totals.spans.ops, write_op);
	vec_for_each(op, &summary->totals.spans.ops)
		add_saturating(&self_ns, op->self_ns);
	data_uint(out, "ops_self_ns", self_ns);
	WRITE_LIST("threads",
		   "name pid tid running_ns runnable_ns blocked_ns preemptions gil_wait_ns "
		   "wait_reason",
		   BUDGET_THREADS, &summary->threads, write_thread);
	for (size_t i = 0; i < ARRAY_SIZE(row_tables); i++)
		write_row_table(summary, out, &row_tables[i]);
}
