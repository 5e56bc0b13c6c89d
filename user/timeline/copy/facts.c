/* Copies what is not an event: sources, labels, warnings, rows, stacks and kept planes. */
#include <stdio.h>
#include <sys/param.h>

#include "timeline/boot.h"
#include "timeline/copy/state.h"
#include "timeline/gpu/devices.h"
#include "timeline/ranks.h"
#include "timeline/vocabulary.h"

#define MOST_WARNINGS 1000
#define LONGEST_LIST 1000
#define NETNS_STEP 10000000000ULL
#define PCIE_PREFIX "pcie"

name_id copy_name(struct copying *copying, name_id name)
{
	while (copying->names.count <= name)
		vec_push(&copying->names, 0);

	name_id *known = &copying->names.items[name];

	return *known =
		       *known ?: timeline_intern(copying->into, timeline_text(copying->from, name));
}

static name_id joined(struct timeline *timeline, const char *first, const char *between,
		      const char *second)
{
	char *text = xasprintf("%s%s%s", first, between, second);
	name_id name = timeline_intern(timeline, text);

	free(text);
	return name;
}

name_id copy_host_name(struct copying *copying, name_id name)
{
	const struct host *host = other_host(copying);

	if (!host || !name)
		return copy_name(copying, name);
	return joined(copying->into, timeline_text(copying->into, host->title), ": ",
		      timeline_text(copying->from, name));
}

static name_id with_input(struct copying *copying, const char *text)
{
	char input[32];

	snprintf(input, sizeof(input), "input %u", copying->order->number);
	return joined(copying->into, input, ": ", text);
}

static bool list_has(const char *list, const char *between, const char *item)
{
	size_t length = strlen(item), gap = strlen(between);

	for (const char *at = list;; at += gap) {
		if (strncmp(at, item, length) == 0 &&
		    (!at[length] || strncmp(at + length, between, gap) == 0))
			return true;
		at = strstr(at, between);
		if (!at)
			return false;
	}
}

static name_id add_to_list(struct timeline *into, name_id list, const char *between, name_id item)
{
	const char *old = timeline_text(into, list), *more = timeline_text(into, item);

	if (!list || !item)
		return list ?: item;
	if (strlen(old) > LONGEST_LIST || list_has(old, between, more))
		return list;
	return joined(into, old, between, more);
}

static void copy_source(struct copying *copying, const struct timeline_source *own)
{
	struct timeline *into = copying->into;
	size_t count = into->info.sources.count;
	name_id reason = copy_name(copying, own->reason);
	struct timeline_source *source =
		timeline_source(into, timeline_text(copying->from, own->name));

	source->status = into->info.sources.count > count || source->status == own->status
				 ? own->status
				 : SOURCE_PARTIAL;
	source->reason = add_to_list(into, source->reason, "; ", reason);
	source->events += MIN(own->events, UINT64_MAX - source->events);
	source->lost += MIN(own->lost, UINT64_MAX - source->lost);
	source->lost_unknown |= own->lost_unknown;
}

static void add_label(struct timeline *into, uint32_t pid, name_id key, name_id value)
{
	timeline_set_label(into, pid, key,
			   add_to_list(into, label_value(into, pid, key), ", ", value));
}

static void label_once(struct copying *copying, uint32_t own_pid, const char *key, name_id value)
{
	uint32_t pid = copy_pid(copying, own_pid);
	name_id name = timeline_intern(copying->into, key);

	if (value && !label_value(copying->into, pid, name))
		timeline_set_label(copying->into, pid, name, value);
}

/* What held for a whole input now holds only for its processes. */
static void label_identity(struct copying *copying, uint32_t own_pid)
{
	static const char *const keys[] = { LABEL_RANK, LABEL_WORLD_SIZE, LABEL_NODE,
					    LABEL_POD,  LABEL_NAMESPACE,  LABEL_CONTAINER };

	for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
		label_once(copying, own_pid, keys[i],
			   copy_name(copying, process_label(copying->from, own_pid, keys[i])));
	label_once(copying, own_pid, LABEL_HOST, own_host_name(copying));
}

