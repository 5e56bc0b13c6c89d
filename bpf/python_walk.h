/*
 * Reads one thread's Python frames. It compiles both as BPF and as ordinary C, so whoever includes
 * it defines PYTHON_ROUTINE first, and the four functions declared below afterwards.
 *
 * In BPF a routine is a global function, which the verifier checks only once however often it is
 * called, and whose pointer argument it takes to be possibly NULL. Calls may nest only 8 deep.
 */
#pragma once

#include "bpf/python.h"

#define PYTHON_HEAD_SIZE 256 /* holds every field that is read of a structure */
#define PYTHON_STEPS 64      /* a walk takes at most the square of this */
#define PYTHON_HASHED_LINES 256
#define PYTHON_NOT_REACHED (~0ULL)
#define PYTHON_PROLOGUE_SIZE 512 /* within this, an evaluation loop has linked its frame */

enum python_stage {
	PYTHON_AT_INTERPRETER,
	PYTHON_AT_THREAD,
	PYTHON_AT_FRAME,
	PYTHON_DONE,
};

struct python_walk {
	/* The caller sets these three. */
	struct python_process process;
	__u64 thread_pointer;
	__u64 ip; /* where the thread was interrupted; 0 for one that sleeps */

	__u32 stage;
	__u32 cut; /* the stack is full, and only the place of its last frame is still sought */
	__u64 interpreter, thread, frame, cframe;
	__u64 top_frame, top_cframe, root_cframe;
	__u64 top_caller; /* the frame that called the innermost loop, by the frames' own links */
	__u64 digest;
	__u64 contents[PYTHON_PART_COUNT];
	__u8 head[PYTHON_HEAD_SIZE + 8], code_head[PYTHON_HEAD_SIZE + 8];
	struct python_code_part parts[PYTHON_PART_COUNT];
	struct python_stack stack;
};

#define PYTHON_INLINE static inline __attribute__((always_inline))

PYTHON_INLINE bool python_read(struct python_walk *walk, void *to, __u64 size, __u64 address);
PYTHON_INLINE bool python_send(struct python_walk *walk, struct python_code_part *part, __u64 size);
PYTHON_INLINE bool python_was_sent(struct python_walk *walk, __u64 code);
PYTHON_INLINE void python_mark_sent(struct python_walk *walk, __u64 code);

/* Keeps the compiler from checking one copy of a value and using another. */
#define PYTHON_PIN(value) __asm__ volatile("" : "+r"(value))
#define PYTHON_FIELD(type, head, offset) \
	(*(type *)&(head)[(offset) & (PYTHON_HEAD_SIZE - sizeof(type))])

PYTHON_INLINE bool python_read_some(struct python_walk *walk, void *to, __u64 size, __u64 limit,
				    __u64 address)
{
	PYTHON_PIN(size);
	return size <= limit && python_read(walk, to, size, address);
}

/* 0 if it cannot be read. */
PYTHON_INLINE __u64 python_pointer_at(struct python_walk *walk, __u64 address)
{
	__u64 pointer = 0;

	return python_read(walk, &pointer, sizeof(pointer), address) ? pointer : 0;
}

PYTHON_INLINE __u64 python_cframe_before(struct python_walk *walk, __u64 cframe)
{
	return python_pointer_at(walk, cframe + walk->process.layout.cframe_previous);
}

PYTHON_INLINE __u64 python_mix(__u64 digest, __u64 word)
{
	digest = (digest ^ word) * 0x9e3779b97f4a7c15;
	return digest ^ digest >> 29;
}

PYTHON_ROUTINE int python_digest_part(struct python_walk *walk, struct python_code_part *part)
{
	if (!walk || !part)
		return 0;

	__u64 digest = python_mix(walk->digest, (__u64)part->whole_size << 8 | part->width);

	for (__u32 i = 0; i < PYTHON_PIECE_SIZE / 8 && i * 8 < part->size; i++)
		digest = python_mix(digest, part->bytes[i]);
	walk->digest = digest;
	return 0;
}

