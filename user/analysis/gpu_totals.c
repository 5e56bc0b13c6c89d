#include "analysis/gpu_totals.h"

#include <math.h>
#include <stdio.h>
#include <sys/param.h>

#include "sources/pcie/tables.h"
#include "sources/pcie/topology.h"
#include "timeline/gpu/devices.h"
#include "timeline/gpu/links.h"
#include "timeline/vocabulary.h"

const struct copy_class copy_classes[COPY_CLASSES] = {
	{ "htod", "HtoD" },
	{ "htod_pinned", "HtoD", "pinned" },
	{ "htod_pageable", "HtoD", "pageable" },
	{ "dtoh", "DtoH" },
	{ "dtoh_pinned", "DtoH", "pinned" },
	{ "dtoh_pageable", "DtoH", "pageable" },
	{ "dtod", "DtoD" },
	{ "ptop", "PtoP" },
};

enum {
	CLASS_ANY,
	CLASS_KERNEL,
	CLASS_COLLECTIVE,
	CLASS_COPY,
	CLASS_MEMSET,
	FIRST_COPY_CLASS,
	CLASSES = FIRST_COPY_CLASS + COPY_CLASSES
};

static const char *const time_keys[FIRST_COPY_CLASS] = {
	[CLASS_ANY] = "busy_ns",
	[CLASS_KERNEL] = "kernel_ns",
	[CLASS_COLLECTIVE] = "collective_ns",
	[CLASS_COPY] = "copy_ns",
	[CLASS_MEMSET] = "memset_ns",
};

/* The work of all streams and processes is sorted together, to count each moment once. */
struct piece {
	uint64_t duration, bytes, lacks_size;
	uint64_t classes; /* a bit for each */
};

struct class_sum {
	uint64_t ns, until, bytes;
	bool lacks_size; /* some traces do not say how much a copy moved */
};

struct field_name {
	char text[48];
};

static struct field_name copy_field(const struct copy_class *class, const char *figure)
{
	struct field_name name;

	snprintf(name.text, sizeof(name.text), "%s_%s", class->key, figure);
	return name;
}

double gpu_copy_figure(const struct row *gpu, const struct copy_class *class, const char *figure)
{
	return row_number(gpu, copy_field(class, figure).text);
}

void gpu_totals_init(struct gpu_totals *totals, struct timeline *timeline)
{
	*totals = (struct gpu_totals){
		.timeline = timeline,
		.kernel = timeline_intern(timeline, CAT_KERNEL),
		.copy = timeline_intern(timeline, CAT_TRANSFER),
		.key_bytes = timeline_intern(timeline, KEY_BYTES),
		.key_direction = timeline_intern(timeline, KEY_DIRECTION),
		.key_from_kind = timeline_intern(timeline, KEY_FROM_KIND),
		.key_to_kind = timeline_intern(timeline, KEY_TO_KIND),
		.key_step_guessed = timeline_intern(timeline, KEY_STEP_GUESSED),
		.path_ns = xcalloc(gpu_path_count(timeline) + 1, sizeof(uint64_t)),
		.pids = TABLE_OF(uint32_t, bool),
	};
	op_totals_init(&totals->steps, timeline);
	sorter_init(&totals->sorter, timeline);
	for (track_id id = 0; id < timeline_track_count(timeline); id++) {
		const struct track *track = timeline_track_at(timeline, id);

		if (track_is_gpu(track) && timeline_track_events(timeline, id))
			table_put(&totals->pids, &track->pid);
	}
}

bool gpu_totals_has_process(const struct gpu_totals *totals, uint32_t pid)
{
	return table_get(&totals->pids, &pid);
}

void gpu_totals_free(struct gpu_totals *totals)
{
	op_totals_free(&totals->steps);
	sorter_free(&totals->sorter);
	table_free(&totals->pids);
	free(totals->path_ns);
}

