#include "importers/merged_plan.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/units.h"
#include "capture/format.h"
#include "importers/align/clones.h"
#include "importers/align/refine.h"
#include "importers/import_stream.h"
#include "timeline/boot.h"
#include "timeline/copy/copy.h"

/* How far two recorders' readings of one wall clock may be apart, besides their anchors. */
#define WALL_CLOCK_READING (50 * NS_PER_US)

struct merge_plan {
	const struct merge_input *inputs;
	size_t input_count;
	VEC(struct leaf) leaves; /* in the order to write, once they are all there */
	size_t input, first;     /* the one that is being added, and how many came before it */
	uint32_t numbers;        /* how many those took */
	VEC(struct missing_part) missing;
	struct sequence_spill spill;
	unsigned methods;
};

static char *copy_or_null(const char *text)
{
	return text ? xstrdup(text) : NULL;
}

void merge_plan_add_missing(struct merge_plan *plan, const struct missing_part *missing)
{
	vec_push(&plan->missing,
		 (struct missing_part){ copy_or_null(missing->name), missing->has_rank,
					missing->rank, copy_or_null(missing->reason) });
}

static void keep_missing(void *plan, const struct missing_part *missing)
{
	merge_plan_add_missing(plan, missing);
}

void merge_plan_refine_by(struct merge_plan *plan, unsigned methods)
{
	plan->methods = methods;
}

static int add_leaf(void *context, const struct part *part, int fd, struct error *error)
{
	struct merge_plan *plan = context;
	struct leaf leaf = { *part, .input = plan->input,
			     .is_root = plan->leaves.count == plan->first };
	struct timeline *timeline;
	struct stat status;

	leaf.part.number += plan->numbers;
	leaf.part.aligned_to += plan->numbers;
	if (leaf.part.number > MOST_PARTS_OF_MERGE)
		return error_usage(error, "a merge takes at most %d inputs; merge fewer",
				   MOST_PARTS_OF_MERGE);
	if (fstat(fd, &status) != 0 || (leaf.fd = fcntl(fd, F_DUPFD_CLOEXEC, 0)) < 0)
		return error_set(error, errno, "cannot keep '%s' open: %s; raise 'ulimit -n'",
				 part->name, strerror(errno));

	int failure =
		import_descriptor(fd, part->name, &(struct import_options){ 0 }, &timeline, error);

	if (failure) {
		close(leaf.fd);
		return failure;
	}
	leaf.part.name = leaf.name = xstrdup(part->name);
	leaf.doubt = copy_or_null(part->doubt);
	leaf.anchor_error_ns = timeline_info(timeline)->anchor_error_ns;
	leaf.part.size = status.st_size;
	leaf.is_capture = !timeline_info(timeline)->format;
	leaf.clocks = part_clocks_of(part, timeline);
	if (leaf.anchor_error_ns)
		leaf.part.start_unix_ns = leaf.clocks.start_unix_ns;
	leaf.host = xstrdup(timeline_text(timeline, timeline_info(timeline)->host));
	leaf.boot = part_boot_id(&leaf.part, timeline_boot_id(timeline));
	if (leaf.is_root && leaf.is_capture) {
		leaf.probes[0] = plan->inputs[leaf.input].before;
		leaf.probes[1] = plan->inputs[leaf.input].after;
	}
	if (plan->input_count > 1)
		failure = sequence_save(&plan->spill, timeline, &leaf.sequence, error);
	timeline_free(timeline);
	vec_push(&plan->leaves, leaf);
	if (leaf.clocks.duration > LATEST_TIME)
		return error_set(
			error, EINVAL,
			"'%s' lasts for decades, so some of its times are wrong; mend those, "
			"or leave it out",
			part->name);
	return failure;
}

/* A trace stays gzipped, if it is a file. Returns a descriptor at the start. */
static int own_bytes(int fd, const char *name, struct error *error)
{
	struct stat status;
	bool is_file =
		fstat(fd, &status) == 0 && S_ISREG(status.st_mode) && lseek(fd, 0, SEEK_CUR) == 0;

	if (isatty(fd))
		return error_usage(error, "%s is a terminal; give a file, or pipe one in", name);

	struct import_stream *stream = import_stream_open(fd, name);
	const uint8_t *head;
	size_t size = import_stream_peek(stream, IMPORT_STREAM_WINDOW, &head);
	bool is_capture = size >= strlen(CAPTURE_MAGIC) &&
			  memcmp(head, CAPTURE_MAGIC, strlen(CAPTURE_MAGIC)) == 0;
	int copy = is_file && !is_capture ? fcntl(fd, F_DUPFD_CLOEXEC, 0) : -1;

	if (copy < 0)
		copy = import_stream_as_file(stream, error);
	import_stream_close(stream);
	if (copy >= 0)
		lseek(copy, 0, SEEK_SET);
	return copy;
}