/* Where inputs differ, the merge has all their values. Each process says which inputs have it. */
static void copy_labels(struct copying *copying)
{
	struct timeline *into = copying->into;
	char number[16];

	snprintf(number, sizeof(number), "%u", copying->order->number);
	vec_for_each(label, &copying->from->info.labels)
		add_label(into, copy_pid(copying, label->pid), copy_name(copying, label->key),
			  copy_name(copying, label->value));
	vec_for_each(process, &copying->from->info.processes) {
		if (!process->traced || process->pid == HOST_PID)
			continue;
		label_identity(copying, process->pid);
		add_label(into, copy_pid(copying, process->pid), timeline_intern(into, LABEL_INPUT),
			  timeline_intern(into, number));
	}
}

/* Such a row says what a thing is. The others have totals, which two inputs do not share. */
static bool is_about_identity(const char *table)
{
	return strcmp(table, TABLE_GPUS) == 0 || strcmp(table, TABLE_PYTHON) == 0 ||
	       strncmp(table, PCIE_PREFIX, strlen(PCIE_PREFIX)) == 0;
}

static name_id row_key(struct copying *copying, const char *table, const char *own)
{
	struct timeline *into = copying->into;
	char *end, key[32];
	uint32_t pid = (uint32_t)strtoul(own, &end, 10);

	if (strcmp(table, TABLE_PYTHON) == 0) {
		snprintf(key, sizeof(key), "%u", copy_pid(copying, pid));
		return timeline_intern(into, key);
	}
	if (strcmp(table, TABLE_GIL_WAITS) == 0 && *end) {
		snprintf(key, sizeof(key), "%u/%u", copy_pid(copying, pid),
			 copy_tid(copying, pid, (uint32_t)strtoul(end + 1, NULL, 10)));
		return timeline_intern(into, key);
	}

	name_id name = copy_host_name(copying, timeline_intern(copying->from, own));

	if (is_about_identity(table) || !rows_find(into, table, timeline_text(into, name)))
		return name;
	return with_input(copying, own);
}

static struct field copy_field(struct copying *copying, struct field field, const char *own_key,
			       const char *key)
{
	if (field.type == FIELD_TEXT && strcmp(field.text, own_key) == 0)
		field.text = key;
	else if (field.type == FIELD_UINT && strcmp(field.key, KEY_PID) == 0)
		field.u = copy_pid(copying, (uint32_t)field.u);
	/* Hosts repeat these, by which a connection finds its interface and that its PCIe link. */
	else if (field.type == FIELD_UINT && strcmp(field.key, "netns") == 0 && other_host(copying))
		field.u += other_host(copying)->first_input * NETNS_STEP;
	else if (field.type == FIELD_TEXT && strcmp(field.key, "pci_address") == 0)
		field.text = timeline_text(
			copying->into,
			copy_host_name(copying, timeline_intern(copying->from, field.text)));
	else if (field_is_start(&field))
		field.u += copying->window.from;
	return field;
}

/* A GPU of another host has a number that one of the first may have too. */
static void title_gpu(struct copying *copying, const struct row *own, struct row *row)
{
	char *plain = gpu_title(copying->from, timeline_intern(copying->from, own->key));
	name_id title = copy_host_name(copying, timeline_intern(copying->from, plain));

	row_set(copying->into, row,
		FIELDS(field_text("title", timeline_text(copying->into, title))));
	free(plain);
}

static void copy_row(struct copying *copying, const char *table, const struct row *own)
{
	struct timeline *into = copying->into;
	const char *key = timeline_text(into, row_key(copying, table, own->key));
	struct row *row = rows_put(into, table, key);
	bool adds_up = strcmp(table, TABLE_GIL_WAITS) == 0;

	vec_for_each(own_field, &own->fields) {
		struct field field = copy_field(copying, *own_field, own->key, key),
			     old = row_get(row, field.key);

		if (adds_up && old.type == FIELD_UINT && field.type == FIELD_UINT)
			field.u += old.u;
		else if (old.type != FIELD_UNKNOWN)
			continue;
		row_set(into, row, FIELDS(field));
	}
	if (other_host(copying) && strcmp(table, TABLE_GPUS) == 0)
		title_gpu(copying, own, row);
}

