#include "importers/merged.h"

#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/units.h"
#include "importers/import_stream.h"
#include "timeline/boot.h"
#include "timeline/copy/copy.h"

#define MOST_MISSING 10000
/* Of the warnings about one matter. */
#define MOST_NAMED 8

struct placed {
	bool is_read;
	struct part part;
	struct part_clocks clocks;
	uint64_t start; /* on the merged clock */
	uint32_t frame;
	name_id name, format, host, anchor;
	uint64_t anchor_error_ns, twins;
	name_id boot, doubt;
	/* Against the reference. */
	uint64_t correction_ns, uncertainty_ns;
	double drift;
};

struct merging {
	struct parts_reading reading;
	struct timeline *into;
	struct copier *copier;
	struct placed parts[MOST_PARTS_OF_MERGE + 1]; /* by number */
	const struct placed *reference;
	uint64_t monotonic_ns; /* at the reference's start; 0 if the merged clock is not its boot's
				*/
	bool has_capture;
	struct error skipped; /* why the first part that was left out was */
};

struct part_clocks part_clocks_of(const struct part *part, struct timeline *timeline)
{
	const struct timeline_info *info = timeline_info(timeline);

	return (struct part_clocks){ info->start, info->end - info->start,
				     part->start_unix_ns ?: info->start_unix_ns };
}

int64_t part_lag(const struct part *part, const struct part_clocks *own,
		 const struct part_clocks *base, double base_drift)
{
	uint64_t lag = part->aligned_by == ALIGNED_BY_BOOT_CLOCK ? own->start - base->start
		       : part->aligned_by == ALIGNED_BY_WALL_CLOCK
			       ? own->start_unix_ns - base->start_unix_ns
			       : 0;

	lag += (uint64_t)part->offset_ns + (uint64_t)part->correction_ns;
	return (int64_t)(lag + (uint64_t)llround((double)(int64_t)lag * base_drift));
}

uint64_t part_uncertainty(const struct part *part)
{
	bool is_exact = part->aligned_by == ALIGNED_AS_REFERENCE ||
			part->aligned_by == ALIGNED_BY_BOOT_CLOCK;

	if (part->offset_ns || part->uncertainty_ns > LATEST_TIME)
		return UNCERTAIN;
	return part->uncertainty_ns ?: is_exact ? 0 : UNCERTAIN;
}

char *part_boot_id(const struct part *part, const char *recorded)
{
	return recorded && part->is_clone ? xasprintf("%s/%u", recorded, part->number)
					  : xstrdup(recorded ?: "");
}

static bool is_unaligned(const struct part *part)
{
	return part->aligned_by == ALIGNED_BY_NOTHING && !part->refined_by;
}

static name_id carry_name(struct merging *merging, struct timeline *from, name_id name)
{
	return timeline_intern(merging->into, timeline_text(from, name));
}

static void take_reference(struct merging *merging, const struct placed *placed,
			   struct timeline *from)
{
	const struct timeline_info *own = timeline_info(from);
	struct timeline_info *info = timeline_info(merging->into);

	merging->reference = placed;
	info->host = placed->host;
	info->kernel_release = carry_name(merging, from, own->kernel_release);
	info->machine = carry_name(merging, from, own->machine);
	info->anchor = placed->anchor;
	info->anchor_error_ns = own->anchor_error_ns;
	info->format = placed->format;
	if (placed->start == own->start) {
		merging->monotonic_ns = own->start_monotonic_ns;
		timeline_set_boot_id(merging->into, timeline_boot_id(from));
	}
}

