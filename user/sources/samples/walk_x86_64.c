#include "sources/samples/walk.h"

#include "sources/samples/rules.h"

#define WORD 8
#define MAX_FRAMES 1024
/* The search for a caller: how far up it looks, and how many steps all its trials may take. */
#define SEARCHED_WORDS 2048
#define SEARCH_STEPS 4096
#define PUSHED_WORDS 8

#define GAP_TOO_DEEP "[stack too deep]"
#define GAP_NO_RULES "[no unwind information]"
#define GAP_UNKNOWN_CODE "[unknown code]"
#define GAP_UNREADABLE_FILE "[file could not be read]"
#define GAP_NOT_COPIED "[stack could not be read]"
#define GAP_GUESSED "[callers guessed]"

static const char *const user_gaps[] = {
	[USER_EXITING] = "[thread exiting]",
	[USER_IN_EXEC] = "[in exec]",
	[USER_32_BIT] = "[32-bit code]",
	[USER_UNREADABLE] = GAP_NOT_COPIED,
};

struct walker {
	struct spaces *spaces;
	struct rules rules;

	const struct raw_stack *stack;
	struct space *space;
	struct frame_memory memory;
	bool ran_off_the_copy;
	int search_steps;
};

/* A frame, and where its code is. */
struct position {
	struct frame_state state;
	bool was_interrupted;  /* else its address is one to return to */
	struct module *module; /* NULL if there is no code */
	uint64_t ip, address;
};

static uint64_t unhidden(const struct taken_stack *taken, uint64_t slot, uint64_t word)
{
	for (int i = 0; word == taken->trampoline && i < taken->return_count; i++)
		if (taken->returns[i].slot == slot)
			return taken->returns[i].address;
	return word;
}

static bool read_copy(void *context, uint64_t address, uint64_t *word)
{
	struct walker *walker = context;
	const struct taken_stack *taken = walker->stack->taken;
	const uint8_t *bytes = walker->stack->bytes;

	for (size_t i = 0; i < ARRAY_SIZE(taken->pieces); i++) {
		struct stack_piece piece = taken->pieces[i];

		if (piece.size >= WORD && address - piece.address <= piece.size - WORD) {
			memcpy(word, bytes + (address - piece.address), WORD);
			*word = unhidden(taken, address, *word);
			return true;
		}
		bytes += piece.size;
	}
	walker->ran_off_the_copy = true;
	return false;
}

struct walker *walker_new(struct spaces *spaces, struct modules *modules)
{
	struct walker *walker = xcalloc(1, sizeof(*walker));

	*walker = (struct walker){ spaces, .memory = { read_copy, walker } };
	rules_init(&walker->rules, modules);
	return walker;
}

void walker_free(struct walker *walker)
{
	if (walker)
		rules_free(&walker->rules);
	free(walker);
}

/* A call may be its function's last instruction, so a caller is looked up a byte earlier. */
static bool locate(struct walker *walker, struct position *at)
{
	at->ip = at->state.values[REGISTER_IP] - !at->was_interrupted;
	at->module = space_locate(walker->spaces, walker->space, walker->stack->taken->header.time,
				  at->ip, &at->address);
	return at->module;
}

static enum rule_kind rule_kind_at(struct walker *walker, const struct position *at)
{
	if (at->module->kind != MODULE_FILE && at->module->kind != MODULE_VDSO)
		return RULE_NONE;
	return rules_at(&walker->rules, at->module, at->address)->kind;
}

/* Code that was made at run time can only have been called through a pointer. */
static bool may_have_called(struct walker *walker, const struct position *caller,
			    const struct module *callee)
{
	if (!caller->module || caller->module->kind != MODULE_FILE)
		return false;

	enum call_kind call = rules_call_at(&walker->rules, caller->module, caller->address);

	return call == CALL_INDIRECT || (call == CALL_DIRECT && callee->kind != MODULE_GENERATED);
}

/* Go always keeps a frame pointer. In generated code the register may hold anything. */
static enum step_result follow_frame_pointer(struct walker *walker, struct position *at)
{
	struct position caller = { at->state };
	bool is_go = at->module->is_go;

	if (is_go && frame_knows(&at->state, REGISTER_FP) && !at->state.values[REGISTER_FP])
		return STEP_OUTERMOST;
	if ((!is_go && at->module->kind != MODULE_GENERATED) ||
	    frame_pointer_step(&walker->memory, &caller.state) != STEP_DONE ||
	    !locate(walker, &caller))
		return STEP_FAILED;
	if (caller.module != at->module && !may_have_called(walker, &caller, at->module))
		return STEP_FAILED;
	*at = caller;
	return STEP_DONE;
}

/* After STEP_DONE it is at the caller, whose code may be unknown. */
static enum step_result step(struct walker *walker, struct position *at)
{
	enum rule_kind kind = rule_kind_at(walker, at);
	uint64_t sp = at->state.values[REGISTER_SP];

