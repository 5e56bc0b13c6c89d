#include "target/flow_x86_64.h"

#include <string.h>

#include "base/table.h"

#define MOST_PARTS 16
#define SHORT_JUMP_REACH 130
#define JUMP_PATTERN_LENGTH 8
#define LOOP_SEARCH_LIMIT 4096

static const struct depths unknown_depths = { DEPTH_UNKNOWN, DEPTH_UNKNOWN };

struct arrival {
	uint32_t node;
	struct depths depths;
};

struct builder {
	struct flow *flow;
	bool follow_tail_calls;
	const char *doubt;
	/* Code after a call may belong to a path of another depth, if the call never returns. */
	VEC(struct arrival) certain, after_calls;
	struct depths table_depths;
};

static struct instruction *instruction_at(const struct flow *flow, uint32_t node)
{
	return &flow->instructions.items[node];
}

static bool add_part(struct flow *flow, const struct extent *extent, bool own)
{
	struct part part = { *extent, flow->instructions.count, .own = own };

	if (flow->parts.count == MOST_PARTS ||
	    !code_decode(flow->code, extent, &flow->instructions))
		return false;
	part.end = flow->instructions.count;
	for (uint32_t i = part.first; i < part.end; i++)
		vec_push(&flow->nodes, (struct node){ .part = flow->parts.count,
						      .jump = NO_NODE,
						      .first_jumper = NO_NODE,
						      .next_jumper = NO_NODE });
	vec_push(&flow->parts, part);
	return true;
}

/* The node whose bytes hold the address, or NO_NODE. */
static uint32_t find_node(const struct flow *flow, uint64_t address)
{
	vec_for_each(part, &flow->parts) {
		uint32_t low = part->first, high = part->end;

		if (address < part->extent.start || address >= part->extent.end)
			continue;
		while (high - low > 1) {
			uint32_t middle = low + (high - low) / 2;

			if (instruction_at(flow, middle)->address <= address)
				low = middle;
			else
				high = middle;
		}
		return low;
	}
	return NO_NODE;
}

static struct part *part_of(const struct flow *flow, uint32_t node)
{
	return &flow->parts.items[flow->nodes.items[node].part];
}

static int32_t depth_of(struct depths depths, struct stack_address address)
{
	int64_t base = address.base == POINTER_STACK ? depths.stack : depths.frame;
	int64_t depth = base - address.offset;

	if (address.base == POINTER_UNKNOWN || base == DEPTH_UNKNOWN || depth != (int32_t)depth)
		return DEPTH_UNKNOWN;
	return (int32_t)depth;
}

static void leave(struct flow *flow, uint32_t index)
{
	struct node *node = &flow->nodes.items[index];

	node->leaves = true;
	if (node->before.stack != 0 && node->before.stack != DEPTH_UNKNOWN)
		flow->irregular = true;
}

/* Adds the code at `target` to the flow, if it is to be followed. */
static uint32_t follow(struct builder *builder, uint32_t from, uint64_t target)
{
	struct flow *flow = builder->flow;
	struct extent extent;

	if (code_import(flow->code, instruction_at(flow, from)) ||
	    !code_extent(flow->code, target, &extent))
		return NO_NODE;

	bool same_function = extent.cold || flow->nodes.items[from].before.stack != 0;

	if ((!same_function && !builder->follow_tail_calls) ||
	    !add_part(flow, &extent, same_function && part_of(flow, from)->own))
		return NO_NODE;
	flow->follows_tail_call |= !same_function;
	return find_node(flow, target);
}

static void jump_to(struct builder *builder, uint32_t from, uint64_t target, struct depths depths)
{
	struct flow *flow = builder->flow;
	uint32_t to = find_node(flow, target);

	/* Compilers send a path that cannot be taken to the function's end. */
	if (to == NO_NODE && target == part_of(flow, from)->extent.end && depths.stack != 0)
		return;
	if (to == NO_NODE)
		to = follow(builder, from, target);
	if (to == NO_NODE) {
		leave(flow, from);
		return;
	}

	const struct instruction *landing = instruction_at(flow, to);

	/* glibc jumps over a lock prefix while it has one thread. */
	if (target != landing->address + landing->locked && target != landing->address)
		builder->doubt = "it jumps into the middle of an instruction";
	flow->nodes.items[from].jump = to;
	flow->nodes.items[from].next_jumper = flow->nodes.items[to].first_jumper;
	flow->nodes.items[to].first_jumper = from;
	flow->loops_to_entry |= to == 0 && part_of(flow, from)->own;
	vec_push(&builder->certain, (struct arrival){ to, depths });
}

/* Whether the first entry of a table of addresses is a label, and not a function. */
static bool holds_labels(const struct flow *flow, uint64_t table)
{
	struct extent extent;
	uint64_t entry;

	return elf_file_read(code_file(flow->code), table, &entry, sizeof(entry)) ==
		       sizeof(entry) &&
	       code_extent(flow->code, entry, &extent) && (extent.start != entry || extent.cold);
}

