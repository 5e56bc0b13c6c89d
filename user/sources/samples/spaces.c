#include "sources/samples/spaces.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/table.h"
#include "record/source.h"
#include "target/process.h"

#define STILL UINT64_MAX
/* Beyond this many in all, a child does not inherit its parent's, and is read if it is sampled. */
#define MAX_REGIONS (1 << 20)
#define MAX_RETIRED 8192

struct region {
	uint64_t start, end, bias;
	uint64_t since, until;
	struct module *module; /* NULL for generated code */
};

typedef VEC(struct region) region_list;

struct space {
	pid_t pid;
	struct lineage lineage;
	region_list current; /* sorted and disjoint */
	region_list retired;
	uint64_t began; /* nothing is known of the time before, except from `retired` */
	uint64_t found_gone;
	bool is_whole;            /* else it has only what the log has told */
	struct module *generated; /* NULL until a stack meets some */
	struct symbol_process *held;
};

struct spaces {
	const struct recorder *recorder;
	struct modules *modules;
	struct symbolizer *symbolizer;
	struct change_log *log;
	struct table by_pid;
	uint64_t horizon; /* the log has been read up to here */
	uint64_t last_lapse, lapses;
	size_t regions; /* about how many there are */
};

int spaces_new(const struct recorder *recorder, struct modules *modules,
	       struct symbolizer *symbolizer, struct spaces **result, struct error *error)
{
	struct spaces *spaces = *result = xcalloc(1, sizeof(*spaces));

	*spaces = (struct spaces){ recorder, modules, symbolizer,
				   .by_pid = TABLE_OF(pid_t, struct space *) };
	return change_log_open(&spaces->log, error);
}

static void free_space(struct space *space)
{
	vec_free(&space->current);
	vec_free(&space->retired);
	free(space);
}

void spaces_free(struct spaces *spaces)
{
	struct space **space;

	if (!spaces)
		return;
	for (size_t at = 0; (space = table_next(&spaces->by_pid, &at, NULL));)
		free_space(*space);
	table_free(&spaces->by_pid);
	change_log_free(spaces->log);
	free(spaces);
}

static struct space *known_space(const struct spaces *spaces, pid_t pid)
{
	struct space **space = table_get(&spaces->by_pid, &pid);

	return space ? *space : NULL;
}

static struct space *add_space(struct spaces *spaces, pid_t pid, uint64_t began)
{
	struct space **space = table_put(&spaces->by_pid, &pid);

	if (!*space) {
		*space = xcalloc(1, sizeof(**space));
		**space = (struct space){ pid, { { pid } }, .began = began };
	}
	return *space;
}

static size_t first_ending_after(const region_list *regions, uint64_t address)
{
	size_t low = 0, high = regions->count;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (regions->items[middle].end > address)
			high = middle;
		else
			low = middle + 1;
	}
	return low;
}

static struct module *module_of(struct spaces *spaces, struct space *space,
				const struct region *region)
{
	if (!region->module && !space->generated)
		space->generated = modules_add(spaces->modules, MODULE_GENERATED);
	return region->module ?: space->generated;
}

static void retire(struct spaces *spaces, struct space *space, struct region region, uint64_t time)
{
	region.until = time;
	region.module = module_of(spaces, space, &region);
	if (space->retired.count < MAX_RETIRED)
		vec_push(&space->retired, region);
}

static void replace(region_list *list, size_t first, size_t last, const struct region *with,
		    size_t count)
{
	vec_reserve(list, count);
	memmove(list->items + first + count, list->items + last,
		(list->count - last) * sizeof(*with));
	memcpy(list->items + first, with, count * sizeof(*with));
	list->count += count - (last - first);
}

static bool is_same_code(const struct region *a, const struct region *b)
{
	return a->module == b->module && (!a->module || a->bias == b->bias);
}

