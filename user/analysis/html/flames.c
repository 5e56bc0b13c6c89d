/* The three flame graphs: on-CPU samples, off-CPU samples and nested spans, each by thread name. */
#include <sys/param.h>

#include "analysis/html/budget.h"
#include "analysis/html/call_tree.h"
#include "analysis/html/parts.h"

struct stack_flame {
	struct call_tree tree;
	/* By stack: its node, which holds only below the thread's node that is noted with it. */
	struct known_stack {
		uint32_t thread, node;
	} * known;
};

struct sampling {
	struct timeline *timeline;
	struct stack_flame on_cpu, off_cpu;
	name_id thread;
	VEC(stack_id) unknown;
};

static uint32_t thread_node(struct call_tree *tree, name_id thread)
{
	return call_tree_child(tree, (struct call_key){ NODE_ROOT, NODE_THREAD, thread });
}

static struct call_key key_of_frame(struct timeline *timeline, uint32_t parent, frame_id id)
{
	name_id name = stack_frame_name(timeline, id);
	const struct stack_frame *frame = stack_frame_at(timeline, id);

	return (struct call_key){ parent, frame->kind, name,
				  frame->kind == FRAME_PYTHON ? frame->file : frame->module };
}

static void add_sample(void *context, const struct weighed_stack *sample)
{
	struct sampling *sampling = context;
	struct timeline *timeline = sampling->timeline;
	struct stack_flame *flame = sample->on_cpu ? &sampling->on_cpu : &sampling->off_cpu;
	uint32_t thread = thread_node(&flame->tree, sampling->thread);
	stack_id stack = sample->stack;

	for (; stack && flame->known[stack].thread != thread;
	     stack = stack_at(timeline, stack).caller)
		vec_push(&sampling->unknown, stack);

	uint32_t node = stack ? flame->known[stack].node : thread;

	while (sampling->unknown.count) {
		stack = sampling->unknown.items[--sampling->unknown.count];
		node = call_tree_child(&flame->tree, key_of_frame(timeline, node,
								  stack_at(timeline, stack).frame));
		flame->known[stack] = (struct known_stack){ thread, node };
	}
	add_saturating(&flame->tree.nodes.items[node].self_ns, sample->weight_ns);
}

/* A span that half overlaps another is on a further lane, and has no place in the tree. */
static int add_spans(struct timeline *timeline, track_id track, name_id thread,
		     struct call_tree *tree, uint64_t *left_out, struct error *error)
{
	struct timeline_cursor *cursor = timeline_cursor_open(timeline, track);
	uint32_t path[LANE_MAX_DEPTH + 1] = { thread_node(tree, thread) };

	for (const struct event *span; (span = timeline_cursor_next(cursor));) {
		*left_out += span->lane && span->duration;
		if (span->lane || !span->duration)
			continue;

		uint32_t parent = path[span->depth];
		uint32_t node = call_tree_child(
			tree, (struct call_key){ parent, NODE_SPAN, span->name, span->category });
		uint64_t *of_parent = &tree->nodes.items[parent].self_ns;

		path[span->depth + 1] = node;
		add_saturating(&tree->nodes.items[node].self_ns, span->duration);
		if (span->depth)
			*of_parent -= MIN(*of_parent, span->duration);
	}
	return timeline_cursor_close(cursor, error);
}

static void start_flame(struct stack_flame *flame, const struct timeline *timeline)
{
	call_tree_init(&flame->tree);
	flame->known = xcalloc(stack_count(timeline) + 1, sizeof(*flame->known));
}

static void finish_tree(struct call_tree *tree, struct timeline *timeline, struct writer *out,
			const char *key)
{
	call_tree_write(tree, timeline, out, key, BUDGET_FLAME);
	call_tree_free(tree);
}

int html_write_flames(struct summary *summary, struct writer *out, struct error *error)
{
	struct timeline *timeline = summary->timeline;
	struct sampling sampling = { timeline };
	struct call_tree spans;
	uint64_t overlapping = 0;
	int failure = 0;

	start_flame(&sampling.on_cpu, timeline);
	start_flame(&sampling.off_cpu, timeline);
	call_tree_init(&spans);
	for (track_id id = 0; id < timeline_track_count(timeline) && !failure; id++) {
		const struct track *track = timeline_track_at(timeline, id);
		struct thread_stacks ends = { 0 };

		if (track->kind != TRACK_THREAD && track->kind != TRACK_SAMPLES)
			continue;
		sampling.thread = timeline_thread(timeline, track->pid, track->tid)->name;
		if (track->kind == TRACK_THREAD)
			failure = add_spans(timeline, id, sampling.thread, &spans, &overlapping,
					    error);
		else
			failure = thread_stacks_read(timeline, id, &ends, add_sample, &sampling,
						     error);
	}
	data_open(out, "flames", '{');
	finish_tree(&sampling.on_cpu.tree, timeline, out, "on_cpu");
	finish_tree(&sampling.off_cpu.tree, timeline, out, "off_cpu");
	finish_tree(&spans, timeline, out, "spans");
	data_uint(out, "on_cpu_samples", summary->samples.on_cpu.count);
	data_uint(out, "overlapping_spans", overlapping);
	data_close(out, '}');
	free(sampling.on_cpu.known);
	free(sampling.off_cpu.known);
	vec_free(&sampling.unknown);
	return failure;
}