/* Tells a switch's indirect jump from a tail call's. */
static bool is_table_jump(const struct flow *flow, uint32_t index)
{
	const struct instruction *jump = instruction_at(flow, index);
	struct depths depths = flow->nodes.items[index].before;
	uint32_t first = part_of(flow, index)->first;

	if (jump->untracked)
		return true;
	if (jump->reference)
		return jump->indexed && holds_labels(flow, jump->reference);
	for (uint32_t i = index; i > first && index - i < JUMP_PATTERN_LENGTH; i--) {
		const struct instruction *earlier = instruction_at(flow, i - 1);

		if (earlier->stack.offset > 0 || earlier->stack.base != POINTER_STACK)
			return false;
		if (earlier->written & jump->jump_register && earlier->adds_registers)
			return true;
		if (earlier->written & jump->jump_register || earlier->control != CONTROL_NEXT)
			break;
	}
	return depths.stack == DEPTH_UNKNOWN ? depths.frame != DEPTH_UNKNOWN : depths.stack != 0;
}

static void note_table(struct builder *builder, struct depths depths)
{
	if (builder->flow->has_table && builder->table_depths.stack != depths.stack)
		depths = unknown_depths;
	builder->table_depths = depths;
	builder->flow->has_table = true;
}

/* Compiled code ends like this only where it is never reached, as after a call to abort. */
static void run_off_end(struct builder *builder, uint32_t index, struct depths depths)
{
	const struct instruction *last = instruction_at(builder->flow, index);

	if (last->control != CONTROL_CALL && !last->system_call && !last->padding &&
	    depths.stack == 0)
		builder->doubt = "it runs on past its end, into other code";
}

static void visit(struct builder *builder, struct arrival arrival)
{
	struct flow *flow = builder->flow;
	uint32_t index = arrival.node;
	struct instruction is = *instruction_at(flow, index);
	struct depths after = { depth_of(arrival.depths, is.stack),
				depth_of(arrival.depths, is.frame) };
	int32_t slot = depth_of(arrival.depths, is.access);

	if (flow->nodes.items[index].reached)
		return;
	flow->nodes.items[index].reached = true;
	flow->nodes.items[index].before = arrival.depths;
	flow->uses_return_slot |= slot <= 0 && slot > -8;
	flow->irregular |= is.loads_stack_pointer;

	if (is.control == CONTROL_RETURN) {
		leave(flow, index);
	} else if (is.control == CONTROL_CALL) {
		if (is.target > part_of(flow, index)->extent.start &&
		    is.target < part_of(flow, index)->extent.end)
			builder->doubt = "it calls into its own middle";
	} else if (is.target) {
		jump_to(builder, index, is.target, after);
	} else if (is.control == CONTROL_JUMP) {
		if (is_table_jump(flow, index))
			note_table(builder, after);
		else
			leave(flow, index);
	}

	if (is.control == CONTROL_RETURN || is.control == CONTROL_JUMP ||
	    is.control == CONTROL_TRAP)
		return;
	if (index + 1 == part_of(flow, index)->end) {
		run_off_end(builder, index, after);
		return;
	}
	flow->nodes.items[index + 1].falls_in = true;
	if (is.control == CONTROL_CALL)
		vec_push(&builder->after_calls, (struct arrival){ index + 1, after });
	else
		vec_push(&builder->certain, (struct arrival){ index + 1, after });
}

static void drain(struct builder *builder)
{
	while (builder->certain.count || builder->after_calls.count)
		visit(builder, builder->certain.count
				       ? builder->certain.items[--builder->certain.count]
				       : builder->after_calls.items[--builder->after_calls.count]);
}

static bool is_unreached_code(const struct flow *flow, uint32_t node)
{
	return !flow->nodes.items[node].reached && !instruction_at(flow, node)->padding;
}

/* Code that nothing else reaches shows that the part's indirect jumps are computed gotos. */
static void reconsider_indirect_exits(struct builder *builder, const struct part *part)
{
	struct flow *flow = builder->flow;
	bool unexplained = false;

	if (flow->has_table || part->extent.landing_pads || !part->extent.described)
		return;
	for (uint32_t i = part->first; i < part->end; i++)
		unexplained |= is_unreached_code(flow, i);
	for (uint32_t i = part->first; i < part->end && unexplained; i++) {
		const struct instruction *is = instruction_at(flow, i);
		struct node *node = &flow->nodes.items[i];

		if (node->leaves && is->control == CONTROL_JUMP && !is->target &&
		    (!is->reference || is->indexed)) {
			node->leaves = false;
			note_table(builder, node->before);
		}
	}
}

static bool may_have_landing_pads(const struct flow *flow, const struct part *part)
{
	if (part->extent.described)
		return part->extent.landing_pads;
	for (uint32_t i = part->first; i < part->end; i++)
		if (flow->nodes.items[i].reached &&
		    instruction_at(flow, i)->control == CONTROL_CALL)
			return true;
	return false;
}