/* The log does not tell of unmapping, so a region stands until another takes its place. */
static void place(struct spaces *spaces, struct space *space, struct region region)
{
	region_list *list = &space->current;
	size_t first = first_ending_after(list, region.start), last = first, count = 0;
	struct region pieces[3];
	uint64_t time = region.since;

	for (; last < list->count && list->items[last].start < region.end; last++) {
		const struct region *old = &list->items[last];

		/* As when a compiler makes its pages writable and executable by turns. */
		if (is_same_code(old, &region) && old->start <= region.start &&
		    old->end >= region.end)
			return;
		retire(spaces, space, *old, time);
	}
	if (last > first && list->items[first].start < region.start) {
		pieces[count] = list->items[first];
		pieces[count++].end = region.start;
	}
	pieces[count++] = region;
	if (last > first && list->items[last - 1].end > region.end) {
		pieces[count] = list->items[last - 1];
		pieces[count++].start = region.end;
	}
	replace(list, first, last, pieces, count);
}

static struct region region_of(struct spaces *spaces, const struct space *space, pid_t tid,
			       const struct code_area *area, uint64_t time)
{
	struct region region = { area->start, area->end, .since = time, .until = STILL };
	struct lineage owner = space->lineage;

	owner.ids[0] = space->pid;
	owner.thread = tid;
	region.module = modules_find(spaces->modules, &owner, area, time, &region.bias);
	return region;
}

static void end_program(struct spaces *spaces, struct space *space, uint64_t time)
{
	vec_for_each(region, &space->current)
		retire(spaces, space, *region, time);
	space->current.count = 0;
	symbolizer_process_ended(space->held);
	*space = (struct space){ space->pid, space->lineage, space->current, space->retired,
				 .began = time };
}

static void inherit(struct spaces *spaces, struct space *child, const struct space *parent)
{
	child->lineage = (struct lineage){ { child->pid } };
	if (!parent || spaces->regions > MAX_REGIONS)
		return;
	for (size_t i = 1; i < ARRAY_SIZE(child->lineage.ids); i++)
		child->lineage.ids[i] = parent->lineage.ids[i - 1];
	vec_for_each(region, &parent->current) {
		vec_push(&child->current, *region);
		child->current.items[child->current.count - 1].since = child->began;
	}
	child->is_whole = parent->is_whole;
	spaces->regions += child->current.count;
}

static void apply_change(void *context, const struct change *change)
{
	struct spaces *spaces = context;
	struct space *space = known_space(spaces, change->pid);

	/* The pid is 0 for a process that ebprof's namespace cannot see. */
	if (!space && (change->pid <= 0 || !recorder_is_target(spaces->recorder, change->pid)))
		return;
	space = space ?: add_space(spaces, change->pid, spaces->last_lapse);
	switch (change->kind) {
	case CHANGE_MAPPING:
		place(spaces, space,
		      region_of(spaces, space, change->other, &change->area, change->time));
		break;
	case CHANGE_FORK:
		end_program(spaces, space, change->time);
		inherit(spaces, space, known_space(spaces, change->other));
		break;
	case CHANGE_EXEC:
		end_program(spaces, space, change->time);
		space->is_whole = true;
		break;
	case CHANGE_EXIT:
		symbolizer_process_ended(space->held);
		break;
	}
}

/* Nothing can be said of the time since the last good reading. */
static void start_over(struct spaces *spaces, uint64_t now)
{
	struct space **space;

	for (size_t at = 0; (space = table_next(&spaces->by_pid, &at, NULL));) {
		end_program(spaces, *space, spaces->horizon);
		(*space)->began = now;
	}
	spaces->last_lapse = now;
	spaces->lapses++;
}

void spaces_catch_up(struct spaces *spaces)
{
	uint64_t now = clock_now();

	if (!change_log_read(spaces->log, now, apply_change, spaces))
		start_over(spaces, clock_now());
	spaces->horizon = now;
}

uint64_t spaces_lapses(const struct spaces *spaces)
{
	return spaces->lapses;
}

struct reading {
	struct spaces *spaces;
	const struct space *space;
	pid_t tid;
	region_list found;
};

