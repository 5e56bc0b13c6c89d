#include "exporters/xspace/gpu.h"

#include <inttypes.h>
#include <stdio.h>

#include "exporters/xspace/kept.h"
#include "timeline/gpu/links.h"
#include "timeline/kept.h"
#include "timeline/vocabulary.h"

#define DETAILS_SIZE 512
#define LONGEST_DETAIL 40
#define DEEPEST_OP 32

/* The parts of the stat `flow`. */
#define FLOW_IN 1
#define FLOW_OUT 2
#define FLOW_ID_SHIFT 2
#define FLOW_OF_LAUNCH (9ULL << 58)

struct detail {
	const char *label, *key;
};

static const struct detail kernel_details[] = {
	{ "regs", KEY_REGISTERS },
	{ "static_shared", KEY_STATIC_SHARED },
	{ "dynamic_shared", KEY_DYNAMIC_SHARED },
	{ "grid", KEY_GRID },
	{ "block", KEY_BLOCK },
	{ 0 },
};
static const struct detail copy_details[] = {
	{ "num_bytes", KEY_BYTES },
	{ "kind_src", KEY_FROM_KIND },
	{ "kind_dst", KEY_TO_KIND },
	{ "dest", KEY_TO_DEVICE },
	{ 0 },
};
static const struct detail memset_details[] = { { "num_bytes", KEY_BYTES },
						{ "kind", KEY_TO_KIND },
						{ 0 } };

/* No other process has a step with an id in it. */
struct step_range {
	uint32_t pid;
	uint64_t first, last;
};

struct gpu_stats {
	struct timeline *timeline;
	const struct share *share;
	VEC(struct step_range) steps;
	name_id kernel, copy, key_direction, key_step_num;
	name_id gpus[GPU_PLANES];
	name_id *op_names; /* by path; 0 until needed */

	/* XProf shows a step's group as its number, so that is the group if it is unambiguous. */
	bool groups_by_number;
	int64_t last_number;
	uint32_t stepping_pid, pid;
};

static int find_kernel(struct timeline *timeline, const track_list *tracks, bool *found,
		       struct error *error)
{
	name_id kernel = timeline_intern(timeline, CAT_KERNEL);
	int failure = 0;

	vec_for_each(id, tracks) {
		if (*found || failure || !track_is_gpu(timeline_track_at(timeline, *id)))
			continue;

		struct timeline_cursor *cursor = timeline_cursor_open(timeline, *id);

		for (const struct event *work; !*found && (work = timeline_cursor_next(cursor));)
			*found = work->category == kernel;
		failure = timeline_cursor_close(cursor, error);
	}
	return failure;
}

static bool has_track_on(const struct gpu_stats *stats, name_id gpu)
{
	vec_for_each(id, &stats->share->tracks) {
		const struct track *track = timeline_track_at(stats->timeline, *id);

		if (track_is_gpu(track) && track->name == gpu)
			return true;
	}
	return false;
}

static bool is_taken(const struct gpu_stats *stats, size_t number)
{
	return stats->gpus[number] || kept_has_gpu(stats->timeline, stats->share, (uint32_t)number);
}

/* They have nvidia-smi's numbers where those are known, and the first free ones otherwise. */
static void number_gpus(struct gpu_stats *stats)
{
	gpu_list gpus = gpus_with_work(stats->timeline);
	size_t next = 0;

	vec_for_each(gpu, &gpus) {
		int index = gpu_index(stats->timeline, *gpu);

		if (!has_track_on(stats, *gpu)) {
			*gpu = 0;
		} else if (index >= 0 && index < GPU_PLANES && !is_taken(stats, index)) {
			stats->gpus[index] = *gpu;
			*gpu = 0;
		}
	}
	vec_for_each(gpu, &gpus) {
		while (next < GPU_PLANES && is_taken(stats, next))
			next++;
		if (next < GPU_PLANES)
			stats->gpus[next] = *gpu;
	}
	vec_free(&gpus);
}

static void check_step_number(void *context, const struct gpu_step *step)
{
	struct gpu_stats *stats = context;

	if (stats->steps.count && stats->steps.items[stats->steps.count - 1].pid == stats->pid)
		stats->steps.items[stats->steps.count - 1].last = step->id;
	else
		vec_push(&stats->steps, (struct step_range){ stats->pid, step->id, step->id });
	stats->stepping_pid = stats->stepping_pid ?: stats->pid;
	stats->groups_by_number &= stats->stepping_pid == stats->pid &&
				   step->number > stats->last_number && step->number <= INT32_MAX;
	stats->last_number = step->number;
}

