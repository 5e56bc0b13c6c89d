#include "target/planner.h"

#include <string.h>

#include "base/units.h"
#include "target/call_graph_x86_64.h"

/* The most instructions that a site moves past, and that the span therefore leaves out. */
#define LONGEST_MOVE 16
#define LARGEST_STACK_OFFSET ((1 << 20) - 1)
/* Decoding all of a file takes about 70 ms for each MiB. */
#define LARGEST_SEARCHED_CODE (2 * MIB)

struct planner {
	struct code *code;
	struct call_graph calls;
};

struct planner *planner_new(const struct elf_file *file, struct symbols *symbols)
{
	struct planner *planner = xcalloc(1, sizeof(*planner));

	planner->code = code_new(file, symbols);
	planner->calls =
		call_graph_new(planner->code, code_size(planner->code) <= LARGEST_SEARCHED_CODE);
	return planner;
}

void planner_free(struct planner *planner)
{
	if (!planner)
		return;
	call_graph_free(&planner->calls);
	code_free(planner->code);
	free(planner);
}

bool planner_is_go(const struct planner *planner)
{
	return code_is_go(planner->code);
}

bool planner_may_switch_stacks(struct planner *planner)
{
	return code_size(planner->code) > LARGEST_SEARCHED_CODE ||
	       code_may_switch_stacks(planner->code);
}

/* Whether a site may move past the node without losing a call or any time that matters. */
static bool can_pass(const struct flow *flow, uint32_t index)
{
	const struct instruction *is = &flow->instructions.items[index];

	return is->quiet && (is->access.base != POINTER_FRAME || is->takes_address ||
			     flow->nodes.items[index].before.frame != DEPTH_UNKNOWN);
}

/* Go checks its stack's size first, against a field of the goroutine, which is always there. */
static bool is_go_stack_check(const struct flow *flow, uint32_t index)
{
	return code_is_go(flow->code) && flow->loops_to_entry && index < 2 &&
	       flow->instructions.items[index].control == CONTROL_NEXT &&
	       flow->instructions.items[index + 1].control == CONTROL_BRANCH;
}

static bool can_move_entry_past(const struct flow *flow, uint32_t index, enum entry_needs needs)
{
	if (index + 1 >= flow->parts.items[0].end)
		return false;

	const struct node *next = &flow->nodes.items[index + 1];

	if (needs & KEEP_ARGUMENTS && flow->instructions.items[index].written & ARGUMENT_REGISTERS)
		return false;
	if (next->before.stack < 0 ||
	    next->before.stack > (needs & KEEP_STACK_POINTER ? 0 : LARGEST_STACK_OFFSET))
		return false;
	return (can_pass(flow, index) || is_go_stack_check(flow, index)) &&
	       next->first_jumper == NO_NODE && !flow_entered_unseen(flow, index + 1);
}

/* The first emulated instruction that will do, else the first that can be stepped, or NO_NODE. */
static uint32_t choose_entry(const struct flow *flow, enum entry_needs needs)
{
	uint32_t best = NO_NODE;

	for (uint32_t i = 0; i <= LONGEST_MOVE; i++) {
		const struct instruction *is = &flow->instructions.items[i];
		/* A switch may jump anywhere, except back to where the frame was being built. */
		bool fires_once = i == 0 || !flow->has_table || is->stack.offset < 0;

		if (is->probing == PROBING_EMULATED)
			return fires_once ? i : best;
		/* A function that is a few quiet instructions then needs only one probe. */
		if (is->probing == PROBING_STEPPED && fires_once &&
		    (best == NO_NODE || (flow->nodes.items[i].leaves && !needs)))
			best = i;
		if (!can_move_entry_past(flow, i, needs))
			break;
	}
	return best;
}

static const char *plan_entry(const struct flow *flow, enum entry_needs needs,
			      struct entry_site *site, bool *probes_call)
{
	uint32_t index = choose_entry(flow, needs);

	if (index == NO_NODE)
		return "the kernel cannot probe its first instruction";

	const struct instruction *is = &flow->instructions.items[index];

	*site = (struct entry_site){ is->address, flow->nodes.items[index].before.stack,
				     is->probing == PROBING_EMULATED, flow->loops_to_entry };
	*probes_call |= is->control == CONTROL_CALL;
	return NULL;
}

const char *planner_entry(struct planner *planner, uint64_t function, enum entry_needs needs,
			  struct entry_site *site)
{
	struct flow flow;
	const char *problem = flow_build(&flow, planner->code, function, false);
	bool probes_call = false;

	if (!problem) {
		flow_mark_neighbours(&flow);
		problem = plan_entry(&flow, needs, site, &probes_call);
	}
	flow_free(&flow);
	return problem;
}

