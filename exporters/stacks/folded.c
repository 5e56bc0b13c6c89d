/* Folded stacks, which flame graph tools read: "thread;outer;inner NUMBER" on each line. */
#include <inttypes.h>
#include <stdio.h>

#include "base/table.h"
#include "base/text.h"
#include "base/units.h"
#include "exporters/format.h"
#include "exporters/stacks/samples.h"
#include "exporters/tracks.h"

#define OFF_CPU_ROOT "[off-CPU microseconds]"

/* Stacks that differ only in their addresses are one line, so they are merged by name. */
struct node_key {
	uint32_t parent;
	name_id label;
};

struct node {
	struct node_key key;
	uint64_t value;
};

struct folding {
	struct timeline *timeline;
	name_id *labels;        /* by frame; 0 until it is needed */
	VEC(struct node) nodes; /* the first is the root, and has no label */
	struct table places;    /* struct node_key: uint32_t */
	VEC(name_id) path;      /* innermost first */
};

/*
 * Frees `text`. The format has no escapes: ";" ends a frame, "#" begins a comment, and a number at
 * the end of a name would be read as the first column of a differential graph.
 */
static name_id intern_label(struct timeline *timeline, char *text)
{
	char *space = strrchr(text, ' ');

	if (space && !space[1 + strspn(space + 1, "0123456789.")])
		*space = '_';
	if (*text == '#' || *text == ' ')
		*text = '_';
	for (char *at = text; (at = strchr(at, ';'));)
		*at = ':';

	name_id label = timeline_intern(timeline, text);

	free(text);
	return label;
}

static uint32_t child_of(struct folding *folding, uint32_t parent, name_id label)
{
	struct node_key key = { parent, label };
	uint32_t *place = table_put(&folding->places, &key);

	if (!*place) {
		*place = folding->nodes.count;
		vec_push(&folding->nodes, (struct node){ key });
	}
	return *place;
}

static void add_total(struct folding *folding, const struct sample_total *total)
{
	struct timeline *timeline = folding->timeline;
	const char *thread = tracks_thread_name(timeline, total->key.pid, total->key.tid);
	bool on_cpu = total->key.kind == SAMPLE_KIND_ON_CPU;
	uint32_t node = 0;

	for (stack_id id = total->key.stack; id; id = stack_at(timeline, id).caller) {
		frame_id frame = stack_at(timeline, id).frame;

		if (!folding->labels[frame])
			folding->labels[frame] =
				intern_label(timeline, samples_frame_label(timeline, frame));
		vec_push(&folding->path, folding->labels[frame]);
	}
	vec_push(&folding->path, intern_label(timeline, text_for_terminal(thread)));
	if (!on_cpu)
		vec_push(&folding->path, timeline_intern(timeline, OFF_CPU_ROOT));
	while (folding->path.count)
		node = child_of(folding, node, folding->path.items[--folding->path.count]);
	folding->nodes.items[node].value += on_cpu ? total->count : total->weight_ns;
}

static void put_line(struct folding *folding, const struct node *leaf, uint64_t value,
		     struct writer *out)
{
	char number[32];

	for (const struct node *node = leaf; node != folding->nodes.items;
	     node = &folding->nodes.items[node->key.parent])
		vec_push(&folding->path, node->key.label);
	while (folding->path.count) {
		writer_puts(out, timeline_text(folding->timeline,
					       folding->path.items[--folding->path.count]));
		if (folding->path.count)
			writer_puts(out, ";");
	}
	snprintf(number, sizeof(number), " %" PRIu64 "\n", value);
	writer_puts(out, number);
	writer_end_record(out);
}

/* The file has no place to say so. */
static void warn_of_losses(struct timeline *timeline)
{
	const struct timeline_source *source = samples_source_of(timeline);

	if (source && source->lost)
		warn_user("the folded stacks are incomplete: %s samples were lost",
			  format_count(source->lost).text);
}

static int encode(struct timeline *timeline, enum sample_kind kind, struct writer *out,
		  struct error *error)
{
	uint64_t unit = kind == SAMPLE_KIND_ON_CPU ? 1 : NS_PER_US;
	sample_totals totals = { 0 };
	int failure = samples_sum(timeline, 1U << kind, &totals, error);
	struct folding folding = { .timeline = timeline,
				   .labels = xcalloc(stack_frame_count(timeline), sizeof(name_id)),
				   .places = TABLE_OF(struct node_key, uint32_t) };

	vec_push(&folding.nodes, (struct node){ 0 });
	vec_for_each(total, &totals)
		add_total(&folding, total);
	vec_for_each(node, &folding.nodes)
		if (node->value && !failure && !out->failure)
			put_line(&folding, node, (node->value - 1) / unit + 1, out);
	if (!failure)
		warn_of_losses(timeline);
	vec_free(&totals);
	free(folding.labels);
	vec_free(&folding.nodes);
	vec_free(&folding.path);
	table_free(&folding.places);
	return failure;
}

int folded_encode(struct timeline *timeline, struct writer *out, struct error *error)
{
	return encode(timeline, SAMPLE_KIND_ON_CPU, out, error);
}

int folded_off_cpu_encode(struct timeline *timeline, struct writer *out, struct error *error)
{
	return encode(timeline, SAMPLE_KIND_OFF_CPU, out, error);
}