static int place(struct merging *merging, struct placed *placed, struct error *error)
{
	const struct part *part = &placed->part;
	const struct placed *base = &merging->parts[MIN(part->aligned_to, MOST_PARTS_OF_MERGE)];
	/* Laid over another time, it shows other moments than its neighbours do. */
	bool is_overlaid = is_unaligned(part) ||
			   (part->aligned_by == ALIGNED_BY_OFFSET && placed->clocks.start_unix_ns &&
			    base->clocks.start_unix_ns && !part->pid);

	if (part->aligned_by == ALIGNED_AS_REFERENCE ? merging->reference != NULL : !base->is_read)
		return error_set(error, EINVAL, "the input that it is aligned to is missing");
	placed->start =
		part->aligned_by == ALIGNED_AS_REFERENCE
			? merging->reading.start_ns
			: base->start + part_lag(part, &placed->clocks, &base->clocks, base->drift);
	placed->frame = is_overlaid ? part->number : base->frame;
	placed->correction_ns = base->correction_ns + (uint64_t)part->correction_ns;
	placed->drift = base->drift + part->drift;
	if (__builtin_add_overflow(base->uncertainty_ns, part_uncertainty(part),
				   &placed->uncertainty_ns))
		placed->uncertainty_ns = UNCERTAIN;
	if (fabs(placed->drift) > 2 * MOST_PART_DRIFT || !placed->start ||
	    placed->start > LATEST_TIME || placed->clocks.duration > LATEST_TIME)
		return error_set(error, EINVAL, "its times are out of range");
	return 0;
}

/* `ebprof merge` takes a merge apart, and unzips a capture. So nothing nests, however deep. */
static int import_part(const struct part *part, int fd, struct timeline **timeline,
		       struct error *error)
{
	struct import_stream *stream = import_stream_open(fd, part->name);
	const uint8_t *head;
	size_t size = import_stream_peek(stream, IMPORT_STREAM_WINDOW, &head);
	bool is_merge = parts_are_in(head, size);

	import_stream_close(stream);
	*timeline = NULL;
	if (is_merge || lseek(fd, 0, SEEK_SET) != 0)
		return error_set(error, EINVAL, "'%s' is a merge within a merge", part->name);
	return import_descriptor(fd, part->name, &(struct import_options){ 0 }, timeline, error);
}

static int copy_part(struct merging *merging, struct placed *placed, struct timeline *from,
		     struct error *error)
{
	const struct timeline_info *own = timeline_info(from);
	struct copy_order order = { placed->part.number, placed->start,
				    placed->frame,       is_unaligned(&placed->part),
				    placed->part.pid,    placed->part.aligned_to,
				    placed->drift };
	char *boot = part_boot_id(&placed->part, timeline_boot_id(from));

	timeline_set_boot_id(from, boot);
	placed->boot = timeline_intern(merging->into, boot);
	free(boot);
	placed->is_read = true;
	placed->name = timeline_intern(merging->into, placed->part.name);
	placed->part.name = timeline_text(merging->into, placed->name);
	placed->format = carry_name(merging, from, own->format);
	placed->host = carry_name(merging, from, own->host);
	placed->anchor = carry_name(merging, from, own->anchor);
	placed->anchor_error_ns = own->anchor_error_ns;
	placed->doubt = timeline_intern(merging->into, placed->part.doubt ?: "");
	merging->has_capture |= !own->format;
	if (!merging->reference)
		take_reference(merging, placed, from);
	if (order.is_unaligned)
		timeline_warn(merging->into,
			      "NOT ALIGNED: input %u, '%s', %s, so it is drawn from the start of "
			      "input %u and nothing in it is related in time to the others; place "
			      "it with --offset %u=DURATION",
			      order.number, placed->part.name,
			      own->start_unix_ns ? "shares no clock with the others, or is months "
						   "from them"
						 : "has no clock anchor",
			      placed->part.aligned_to, order.number);
	return copier_add(merging->copier, from, &order, &placed->twins, error);
}