/* Reads the start of a name or of a line table, and adds it to the digest. */
PYTHON_ROUTINE int python_read_part(struct python_walk *walk, __u64 which, __u64 object)
{
	struct python_sequence sequence = { 0 };

	if (!walk || which >= PYTHON_PART_COUNT)
		return false;

	const struct python_layout *layout = &walk->process.layout;
	struct python_code_part *part = &walk->parts[which];
	__u64 contents = object + __builtin_offsetof(struct python_sequence, state);
	__u64 limit = PYTHON_PIECE_SIZE, width = 1;

	part->whole_size = part->size = part->offset = 0;
	if (!python_read(walk, &sequence, contents - object + 1, object))
		return false;
	if (which == PYTHON_PART_LINES) {
		/* The compiler hashes each table that it makes, which vouches for the rest. */
		limit = PYTHON_HASHED_LINES;
		if (sequence.length > limit)
			walk->digest = python_mix(python_mix(walk->digest, sequence.hash), object);
	} else {
		width = PYTHON_STRING_WIDTH(sequence.state);
		contents = object + layout->compact_size;
		if (!(sequence.state & PYTHON_STRING_COMPACT))
			contents = python_pointer_at(walk, contents);
		else if (sequence.state & PYTHON_STRING_ASCII)
			contents = object + layout->ascii_size;
	}
	if ((width != 1 && width != 2 && width != 4) || sequence.length >> 28)
		return false;

	__u64 whole_size = sequence.length * width, size = whole_size < limit ? whole_size : limit;

	part->bytes[size / 8 % (PYTHON_PIECE_SIZE / 8)] = 0;
	if (!python_read_some(walk, part->bytes, size, PYTHON_PIECE_SIZE, contents))
		return false;
	part->part = which;
	part->width = width;
	part->whole_size = whole_size;
	part->size = size;
	walk->contents[which] = contents;
	python_digest_part(walk, part);
	return true;
}

PYTHON_ROUTINE int python_send_part(struct python_walk *walk, struct python_code_part *part)
{
	if (!walk || !part)
		return false;

	__u64 size = part->size;

	part->code = walk->digest;
	part->minor = walk->process.layout.minor;
	part->first_line =
		PYTHON_FIELD(__s32, walk->code_head, walk->process.layout.code_first_line);
	PYTHON_PIN(size);
	return size <= PYTHON_PIECE_SIZE &&
	       python_send(walk, part, __builtin_offsetof(struct python_code_part, bytes) + size);
}

PYTHON_ROUTINE int python_send_lines(struct python_walk *walk, __u32 offset)
{
	if (!walk)
		return false;

	struct python_code_part *part = &walk->parts[PYTHON_PART_LINES];
	__u32 left = part->whole_size - offset;

	part->offset = offset;
	part->size = left < PYTHON_PIECE_SIZE ? left : PYTHON_PIECE_SIZE;
	return python_read_some(walk, part->bytes, part->size, PYTHON_PIECE_SIZE,
				walk->contents[PYTHON_PART_LINES] + offset) &&
	       python_send_part(walk, part);
}

/* Leaves the digest of the code in `code_head`, and sends its parts unless that has been done. */
PYTHON_ROUTINE int python_name_code(struct python_walk *walk)
{
	if (!walk)
		return false;

	const struct python_layout *layout = &walk->process.layout;
	const __u8 *head = walk->code_head;

	walk->digest =
		python_mix(layout->minor, PYTHON_FIELD(__u32, head, layout->code_first_line));
	if (!python_read_part(walk, PYTHON_PART_NAME,
			      PYTHON_FIELD(__u64, head, layout->code_name)) ||
	    !python_read_part(walk, PYTHON_PART_FILE, PYTHON_FIELD(__u64, head, layout->code_file)))
		return false;
	/* The table of a frozen module may be on a page that the process has never touched. */
	python_read_part(walk, PYTHON_PART_LINES, PYTHON_FIELD(__u64, head, layout->code_lines));
	walk->digest |= PYTHON_CODE_BIT;
	if (python_was_sent(walk, walk->digest) ||
	    !python_send_part(walk, &walk->parts[PYTHON_PART_NAME]) ||
	    !python_send_part(walk, &walk->parts[PYTHON_PART_FILE]))
		return true;
	for (__u32 offset = 0; offset < PYTHON_MAX_PIECES * PYTHON_PIECE_SIZE &&
			       offset < walk->parts[PYTHON_PART_LINES].whole_size;
	     offset += PYTHON_PIECE_SIZE)
		if (!python_send_lines(walk, offset))
			return true;
	python_mark_sent(walk, walk->digest);
	return true;
}

PYTHON_INLINE void python_push(struct python_walk *walk, __u64 code, __s32 instruction)
{
	__u64 count = walk->stack.count;

	PYTHON_PIN(count);
	if (count >= PYTHON_MAX_FRAMES)
		return;
	walk->stack.frames[count] = (struct python_frame){ code, 0, instruction };
	walk->stack.count = count + 1;
}

/* The frames since the last call are run by the evaluation loop that has this address. */
PYTHON_INLINE void python_place(struct python_walk *walk, __u64 c_stack)
{
	__u64 last = walk->stack.count - 1ULL;

	PYTHON_PIN(last);
	if (last < PYTHON_MAX_FRAMES && !walk->stack.frames[last].c_stack)
		walk->stack.frames[last].c_stack = c_stack;
}

