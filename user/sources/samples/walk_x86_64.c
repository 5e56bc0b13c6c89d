#include "sources/samples/walk.h"

#include <sys/param.h>

#include "sources/samples/rules.h"
#include "unwind/step.h"

#define WORD 8
#define MAX_FRAMES 1024
/* The search for a caller: how far up it looks, and how many steps all its trials may take. */
#define SEARCHED_BYTES 16384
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
	bool by_frame_pointer; /* how it was reached */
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

struct walker *walker_new(struct spaces *spaces)
{
	struct walker *walker = xcalloc(1, sizeof(*walker));

	*walker = (struct walker){ spaces, .memory = { read_copy, walker } };
	rules_init(&walker->rules);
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

static const struct frame_rules *rules_of(struct walker *walker, const struct position *at)
{
	return rules_at(&walker->rules, at->module, at->address);
}

/*
 * For a callee that has no rules. A stack is full of addresses that earlier calls left behind, and
 * most of those follow an ordinary call. Generated code can only be called through a pointer.
 */
static bool may_have_called(struct walker *walker, const struct position *caller,
			    const struct position *callee)
{
	if (caller->module->kind != MODULE_FILE)
		return false;

	enum call_kind call = rules_call_at(&walker->rules, caller->module, caller->address);

	return call == CALL_INDIRECT ||
	       (call == CALL_DIRECT && callee->module->kind != MODULE_GENERATED);
}

/*
 * Without rules the register may hold anything, or the frame of a caller further out. In a file it
 * is believed only within a run of such frames, as in a JavaScript engine's own routines.
 */
static bool is_believable(struct walker *walker, const struct position *at,
			  const struct position *caller)
{
	bool is_generated = at->module->kind == MODULE_GENERATED;

	if (caller->module->kind == MODULE_GENERATED ||
	    (at->module->is_go && caller->module == at->module))
		return true;
	return may_have_called(walker, caller, at) &&
	       (is_generated || at->by_frame_pointer || !rules_of(walker, caller));
}

static enum step_result follow_frame_pointer(struct walker *walker, struct position *at)
{
	struct position caller = { at->state, .by_frame_pointer = true };

	if (at->module->is_go && at->by_frame_pointer && !at->state.values[REGISTER_FP])
		return STEP_OUTERMOST;
	if (frame_pointer_step(&walker->memory, &caller.state) != STEP_DONE ||
	    !locate(walker, &caller) || !is_believable(walker, at, &caller))
		return STEP_FAILED;
	*at = caller;
	return STEP_DONE;
}

/* After STEP_DONE it is at the caller, whose code may be unknown. */
static enum step_result step(struct walker *walker, struct position *at)
{
	const struct frame_rules *rules = rules_of(walker, at);
	struct position caller = { at->state };

	walker->ran_off_the_copy = false;
	if (!rules)
		return follow_frame_pointer(walker, at);
	if (rules == &rules_in_clone && frame_knows(&at->state, REGISTER_RAX) &&
	    !at->state.values[REGISTER_RAX])
		return STEP_OUTERMOST;

	enum step_result result = frame_step(rules, &walker->memory, &caller.state);

	if (result != STEP_DONE)
		return result;
	/* vfork and longjmp have frames of no size, but a stack that stands still is a loop. */
	if (!rules->is_signal && !at->was_interrupted &&
	    caller.state.values[REGISTER_SP] <= at->state.values[REGISTER_SP])
		return STEP_FAILED;
	caller.was_interrupted = rules->is_signal;
	locate(walker, &caller);
	*at = caller;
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
static bool guess_caller(struct walker *walker, const struct position *at, uint64_t bytes,
			 struct position *found)
{
	uint64_t slot = at->state.values[REGISTER_SP], end = slot + MIN(bytes, SEARCHED_BYTES),
		 word;

	for (; slot < end && walker->search_steps > 0; slot += WORD) {
		struct position caller = { at->state };

		if (!read_copy(walker, slot, &word))
			return false;
		caller.state.known &= 1U << REGISTER_FP;
		frame_set(&caller.state, REGISTER_IP, word);
		frame_set(&caller.state, REGISTER_SP, slot + WORD);
		if (locate(walker, &caller) && may_have_called(walker, &caller, at) &&
		    try_frame_pointers(walker, &caller, slot)) {
			*found = caller;
			return true;
		}
	}
	return false;
}

/* If a math kernel leaves the frame pointer alone, that leads past the function that called it. */
static bool find_nearer_caller(struct walker *walker, const struct position *at,
			       struct position *caller)
{
	uint64_t size = caller->state.values[REGISTER_SP] - at->state.values[REGISTER_SP];

	return at->module->kind == MODULE_GENERATED && at->was_interrupted &&
	       rules_of(walker, caller) && guess_caller(walker, at, size - WORD, caller);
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
	return rules_of(walker, at) ? GAP_NOT_COPIED : GAP_NO_RULES;
}

/*
 * A system call may be its function's last instruction too. And early in a probe's trap, the thread
 * stands one byte into an instruction that has yet to run, which only a trial can tell.
 */
static void find_start(struct walker *walker, struct position *at)
{
	const struct frame_state *state = &at->state;
	struct position before = *at;

	before.state.values[REGISTER_IP]--;
	locate(walker, at);
	if (!walker->stack->taken->kernel_count || !locate(walker, &before))
		return;
	if (state->values[REGISTER_RCX] == state->values[REGISTER_IP] ||
	    (!reaches_root(walker, *at) && reaches_root(walker, before)))
		*at = before;
}

static struct unwound_frame frame_at(struct walker *walker, const struct position *at)
{
	const struct frame_rules *rules = rules_of(walker, at);
	/* A handler returns to the start of a function, which never called it. */
	bool is_start = rules && rules->is_signal && !at->was_interrupted;

	return (struct unwound_frame){ FRAME_NATIVE,           at->ip + is_start,
				       at->address + is_start, at->module->file,
				       at->module->id,         at->state.values[REGISTER_SP] };
}

/* NULL if it reached the root. */
static const char *walk(struct walker *walker, struct position at, unwound_list *frames)
{
	while (at.module && frames->count < MAX_FRAMES) {
		struct position callee = at;
		struct unwound_frame frame = frame_at(walker, &at);
		enum step_result result = step(walker, &at);

		frame.stack_high = result == STEP_DONE ? at.state.values[REGISTER_SP] : 0;
		vec_push(frames, frame);
		if (result == STEP_OUTERMOST)
			return NULL;
		if (result == STEP_DONE) {
			if (find_nearer_caller(walker, &callee, &at))
				add_gap(frames, GAP_GUESSED);
			continue;
		}

		const char *why = why_stuck(walker, &callee);

		if (rules_of(walker, &callee) ||
		    !guess_caller(walker, &callee, SEARCHED_BYTES, &at))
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
		find_start(walker, &innermost);
		gap = walk(walker, innermost, frames);
	}
	if (gap)
		add_gap(frames, gap);
}
