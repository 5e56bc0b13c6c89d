#include "rolling/stacks.h"

#include "base/varint.h"
#include "bpf/sleepers.h"
#include "rolling/keeper.h"

#define BATCH_BYTES 65536
#define MOST_FIELDS 5
/* Without it, a frame's time would seem to be its caller's. */
#define PENDING_NAME "[not yet named]"
#define PENDING_TEXT UINT32_MAX

/* For each kind: how many fields it has, and the kind of item that each refers to, or 0. */
static const struct {
	uint8_t count, refers[MOST_FIELDS];
} shapes[] = {
	[DEFINE_TEXT] = { 1 },
	[DEFINE_MODULE] = { 2, { DEFINE_TEXT, DEFINE_TEXT } },
	[DEFINE_ADDRESS] = { 3, { 0, DEFINE_MODULE } },
	[DEFINE_NAMED] = { 5, { 0, DEFINE_TEXT, DEFINE_TEXT } },
	[DEFINE_STACK] = { 2, { 0, DEFINE_ADDRESS } },
	[DEFINE_SYMBOL] = { 2, { DEFINE_TEXT, DEFINE_TEXT } },
};

/* Both kinds of frame have DEFINE_ADDRESS here, since they share their numbers. */
struct item_key {
	uint32_t kind, number;
};

struct item {
	uint8_t *bytes; /* as the capture has it */
	uint32_t size, numbering, visit;
};

struct parsed {
	uint64_t kind, number, fields[MOST_FIELDS];
};

struct stacks {
	struct table items;
	uint32_t newest, oldest; /* the numberings that the window's records may use */
	uint32_t visit;          /* an item that has this number was reached already */
	uint32_t named_frames;
	VEC(uint32_t) unnamed;
	byte_list batch;
};

static void *create(void)
{
	struct stacks *stacks = xcalloc(1, sizeof(*stacks));

	*stacks = (struct stacks){ TABLE_OF(struct item_key, struct item), .visit = 1 };
	return stacks;
}

static void destroy(void *self)
{
	struct stacks *stacks = self;
	struct item *item;

	for (size_t at = 0; (item = table_next(&stacks->items, &at, NULL));)
		free(item->bytes);
	table_free(&stacks->items);
	vec_free(&stacks->unnamed);
	vec_free(&stacks->batch);
	free(stacks);
}

static bool parse(const uint8_t **at, const uint8_t *end, struct parsed *item)
{
	*item = (struct parsed){ 0 };
	if (!varint_get(at, end, &item->kind) || item->kind >= ARRAY_SIZE(shapes) ||
	    !varint_get(at, end, &item->number))
		return false;
	for (int i = 0; i < shapes[item->kind].count; i++)
		if (!varint_get(at, end, &item->fields[i]))
			return false;

	uint64_t text = item->kind == DEFINE_TEXT ? item->fields[0] : 0;

	if (text > (size_t)(end - *at))
		return false;
	*at += text;
	return true;
}

static void arrive(void *self, const struct record_header *record, size_t size)
{
	struct stacks *stacks = self;
	const struct named_record *named = (const void *)record;
	const uint8_t *at = (const uint8_t *)(record + 1), *end = (const uint8_t *)record + size;
	struct parsed parsed;

	if (record->kind == SAMPLES_NAMED && size >= sizeof(*named)) {
		stacks->named_frames = named->frames;
		stacks->newest += named->renumbered;
	}
	for (const uint8_t *first = at;
	     record->kind == SAMPLES_DEFINITIONS && parse(&at, end, &parsed); first = at) {
		struct item_key key = { parsed.kind == DEFINE_NAMED ? DEFINE_ADDRESS : parsed.kind,
					parsed.number };
		struct item *item = table_put(&stacks->items, &key);

		*item = (struct item){ memcpy(xreallocarray(item->bytes, 1, at - first), first,
					      at - first),
				       at - first, stacks->newest };
	}
}

static void flush(struct stacks *stacks, struct cut *cut)
{
	struct record_header record = { SOURCE_ID_SAMPLES, SAMPLES_DEFINITIONS };

	if (stacks->batch.count)
		cut_write(cut, &record, sizeof(record), stacks->batch.items, stacks->batch.count);
	stacks->batch.count = 0;
}

static void put(struct stacks *stacks, struct cut *cut, const void *bytes, size_t size)
{
	if (stacks->batch.count >= BATCH_BYTES)
		flush(stacks, cut);
	vec_reserve(&stacks->batch, size);
	memcpy(stacks->batch.items + stacks->batch.count, bytes, size);
	stacks->batch.count += size;
}

/* It replaces an earlier name of the frame. */
static void put_symbol(struct stacks *stacks, struct cut *cut, uint32_t frame, uint32_t text)
{
	uint8_t item[4 * VARINT_MAX_BYTES];
	const uint8_t *end =
		varint_put(varint_put(varint_put(varint_put(item, DEFINE_SYMBOL), frame), text), 0);

	put(stacks, cut, item, end - item);
}