	walker->ran_off_the_copy = false;
	if (kind == RULE_NONE)
		return follow_frame_pointer(walker, at);

	enum step_result result =
		rules_step(&walker->rules, at->module, at->address, &walker->memory, &at->state);

	if (result != STEP_DONE)
		return result;
	/* vfork and longjmp have frames of no size, but a stack that stands still is a loop. */
	if (kind != RULE_SIGNAL && !at->was_interrupted && at->state.values[REGISTER_SP] <= sp)
		return STEP_FAILED;
	at->was_interrupted = kind == RULE_SIGNAL;
	locate(walker, at);
	return STEP_DONE;
}

static bool reaches_root(struct walker *walker, struct position at)
{
	while (at.module && walker->search_steps-- > 0) {
		enum step_result result = step(walker, &at);

		if (result != STEP_DONE)
			return result == STEP_OUTERMOST;
	}
	return false;
}

/* The frame pointer is either untouched or among the first words that the callee pushed. */
static bool try_frame_pointers(struct walker *walker, struct position *caller, uint64_t slot)
{
	uint64_t word;

	if (reaches_root(walker, *caller))
		return true;
	for (uint64_t i = 1; i <= PUSHED_WORDS; i++) {
		if (!read_copy(walker, slot - i * WORD, &word) || word <= slot)
			continue;
		frame_set(&caller->state, REGISTER_FP, word);
		if (reaches_root(walker, *caller))
			return true;
	}
	return false;
}

/*
 * Math kernels, written by hand or generated, often have neither rules nor a frame pointer. This
 * takes the nearest word that follows a call and from which the root can be reached.
 */
static bool guess_caller(struct walker *walker, struct position *at)
{
	uint64_t slot = at->state.values[REGISTER_SP], word;

	for (int i = 0; i < SEARCHED_WORDS && walker->search_steps > 0; i++, slot += WORD) {
		struct position caller = { at->state };

		if (!read_copy(walker, slot, &word))
			return false;
		caller.state.known &= 1U << REGISTER_FP;
		frame_set(&caller.state, REGISTER_IP, word);
		frame_set(&caller.state, REGISTER_SP, slot + WORD);
		if (locate(walker, &caller) && may_have_called(walker, &caller, at->module) &&
		    try_frame_pointers(walker, &caller, slot)) {
			*at = caller;
			return true;
		}
	}
	return false;
}

static void add_gap(unwound_list *frames, const char *why)
{
	vec_push(frames, (struct unwound_frame){ FRAME_GAP, .function = why });
}

static const char *why_stuck(struct walker *walker, const struct position *at)
{
	const struct stack_piece *pieces = walker->stack->taken->pieces;

	if (walker->ran_off_the_copy && pieces[0].size + pieces[1].size >= STACK_MAX_BYTES)
		return GAP_TOO_DEEP;
	if (at->module->kind == MODULE_UNREADABLE && at->module->path[0] == '/')
		return GAP_UNREADABLE_FILE;
	return rule_kind_at(walker, at) == RULE_NONE ? GAP_NO_RULES : GAP_NOT_COPIED;
}

/* NULL if it reached the root. */
static const char *walk(struct walker *walker, struct position at, unwound_list *frames)
{
	for (locate(walker, &at); at.module && frames->count < MAX_FRAMES;) {
		struct position callee = at;
		struct unwound_frame frame = { FRAME_NATIVE,   at.ip,
					       at.address,     at.module->file,
					       at.module->id, at.state.values[REGISTER_SP] };
		enum step_result result = step(walker, &at);

		frame.stack_high = result == STEP_DONE ? at.state.values[REGISTER_SP] : 0;
		vec_push(frames, frame);
		if (result == STEP_OUTERMOST)
			return NULL;
		if (result == STEP_DONE)
			continue;

		const char *why = why_stuck(walker, &callee);

		if (rule_kind_at(walker, &callee) != RULE_NONE || !guess_caller(walker, &at))
			return why;
		add_gap(frames, GAP_GUESSED);
	}
	if (at.module)
		return GAP_TOO_DEEP;
	/* A page that was not resident reads as zeros. */
	return at.state.values[REGISTER_IP] ? GAP_UNKNOWN_CODE : GAP_NOT_COPIED;
}

void walker_unwind(struct walker *walker, const struct raw_stack *stack, unwound_list *frames)
{
	const struct taken_stack *taken = stack->taken;
	struct position innermost = { .state.known = taken->known, .was_interrupted = true };
	const char *gap = taken->user_state < ARRAY_SIZE(user_gaps) ? user_gaps[taken->user_state]
								    : GAP_NOT_COPIED;

	if (taken->user_state == USER_PRESENT) {
		walker->stack = stack;
		walker->space = spaces_find(walker->spaces, (pid_t)taken->pid, taken->header.time);
		walker->search_steps = SEARCH_STEPS;
		memcpy(innermost.state.values, taken->registers, sizeof(taken->registers));
		gap = walk(walker, innermost, frames);
	}
	if (gap)
		add_gap(frames, gap);
}
