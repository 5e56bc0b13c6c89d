/* A recording's names, in a table that any thread may add to without a lock. */
#include <string.h>
#include <sys/param.h>

#include "agent/spans/state.h"

#define TOO_MANY "(too many names)"
/* Kept for TOO_MANY, and for threads that find room at the same moment. */
#define SPARE_NAMES 1024
#define SPARE_BYTES (256 << 10)

struct wanted {
	const char *category, *text, *args;
	size_t length, args_size;
};

char *args_pack(char *out, struct fields args)
{
	const char *end = out + SPAN_MAX_ARG_BYTES;

	for (const struct field *arg = args.items; args.count--; arg++) {
		size_t key_size = strlen(arg->key) + 1;

		if (arg->type == FIELD_UNKNOWN ||
		    key_size + 1 + sizeof(SPAN_TOO_LONG) > (size_t)(end - out))
			continue;
		out = mempcpy(out, arg->key, key_size);
		*out++ = (char)arg->type;
		if (arg->type != FIELD_TEXT) {
			out = mempcpy(out, &arg->u, sizeof(arg->u));
			continue;
		}

		size_t room = end - out, length = strnlen(arg->text, room);

		out = length < room ? mempcpy(out, arg->text, length) : stpcpy(out, SPAN_TOO_LONG);
		*out++ = '\0';
	}
	return out;
}

static uint64_t mix(uint64_t hash, uint64_t word)
{
	hash = (hash ^ word) * 0x9e3779b97f4a7c15UL;
	return hash ^ hash >> 32;
}

static uint64_t mix_bytes(uint64_t hash, const char *bytes, size_t size)
{
	uint64_t word = 0;

	if (size < sizeof(word)) {
		while (size--)
			word = word << 8 | (uint8_t)bytes[size];
		return mix(hash, word);
	}
	for (size_t at = 0; at < size; at += sizeof(word)) {
		memcpy(&word, bytes + MIN(at, size - sizeof(word)), sizeof(word));
		hash = mix(hash, word);
	}
	return hash;
}

static bool is_same(const struct names *names, const struct name *name, const struct wanted *wanted)
{
	size_t size = wanted->length + wanted->args_size;
	/* A thread that slept through to the next recording may read any numbers here. */
	size_t at = MIN((uint32_t)(name->offset + name->size - size), NAME_BYTES - size);

	return name->category == wanted->category && name->length == wanted->length &&
	       name->args_size == wanted->args_size &&
	       !memcmp(names->bytes + at, wanted->text, wanted->length) &&
	       (!wanted->args_size ||
		!memcmp(names->bytes + at + wanted->length, wanted->args, wanted->args_size));
}

static bool send_name(struct spans *spans, struct name *name)
{
	if (agent_send(spans->source, SPANS_NAME, spans->names.bytes + name->offset, name->size)) {
		STORE(name->sent_in, spans->life);
		return true;
	}
	STORE(spans->names.some_unsent, true);
	return false;
}

/* Returns its number, or 0 if there is no room. */
static uint32_t add(struct spans *spans, const struct wanted *wanted, uint32_t hash)
{
	struct names *names = &spans->names;
	size_t category_size = strlen(wanted->category) + 1;
	uint32_t size = sizeof(struct spans_definition) + category_size + wanted->length +
			wanted->args_size;

	if (LOAD(names->count) >= MAX_NAMES || LOAD(names->used) >= NAME_BYTES)
		return 0;

	uint32_t number = __atomic_add_fetch(&names->count, 1, __ATOMIC_RELAXED);
	uint32_t offset = __atomic_fetch_add(&names->used, size, __ATOMIC_RELAXED);
	struct spans_definition head = { spans->recording, number, wanted->length };

	if (number >= MAX_NAMES || offset + size > NAME_BYTES)
		return 0;

	struct name *name = &names->all[number];
	char *out = mempcpy(names->bytes + offset, &head, sizeof(head));

	out = mempcpy(out, wanted->category, category_size);
	out = mempcpy(out, wanted->text, wanted->length);
	memcpy(out, wanted->args, wanted->args_size);
	*name = (struct name){ NULL, hash, offset, size, wanted->length, wanted->args_size };
	STORE(name->category, wanted->category);
	send_name(spans, name);
	/* Two threads may add the same name, which only gives it two numbers. */
	for (uint32_t empty = 0;; hash++, empty = 0)
		if (__atomic_compare_exchange_n(&names->slots[hash % ARRAY_SIZE(names->slots)],
						&empty, number, false, __ATOMIC_RELEASE,
						__ATOMIC_RELAXED))
			return number;
}

