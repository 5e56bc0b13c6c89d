/* Time by path of calls, for a flame graph. What finds no room stays in its caller's total. */
#pragma once

#include "analysis/html/data.h"
#include "base/table.h"
#include "timeline/stacks.h"

/* Kinds of node beyond enum frame_kind. page/flame.js has the same. */
enum {
	NODE_THREAD = FRAME_GAP + 1,
	NODE_SPAN,
	NODE_REST, /* stands for the calls that found no room, and is never written */
};

#define NODE_ROOT 0

struct call_key {
	uint32_t parent, kind;
	name_id name, place; /* a file, a module or a category */
};

struct call_node {
	struct call_key key;
	uint32_t depth;
	uint32_t rest, latest; /* two of its children, or 0 */
	uint64_t self_ns, total_ns;
};

struct call_tree {
	VEC(struct call_node) nodes; /* a parent comes before its children */
	struct table places;
};

void call_tree_init(struct call_tree *tree);
/* Finds or adds the node. The caller adds to its `self_ns`. */
uint32_t call_tree_child(struct call_tree *tree, struct call_key key);
/* Writes the widest nodes that fit in `budget`, or null if the tree has no time. */
void call_tree_write(struct call_tree *tree, struct timeline *timeline, struct writer *out,
		     const char *key, size_t budget);
void call_tree_free(struct call_tree *tree);