static int check_step_numbers(struct gpu_stats *stats, struct error *error)
{
	int failure = 0;

	stats->groups_by_number = true;
	stats->last_number = -1;
	/* They are in order of pid. */
	vec_for_each(id, &stats->share->tracks) {
		uint32_t pid = timeline_track_at(stats->timeline, *id)->pid;

		if (failure || pid == stats->pid)
			continue;
		stats->pid = pid;
		failure =
			gpu_steps_of_process(stats->timeline, pid, check_step_number, stats, error);
	}
	return failure;
}

int gpu_stats_new(struct timeline *timeline, const struct share *share, struct gpu_stats **stats,
		  struct error *error)
{
	bool has_kernel = false;
	int failure = find_kernel(timeline, &share->tracks, &has_kernel, error);

	*stats = NULL;
	if (failure || !has_kernel)
		return failure;
	*stats = xcalloc(1, sizeof(**stats));
	**stats = (struct gpu_stats){
		.timeline = timeline,
		.share = share,
		.kernel = timeline_intern(timeline, CAT_KERNEL),
		.copy = timeline_intern(timeline, CAT_TRANSFER),
		.key_direction = timeline_intern(timeline, KEY_DIRECTION),
		.key_step_num = timeline_intern(timeline, KEY_STEP_NUM),
		.op_names = xcalloc(gpu_path_count(timeline) + 1, sizeof(name_id)),
	};
	number_gpus(*stats);
	return check_step_numbers(*stats, error);
}

void gpu_stats_free(struct gpu_stats *stats)
{
	if (!stats)
		return;
	free(stats->op_names);
	vec_free(&stats->steps);
	free(stats);
}

name_id gpu_of_plane(const struct gpu_stats *stats, uint32_t number)
{
	return stats ? stats->gpus[number] : 0;
}

bool gpu_has_plane(const struct gpu_stats *stats, const struct track *track)
{
	for (uint32_t number = 0; stats && track_is_gpu(track) && number < GPU_PLANES; number++)
		if (stats->gpus[number] == track->name)
			return true;
	return false;
}

bool gpu_has_step(const struct gpu_stats *stats, uint64_t id)
{
	vec_for_each(range, &stats->steps)
		if (range->first <= id && id <= range->last)
			return true;
	return false;
}

void gpu_put_properties(struct plane *plane, name_id gpu)
{
	static const struct detail numbers[] = {
		{ "clock_rate", "clock_khz" },
		{ "core_count", "sm_count" },
		{ "memory_bandwidth", "memory_bytes_per_s" },
		{ "memory_size", "memory_bytes" },
		{ "compute_cap_major", "compute_major" },
		{ "compute_cap_minor", "compute_minor" },
	};
	const struct row *row = gpu_row(plane->timeline, gpu);

	plane_put_stat(plane, "device_vendor", text_value("Nvidia"));
	plane_put_stat(plane, STAT_NAME_ADDRESS, text_value(timeline_text(plane->timeline, gpu)));
	if (row_text(row, "name"))
		plane_put_stat(plane, "gpu_device_name", text_value(row_text(row, "name")));
	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++) {
		double number = row_number(row, numbers[i].key);

		if (number >= 0 && number < (double)INT64_MAX)
			plane_put_stat(plane, numbers[i].label, int_value((int64_t)number));
	}
}

/* A template's brackets stay, as in XLA's own profiles: they make no link, script or style. */
static struct event_type kernel_type(struct gpu_stats *stats, const struct event *kernel)
{
	const char *name = timeline_text(stats->timeline, kernel->name), *tag = strchr(name, '<');
	struct event_type type = { kernel->name, kernel->category };
	byte_list text = { 0 };

	if (!tag || !strpbrk(tag, "=/@"))
		return type;
	for (; *name; name++)
		op_name_append_inert(&text, *name);
	type.shown = kernel->name;
	type.name = timeline_intern_bytes(stats->timeline, (const char *)text.items, text.count);
	vec_free(&text);
	return type;
}

struct event_type gpu_event_type(struct gpu_stats *stats, const struct track *track,
				 const struct event *event)
{
	struct event_type type = { event->name, event->category };

	if (!track_is_gpu(track))
		return type;
	if (event->category == stats->kernel)
		return kernel_type(stats, event);
	/* Whatever is none of these three would count as computing. */
	type.shown = event->name;
	type.name = timeline_intern(
		stats->timeline, event_has_text(event, stats->key_direction, "HtoD") ? "MemcpyHToD"
				 : event_has_text(event, stats->key_direction, "DtoH")
					 ? "MemcpyDToH"
					 : "MemcpyDToD");
	return type;
}