/* The report has room for one host's PCIe tree, and for one row of each table that has no keys. */
static void copy_rows(struct copying *copying)
{
	struct timeline *into = copying->into;
	bool left_out = false;
	name_id name;
	size_t at = 0;

	for (row_list **rows; (rows = table_next(&copying->from->tables, &at, &name));) {
		const char *table = timeline_text(copying->from, name);
		bool is_pcie = strncmp(table, PCIE_PREFIX, strlen(PCIE_PREFIX)) == 0;

		if (strcmp(table, TABLE_BOOT) == 0)
			continue;
		if (is_pcie && other_host(copying)) {
			left_out |= (*rows)->count != 0;
			continue;
		}
		rows_declare(into, table);
		vec_for_each(row, *rows) {
			if (!*(*row)->key && rows_find(into, table, ""))
				left_out = true;
			else
				copy_row(copying, table, *row);
		}
	}
	if (left_out && !copying->copier->has_left_rows_out)
		vec_push(&copying->copier->warnings,
			 timeline_intern(into, "the PCIe tree and the totals for a whole host are "
					       "those of the first capture; report on another "
					       "capture by itself for its own"));
	copying->copier->has_left_rows_out |= left_out;
}

static void copy_stacks(struct copying *copying)
{
	vec_push(&copying->stacks, STACK_EMPTY);
	for (stack_id id = 1; id < stack_count(copying->from); id++) {
		struct stack stack = stack_at(copying->from, id);
		struct stack_frame frame = *stack_frame_at(copying->from, stack.frame);

		frame.function = copy_name(copying, frame.function);
		frame.module = copy_name(copying, frame.module);
		frame.build_id = copy_name(copying, frame.build_id);
		frame.file = copy_name(copying, frame.file);

		stack_id copy =
			stack_push(copying->into, copying->stacks.items[stack.caller], &frame);

		vec_push(&copying->stacks, copy);
	}
}

static void keep_block(void *into, const void *bytes, size_t size)
{
	kept_append(into, bytes, size);
}

/* The merged process whose devices the input's kept planes show, or HOST_PID. */
static uint32_t owner_of_planes(struct copying *copying)
{
	for (track_id id = 0; id < timeline_track_count(copying->from); id++)
		if (kept_has_track(copying->from, id) && timeline_track_at(copying->from, id)->pid)
			return copy_pid(copying, timeline_track_at(copying->from, id)->pid);
	return HOST_PID;
}

static int copy_planes(struct copying *copying, struct error *error)
{
	struct timeline *into = copying->into;
	uint32_t number = copying->order->number, owner = owner_of_planes(copying);
	name_id host = own_host_name(copying);
	bool is_shared = false;
	int failure = 0;

	vec_for_each(plane, kept_planes(copying->from)) {
		name_id name = copy_name(copying, plane->name);
		uint32_t *first = table_put(&copying->copier->planes, (name_id[]){ name, host });
		struct kept_plane *copy = kept_begin_plane(into, name);

		*first = *first ?: number;
		copy->host = host;
		copy->pid = owner;
		vec_for_each(piece, &plane->pieces) {
			is_shared |= piece->is_line && *first != number;
			kept_begin_piece(into, piece->is_line, copy_time(copying, piece->time));
			failure =
				failure ?: kept_read(copying->from, piece, keep_block, into, error);
		}
	}
	if (is_shared)
		timeline_warn(into, "some inputs of one host have device planes of one name; the "
				    "XSpace has them "
				    "all unchanged, and XProf does not tell them apart");
	return failure;
}

int copy_facts(struct copying *copying, struct error *error)
{
	const struct timeline_info *own = &copying->from->info;
	struct copier *copier = copying->copier;

	copying->into->info.truncated |= own->truncated;
	vec_for_each(source, &own->sources)
		copy_source(copying, source);
	if (own->truncated)
		timeline_warn(copying->into, "input %u is truncated", copying->order->number);
	vec_for_each(warning, &own->warnings)
		if (copier->warnings.count < MOST_WARNINGS)
			vec_push(&copier->warnings,
				 with_input(copying, timeline_text(copying->from, *warning)));
	copy_labels(copying);
	copy_rows(copying);
	copy_stacks(copying);
	return copy_planes(copying, error);
}