static void put_pending(struct stacks *stacks, struct cut *cut, uint32_t frame)
{
	uint8_t item[3 * VARINT_MAX_BYTES + sizeof(PENDING_NAME)];
	uint8_t *end = varint_put(varint_put(item, DEFINE_TEXT), PENDING_TEXT);

	end = mempcpy(varint_put(end, strlen(PENDING_NAME)), PENDING_NAME, strlen(PENDING_NAME));
	if (!stacks->unnamed.count)
		put(stacks, cut, item, end - item);
	put_symbol(stacks, cut, frame, PENDING_TEXT);
	vec_push(&stacks->unnamed, frame);
}

/* Marks an item and all that it needs, and writes them unless `cut` is NULL. */
static void reach(struct stacks *stacks, struct cut *cut, struct item_key key)
{
	struct item *item;
	struct parsed parsed;

	while ((item = table_get(&stacks->items, &key)) && item->visit != stacks->visit) {
		const uint8_t *at = item->bytes;

		item->visit = stacks->visit;
		parse(&at, at + item->size, &parsed);
		if (cut)
			put(stacks, cut, item->bytes, item->size);
		for (int i = 0; i < shapes[parsed.kind].count; i++)
			if (shapes[parsed.kind].refers[i])
				reach(stacks, cut,
				      (struct item_key){ shapes[parsed.kind].refers[i],
							 parsed.fields[i] });
		if (parsed.kind == DEFINE_ADDRESS && cut && key.number > stacks->named_frames &&
		    !table_get(&stacks->items, &(struct item_key){ DEFINE_SYMBOL, key.number }))
			put_pending(stacks, cut, key.number);
		if (parsed.kind == DEFINE_ADDRESS)
			key.kind = DEFINE_SYMBOL;
		else if (parsed.kind == DEFINE_STACK)
			key.number -= parsed.fields[0];
	}
}

void stacks_use(struct stacks *stacks, struct cut *cut, uint32_t stack)
{
	reach(stacks, cut, (struct item_key){ DEFINE_STACK, stack });
}

static void mark_sleeper(void *stacks, const struct record_header *record, size_t size)
{
	if (record->source == SOURCE_ID_SLEEPERS && record->kind == SLEEPER_MIDWAY)
		stacks_use(stacks, NULL, ((const struct stack_record *)record)->stack);
}

/* Of a numbering that has left the window, only the stacks of sleeping threads are needed. */
static void forget_oldest(struct stacks *stacks, const struct past *past)
{
	struct table left = TABLE_OF(struct item_key, struct item);
	struct item_key key;
	struct item *item;

	stacks->oldest++;
	past_visit(past, mark_sleeper, stacks);
	for (size_t at = 0; (item = table_next(&stacks->items, &at, &key));) {
		if (item->numbering >= stacks->oldest || item->visit == stacks->visit)
			*(struct item *)table_put(&left, &key) = *item;
		else
			free(item->bytes);
	}
	table_free(&stacks->items);
	stacks->items = left;
	stacks->visit++;
}

static void retire(void *self, struct past *past, const struct record_header *record, size_t size)
{
	const struct named_record *named = (const void *)record;

	if (record->kind == SAMPLES_PERIOD)
		past_keep(past, key_of(record, 0, 0), FOR_EVER, record, size);
	else if (record->kind == SAMPLES_NAMED && size >= sizeof(*named) && named->renumbered)
		forget_oldest(self, past);
}

static void cut_sample(void *self, struct cut *cut, const struct record_header *record, size_t size)
{
	if (record->kind == SAMPLES_ON_CPU && size >= sizeof(struct stack_record)) {
		if (record->time < cut->start || record->time > cut->end)
			return;
		stacks_use(self, cut, ((const struct stack_record *)record)->stack);
	}
	if (record->kind != SAMPLES_DEFINITIONS && record->kind != SAMPLES_NAMED)
		cut_copy(cut, record, size);
}

static void finish(void *self, struct cut *cut)
{
	struct stacks *stacks = self;

	flush(stacks, cut);
	stacks->visit++;
}

void stacks_take_unnamed(struct stacks *stacks, struct rolling_cut *result)
{
	vec_for_each(frame, &stacks->unnamed)
		vec_push(&result->unnamed, *frame);
	stacks->unnamed.count = 0;
}

bool stacks_are_named(const struct stacks *stacks, const struct rolling_cut *result)
{
	vec_for_each(frame, &result->unnamed)
		if (*frame > stacks->named_frames)
			return false;
	return true;
}

void stacks_write_names(struct stacks *stacks, struct cut *cut, const struct rolling_cut *result)
{
	vec_for_each(frame, &result->unnamed) {
		put_symbol(stacks, cut, *frame, 0);
		reach(stacks, cut, (struct item_key){ DEFINE_SYMBOL, *frame });
	}
	finish(stacks, cut);
}

const struct keeper stacks_keeper = { retire, cut_sample, finish, arrive, create, destroy };
