/* Deadlocks, and where each thread was, with those that were in the same place together. */
#include "analysis/hangs.h"

#include <inttypes.h>
#include <sys/param.h>

#include "analysis/display_name.h"
#include "analysis/sections.h"

#define LABEL_WIDTH 96
#define NAMED_THREADS 3
#define CYCLE_STEPS 6
#define SHORT_FRAMES 8
#define FULL_FRAMES 32
#define SHORT_KERNEL_FRAMES 4
/* Below a Python frame, this many native ones say enough. */
#define SHORT_NATIVE_FRAMES 2

struct group {
	const struct thread_stack *stack;
	const struct thread_times *named[NAMED_THREADS];
	size_t count;
	bool is_deadlocked, has_main_thread;
};

typedef VEC(struct group) group_list;

static void put_safely(const struct page *page, const char *text, size_t width)
{
	char *safe = display_name(text, width);

	fputs(safe, page->out);
	free(safe);
}

static void put_thread(const struct page *page, const struct thread_times *thread)
{
	put_safely(page, thread->name ? page_text(page, thread->name) : "thread",
		   page->limits->name_width);
	fprintf(page->out, " %" PRIu32, thread->tid);
}

static void print_deadlock(const struct page *page, const struct deadlock *deadlock)
{
	size_t count = deadlock->threads.count;

	fputs("DEADLOCK: ", page->out);
	put_thread(page, deadlock->threads.items[0]);
	for (size_t i = 1; i <= MIN(count, CYCLE_STEPS); i++) {
		fputs(i == 1 ? " waits for " : ", which waits for ", page->out);
		if (count == 1)
			fputs("itself", page->out);
		else
			put_thread(page, deadlock->threads.items[i % count]);
	}
	if (count > CYCLE_STEPS)
		fprintf(page->out, ", and so on round %zu threads", count);
	fputc('\n', page->out);
}

static uint32_t top_kind(struct timeline *timeline, stack_id stack)
{
	return stack_frame_at(timeline, stack_at(timeline, stack).frame)->kind;
}

/* The wait reason sums up the kernel's frames, unless the sleep cannot be interrupted. */
static stack_id shown_part(struct timeline *timeline, const struct thread_stack *whole)
{
	stack_id stack = whole->stack;

	while (whole->state != 'D' && stack != STACK_EMPTY &&
	       top_kind(timeline, stack) == FRAME_KERNEL)
		stack = stack_at(timeline, stack).caller;
	return stack;
}

static int most_telling_first(const void *left, const void *right)
{
	const struct group *a = left, *b = right;

	return COMPARE(b->is_deadlocked, a->is_deadlocked) ?:
		COMPARE(b->has_main_thread, a->has_main_thread) ?:
		COMPARE(a->count, b->count) ?: COMPARE(a->named[0]->tid, b->named[0]->tid);
}

static group_list group_threads(const struct summary *summary)
{
	struct table places = TABLE_OF(uint32_t[2], size_t);
	group_list groups = { .items = xcalloc(summary->threads.count + 1, sizeof(struct group)) };

	vec_for_each(thread, &summary->threads) {
		const struct thread_stack *stack = latest_stack(summary, thread);

		if (!stack->known || stack->state == 'X' || thread->is_bystander)
			continue;

		uint32_t key[] = { shown_part(summary->timeline, stack), stack->reason };
		size_t *place = table_put(&places, key);

		if (!*place) {
			groups.items[groups.count].stack = stack;
			*place = ++groups.count;
		}

		struct group *group = &groups.items[*place - 1];

		if (group->count < NAMED_THREADS)
			group->named[group->count] = thread;
		group->count++;
		group->is_deadlocked |= thread->is_deadlocked;
		group->has_main_thread |= thread->tid == thread->pid;
	}
	table_free(&places);
	vec_sort(&groups, most_telling_first);
	return groups;
}

static bool has_python(struct timeline *timeline, stack_id stack)
{
	while (stack != STACK_EMPTY && top_kind(timeline, stack) != FRAME_PYTHON)
		stack = stack_at(timeline, stack).caller;
	return stack != STACK_EMPTY;
}

static void print_frames(const struct page *page, stack_id stack)
{
	struct timeline *timeline = page->summary->timeline;
	size_t room = page->full ? FULL_FRAMES : SHORT_FRAMES, left_out = 0;
	size_t kernel_room = page->full ? FULL_FRAMES : SHORT_KERNEL_FRAMES;
	size_t native_room =
		!page->full && has_python(timeline, stack) ? SHORT_NATIVE_FRAMES : room;

	for (; stack != STACK_EMPTY; stack = stack_at(timeline, stack).caller) {
		uint32_t kind = top_kind(timeline, stack);
		size_t *own_room = kind == FRAME_KERNEL   ? &kernel_room
				   : kind == FRAME_NATIVE ? &native_room
							  : &room;

		if (!*own_room) {
			left_out++;
			continue;
		}

		char *label = stack_frame_label(timeline, stack_at(timeline, stack).frame);

		--*own_room;
		fputs("    ", page->out);
		put_safely(page, label, LABEL_WIDTH);
		fputc('\n', page->out);
		free(label);
	}
	if (left_out)
		fprintf(page->out, "    (%zu frame%s not shown)\n", left_out,
			left_out == 1 ? "" : "s");
}

static void print_group(const struct page *page, const struct group *group)
{
	const struct thread_stack *stack = group->stack;

	for (size_t i = 0; i < MIN(group->count, NAMED_THREADS); i++) {
		fputs(i ? ", " : "  ", page->out);
		put_thread(page, group->named[i]);
	}
	if (group->count > NAMED_THREADS)
		fprintf(page->out, " and %s more", format_count(group->count - NAMED_THREADS).text);
	fputs(": ", page->out);
	if (stack->reason)
		put_safely(page, page_text(page, stack->reason), LABEL_WIDTH);
	else
		fputs(stack->is_sample ? "running; its nearest sample is" : "running", page->out);
	fputc('\n', page->out);
	print_frames(page, shown_part(page->summary->timeline, stack));
}

static void print(const struct page *page)
{
	const struct summary *summary = page->summary;
	size_t deadlocks = MIN(summary->deadlocks.count, page->limits->others);

	if (!page->full && !deadlocks && summary->stall == STALL_NONE)
		return;

	group_list groups = group_threads(summary);
	size_t shown = MIN(groups.count, page->limits->threads);

	if (!groups.count) {
		vec_free(&groups);
		return;
	}
	fputc('\n', page->out);
	for (size_t i = 0; i < deadlocks; i++)
		print_deadlock(page, &summary->deadlocks.items[i]);
	page_print_rest(page, summary->deadlocks.count, deadlocks);
	if (summary->stall == STALL_NEVER_RAN)
		fputs("No thread ran during the recording. ", page->out);
	if (summary->stall == STALL_BARELY_RAN)
		fputs("A main thread never ran, and the job used under 1% of a CPU. ", page->out);
	fprintf(page->out, "Waits and stacks at the %s:\n",
		summary->has_last_stacks ? "end" : "start");
	for (size_t i = 0; i < shown; i++)
		print_group(page, &groups.items[i]);
	page_print_rest(page, groups.count, shown);
	vec_free(&groups);
}

const struct section hangs_section = { NULL, print };