/* Adds the frame that is in `head`. */
PYTHON_INLINE bool python_add_frame(struct python_walk *walk)
{
	const struct python_layout *layout = &walk->process.layout;
	/* From 3.14 the low bits are a tag. */
	__u64 code = PYTHON_FIELD(__u64, walk->head, layout->frame_code) & ~7ULL;
	__u64 last = layout->code_first_traceable ?: layout->code_lines;
	__s32 instruction = PYTHON_FIELD(__s32, walk->head, layout->frame_instruction);

	if (!python_read_some(walk, walk->code_head, last + 8, PYTHON_HEAD_SIZE, code) ||
	    PYTHON_FIELD(__u64, walk->code_head, PYTHON_OBJECT_TYPE) != walk->process.code_type)
		return false;
	if (layout->code_instructions) {
		instruction =
			(__s32)((__u32)instruction - (__u32)(code + layout->code_instructions)) >>
			1;
		/* Python itself hides a frame that has not begun, and so its own trampolines. */
		if (PYTHON_FIELD(__u8, walk->head, layout->frame_owner) !=
			    PYTHON_OWNED_BY_GENERATOR &&
		    instruction <
			    PYTHON_FIELD(__s32, walk->code_head, layout->code_first_traceable))
			return true;
	}
	/* A name on a page that is not resident says nothing against the frames beyond it. */
	python_push(walk, python_name_code(walk) ? walk->digest : PYTHON_GAP_UNREADABLE,
		    instruction);
	return true;
}

/* Nothing more is named, but the walk goes on to the loop that runs these frames. */
PYTHON_INLINE void python_cut(struct python_walk *walk, enum python_gap gap)
{
	if (!walk->cut)
		python_push(walk, gap, 0);
	walk->cut = true;
}

/* The walk has passed the outermost frame of a loop. */
PYTHON_INLINE void python_leave_loop(struct python_walk *walk, __u64 c_stack)
{
	python_place(walk, c_stack);
	if (walk->top_caller == PYTHON_NOT_REACHED)
		walk->top_caller = walk->frame;
	if (walk->cframe)
		walk->cframe = python_cframe_before(walk, walk->cframe);
}

PYTHON_INLINE enum python_stage python_visit_frame(struct python_walk *walk)
{
	const struct python_layout *layout = &walk->process.layout;
	__u64 frame = walk->frame, last = layout->frame_owner ?: layout->frame_instruction + 3;

	if (!python_read_some(walk, walk->head, last + 1, PYTHON_HEAD_SIZE, frame)) {
		python_cut(walk, PYTHON_GAP_UNREADABLE);
		python_place(walk, walk->cframe);
		return PYTHON_DONE;
	}
	walk->frame = PYTHON_FIELD(__u64, walk->head, layout->frame_previous);
	if (layout->minor >= 12 &&
	    PYTHON_FIELD(__u8, walk->head, layout->frame_owner) >= PYTHON_OWNED_BY_LOOP) {
		python_leave_loop(walk, frame);
		return walk->frame && !walk->cut ? PYTHON_AT_FRAME : PYTHON_DONE;
	}
	if (walk->stack.count == PYTHON_MAX_FRAMES - 1)
		python_cut(walk, PYTHON_GAP_TOO_DEEP);
	if (!walk->cut && !python_add_frame(walk))
		python_cut(walk, PYTHON_GAP_UNREADABLE);
	if (walk->cut && walk->cframe) {
		python_place(walk, walk->cframe);
		return PYTHON_DONE;
	}
	/* 3.10 has a loop for each frame. */
	if (layout->minor == 10 ||
	    (layout->frame_is_entry && PYTHON_FIELD(__u8, walk->head, layout->frame_is_entry)))
		python_leave_loop(walk, walk->cframe);
	else if (!walk->frame) /* a generator that is yielding has lost its link to its caller */
		python_cut(walk, PYTHON_GAP_UNREADABLE);
	return walk->frame ? PYTHON_AT_FRAME : PYTHON_DONE;
}

/*
 * A thread's state is found by its thread pointer, which is its pthread_t. Unlike its id, that is
 * the same in every pid namespace and after a fork. A state that was made for a thread that has
 * not started yet has its maker's pointer, but no frame.
 */
PYTHON_INLINE enum python_stage python_visit_thread(struct python_walk *walk)
{
	const struct python_layout *layout = &walk->process.layout;

	if (!python_read_some(walk, walk->head, layout->thread_pointer + 8, PYTHON_HEAD_SIZE,
			      walk->thread))
		return PYTHON_AT_INTERPRETER;
	walk->root_cframe = walk->thread + layout->thread_root_cframe;
	walk->thread = PYTHON_FIELD(__u64, walk->head, PYTHON_THREAD_NEXT);
	if (PYTHON_FIELD(__u64, walk->head, layout->thread_pointer) == walk->thread_pointer) {
		if (layout->thread_cframe)
			walk->cframe = PYTHON_FIELD(__u64, walk->head, layout->thread_cframe);
		walk->frame =
			layout->thread_frame
				? PYTHON_FIELD(__u64, walk->head, layout->thread_frame)
				: python_pointer_at(walk, walk->cframe + layout->cframe_frame);
		walk->top_frame = walk->frame;
		walk->top_cframe = walk->cframe;
		if (walk->frame)
			return PYTHON_AT_FRAME;
	}
	return walk->thread ? PYTHON_AT_THREAD : PYTHON_AT_INTERPRETER;
}