/* Unreached bytes count as code only where a switch or an exception explains them. */
static void visit_hidden_entries(struct builder *builder, size_t part_index)
{
	struct flow *flow = builder->flow;
	struct part part = flow->parts.items[part_index];

	reconsider_indirect_exits(builder, &part);
	if (!flow->has_table && !may_have_landing_pads(flow, &part))
		return;
	for (uint32_t i = part.first; i < part.end; i++) {
		if (!is_unreached_code(flow, i))
			continue;
		flow->nodes.items[i].hidden_from = true;
		visit(builder, (struct arrival){ i, builder->table_depths });
		drain(builder);
	}
}

/* A function that reads its own bytes has data among them, or checks them. */
static bool refers_to_itself(const struct flow *flow, uint32_t index)
{
	const struct instruction *is = instruction_at(flow, index);
	uint32_t node = is->reference ? find_node(flow, is->reference) : NO_NODE;

	if (node == NO_NODE || !flow->nodes.items[index].reached)
		return false;
	if (!is->takes_address || instruction_at(flow, node)->address != is->reference)
		return true;
	if (node == part_of(flow, node)->first)
		return false;
	/* The address of a label, for a computed goto. */
	flow->nodes.items[node].hidden_from = true;
	return !flow->has_table || !part_of(flow, node)->extent.described;
}

const char *flow_build(struct flow *flow, struct code *code, uint64_t function,
		       bool follow_tail_calls)
{
	struct builder builder = { flow, follow_tail_calls, .table_depths = unknown_depths };
	struct extent extent;

	*flow = (struct flow){ code };
	if (!code_extent(code, function, &extent))
		return "its size is unknown";
	extent.start = function;
	if (!add_part(flow, &extent, true))
		return "its bytes are not all instructions";
	visit(&builder, (struct arrival){ 0, { 0, DEPTH_UNKNOWN } });
	drain(&builder);
	for (size_t i = 0; i < flow->parts.count; i++)
		visit_hidden_entries(&builder, i);
	for (uint32_t i = 0; i < flow->nodes.count; i++)
		if (refers_to_itself(flow, i))
			builder.doubt = "it may have data among its instructions";
	vec_free(&builder.certain);
	vec_free(&builder.after_calls);
	return builder.doubt;
}

void flow_free(struct flow *flow)
{
	vec_free(&flow->instructions);
	vec_free(&flow->nodes);
	vec_free(&flow->parts);
}

static void mark_jumps_from(struct flow *flow, uint64_t start, uint64_t end)
{
	instruction_list neighbour = { 0 };
	struct extent extent;

	for (uint64_t at = start; at < end; at++) {
		if (!code_extent(flow->code, at, &extent))
			continue;
		if (find_node(flow, at) == NO_NODE)
			code_decode(flow->code, &extent, &neighbour);
		at = extent.end - 1;
	}
	vec_for_each(is, &neighbour) {
		uint32_t node = is->target ? find_node(flow, is->target) : NO_NODE;

		if (node != NO_NODE)
			flow->nodes.items[node].hidden_from = true;
	}
	vec_free(&neighbour);
}

void flow_mark_neighbours(struct flow *flow)
{
	vec_for_each(part, &flow->parts) {
		uint64_t start = part->extent.start, end = part->extent.end;

		mark_jumps_from(flow, start > SHORT_JUMP_REACH ? start - SHORT_JUMP_REACH : 0,
				start);
		mark_jumps_from(flow, end, end + SHORT_JUMP_REACH);
	}
}

bool flow_entered_unseen(const struct flow *flow, uint32_t node)
{
	return flow->nodes.items[node].hidden_from ||
	       code_entered_from_afar(flow->code, &part_of(flow, node)->extent,
				      instruction_at(flow, node)->address);
}

/* It never returns, and the check that leads to it is the last branch of many a function. */
static bool reports_smashed_stack(const struct flow *flow, uint32_t node)
{
	const struct instruction *is = instruction_at(flow, node);

	return is->control == CONTROL_CALL &&
	       strcmp(code_import(flow->code, is) ?: "", "__stack_chk_fail") == 0;
}

bool flow_in_loop(const struct flow *flow, uint32_t node)
{
	struct table seen = TABLE_OF(uint32_t, bool);
	VEC(uint32_t) pending = { 0 };
	bool found = false;

	vec_push(&pending, node);
	while (pending.count && !found) {
		uint32_t at = pending.items[--pending.count];
		bool falls = at + 1 < flow->nodes.count && flow->nodes.items[at + 1].falls_in &&
			     !reports_smashed_stack(flow, at);
		uint32_t successors[] = { flow->nodes.items[at].jump, falls ? at + 1 : NO_NODE };

		for (size_t i = 0; i < ARRAY_SIZE(successors); i++) {
			if (successors[i] == NO_NODE || table_get(&seen, &successors[i]))
				continue;
			found |= successors[i] == node || seen.count > LOOP_SEARCH_LIMIT;
			table_put(&seen, &successors[i]);
			vec_push(&pending, successors[i]);
		}
	}
	vec_free(&pending);
	table_free(&seen);
	return found;
}