static void put_details(struct gpu_stats *stats, struct writer *out, enum known_stat stat,
			const struct detail *details, const struct event *work)
{
	/* XProf finds a copy's size only on a line of its own. */
	const char *between = stat == STAT_KERNEL_DETAILS ? " " : "\n";
	char text[DETAILS_SIZE];
	int length = 0;

	for (const struct detail *detail = details; detail->label; detail++) {
		const struct arg *arg =
			event_arg(work, timeline_intern(stats->timeline, detail->key));
		const char *before = length ? between : "";

		if (arg && arg->type == ARG_TEXT && arg->text.length <= LONGEST_DETAIL)
			length +=
				snprintf(text + length, sizeof(text) - length, "%s%s:%.*s", before,
					 detail->label, (int)arg->text.length, arg->text.bytes);
		else if (arg && (arg->type == ARG_UINT || arg->type == ARG_INT))
			length += snprintf(text + length, sizeof(text) - length, "%s%s:%" PRIu64,
					   before, detail->label, arg->u);
	}

	/* Without this stat, or with an empty one, it is not a kernel. */
	struct arg value = text_value(length ? text : "unknown");

	xstat_put(out, XEVENT_STATS, stat, &value);
}

/* Like "train/forward/aten.mm:". XProf splits it at the first colon, and takes the type from the
 * last part. */
static name_id op_name(struct gpu_stats *stats, uint32_t scope)
{
	struct timeline *timeline = stats->timeline;
	name_id names[DEEPEST_OP];
	byte_list text = { 0 };
	size_t depth = 0;

	if (stats->op_names[scope])
		return stats->op_names[scope];
	for (uint32_t at = scope; at && depth < DEEPEST_OP; at = gpu_path_at(timeline, at)->parent)
		if (gpu_path_at(timeline, at)->scope == at)
			names[depth++] = gpu_path_at(timeline, at)->name;
	while (depth)
		op_name_append_scope(&text, timeline_text(timeline, names[--depth]));
	vec_push(&text, ':');
	stats->op_names[scope] =
		timeline_intern_bytes(timeline, (const char *)text.items, text.count);
	vec_free(&text);
	return stats->op_names[scope];
}

static void put_number(struct writer *out, enum known_stat stat, enum arg_type type,
		       uint64_t number)
{
	xstat_put(out, XEVENT_STATS, stat, &(struct arg){ .type = type, .u = number });
}

void gpu_put_arrow(struct writer *out, const struct event *event)
{
	const struct gpu_link *link = event->link;
	unsigned direction = link->is_call ? FLOW_OUT : gpu_work_has_arrow(event) ? FLOW_IN : 0;

	if (direction)
		put_number(out, STAT_FLOW, ARG_UINT,
			   FLOW_OF_LAUNCH | link->launch << FLOW_ID_SHIFT | direction);
}

void gpu_put_group(struct gpu_stats *stats, struct writer *out, const struct event *event)
{
	uint64_t group = event->link->step;

	if (stats->groups_by_number)
		event_number(event, stats->key_step_num, &group);
	put_number(out, STAT_GROUP, ARG_INT, group);
}

static void put_work_stats(struct gpu_stats *stats, struct plane *plane, struct writer *out,
			   const struct event *work)
{
	const struct gpu_link *link = work->link;
	uint32_t scope = link && link->path ? gpu_path_at(stats->timeline, link->path)->scope : 0;

	if (work->category == stats->kernel)
		put_details(stats, out, STAT_KERNEL_DETAILS, kernel_details, work);
	else if (work->category == stats->copy)
		put_details(stats, out, STAT_COPY_DETAILS, copy_details, work);
	else
		put_details(stats, out, STAT_MEMSET_DETAILS, memset_details, work);
	if (link && link->step)
		gpu_put_group(stats, out, work);
	if (scope)
		xstat_put_name(plane, out, STAT_OP, op_name(stats, scope));
}

void gpu_put_stats(struct gpu_stats *stats, struct plane *plane, struct writer *out,
		   const struct track *track, const struct event *event)
{
	if (track_is_gpu(track))
		put_work_stats(stats, plane, out, event);
	if (event->link)
		put_number(out, STAT_CORRELATION, ARG_UINT, event->link->launch);
}

void gpu_put_step_name(struct gpu_stats *stats, struct writer *out, const struct event *step)
{
	uint64_t number;

	if (!event_number(step, stats->key_step_num, &number))
		return;

	char *name = xasprintf("%s %" PRId64, timeline_text(stats->timeline, step->name),
			       (int64_t)number);
	struct arg value = text_value(name);

	xstat_put(out, XEVENT_STATS, STAT_STEP_NAME, &value);
	free(name);
}