/* Adds a site at the node, on the way to the exit that `exit` describes. */
static bool add_exit(struct function_plan *plan, const struct flow *flow, uint32_t index,
		     struct exit_site exit, bool taken)
{
	const struct instruction *is = &flow->instructions.items[index];
	bool branch = is->control == CONTROL_BRANCH;

	exit.address = is->address;
	exit.emulated = is->probing == PROBING_EMULATED;
	exit.condition = branch ? is->condition : 0;
	exit.if_taken = !branch || taken;
	exit.if_not_taken = !branch || !taken;
	vec_push(&plan->exits, exit);
	return branch ? exit.emulated : is->probing != PROBING_UNSAFE;
}

/* A branch inside a loop would fire on every turn. */
static bool add_early_exit(struct function_plan *plan, const struct flow *flow, uint32_t index,
			   struct exit_site exit, bool taken)
{
	const struct instruction *is = &flow->instructions.items[index];

	return is->probing == PROBING_EMULATED &&
	       (is->control != CONTROL_BRANCH || !flow_in_loop(flow, index)) &&
	       add_exit(plan, flow, index, exit, taken);
}

/* Restates where the return address is in terms of the registers before the instruction. */
static bool step_back(struct exit_site *exit, const struct instruction *is)
{
	struct stack_address source = exit->from_frame_pointer ? is->frame : is->stack;
	int64_t offset = (int64_t)exit->stack_offset + source.offset;

	exit->from_frame_pointer = source.base == POINTER_FRAME;
	exit->stack_offset = (uint32_t)offset;
	return source.base != POINTER_UNKNOWN && offset >= 0 && offset <= LARGEST_STACK_OFFSET;
}

/* Covers every way into the quiet instructions before an exit with an emulated site. */
static bool move_exit(struct function_plan *plan, const struct flow *flow, uint32_t index,
		      struct exit_site exit)
{
	for (unsigned moved = 0; moved < LONGEST_MOVE; moved++, index--) {
		const struct node *node = &flow->nodes.items[index];

		if (index == 0 || flow_entered_unseen(flow, index))
			return false;
		for (uint32_t jumper = node->first_jumper; jumper != NO_NODE;
		     jumper = flow->nodes.items[jumper].next_jumper)
			if (!add_early_exit(plan, flow, jumper, exit, true))
				return false;
		if (!node->falls_in)
			return true;

		const struct instruction *previous = &flow->instructions.items[index - 1];

		if (previous->control == CONTROL_BRANCH)
			return add_early_exit(plan, flow, index - 1, exit, false);
		if (!can_pass(flow, index - 1) || !step_back(&exit, previous))
			return false;
		if (previous->probing == PROBING_EMULATED)
			return add_exit(plan, flow, index - 1, exit, true);
	}
	return false;
}

static const char *plan_exits(struct function_plan *plan, const struct flow *flow)
{
	for (uint32_t i = 0; i < flow->nodes.count; i++) {
		const struct instruction *is = &flow->instructions.items[i];
		struct exit_site exit = { .tail_call = is->control != CONTROL_RETURN };
		size_t count = plan->exits.count;

		if (!flow->nodes.items[i].leaves)
			continue;
		if (is->probing != PROBING_EMULATED && is->control != CONTROL_BRANCH &&
		    !flow->has_table && move_exit(plan, flow, i, exit))
			continue;
		plan->exits.count = count;
		if (!add_exit(plan, flow, i, exit, true))
			return "the kernel cannot probe one of its exits";
	}
	return NULL;
}

static const char *why_no_return_probe(const struct flow *flow)
{
	bool returns = false;

	vec_for_each(node, &flow->nodes)
		returns |= node->leaves;
	if (code_is_go(flow->code))
		return "Go moves its stacks";
	if (flow->uses_return_slot)
		return "it uses its return address";
	if (flow->irregular)
		return "it may change stacks";
	if (flow->loops_to_entry)
		return "it jumps back to its start";
	return returns ? NULL : "it never returns";
}

static void plan_return_probe(struct planner *planner, const struct flow *flow,
			      struct function_plan *plan)
{
	plan->no_return_probe = why_no_return_probe(flow)
					?: plan_entry(flow, KEEP_STACK_POINTER, &plan->return_entry,
						      &plan->probes_call);
	if (plan->no_return_probe)
		return;

	struct reach reach = call_graph_reach(&planner->calls, flow->parts.items[0].extent.start);

	if (reach.recursive || flow->nodes.items[0].first_jumper != NO_NODE)
		plan->no_return_probe = "it is recursive, and return probes nest only 64 deep";
	else
		plan->safety = reach.closed ? RETURN_CLOSED : RETURN_IF_PLAIN_PROCESS;
}