static uint64_t classes_of(const struct gpu_totals *totals, const struct event *work)
{
	if (work->category == totals->kernel)
		return 1 << (is_collective_kernel(timeline_text(totals->timeline, work->name))
				     ? CLASS_COLLECTIVE
				     : CLASS_KERNEL);
	if (work->category != totals->copy)
		return 1 << CLASS_MEMSET;

	uint64_t classes = 1 << CLASS_COPY;

	/* Of a copy that was cut off, it is not known how much had been moved. */
	for (int i = 0; i < COPY_CLASSES && !work->unfinished; i++) {
		const struct copy_class *class = &copy_classes[i];
		name_id host_side =
			class->direction[0] == 'H' ? totals->key_from_kind : totals->key_to_kind;

		if (event_has_text(work, totals->key_direction, class->direction) &&
		    (!class->host_kind || event_has_text(work, host_side, class->host_kind)))
			classes |= 1 << (FIRST_COPY_CLASS + i);
	}
	return classes;
}

void gpu_totals_add(struct gpu_totals *totals, const struct track *track, const struct event *work)
{
	struct piece piece = { work->duration,
			       .classes = 1 << CLASS_ANY | classes_of(totals, work) };

	totals->any_work = true;
	piece.lacks_size = !event_number(work, totals->key_bytes, &piece.bytes);
	sorter_put(&totals->sorter, (struct queue){ .owner = track->name }, work->start, &piece,
		   sizeof(piece), NULL);
	add_saturating(&totals->work_ns, work->duration);
	if (event_arg(work, totals->key_step_guessed))
		add_saturating(&totals->guessed_ns, work->duration);
	add_saturating(&totals->path_ns[work->link ? work->link->path : 0], work->duration);
}

static void sum_classes(struct gpu_totals *totals, name_id gpu, struct class_sum sums[CLASSES])
{
	struct sorter_reader reader;
	struct piece piece;

	sorter_open(&reader, &totals->sorter, (struct queue){ .owner = gpu }, &piece,
		    sizeof(piece));
	for (; reader.valid; sorter_next(&reader)) {
		for (uint64_t left = piece.classes; left; left &= left - 1) {
			struct class_sum *sum = &sums[__builtin_ctzll(left)];
			uint64_t from = MAX(reader.key, sum->until);

			sum->until = MAX(from, reader.key + piece.duration);
			sum->ns += sum->until - from;
			add_saturating(&sum->bytes, piece.bytes);
			sum->lacks_size |= piece.lacks_size;
		}
	}
	sorter_close(&reader);
}

static double ratio(uint64_t amount, uint64_t ns)
{
	return ns ? (double)amount / (double)ns : NAN;
}

static void fill_row(struct gpu_totals *totals, struct row *row)
{
	struct timeline *timeline = totals->timeline;
	const struct timeline_info *info = timeline_info(timeline);
	struct class_sum sums[CLASSES] = { 0 };

	sum_classes(totals, timeline_intern(timeline, row->key), sums);
	row_set(timeline, row,
		FIELDS(field_double("busy_share",
				    ratio(sums[CLASS_ANY].ns, info->end - info->start))));
	for (int i = 0; i < FIRST_COPY_CLASS; i++)
		row_set(timeline, row, FIELDS(field_uint(time_keys[i], sums[i].ns)));
	for (int i = 0; i < COPY_CLASSES; i++) {
		const struct class_sum *sum = &sums[FIRST_COPY_CLASS + i];
		struct field_name bytes = copy_field(&copy_classes[i], "bytes"),
				  ns = copy_field(&copy_classes[i], "ns"),
				  rate = copy_field(&copy_classes[i], "bytes_per_s");

		row_set(timeline, row,
			FIELDS(field_if(!sum->lacks_size, field_uint(bytes.text, sum->bytes)),
			       field_uint(ns.text, sum->ns),
			       field_double(rate.text,
					    sum->lacks_size
						    ? NAN
						    : ratio(sum->bytes, sum->ns) * NS_PER_S)));
	}
}

/* Whether no work means that there was none. */
static bool activity_is_whole(struct timeline *timeline)
{
	vec_for_each(source, &timeline_info(timeline)->sources)
		if (strcmp(timeline_text(timeline, source->name), ACTIVITY_SOURCE) == 0)
			return source->status == SOURCE_OK && !source->lost &&
			       !source->lost_unknown && !timeline_info(timeline)->truncated;
	return false;
}