static int add_file(struct merge_plan *plan, int fd, const char *name, struct error *error)
{
	struct parts_reading reading = { add_leaf, plan, keep_missing };
	int bytes = own_bytes(fd, name, error);

	if (bytes < 0)
		return bytes;

	int failure = parts_are_in_file(bytes)
			      ? parts_read(bytes, name, &reading, error)
			      : add_leaf(plan, &(struct part){ 1, name }, bytes, error);

	close(bytes);
	if (!failure && (reading.is_damaged || plan->leaves.count == plan->first))
		return error_set(
			error, EINVAL,
			"'%s' is a merge that is damaged or cut off; copy it again, or give "
			"the inputs that it was made from",
			name);
	return failure;
}

static int add_input(struct merge_plan *plan, const char *path, struct error *error)
{
	char *file;

	if (strcmp(path, "-") == 0)
		return add_file(plan, STDIN_FILENO, "standard input", error);

	int fd = import_open(path, &file, error);

	if (fd < 0)
		return fd;

	int failure = add_file(plan, fd, file, error);

	close(fd);
	free(file);
	return failure;
}

/* Captures come first, since what is copied first stands and they know the most. */
static int rank_of(const struct leaf *root)
{
	return root->is_capture ? 0 : root->clocks.start_unix_ns ? 1 : 2;
}

static void put_in_order(struct merge_plan *plan)
{
	struct leaf *given = plan->leaves.items;
	size_t count = 0;

	plan->leaves.items = xcalloc(plan->leaves.capacity, sizeof(*given));
	for (int rank = 0, own_rank = 0; rank <= 2; rank++) {
		for (size_t i = 0; i < plan->leaves.count; i++) {
			own_rank = given[i].is_root ? rank_of(&given[i]) : own_rank;
			if (own_rank == rank)
				plan->leaves.items[count++] = given[i];
		}
	}
	free(given);
}

int merge_plan_open(const struct merge_input *inputs, size_t count, struct merge_plan **result,
		    struct error *error)
{
	struct merge_plan *plan = *result = xcalloc(1, sizeof(*plan));
	int failure = 0;

	plan->inputs = inputs;
	plan->input_count = count;
	plan->methods = ~0U;
	for (; plan->input < count && !failure; plan->input++) {
		plan->first = plan->leaves.count;
		failure = add_input(plan, inputs[plan->input].path, error);
		vec_for_each(leaf, &plan->leaves)
			plan->numbers = MAX(plan->numbers, leaf->part.number);
	}
	if (!failure)
		put_in_order(plan);
	return failure;
}

int merge_plan_guess(const struct merge_plan *plan, bool for_offset)
{
	int others = 0, unanchored = 0, other = -1, without_anchor = -1;

	for (size_t i = 1; i < plan->leaves.count; i++) {
		const struct leaf *leaf = &plan->leaves.items[i];

		if (!leaf->is_root || (for_offset && plan->inputs[leaf->input].has_offset))
			continue;
		others++;
		other = (int)leaf->input;
		unanchored += !leaf->clocks.start_unix_ns;
		without_anchor = leaf->clocks.start_unix_ns ? without_anchor : other;
	}
	return unanchored == 1 ? without_anchor : others == 1 ? other : -1;
}

static const struct leaf *find_leaf(const struct merge_plan *plan, const struct leaf *before,
				    uint32_t number)
{
	for (const struct leaf *leaf = plan->leaves.items; leaf < before; leaf++)
		if (leaf->part.number == number)
			return leaf;
	return NULL;
}

/* An input of its own host is the better base: the two then share any correction of that clock. */
static void align_by_clock(const struct merge_plan *plan, struct leaf *root)
{
	size_t told = plan->inputs[root->input].same_host_as;
	const struct leaf *base = NULL;

	for (const struct leaf *leaf = plan->leaves.items; leaf < root; leaf++) {
		if (leaf->is_root && leaf->input + 1 == told)
			base = leaf;
		if (leaf->part.aligned_by > ALIGNED_BY_WALL_CLOCK)
			continue;
		if (*root->boot && strcmp(root->boot, leaf->boot) == 0) {
			root->part.aligned_by = ALIGNED_BY_BOOT_CLOCK;
			root->part.aligned_to = leaf->part.number;
			if (!plan->inputs[root->input].has_offset)
				clones_suspect(root, leaf);
			return;
		}
		if (!base && leaf->clocks.start_unix_ns && !(*root->boot && *leaf->boot) &&
		    hosts_are_same(root->host, leaf->host))
			base = leaf;
	}

	bool is_of_one_host = base;

	base = base ?: plan->leaves.items;
	root->part.aligned_to = base->part.number;
	if (!root->clocks.start_unix_ns || !base->clocks.start_unix_ns)
		return;
	root->part.aligned_by = ALIGNED_BY_WALL_CLOCK;
	if (is_of_one_host)
		root->part.uncertainty_ns =
			WALL_CLOCK_READING + root->anchor_error_ns + base->anchor_error_ns;
}

static bool find_start(const struct merge_plan *plan, struct leaf *leaf)
{
	const struct leaf *base = find_leaf(plan, leaf, leaf->part.aligned_to);
	int64_t lag =
		base ? part_lag(&leaf->part, &leaf->clocks, &base->clocks, base->drift) : INT64_MAX;

	if (lag > 2 * FARTHEST || lag < -2 * FARTHEST)
		return false;
	leaf->base = base;
	leaf->start = base->start + lag;
	leaf->drift = base->drift + leaf->part.drift;
	return llabs(leaf->start) <= FARTHEST;
}

