#include "analysis/ops.h"

#include <sys/param.h>

#include "timeline/vocabulary.h"

void op_totals_init(struct op_totals *totals, struct timeline *timeline)
{
	/* PyTorch's profiler spans its whole window, and its GPUs' work, with these. */
	static const char *const overlays[ARRAY_SIZE(totals->overlays)] = {
		"Trace", "gpu_user_annotation", "cuda_sync", "cuda_profiler_range"
	};
	struct op_list empty = { .others = TABLE_OF(name_id[3], uint32_t) };

	*totals = (struct op_totals){ .spans = empty, .instants = empty, .categories = empty };
	if (!timeline)
		return;
	totals->step_category = timeline_intern(timeline, CAT_STEP);
	for (size_t i = 0; i < ARRAY_SIZE(overlays); i++)
		totals->overlays[i] = timeline_intern(timeline, overlays[i]);
}

static inline uint32_t find_or_add(struct op_list *list, name_id name, name_id category,
				   bool on_gpu)
{
	while (name >= list->first_with_name.count)
		vec_push(&list->first_with_name, 0);

	uint32_t *place = &list->first_with_name.items[name];

	if (*place && (list->ops.items[*place - 1].category != category ||
		       list->ops.items[*place - 1].on_gpu != on_gpu))
		place = table_put(&list->others, (name_id[]){ name, category, on_gpu });
	if (!*place) {
		vec_push(&list->ops,
			 (struct op){ .name = name, .category = category, .on_gpu = on_gpu });
		*place = (uint32_t)list->ops.count;
	}
	return *place - 1;
}

struct op *op_totals_find(struct op_totals *totals, name_id name, name_id category)
{
	uint32_t place = find_or_add(&totals->spans, name, category, false);

	return &totals->spans.ops.items[place];
}

void op_totals_begin_track(struct op_totals *totals, track_id id, const struct track *track)
{
	totals->track = id;
	totals->nests = track_nests(track);
	totals->on_gpu = track_is_gpu(track);
	totals->now = 0;
}

/* Gives each moment before `time` to the last begun of the spans that were open then. */
static void advance(struct op_totals *totals, uint64_t time)
{
	for (; totals->open.count; totals->open.count--) {
		const struct open_span *top = &totals->open.items[totals->open.count - 1];
		uint64_t until = MIN(top->end, time);

		add_saturating(&totals->spans.ops.items[top->place].self_ns, until - totals->now);
		totals->now = until;
		if (top->end > time)
			break;
	}
	totals->now = time;
}

/* Lanes and depths would not do here: a parent and its child can be in different lanes. */
static void add_self_time(struct op_totals *totals, uint32_t place, const struct event *span)
{
	uint64_t end = span->start + span->duration;

	for (size_t i = 0; !totals->nests && i < ARRAY_SIZE(totals->overlays); i++)
		if (span->category && span->category == totals->overlays[i])
			return;
	/* Only long waits are spans, so a parent's self time would jump as they passed the limit.
	 */
	if (!totals->nests || span->is_wait) {
		add_saturating(&totals->spans.ops.items[place].self_ns, span->duration);
		return;
	}
	advance(totals, span->start);
	/* A span that this one outlasts gets no more time. */
	while (totals->open.count && totals->open.items[totals->open.count - 1].end <= end)
		totals->open.count--;
	vec_push(&totals->open, (struct open_span){ end, place });
}

static void add_wall_time(const struct op_totals *totals, struct op *op, const struct event *span)
{
	uint64_t from = span->start, end = span->start + span->duration;

	if (totals->nests && op->counted_track == totals->track)
		from = MAX(from, op->counted_until);
	if (end <= from)
		return;
	add_saturating(&op->wall_ns, end - from);
	op->counted_track = totals->track;
	op->counted_until = end;
}

static void add_duration(struct op_totals *totals, struct op *op, const struct event *span)
{
	op->count++;
	add_saturating(&op->total_ns, span->duration);
	if (!span->unfinished)
		distribution_add(&op->finished, span->duration, &totals->distribution_memory);
}