/* In a virtual machine only NVML sees the link. Its speed drops when idle, so the highest is taken.
 */
static double link_rate(struct timeline *timeline, const struct row *gpu)
{
	double rate = row_number(rows_find(timeline, PCIE_DEVICES, gpu->key), "path_bytes_per_s");

	return !isnan(rate) ? rate
			    : generation_bytes_per_s(row_number(gpu, "max_pcie_generation"),
						     row_number(gpu, "pcie_width"));
}

static void fill_rows(struct gpu_totals *totals)
{
	struct timeline *timeline = totals->timeline;
	gpu_list busy = gpus_with_work(timeline);
	bool whole = activity_is_whole(timeline);

	vec_for_each(gpu, &busy) {
		const char *address = timeline_text(timeline, *gpu);

		if (!gpu_row(timeline, *gpu))
			row_set(timeline, rows_put(timeline, TABLE_GPUS, address),
				FIELDS(field_text("address", address)));
	}
	vec_free(&busy);

	const row_list *rows = rows_of(timeline, TABLE_GPUS);

	for (size_t i = 0; rows && i < rows->count; i++) {
		struct row *row = rows->items[i];
		struct queue work = { .owner = timeline_intern(timeline, row->key) };

		row_set(timeline, row,
			FIELDS(field_double("pcie_path_bytes_per_s", link_rate(timeline, row))));
		/* Only CUPTI gives `sm_count`, for the GPUs that it watched. */
		if (sorter_has(&totals->sorter, work) ||
		    (whole && !isnan(row_number(row, "sm_count"))))
			fill_row(totals, row);
	}
}

/* Whether a span further out is of the same op. */
static bool is_recursive(const struct timeline *timeline, const struct gpu_path *path)
{
	for (uint32_t id = path->parent; id; id = gpu_path_at(timeline, id)->parent)
		if (gpu_path_at(timeline, id)->name == path->name &&
		    gpu_path_at(timeline, id)->category == path->category)
			return true;
	return false;
}

static void credit_ops(struct gpu_totals *totals, struct op_totals *ops)
{
	const struct timeline *timeline = totals->timeline;
	uint64_t *ns = totals->path_ns;

	totals->unscoped_ns = ns[0];
	for (uint32_t id = gpu_path_count(timeline); id; id--) {
		const struct gpu_path *scope =
			gpu_path_at(timeline, gpu_path_at(timeline, id)->scope ?: id);

		add_saturating(
			gpu_path_at(timeline, id)->scope
				? &op_totals_find(ops, scope->name, scope->category)->gpu_self_ns
				: &totals->unscoped_ns,
			ns[id]);
	}
	/* Children come after their parents, so each sum is whole by its turn. */
	for (uint32_t id = gpu_path_count(timeline); id; id--) {
		const struct gpu_path *path = gpu_path_at(timeline, id);

		if (!is_recursive(timeline, path))
			add_saturating(&op_totals_find(ops, path->name, path->category)->gpu_ns,
				       ns[id]);
		add_saturating(&ns[path->parent], ns[id]);
	}
}

static void add_step(void *context, const struct gpu_step *step)
{
	struct op_totals *steps = context;

	op_totals_add(steps, &(struct event){ .name = (name_id)step->name,
					      .category = steps->step_category,
					      .is_step = true,
					      .duration = step->work_ns,
					      .unfinished = step->unfinished });
}

int gpu_totals_finish(struct gpu_totals *totals, struct op_totals *ops, struct error *error)
{
	int failure = 0;

	fill_rows(totals);
	credit_ops(totals, ops);
	vec_for_each(process, &timeline_info(totals->timeline)->processes)
		failure = failure
				  ?: gpu_steps_of_process(totals->timeline, process->pid, add_step,
							  &totals->steps, error);
	op_totals_sort(&totals->steps);
	return failure ?: sorter_check(&totals->sorter, error);
}