/* Whether the instruction is `mov $15, %eax` or `mov $15, %rax`, the number of rt_sigreturn. */
static bool selects_sigreturn(const struct flow *flow, const struct instruction *is)
{
	static const uint8_t to_eax[] = { 0xb8, 15, 0, 0, 0 },
			     to_rax[] = { 0x48, 0xc7, 0xc0, 15, 0, 0, 0 };
	uint8_t bytes[sizeof(to_rax)];

	return (is->length == sizeof(to_eax) || is->length == sizeof(to_rax)) &&
	       elf_file_read(code_file(flow->code), is->address, bytes, is->length) == is->length &&
	       memcmp(bytes, is->length == sizeof(to_eax) ? to_eax : to_rax, is->length) == 0;
}

static bool ends_signal_handler(const struct flow *flow)
{
	for (uint32_t i = 1; i < flow->nodes.count; i++)
		if (flow->instructions.items[i].system_call && flow->nodes.items[i].falls_in &&
		    selects_sigreturn(flow, &flow->instructions.items[i - 1]))
			return true;
	return false;
}

static const char *plan_function(struct planner *planner, uint64_t function, bool follow_tail_calls,
				 struct function_plan *plan)
{
	struct flow flow;
	const char *problem = flow_build(&flow, planner->code, function, follow_tail_calls);

	*plan = (struct function_plan){ .follows_tail_call = flow.follows_tail_call };
	/* Its exit would be on another goroutine's stack, and end a call of that one's. */
	if (!problem && flow.irregular && planner_is_go(planner))
		problem = "it switches goroutines";
	if (!problem && ends_signal_handler(&flow))
		problem = "it ends a signal handler, and its own end cannot be seen";
	if (!problem) {
		flow_mark_neighbours(&flow);
		problem = plan_entry(&flow, KEEP_NOTHING, &plan->entry, &plan->probes_call);
	}
	if (!problem) {
		plan->no_exits = plan_exits(plan, &flow);
		plan_return_probe(planner, &flow, plan);
	}
	flow_free(&flow);
	return problem;
}

const char *planner_function(struct planner *planner, uint64_t function, struct function_plan *plan)
{
	const char *problem = plan_function(planner, function, !planner_is_go(planner), plan);

	if ((problem || plan->no_exits) && plan->follows_tail_call) {
		struct function_plan alone;

		problem = plan_function(planner, function, false, &alone);
		alone.safety = RETURN_NEVER;
		alone.no_return_probe = "it jumps to code that is not understood";
		free(plan->exits.items);
		*plan = alone;
	}
	return problem ?: plan->safety == RETURN_NEVER ? plan->no_exits : NULL;
}

static void list_returns(const struct flow *flow, address_list *returns)
{
	for (uint32_t i = 0; i < flow->nodes.count; i++) {
		const struct instruction *is = &flow->instructions.items[i];

		if (!flow->nodes.items[i].leaves)
			continue;
		if (is->control != CONTROL_RETURN || is->probing == PROBING_UNSAFE) {
			returns->count = 0;
			return;
		}
		vec_push(returns, is->address);
	}
}

static bool only_forwards(const struct flow *flow)
{
	for (uint32_t i = 0; i < flow->nodes.count; i++) {
		const struct instruction *is = &flow->instructions.items[i];

		if (!flow->nodes.items[i].leaves)
			continue;

		const char *import = code_import(flow->code, is);

		if (is->control != CONTROL_JUMP || is->target || (import && *import))
			return false;
	}
	return true;
}

const char *planner_call(struct planner *planner, uint64_t function, struct call_plan *plan)
{
	struct flow flow;
	const char *problem = flow_build(&flow, planner->code, function, false);

	*plan = (struct call_plan){ 0 };
	if (!problem) {
		flow_mark_neighbours(&flow);
		problem = plan_entry(&flow, KEEP_ARGUMENTS | KEEP_STACK_POINTER, &plan->entry,
				     &plan->probes_call);
	}
	if (!problem) {
		plan->fit_for_return_probe = !why_no_return_probe(&flow);
		plan->only_forwards = only_forwards(&flow);
		list_returns(&flow, &plan->returns);
	}
	flow_free(&flow);
	return problem;
}

bool planner_implementations(struct planner *planner, uint64_t resolver, address_list *functions)
{
	instruction_list instructions = { 0 };
	size_t first = functions->count;
	struct extent extent;

	if (code_extent(planner->code, resolver, &extent))
		code_decode(planner->code, &extent, &instructions);
	vec_for_each(is, &instructions) {
		bool fresh = is->takes_address &&
			     code_extent(planner->code, is->reference, &extent) &&
			     extent.start == is->reference;

		for (size_t i = first; i < functions->count; i++)
			fresh &= functions->items[i] != is->reference;
		if (fresh)
			vec_push(functions, is->reference);
	}
	vec_free(&instructions);
	/* A resolver with one choice in sight has another elsewhere, such as in the vDSO. */
	if (functions->count - first < 2)
		functions->count = first;
	return functions->count > first;
}