void op_totals_add_duration(struct op_totals *totals, struct op *op, const struct event *span)
{
	add_duration(totals, op, span);
}

static void add_span(struct op_totals *totals, const struct event *span)
{
	uint32_t place = find_or_add(&totals->spans, span->name, span->category, totals->on_gpu);
	struct op *op = &totals->spans.ops.items[place];

	if (!op->count)
		op->category_place =
			find_or_add(&totals->categories, span->category, 0, totals->on_gpu);
	op->is_wait = span->is_wait;
	op->in_gpu_process |= totals->in_gpu_process;
	add_duration(totals, op, span);
	add_wall_time(totals, op, span);
	add_wall_time(totals, &totals->categories.ops.items[op->category_place], span);
	add_self_time(totals, place, span);
	op->has_steps |= span->is_step;
	if (span->is_step)
		add_duration(totals, &totals->steps, span);
}

void op_totals_add(struct op_totals *totals, const struct event *event)
{
	if (event->kind == EVENT_SPAN) {
		add_span(totals, event);
	} else if (event->kind == EVENT_INSTANT) {
		uint32_t place =
			find_or_add(&totals->instants, event->name, event->category, false);

		totals->instants.ops.items[place].count++;
	}
}

void op_totals_end_track(struct op_totals *totals)
{
	advance(totals, UINT64_MAX);
}

static int most_first(const void *left, const void *right)
{
	const struct op *a = left, *b = right;

	if (a->wall_ns != b->wall_ns)
		return COMPARE(b->wall_ns, a->wall_ns);
	if (a->count != b->count)
		return COMPARE(b->count, a->count);
	return COMPARE(a->name, b->name) ?: COMPARE(a->category, b->category);
}

void op_totals_sort(struct op_totals *totals)
{
	vec_sort(&totals->spans.ops, most_first);
	vec_sort(&totals->instants.ops, most_first);
	vec_sort(&totals->categories.ops, most_first);
}

uint64_t op_figure(struct op *op, enum op_order order)
{
	uint64_t ns = 0;

	switch (order) {
	case ORDER_TOTAL:
		return op->wall_ns;
	case ORDER_SELF:
		return op->self_ns;
	case ORDER_COUNT:
		return op->count;
	case ORDER_MEAN:
		return op->finished.sum / MAX(op->finished.count, 1);
	case ORDER_MAX:
		return op->finished.max;
	default:
		distribution_percentile(&op->finished, order == ORDER_P50 ? 50 : 99, &ns);
		return ns;
	}
}

static int highest_rank_first(const void *left, const void *right)
{
	const struct op *a = left, *b = right;

	return COMPARE(b->rank, a->rank) ?: most_first(a, b);
}

void op_totals_set_view(struct op_totals *totals, struct op_view view)
{
	totals->view = view;
	if (view.order == ORDER_TOTAL)
		return;
	vec_for_each(op, &totals->spans.ops)
		op->rank = op_figure(op, view.order);
	vec_sort(&totals->spans.ops, highest_rank_first);
}

static void free_list(struct op_list *list)
{
	vec_for_each(op, &list->ops)
		distribution_free(&op->finished);
	vec_free(&list->ops);
	vec_free(&list->first_with_name);
	table_free(&list->others);
}

void op_totals_free(struct op_totals *totals)
{
	free_list(&totals->spans);
	free_list(&totals->instants);
	free_list(&totals->categories);
	distribution_free(&totals->steps.finished);
	vec_free(&totals->open);
}

char *op_category_name(const struct op_totals *totals, const struct timeline *timeline,
		       const struct op *category)
{
	bool is_shared =
		category->on_gpu &&
		(table_get(&totals->categories.others, (name_id[]){ category->name, 0, false }) ||
		 table_get(&totals->categories.others, (name_id[]){ category->name, 0, true }));

	return xasprintf("%s%s", timeline_text(timeline, category->name),
			 is_shared ? " (on GPU)" : "");
}