PYTHON_ROUTINE int python_step(struct python_walk *walk)
{
	if (!walk)
		return PYTHON_DONE;

	const struct python_layout *layout = &walk->process.layout;

	if (walk->stage == PYTHON_AT_FRAME) {
		walk->stage = python_visit_frame(walk);
	} else if (walk->stage == PYTHON_AT_THREAD) {
		walk->stage = python_visit_thread(walk);
	} else if (walk->interpreter) {
		walk->thread = python_pointer_at(walk, walk->interpreter + layout->first_thread);
		walk->interpreter =
			python_pointer_at(walk, walk->interpreter + layout->next_interpreter);
		walk->stage = PYTHON_AT_THREAD;
	} else {
		walk->stage = PYTHON_DONE;
	}
	return (int)walk->stage;
}

/* Two short loops are checked much sooner than one long one. */
PYTHON_ROUTINE int python_take_steps(struct python_walk *walk)
{
	for (int i = 0; i < PYTHON_STEPS; i++)
		if (python_step(walk) == PYTHON_DONE)
			return PYTHON_DONE;
	return PYTHON_AT_FRAME;
}

PYTHON_ROUTINE int python_walk_from(struct python_walk *walk, __u32 stage)
{
	if (!walk)
		return 0;
	walk->stage = stage;
	walk->cut = walk->stack.count = 0;
	for (int i = 0; i < PYTHON_STEPS; i++)
		if (python_take_steps(walk) == PYTHON_DONE)
			return 0;
	python_cut(walk, PYTHON_GAP_UNREADABLE);
	return 0;
}

/*
 * A loop of 3.10 links its cframe before its frame, and unlinks it first too. In between, each
 * frame is paired with its neighbour's, and the walk does not end at the root cframe. A greenlet
 * always has a cframe to spare, so that alone is no sign.
 */
PYTHON_INLINE bool python_mend_3_10(struct python_walk *walk, __u64 in_loop)
{
	__u64 last = walk->stack.count - 1ULL;

	PYTHON_PIN(last);
	if (walk->cut || last >= PYTHON_MAX_FRAMES || in_loop >= walk->process.loop.size)
		return false;
	if (walk->stack.frames[last].c_stack == walk->root_cframe) {
		walk->frame = python_pointer_at(walk, walk->top_frame +
							      walk->process.layout.frame_previous);
		walk->cframe = walk->top_cframe;
		return true;
	}
	if (walk->cframe == walk->root_cframe || in_loop >= PYTHON_PROLOGUE_SIZE)
		return false;
	walk->frame = walk->top_frame;
	walk->cframe = python_cframe_before(walk, walk->top_cframe);
	return true;
}

/*
 * A loop of 3.11 or 3.12 links its cframe before it fills it in. Until then its frame is whatever
 * lay on the C stack, and does not lead to the frame of the cframe before.
 */
PYTHON_INLINE bool python_mend_3_11(struct python_walk *walk, __u64 in_loop)
{
	if (in_loop >= PYTHON_PROLOGUE_SIZE || walk->stack.count == PYTHON_MAX_FRAMES)
		return false;
	walk->cframe = python_cframe_before(walk, walk->top_cframe);
	walk->frame = python_pointer_at(walk, walk->cframe + walk->process.layout.cframe_frame);
	return walk->frame != walk->top_caller;
}

/* Fills `stack`, which is empty for a thread that runs no Python. */
PYTHON_INLINE void python_walk(struct python_walk *walk)
{
	const struct python_layout *layout = &walk->process.layout;
	__u64 in_loop = walk->ip - walk->process.loop.start;

	walk->cframe = walk->top_cframe = 0;
	walk->top_caller = PYTHON_NOT_REACHED;
	walk->stack.loop = walk->process.loop;
	walk->interpreter =
		python_pointer_at(walk, walk->process.runtime + layout->first_interpreter);
	python_walk_from(walk, PYTHON_AT_INTERPRETER);
	if (!walk->top_cframe || !(layout->minor == 10 ? python_mend_3_10(walk, in_loop)
						       : python_mend_3_11(walk, in_loop)))
		return;
	walk->interpreter = 0;
	python_walk_from(walk, walk->frame ? PYTHON_AT_FRAME : PYTHON_AT_INTERPRETER);
}