static void align_root(const struct merge_plan *plan, struct leaf *root)
{
	const struct merge_input *input = &plan->inputs[root->input];
	struct part *part = &root->part;

	part->aligned_by = input->has_offset ? ALIGNED_BY_OFFSET : ALIGNED_BY_NOTHING;
	part->aligned_to = plan->leaves.items[0].part.number;
	part->offset_ns = input->offset_ns;
	part->pid = input->pid;
	if (!input->from_start)
		align_by_clock(plan, root);
	if (!input->has_offset && !find_start(plan, root)) {
		part->aligned_by = ALIGNED_BY_NOTHING;
		part->aligned_to = plan->leaves.items[0].part.number;
		part->uncertainty_ns = 0;
	}
	root->is_free = !input->has_offset && !input->pid && part_uncertainty(part) == UNCERTAIN;
}

static int too_far(const struct merge_plan *plan, const struct leaf *leaf, struct error *error)
{
	return error_usage(
		error, "'%s' would start over 50 days from '%s'; place it with --offset %zu=start",
		leaf->name, plan->leaves.items[0].name, leaf->input + 1);
}

static int refine(struct merge_plan *plan, struct error *error)
{
	struct leaf *leaves = plan->leaves.items;
	int failure = refine_clocks(leaves, plan->leaves.count, plan->methods, &plan->spill, error);

	for (size_t i = 1; i < plan->leaves.count && !failure; i++)
		if (!find_start(plan, &leaves[i]))
			failure = too_far(plan, &leaves[i], error);
	return failure;
}

int merge_plan_align(struct merge_plan *plan, struct error *error)
{
	struct leaf *reference = plan->leaves.items;
	const struct merge_input *given = &plan->inputs[reference->input];

	if (given->has_offset || given->pid)
		return error_usage(error,
				   "'%s' is the input that the others are aligned to; give %s for "
				   "another",
				   given->path, given->pid ? "--pid" : "the opposite --offset");

	int failure = clones_find(reference, plan->leaves.count, plan->methods, error);

	if (failure)
		return failure;
	reference->part.aligned_by = ALIGNED_AS_REFERENCE;
	reference->part.aligned_to = 0;
	for (struct leaf *leaf = reference + 1; leaf < reference + plan->leaves.count; leaf++) {
		if (leaf->is_root)
			align_root(plan, leaf);
		if (!find_start(plan, leaf))
			return too_far(plan, leaf, error);
		if (leaf->part.pid && leaf->part.aligned_by == ALIGNED_BY_NOTHING)
			return error_usage(
				error,
				"'%s' shares no clock with '%s', so --pid cannot join it to "
				"a process; place it with --offset %zu=DURATION too",
				leaf->name, reference->name, leaf->input + 1);
	}
	return refine(plan, error);
}

int merge_plan_write(struct merge_plan *plan, int fd, const char *name, struct error *error)
{
	struct capture_writer *writer = capture_writer_new(fd, UINT64_MAX / 2);
	int64_t earliest = 0, latest = 0;
	int failure = 0;

	vec_for_each(leaf, &plan->leaves) {
		earliest = MIN(earliest, leaf->start);
		latest = MAX(latest, leaf->start + (int64_t)leaf->clocks.duration);
	}

	/* The reference keeps its own clock, unless another input is from before that began. */
	const struct part_clocks *reference = &plan->leaves.items[0].clocks;
	uint64_t start = MAX(reference->start, NS_PER_S / 2 - earliest);
	uint64_t unix_ns = reference->start_unix_ns ? reference->start_unix_ns + earliest : 0;

	parts_write_head(writer, start,
			 (struct merged_window){ start + earliest, start + latest, unix_ns });
	vec_for_each(missing, &plan->missing)
		parts_write_missing(writer, missing);
	vec_for_each(leaf, &plan->leaves) {
		leaf->part.doubt = leaf->doubt;
		failure = failure ?: parts_write(writer, &leaf->part, leaf->fd, error);
	}
	capture_writer_close(writer, start + latest);

	int write_failure = capture_writer_progress(writer).failure;

	capture_writer_free(writer);
	if (!failure && write_failure)
		return error_set(error, write_failure,
				 "cannot write %s: %s; free some space, or choose another folder "
				 "with -o",
				 name, strerror(-write_failure));
	return failure;
}

void merge_plan_free(struct merge_plan *plan)
{
	if (!plan)
		return;
	vec_for_each(leaf, &plan->leaves) {
		close(leaf->fd);
		free(leaf->name);
		free(leaf->host);
		free(leaf->boot);
		free(leaf->doubt);
	}
	vec_for_each(missing, &plan->missing) {
		free((char *)missing->name);
		free((char *)missing->reason);
	}
	vec_free(&plan->missing);
	sequence_spill_close(&plan->spill);
	vec_free(&plan->leaves);
	free(plan);
}
