/* The keeper of sleeping threads' stacks, each of which is read once however long the sleep. */
#include "bpf/sleepers.h"

#include "rolling/keeper.h"
#include "rolling/stacks.h"

struct sleeper {
	struct sleeper_record seen; /* the latest */
	uint64_t asleep_since;      /* if it was asleep at the window's end */
};

static void *create(void)
{
	struct table *threads = xcalloc(1, sizeof(*threads));

	*threads = TABLE_OF(uint32_t, struct sleeper);
	return threads;
}

static bool has_stack(const struct record_header *record, size_t size)
{
	return record->kind >= SLEEPER_MIDWAY && record->kind <= SLEEPER_AT_END &&
	       size >= sizeof(struct sleeper_record);
}

static struct past_key key_of_descriptor(uint32_t id, uint32_t tid)
{
	return (struct past_key){ SOURCE_ID_SLEEPERS, SLEEPER_DESCRIPTOR, id, tid };
}

static void retire(void *self, struct past *past, const struct record_header *record, size_t size)
{
	const struct descriptor_record *descriptor = (const void *)record;
	struct past_key key = { record->source, SLEEPER_MIDWAY, record->tid };

	if (record->kind == SLEEPER_DESCRIPTOR && size >= sizeof(*descriptor))
		past_keep(past, key_of_descriptor(descriptor->id, 0), WHILE_ROOM, record, size);
	if (!has_stack(record, size))
		return;
	past_keep(past, key, WHILE_ALIVE(record->tid), record, size)->kind = SLEEPER_MIDWAY;

	uint32_t id = ((const struct sleeper_record *)record)->facts.descriptor;

	/* The thread's own copy, since connections that come and go push out the other. */
	descriptor = past_find(past, key_of_descriptor(id, 0), &size);
	if (descriptor)
		past_keep(past, key_of_descriptor(0, record->tid), WHILE_ALIVE(record->tid),
			  &descriptor->header, size);
}

/* Of the many that were kept, only those that a stack refers to are written. */
static void use_descriptor(struct cut *cut, uint32_t id)
{
	size_t size;
	const void *kept = past_find(cut->past, key_of_descriptor(id, 0), &size);

	if (kept)
		cut_copy(cut, kept, size);
}

static bool is_kept_descriptor(const struct cut *cut, const struct record_header *record)
{
	const struct descriptor_record *descriptor = (const void *)record;

	return record->kind == SLEEPER_DESCRIPTOR &&
	       past_find(cut->past, key_of_descriptor(descriptor->id, 0), NULL) == record;
}

static void cut_sleep(void *threads, struct cut *cut, const struct record_header *record,
		      size_t size)
{
	const struct sleep_record *sleep = (const void *)record;
	const struct sleeper_record *seen = (const void *)record;
	bool is_length = (record->kind == SLEEP_ENDED || record->kind == SLEEP_OPEN) &&
			 size >= sizeof(*sleep);

	if ((is_length && record->time <= cut->start) || is_kept_descriptor(cut, record))
		return;
	if (is_length && record->kind == SLEEP_OPEN && record->time >= cut->end &&
	    sleep->until == record->time)
		((struct sleeper *)table_put(threads, &record->tid))->asleep_since = sleep->since;
	if (has_stack(record, size)) {
		struct sleeper *thread = table_put(threads, &record->tid);

		if (record->kind == SLEEPER_AT_END || seen->facts.since < cut->end)
			thread->seen = *seen;
		stacks_use(cut->keepers[SOURCE_ID_SAMPLES], cut, seen->stack.stack);
		use_descriptor(cut, seen->facts.descriptor);
	}

	struct record_header *copy = cut_copy(cut, record, size);

	if (record->kind == SLEEPER_AT_START && cut->start > cut->origin)
		copy->kind = SLEEPER_MIDWAY;
}

/* A thread that has not woken since its stack was read still has that stack. */
static void finish(void *threads, struct cut *cut)
{
	struct sleeper *thread;

	for (size_t at = 0; (thread = table_next(threads, &at, NULL));) {
		struct sleeper_record *seen = &thread->seen;

		if (!thread->asleep_since || seen->facts.since != thread->asleep_since ||
		    seen->stack.header.kind == SLEEPER_AT_END)
			continue;
		seen->stack.header.kind = SLEEPER_AT_END;
		seen->facts.round_began = cut->end;
		cut_copy(cut, &seen->stack.header, sizeof(*seen));
	}
	table_free(threads);
}

const struct keeper sleepers_keeper = { retire, cut_sleep, finish, .create = create,
					.destroy = free };
