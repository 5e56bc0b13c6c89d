#include "analysis/sample_totals.h"

#include "analysis/distribution.h"
#include "timeline/vocabulary.h"

#define SOURCE_NAME "samples"

struct weight {
	uint64_t count, ns;
};

void sample_totals_init(struct sample_totals *totals)
{
	struct profile empty = { .by_stack = TABLE_OF(stack_id, struct weight),
				 .by_reason = TABLE_OF(name_id, struct weight) };

	*totals = (struct sample_totals){ .on_cpu = empty, .off_cpu = empty };
}

static void add_weight(struct weight *weight, uint64_t ns)
{
	weight->count++;
	add_saturating(&weight->ns, ns);
}

void sample_totals_add(struct sample_totals *totals, const struct weighed_stack *sample)
{
	struct profile *profile = sample->on_cpu ? &totals->on_cpu : &totals->off_cpu;

	totals->measured = true;
	totals->off_cpu_measured |= !sample->on_cpu;
	add_weight(table_put(&profile->by_stack, &sample->stack), sample->weight_ns);
	if (sample->reason)
		add_weight(table_put(&profile->by_reason, &sample->reason), sample->weight_ns);
}

struct tally {
	struct timeline *timeline;
	struct profile *profile;
	bool skips_kernel;   /* every sleep ends in the scheduler, which says nothing */
	name_id *names;      /* by frame; 0 until it is needed */
	struct table places; /* from name, place and kind to an index in its list, plus one */
};

static struct function_totals *function_of(struct tally *tally, frame_id id)
{
	const struct stack_frame *frame = stack_frame_at(tally->timeline, id);
	bool is_python = frame->kind == FRAME_PYTHON;
	function_list *list = is_python ? &tally->profile->python : &tally->profile->native;

	tally->names[id] = tally->names[id] ?: stack_frame_name(tally->timeline, id);

	uint32_t key[] = { tally->names[id], is_python ? frame->file : frame->module, frame->kind };
	size_t *place = table_put(&tally->places, key);

	if (!*place) {
		vec_push(list, (struct function_totals){ key[0], key[1], key[2] });
		*place = list->count;
	}
	return &list->items[*place - 1];
}

static void count_frames(struct tally *tally, stack_id whole, struct weight weight)
{
	bool has_self[2] = { false, false }, has_gap = false;

	for (stack_id id = whole; id != STACK_EMPTY; id = stack_at(tally->timeline, id).caller) {
		frame_id frame = stack_at(tally->timeline, id).frame;
		uint32_t kind = stack_frame_at(tally->timeline, frame)->kind;

		if (kind == FRAME_KERNEL && tally->skips_kernel)
			continue;

		struct function_totals *function = function_of(tally, frame);

		has_gap |= kind == FRAME_GAP;
		if (!has_self[kind == FRAME_PYTHON])
			add_saturating(&function->self_ns, weight.ns);
		/* A Python frame stands for the evaluation loop, whose time is not its caller's. */
		has_self[0] = has_self[kind == FRAME_PYTHON] = true;
		if (function->counted_for != whole)
			add_saturating(&function->total_ns, weight.ns);
		function->counted_for = whole;
	}
	tally->profile->count += weight.count;
	tally->profile->rooted += has_gap || whole == STACK_EMPTY ? 0 : weight.count;
}

static void count_stack(struct tally *tally, stack_id stack, struct weight weight)
{
	struct timeline *timeline = tally->timeline;
	const struct stack_frame *top = stack_frame_at(timeline, stack_at(timeline, stack).frame);
	const char *gap = top->kind == FRAME_GAP ? timeline_text(timeline, top->function) : "";

	add_saturating(&tally->profile->total_ns, weight.ns);
	if (strcmp(gap, GAP_SHORT_WAITS) == 0)
		add_saturating(&tally->profile->short_ns, weight.ns);
	else if (strcmp(gap, GAP_UNREAD_WAIT) == 0)
		add_saturating(&tally->profile->unread_ns, weight.ns);
	else
		count_frames(tally, stack, weight);
}

static int most_self_first(const void *left, const void *right)
{
	const struct function_totals *a = left, *b = right;

	return COMPARE(b->self_ns, a->self_ns) ?: COMPARE(b->total_ns, a->total_ns) ?:
		COMPARE(a->name, b->name) ?: COMPARE(a->place, b->place);
}

static int longest_first(const void *left, const void *right)
{
	const struct reason_totals *a = left, *b = right;

	return COMPARE(b->total_ns, a->total_ns) ?: COMPARE(a->reason, b->reason);
}

static void finish_profile(struct profile *profile, struct timeline *timeline, bool skips_kernel)
{
	struct tally tally = { timeline, profile, skips_kernel,
			       xcalloc(stack_frame_count(timeline), sizeof(name_id)),
			       TABLE_OF(uint32_t[3], size_t) };
	const struct weight *weight;
	uint32_t key;

	for (size_t at = 0; (weight = table_next(&profile->by_stack, &at, &key));)
		count_stack(&tally, key, *weight);
	for (size_t at = 0; (weight = table_next(&profile->by_reason, &at, &key));)
		vec_push(&profile->reasons,
			 (struct reason_totals){ key, weight->count, weight->ns });
	vec_sort(&profile->native, most_self_first);
	vec_sort(&profile->python, most_self_first);
	vec_sort(&profile->reasons, longest_first);
	table_free(&tally.places);
	free(tally.names);
}

void sample_totals_finish(struct sample_totals *totals, struct timeline *timeline)
{
	vec_for_each(source, &timeline_info(timeline)->sources) {
		if (strcmp(timeline_text(timeline, source->name), SOURCE_NAME) != 0)
			continue;
		totals->measured |= source->status != SOURCE_UNAVAILABLE;
		totals->off_cpu_measured |= source->status == SOURCE_OK;
	}
	finish_profile(&totals->on_cpu, timeline, false);
	finish_profile(&totals->off_cpu, timeline, true);
}

static void free_profile(struct profile *profile)
{
	vec_free(&profile->native);
	vec_free(&profile->python);
	vec_free(&profile->reasons);
	table_free(&profile->by_stack);
	table_free(&profile->by_reason);
}

void sample_totals_free(struct sample_totals *totals)
{
	free_profile(&totals->on_cpu);
	free_profile(&totals->off_cpu);
}

const char *frame_kind_name(enum frame_kind kind)
{
	return kind == FRAME_KERNEL   ? "kernel"
	       : kind == FRAME_PYTHON ? "python"
	       : kind == FRAME_GAP    ? "gap"
				      : "native";
}
