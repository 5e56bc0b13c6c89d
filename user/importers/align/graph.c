/*
 * At one moment each link bounds the difference of two corrections, so the bounds on each are
 * shortest paths from the root, and a contradiction is a negative cycle. That is solved at a few
 * moments, the knots. Corrections are straight lines, so the bounds hold along the chords between.
 */
#include "importers/align/graph.h"

#include <math.h>
#include <sys/param.h>

#define KNOTS 17
/* After so many contradictions, only the links of a spanning tree are kept. */
#define MOST_REFUTED 16

struct vertex {
	double spread;              /* summed along the tree */
	struct link *tree;          /* towards the root */
	struct range span;          /* on a root: the windows of all its clocks */
	double distance;            /* in the search that is under way */
	struct link *cause;         /* of that distance */
	struct range bounds[KNOTS]; /* on what is still to be added to the tree's correction */
};

struct graph {
	struct host_clock *clocks;
	struct vertex *vertices;
	size_t count;
	link_list *links;
	struct range *ranges; /* of each link, at the knot in hand */
};

static double line_at(struct line line, double time)
{
	return line.offset + line.drift * time;
}

double graph_time(const struct host_clock *clock, double time)
{
	return (time + clock->correction.offset) / (1 - clock->correction.drift);
}

void graph_refute(struct host_clock *clocks, struct link *link)
{
	uint32_t later = MAX(link->first, link->second), earlier = MIN(link->first, link->second);
	bool has_window = clocks[later].window.low <= clocks[later].window.high;
	struct host_clock *blamed = &clocks[has_window ? later : earlier];

	blamed->refuted = link->method;
	blamed->refuted_with = has_window ? earlier : later;
	link_free(link);
}

/* Passes go each way in turn, so that a chain takes few in whichever order it is listed. */
static size_t place_in_pass(const struct graph *graph, size_t pass, size_t i)
{
	return pass % 2 ? graph->links->count - 1 - i : i;
}

static bool extend_tree(struct graph *graph, struct link *link, uint32_t from, uint32_t to)
{
	const struct host_clock *known = &graph->clocks[from];
	struct host_clock *clock = &graph->clocks[to];
	double spread = graph->vertices[from].spread + link->spread + 1;
	double drift = link->guess.drift, offset = link->guess.offset - drift * link->time;
	struct line own = known->correction;

	if (known->root > clock->root ||
	    (known->root == clock->root && spread >= graph->vertices[to].spread))
		return false;
	graph->vertices[to].spread = spread;
	graph->vertices[to].tree = link;
	clock->root = known->root;
	clock->method = link->method;
	/* The link's time is that of its first clock. */
	clock->correction = from == link->first
				    ? (struct line){ own.offset * (1 - drift) + offset,
						     own.drift * (1 - drift) + drift }
				    : (struct line){ (own.offset - offset) / (1 - drift),
						     (own.drift - drift) / (1 - drift) };
	return true;
}

/* Gives each clock the guesses along the surest path from its root. */
static void grow_trees(struct graph *graph)
{
	bool changed = true;

	for (uint32_t i = 0; i < graph->count; i++) {
		graph->vertices[i] = (struct vertex){ .span = { INFINITY, -INFINITY } };
		graph->clocks[i].root = i;
		graph->clocks[i].method = REFINED_BY_NOTHING;
		graph->clocks[i].correction = (struct line){ 0 };
		graph->clocks[i].uncertainty = 0;
	}
	for (size_t pass = 0; changed; pass++) {
		changed = false;
		for (size_t i = 0; i < graph->links->count; i++) {
			struct link *link = &graph->links->items[place_in_pass(graph, pass, i)];

			if (link->corners.count)
				changed |= extend_tree(graph, link, link->first, link->second) ||
					   extend_tree(graph, link, link->second, link->first);
		}
	}
	for (const struct host_clock *at = graph->clocks; at < graph->clocks + graph->count; at++) {
		struct range *span = &graph->vertices[at->root].span;

		if (at->window.low <= at->window.high)
			*span = (struct range){ MIN(span->low, graph_time(at, at->window.low)),
						MAX(span->high,
						    graph_time(at, at->window.high) + 1) };
	}
}

static double knot_time(const struct graph *graph, uint32_t clock, int knot)
{
	struct range span = graph->vertices[graph->clocks[clock].root].span;

	return span.low + (span.high - span.low) * knot / (KNOTS - 1);
}

static void measure_links(struct graph *graph, int knot)
{
	for (size_t i = 0; i < graph->links->count; i++) {
		const struct link *link = &graph->links->items[i];
		double time = knot_time(graph, link->first, knot);
		double first = line_at(graph->clocks[link->first].correction, time);
		double taken = line_at(graph->clocks[link->second].correction, time) - first;
		struct range range = link_range(link, time - first);

		/* Rounding must not make a cycle negative. */
		graph->ranges[i] = (struct range){ range.low - taken - 2, range.high - taken + 2 };
	}
}

static bool relax(struct graph *graph, struct link *link, uint32_t from, uint32_t to, double length)
{
	double distance = graph->vertices[from].distance + length;

	if (distance >= graph->vertices[to].distance)
		return false;
	graph->vertices[to].distance = distance;
	graph->vertices[to].cause = link;
	return true;
}

/* Of the cycle that the causes of this clock's distance lead to. */
static struct link *weakest_of_cycle(const struct graph *graph, uint32_t clock)
{
	struct link *weakest = graph->vertices[clock].cause;

	for (size_t i = 0; i < 2 * graph->count && graph->vertices[clock].cause; i++) {
		struct link *link = graph->vertices[clock].cause;

		if (i <= graph->count || link->method > weakest->method ||
		    (link->method == weakest->method && link->spread > weakest->spread))
			weakest = link;
		clock = link->first == clock ? link->second : link->first;
	}
	return weakest;
}

