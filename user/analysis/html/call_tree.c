#include "analysis/html/call_tree.h"

#include "analysis/distribution.h"
#include "analysis/html/glossary.h"

#define MOST_NODES 200000
#define DEEPEST 200

void call_tree_init(struct call_tree *tree)
{
	*tree = (struct call_tree){ .places = TABLE_OF(struct call_key, uint32_t) };
	vec_push(&tree->nodes, (struct call_node){ .key.kind = NODE_THREAD });
}

static uint32_t add_node(struct call_tree *tree, struct call_key key)
{
	uint32_t depth = tree->nodes.items[key.parent].depth + 1;

	vec_push(&tree->nodes, (struct call_node){ key, depth });
	return (uint32_t)tree->nodes.count - 1;
}

uint32_t call_tree_child(struct call_tree *tree, struct call_key key)
{
	struct call_node parent = tree->nodes.items[key.parent];

	if (parent.key.kind == NODE_REST)
		return key.parent;
	if (parent.latest && memcmp(&tree->nodes.items[parent.latest].key, &key, sizeof(key)) == 0)
		return parent.latest;

	const uint32_t *known = table_get(&tree->places, &key);

	if (known)
		parent.latest = *known;
	else if (tree->places.count < MOST_NODES && parent.depth < DEEPEST)
		parent.latest = *(uint32_t *)table_put(&tree->places, &key) = add_node(tree, key);
	else
		parent.latest = parent.rest =
			parent.rest ?: add_node(tree, (struct call_key){ key.parent, NODE_REST });
	tree->nodes.items[key.parent] = parent;
	return parent.latest;
}

/* A parent is as wide as its children at least, so this too puts it before them. */
static int widest_first(const void *left, const void *right, void *tree)
{
	const struct call_node *nodes = ((struct call_tree *)tree)->nodes.items;
	uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;

	return COMPARE(nodes[b].total_ns, nodes[a].total_ns) ?: COMPARE(a, b);
}

static uint32_t name_number(struct glossary *names, struct timeline *timeline,
			    const struct call_key *key, size_t *budget)
{
	const char *place = timeline_text(timeline, key->place);

	data_open(&names->entries, NULL, '[');
	data_name(&names->entries, NULL, timeline_text(timeline, key->name), NAME_WIDTH);
	data_name(&names->entries, NULL, key->kind == NODE_SPAN ? place : basename(place),
		  TITLE_WIDTH);
	data_uint(&names->entries, NULL, key->kind);
	data_close(&names->entries, ']');
	return glossary_keep(names, budget);
}

/* Each node is four numbers: its parent's, its name's, its total and its self time. */
static void write_nodes(struct call_tree *tree, const uint32_t *order, struct timeline *timeline,
			struct writer *out, size_t budget)
{
	uint32_t *numbers = xcalloc(tree->nodes.count, sizeof(*numbers)), written = 0;
	struct glossary names;

	glossary_init(&names);
	data_open(out, "nodes", '[');
	for (size_t i = 0; i < tree->nodes.count && budget > 4UL * LONGEST_UINT; i++) {
		const struct call_node *node = &tree->nodes.items[order[i]];
		size_t before = out->used;

		if (node->key.kind == NODE_REST)
			continue;
		budget -= 4UL * LONGEST_UINT;

		uint32_t name = name_number(&names, timeline, &node->key, &budget);

		if (name == NOT_IN_GLOSSARY || !node->total_ns)
			break;
		numbers[order[i]] = written++;
		data_uint(out, NULL, numbers[node->key.parent]);
		data_uint(out, NULL, name);
		data_uint(out, NULL, node->total_ns);
		data_uint(out, NULL, node->self_ns);
		budget += 4UL * LONGEST_UINT - (out->used - before);
	}
	data_close(out, ']');
	glossary_finish(&names, out, "names");
	free(numbers);
}

void call_tree_write(struct call_tree *tree, struct timeline *timeline, struct writer *out,
		     const char *key, size_t budget)
{
	struct call_node *nodes = tree->nodes.items;
	uint32_t *order = xcalloc(tree->nodes.count, sizeof(*order));

	for (uint32_t i = (uint32_t)tree->nodes.count; i--;) {
		order[i] = i;
		add_saturating(&nodes[i].total_ns, nodes[i].self_ns);
		if (i != NODE_ROOT)
			add_saturating(&nodes[nodes[i].key.parent].total_ns, nodes[i].total_ns);
	}
	qsort_r(order, tree->nodes.count, sizeof(*order), widest_first, tree);
	if (nodes[NODE_ROOT].total_ns) {
		data_open(out, key, '{');
		write_nodes(tree, order, timeline, out, budget);
		data_close(out, '}');
	} else {
		data_null(out, key);
	}
	free(order);
}

void call_tree_free(struct call_tree *tree)
{
	vec_free(&tree->nodes);
	table_free(&tree->places);
}