static uint32_t hash_of(const struct wanted *wanted)
{
	uint64_t hash = mix_bytes((uintptr_t)wanted->category, wanted->text, wanted->length);

	return wanted->args_size ? mix_bytes(hash, wanted->args, wanted->args_size) : hash;
}

static uint32_t find(const struct names *names, const struct wanted *wanted, uint32_t hash)
{
	for (uint32_t at = hash;; at++) {
		uint32_t number = LOAD(names->slots[at % ARRAY_SIZE(names->slots)]);

		if (!number || (names->all[number].hash == hash &&
				is_same(names, &names->all[number], wanted)))
			return number;
	}
}

static uint32_t define(struct spans *spans, struct wanted wanted)
{
	struct names *names = &spans->names;
	uint32_t number = 0;

	__atomic_add_fetch(&names->writers, 1, __ATOMIC_SEQ_CST);
	if (spans_are_on(spans)) {
		if (LOAD(names->count) > MAX_NAMES - SPARE_NAMES ||
		    LOAD(names->used) > NAME_BYTES - SPARE_BYTES) {
			STORE(names->full, true);
			wanted = (struct wanted){ wanted.category, TOO_MANY, "", strlen(TOO_MANY) };
		}

		uint32_t hash = hash_of(&wanted);

		number = find(names, &wanted, hash) ?: add(spans, &wanted, hash);
		if (!number)
			spans_lose(spans, 1);
	}
	__atomic_sub_fetch(&names->writers, 1, __ATOMIC_RELEASE);
	return number;
}

static span_name look_up(struct spans *spans, const struct wanted *wanted)
{
	span_name epoch = LOAD(spans->epoch);

	if (LOAD(spans->state) == SPANS_OFF)
		return 0;

	uint32_t number = find(&spans->names, wanted, hash_of(wanted)) ?: define(spans, *wanted);

	return number ? epoch | number : 0;
}

/* Apart, so that other names do not need its stack. */
static __attribute__((noinline)) span_name
look_up_with_args(struct spans *spans, struct wanted wanted, struct fields args)
{
	char packed[SPAN_MAX_ARG_BYTES];

	wanted.args = packed;
	wanted.args_size = args_pack(packed, args) - packed;
	return look_up(spans, &wanted);
}

span_name spans_name(struct spans *spans, const char *category, const char *text, size_t length,
		     struct fields args)
{
	struct wanted wanted = { category, text, "", MIN(length, SPAN_MAX_NAME) };

	return args.count ? look_up_with_args(spans, wanted, args) : look_up(spans, &wanted);
}

bool spans_name_is_current(const struct spans *spans, span_name name)
{
	return name && (name ^ LOAD(spans->epoch)) >> NAME_NUMBER_BITS == 0;
}

bool names_reset(struct names *names)
{
	if (__atomic_load_n(&names->writers, __ATOMIC_SEQ_CST))
		return false;
	if (names->count) {
		memset(names->slots, 0, sizeof(names->slots));
		memset(names->all, 0, MIN(names->count + 1, MAX_NAMES) * sizeof(struct name));
	}
	names->count = names->used = 0;
	names->some_unsent = names->full = false;
	return true;
}

bool names_send_the_rest(struct spans *spans)
{
	struct names *names = &spans->names;

	if (!__atomic_exchange_n(&names->some_unsent, false, __ATOMIC_SEQ_CST))
		return true;
	for (uint32_t number = 1; number <= LOAD(names->count) && number < MAX_NAMES; number++) {
		struct name *name = &names->all[number];

		if (LOAD(name->category) && LOAD(name->sent_in) != spans->life &&
		    !send_name(spans, name))
			return false;
	}
	return true;
}