/* Finds how far up, or down, each correction can go. Returns a link if they contradict. */
static struct link *find_distances(struct graph *graph, bool is_up)
{
	for (uint32_t i = 0; i < graph->count; i++) {
		graph->vertices[i].distance = graph->clocks[i].root == i ? 0 : INFINITY;
		graph->vertices[i].cause = NULL;
	}
	for (size_t pass = 0;; pass++) {
		size_t changed = graph->count;

		for (size_t i = 0; i < graph->links->count; i++) {
			size_t place = place_in_pass(graph, pass, i);
			struct link *link = &graph->links->items[place];
			double up = graph->ranges[place].high, down = -graph->ranges[place].low;

			if (!link->corners.count)
				continue;
			if (relax(graph, link, link->first, link->second, is_up ? up : down))
				changed = link->second;
			if (relax(graph, link, link->second, link->first, is_up ? down : up))
				changed = link->first;
		}
		if (changed == graph->count)
			return NULL;
		if (pass > graph->count)
			return weakest_of_cycle(graph, (uint32_t)changed);
	}
}

static struct link *find_bounds(struct graph *graph)
{
	for (int knot = 0; knot < KNOTS; knot++) {
		measure_links(graph, knot);
		for (int is_up = 0; is_up <= 1; is_up++) {
			struct link *refuted = find_distances(graph, is_up);

			if (refuted)
				return refuted;
			for (size_t i = 0; i < graph->count; i++) {
				struct vertex *vertex = &graph->vertices[i];

				if (is_up)
					vertex->bounds[knot].high = vertex->distance;
				else
					vertex->bounds[knot].low = -vertex->distance;
			}
		}
	}
	return NULL;
}

/* The offsets at which a line of this drift keeps within a clock's bounds. */
static struct range room_for(const struct graph *graph, uint32_t clock, double drift)
{
	struct range room = { -INFINITY, INFINITY };

	for (int knot = 0; knot < KNOTS; knot++) {
		struct range bounds = graph->vertices[clock].bounds[knot];
		double rise = drift * knot_time(graph, clock, knot);

		room = (struct range){ MAX(room.low, bounds.low - rise),
				       MIN(room.high, bounds.high - rise) };
	}
	return room;
}

/* What to add to the tree's guess, which stays if it is the surer and the bounds allow it. */
static struct line choose(const struct graph *graph, uint32_t clock)
{
	const struct vertex *vertex = &graph->vertices[clock];
	struct range first = vertex->bounds[0], last = vertex->bounds[KNOTS - 1];
	struct range room = room_for(graph, clock, 0);
	double drift = 0;

	if (room.low > room.high) {
		drift = (last.low + last.high - first.low - first.high) / 2 /
			(knot_time(graph, clock, KNOTS - 1) - knot_time(graph, clock, 0));
		drift = MIN(MAX(drift, -MOST_PART_DRIFT / 2), MOST_PART_DRIFT / 2);
		room = room_for(graph, clock, drift);
	} else if (room.high - room.low > 2 * vertex->spread) {
		return (struct line){ MIN(MAX(0, room.low), room.high) };
	}
	return (struct line){ (room.low + room.high) / 2, drift };
}

static double worst_error(const struct graph *graph, uint32_t clock, struct line chosen)
{
	const struct host_clock *own = &graph->clocks[clock];
	const struct range *bounds = graph->vertices[clock].bounds;
	double from = graph_time(own, own->window.low), to = graph_time(own, own->window.high);
	double worst = 0;

	for (int knot = 0; knot + 1 < KNOTS; knot++) {
		double left = knot_time(graph, clock, knot);
		double right = knot_time(graph, clock, knot + 1);

		for (int side = 0; side <= 1 && left <= to && right >= from; side++) {
			double time = side ? MIN(right, to) : MAX(left, from);
			double share = right > left ? (time - left) / (right - left) : 0;
			double low = bounds[knot].low * (1 - share) + bounds[knot + 1].low * share;
			double high =
				bounds[knot].high * (1 - share) + bounds[knot + 1].high * share;

			worst = MAX(worst, high - line_at(chosen, time));
			worst = MAX(worst, line_at(chosen, time) - low);
		}
	}
	/* The knots were themselves placed by guesses, and a clock drifts meanwhile. */
	return worst * (1 + MOST_PART_DRIFT);
}

static void keep_trees(struct graph *graph)
{
	vec_for_each(link, graph->links)
		if (graph->vertices[link->first].tree != link &&
		    graph->vertices[link->second].tree != link)
			link_free(link);
}

void graph_solve(struct host_clock *clocks, size_t count, link_list *links)
{
	struct graph graph = { clocks, xcalloc(count, sizeof(struct vertex)), count, links,
			       xcalloc(links->count + 1, sizeof(struct range)) };

	grow_trees(&graph);
	for (int refuted = 1;; refuted++) {
		struct link *weakest = find_bounds(&graph);

		if (!weakest)
			break;
		graph_refute(clocks, weakest);
		grow_trees(&graph);
		if (refuted >= MOST_REFUTED)
			keep_trees(&graph);
	}
	for (uint32_t i = 0; i < count; i++) {
		if (clocks[i].root == i)
			continue;

		struct line chosen = choose(&graph, i);

		clocks[i].uncertainty = worst_error(&graph, i, chosen);
		clocks[i].correction.offset += chosen.offset;
		clocks[i].correction.drift += chosen.drift;
	}
	free(graph.vertices);
	free(graph.ranges);
}