/* A part that cannot be read costs only itself, and those that are aligned to it. */
static int read_part(void *context, const struct part *part, int fd, struct error *error)
{
	struct merging *merging = context;
	struct placed *placed = &merging->parts[part->number];
	struct timeline *from = NULL;
	struct error why;
	int failure = placed->is_read ? error_set(&why, EINVAL, "its number is taken")
				      : import_part(part, fd, &from, &why);

	if (!failure) {
		*placed = (struct placed){ .part = *part, .clocks = part_clocks_of(part, from) };
		failure = place(merging, placed, &why);
	}
	if (!failure) {
		failure = copy_part(merging, placed, from, error);
	} else if (failure == -EINVAL || failure == -ENOTSUP) {
		timeline_warn(merging->into, "input %u is left out: %s", part->number, why.text);
		timeline_info(merging->into)->truncated = true;
		if (!merging->skipped.text[0])
			merging->skipped = why;
		failure = 0;
	} else {
		*error = why;
	}
	timeline_free(from);
	return failure;
}

static void read_missing(void *context, const struct missing_part *missing)
{
	struct timeline *into = ((struct merging *)context)->into;
	size_t count = rows_declare(into, TABLE_MERGED_MISSING)->count;
	char key[24], rank[24] = "";

	if (count >= MOST_MISSING)
		return;
	snprintf(key, sizeof(key), "%zu", count);
	row_set(into, rows_put(into, TABLE_MERGED_MISSING, key),
		FIELDS(field_text("name", missing->name),
		       field_if(missing->has_rank, field_uint("rank", missing->rank)),
		       field_text("reason", missing->reason)));
	if (missing->has_rank)
		snprintf(rank, sizeof(rank), "rank %u%s", missing->rank,
			 missing->name ? " on " : "");
	if (count < MOST_NAMED)
		timeline_warn(into, "MISSING: %s%s: %s", rank, missing->name ?: "",
			      missing->reason ?: "it gave no input");
	else
		timeline_warn(into, "MISSING: more hosts or ranks, which 'ebprof report --json' "
				    "lists in " TABLE_MERGED_MISSING);
}

static const char *text_or_null(struct timeline *timeline, name_id name)
{
	return name ? timeline_text(timeline, name) : NULL;
}

static void add_row(struct timeline *into, const struct placed *placed)
{
	const struct part *part = &placed->part;
	char key[16];

	snprintf(key, sizeof(key), "%u", part->number);
	row_set(into, rows_put(into, TABLE_MERGED, key),
		FIELDS(field_uint("number", part->number), field_text("name", part->name),
		       field_text("format", text_or_null(into, placed->format) ?: "capture"),
		       field_text("host", text_or_null(into, placed->host)),
		       field_text("aligned_by", part->refined_by
							? refinement_name(part->refined_by)
							: alignment_name(part->aligned_by)),
		       field_if(part->aligned_to, field_uint("aligned_to", part->aligned_to)),
		       field_int("offset_ns", part->offset_ns),
		       field_text("anchor", text_or_null(into, placed->anchor)),
		       field_if(placed->anchor_error_ns,
				field_uint("anchor_error_ns", placed->anchor_error_ns)),
		       field_int("correction_ns", (int64_t)placed->correction_ns),
		       field_double("drift_ppm", placed->drift * 1e6),
		       field_if(placed->uncertainty_ns != UNCERTAIN,
				field_uint("uncertainty_ns", placed->uncertainty_ns)),
		       field_uint("start_ns", placed->start - timeline_info(into)->start),
		       field_uint("duration_ns", placed->clocks.duration),
		       field_uint("duplicates", placed->twins)));
}

static int earliest_first(const void *a, const void *b)
{
	return COMPARE((*(const struct placed *const *)a)->start,
		       (*(const struct placed *const *)b)->start);
}

static void warn_of_gaps(struct merging *merging)
{
	VEC(const struct placed *) parts = { 0 };
	const struct placed *latest = NULL;

	for (size_t i = 0; i < ARRAY_SIZE(merging->parts); i++)
		if (merging->parts[i].is_read)
			vec_push(&parts, &merging->parts[i]);
	vec_sort(&parts, earliest_first);
	vec_for_each(next, &parts) {
		uint64_t end = latest ? latest->start + latest->clocks.duration : 0;

		if (latest && (*next)->start > end)
			timeline_warn(merging->into,
				      "inputs %u and %u do not overlap: the second starts %s after "
				      "the first ends, and shares of the whole time count that gap",
				      latest->part.number, (*next)->part.number,
				      format_duration((*next)->start - end).text);
		if ((*next)->start + (*next)->clocks.duration >= end)
			latest = *next;
	}
	vec_free(&parts);
}