static void add_found(void *context, const struct code_area *area)
{
	struct reading *reading = context;

	vec_push(&reading->found,
		 region_of(reading->spaces, reading->space, reading->tid, area, clock_now()));
}

/* Adds the parts of a region that the log has said nothing about. */
static void fill_in(struct space *space, struct region region)
{
	region_list *list = &space->current;

	region.since = space->began;
	while (region.start < region.end) {
		size_t next = first_ending_after(list, region.start);
		struct region piece = region;

		region.start = region.end;
		if (next < list->count && list->items[next].start < region.end) {
			piece.end = list->items[next].start;
			region.start = list->items[next].end;
		}
		if (piece.start < piece.end)
			replace(list, next, next, &piece, 1);
	}
}

/* What /proc has and the log has not, up to a later moment, was there all along. */
static void make_whole(struct spaces *spaces, struct space *space)
{
	struct reading reading = { spaces, space, process_live_thread(space->pid) };
	uint64_t began = space->began;

	mappings_visit_code(reading.tid, add_found, &reading);
	spaces_catch_up(spaces);
	if (space->began == began) {
		vec_for_each(region, &reading.found)
			fill_in(space, *region);
		space->is_whole = true;
		spaces->regions += reading.found.count;
	}
	vec_free(&reading.found);
}

struct space *spaces_find(struct spaces *spaces, pid_t pid, uint64_t time)
{
	if (time >= spaces->horizon)
		spaces_catch_up(spaces);

	struct space *space = add_space(spaces, pid, spaces->last_lapse);

	if (!space->is_whole)
		make_whole(spaces, space);
	return space;
}

static const struct region *region_at(const struct space *space, uint64_t time, uint64_t ip)
{
	size_t index = first_ending_after(&space->current, ip);
	const struct region *region =
		index < space->current.count ? &space->current.items[index] : NULL;

	if (region && region->start <= ip && region->since <= time)
		return region;
	vec_for_each(old, &space->retired)
		if (old->start <= ip && ip < old->end && old->since <= time && time < old->until)
			return old;
	return NULL;
}

static struct symbol_process *hold(struct spaces *spaces, struct space *space)
{
	return space->held = space->held ?: symbolizer_hold_process(spaces->symbolizer, space->pid);
}

struct module *space_locate(struct spaces *spaces, struct space *space, uint64_t time, uint64_t ip,
			    uint64_t *address)
{
	const struct region *region = region_at(space, time, ip);

	if (!region)
		return NULL;

	struct module *module = module_of(spaces, space, region);

	if (!module->process && region->until == STILL && !space->found_gone &&
	    (module->kind == MODULE_FILE || module->kind == MODULE_GENERATED))
		module->process = hold(spaces, space);
	*address = module->kind == MODULE_GENERATED ? ip : ip - region->bias;
	return module;
}

static void drop_retired(region_list *retired, uint64_t time)
{
	size_t kept = 0;

	vec_for_each(region, retired)
		if (region->until >= time)
			retired->items[kept++] = *region;
	retired->count = kept;
	if (!kept)
		vec_free(retired);
}

static bool has_left(const struct spaces *spaces, pid_t pid)
{
	return !recorder_is_target(spaces->recorder, pid) || (kill(pid, 0) != 0 && errno == ESRCH);
}

void spaces_forget_before(struct spaces *spaces, uint64_t time)
{
	pid_list ended = { 0 };
	struct space **each;

	spaces->regions = 0;
	for (size_t at = 0; (each = table_next(&spaces->by_pid, &at, NULL));) {
		struct space *space = *each;

		drop_retired(&space->retired, time);
		spaces->regions += space->current.count + space->retired.count;
		if (!space->found_gone && has_left(spaces, space->pid))
			space->found_gone = clock_now();
		if (space->found_gone && space->found_gone < time)
			vec_push(&ended, space->pid);
	}
	vec_for_each(pid, &ended) {
		free_space(known_space(spaces, *pid));
		table_remove(&spaces->by_pid, pid);
	}
	vec_free(&ended);
}