/* A trace that names no host is mostly of the reference's own. */
static bool trusts_wall_clocks(const struct merging *merging, const struct placed *placed)
{
	const struct part *part = &placed->part;

	if (part->aligned_by != ALIGNED_BY_WALL_CLOCK || part->uncertainty_ns || part->offset_ns)
		return false;

	const struct placed *base = &merging->parts[part->aligned_to];

	if (placed->boot && base->boot)
		return placed->boot != base->boot;
	return placed->host && base->host &&
	       !hosts_are_same(timeline_text(merging->into, placed->host),
			       timeline_text(merging->into, base->host));
}

static void warn_of_clocks(struct merging *merging)
{
	struct timeline *into = merging->into;
	char numbers[MOST_NAMED * 8 + 16] = "";
	size_t trusting = 0, doubts = 0;

	for (unsigned i = 0; i < ARRAY_SIZE(merging->parts); i++) {
		const struct placed *placed = &merging->parts[i];
		size_t length = strlen(numbers);

		if (!placed->is_read)
			continue;
		if (placed->doubt && doubts++ < MOST_NAMED)
			timeline_warn(into, "input %u: %s", i, timeline_text(into, placed->doubt));
		if (trusts_wall_clocks(merging, placed) && trusting++ < MOST_NAMED)
			snprintf(numbers + length, sizeof(numbers) - length, "%s%u",
				 length ? ", " : "", i);
	}
	if (doubts > MOST_NAMED)
		timeline_warn(into, "there are such doubts about the clocks of %zu more inputs",
			      doubts - MOST_NAMED);
	if (trusting)
		timeline_warn(
			into,
			"only the hosts' wall clocks place input%s %s%s, and those may differ "
			"by any amount, so do not compare moments across hosts; record with "
			"'ebprof remote', or correct them with --offset",
			trusting > 1 ? "s" : "", numbers, trusting > MOST_NAMED ? " and more" : "");
}

static void settle_clocks(struct merging *merging)
{
	struct timeline_info *info = timeline_info(merging->into);
	const struct placed *reference = merging->reference;
	uint64_t before = reference->start - info->start;

	if (reference->clocks.start_unix_ns > before)
		info->start_unix_ns = reference->clocks.start_unix_ns - before;
	if (merging->monotonic_ns > before)
		info->start_monotonic_ns = merging->monotonic_ns - before;
	if (merging->has_capture)
		info->format = 0;
	info->truncated |= merging->reading.is_damaged;
}

int import_merged(int fd, const char *name, int spill_fd, const struct import_options *options,
		  struct timeline **timeline, struct error *error)
{
	struct merging *merging = xcalloc(1, sizeof(*merging));
	struct timeline *into = merging->into = timeline_new(spill_fd);

	timeline_set_step(into, options->step);
	merging->copier = copier_new(into);
	merging->reading = (struct parts_reading){ read_part, merging, read_missing };
	rows_declare(into, TABLE_MERGED_MISSING);

	int failure = parts_read(fd, name, &merging->reading, error);

	if (!failure && !merging->reference)
		failure = error_set(
			error, EINVAL,
			"'%s' is a merge that is damaged or cut off in its first input; "
			"copy it again, or merge again%s%s",
			name, merging->skipped.text[0] ? ". " : "", merging->skipped.text);
	if (!failure) {
		settle_clocks(merging);
		warn_of_clocks(merging);
		warn_of_gaps(merging);
	}
	copier_finish(merging->copier);
	for (size_t i = 0; i < ARRAY_SIZE(merging->parts) && !failure; i++)
		if (merging->parts[i].is_read)
			add_row(into, &merging->parts[i]);
	free(merging);
	failure = failure ?: timeline_seal(into, error);
	if (failure)
		timeline_free(into);
	*timeline = failure ? NULL : into;
	return failure;
}
