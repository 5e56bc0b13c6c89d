#include "agent/usd/hooks.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "agent/usd/gate.h"
#include "timeline/vocabulary.h"

#define KNOWN_KEYS 1024
#define LOOKS_FOR_A_KEY 8
#define USES_BEFORE_CLEARING 256
#define ADDRESS_BITS 47
#define CALIBRATION "TraceCollector::_MeasureScopeOverhead"

struct known_key {
	struct key key;
	span_name name;
};

struct thread {
	/* Takes what inlined code writes while the gate is ours. Only its own thread touches it. */
	_Alignas(128) char spare_queue[QUEUE_BYTES];
	uint64_t queue_uses;
	bool passing_on;
	struct known_key known[KNOWN_KEYS];
};

static struct spans *spans;
static pthread_key_t thread_key;
/*
 * A new collector times thousands of these scopes, and takes the result off those in its reports.
 * They are not the program's work, and recording them would add to that result.
 */
static const struct key *_Atomic calibration_key;

static void free_thread(void *own)
{
	struct thread *thread = own;

	if (thread->queue_uses)
		usd.destroy_queue(thread->spare_queue);
	free(thread);
}

bool usd_hooks_prepare(struct spans *for_spans)
{
	if (!spans && pthread_key_create(&thread_key, free_thread))
		return false;
	spans = for_spans;
	return true;
}

/* NULL without memory. */
static struct thread *own_thread(void)
{
	void *thread = pthread_getspecific(thread_key);

	if (thread || posix_memalign(&thread, _Alignof(struct thread), sizeof(struct thread)))
		return thread;
	memset(thread, 0, sizeof(struct thread));
	if (!pthread_setspecific(thread_key, thread))
		return thread;
	free(thread);
	return NULL;
}

static span_name name_of_text(const char *text)
{
	return spans_name(spans, CAT_SCOPE, text, strlen(text), NO_FIELDS);
}

/* USD works the name out from the function's signature, which is slow. 0: leave it out. */
static span_name name_of_key(struct thread *thread, const struct key *key)
{
	uint64_t hash = (uintptr_t)key * 0x9e3779b97f4a7c15UL >> 32;
	struct known_key *known;
	struct cxx_string text;

	for (int look = 0; look < LOOKS_FOR_A_KEY; look++) {
		known = &thread->known[(hash + look) % KNOWN_KEYS];
		if (!spans_name_is_current(spans, known->name))
			break;
		if (memcmp(&known->key, key, sizeof(*key)) == 0)
			return known->name;
	}
	if (key->signature && strstr(key->signature, CALIBRATION)) {
		calibration_key = key;
		return 0;
	}
	usd.key_text(&text, key);
	*known = (struct known_key){ *key, name_of_text(text.text) };
	usd.destroy_string(&text);
	return known->name;
}

/* It began while the program was tracing, so it is the program's even if that has stopped. */
static void pass_on_scope(const struct key *const *key, uint64_t start, uint64_t end)
{
	struct thread *thread = pthread_getspecific(thread_key);

	if (thread)
		thread->passing_on = true;
	usd.scope(key, start, end);
	if (thread)
		thread->passing_on = false;
}

static void on_scope(const struct key *const *key, uint64_t start, uint64_t end)
{
	if (*key != calibration_key && spans_are_on(spans)) {
		struct thread *thread = own_thread();

		if (thread)
			spans_add(spans, name_of_key(thread, *key), start + usd.shift,
				  end + usd.shift);
		else
			agent_lost(SOURCE_ID_USD, 1);
	}
	if (!gate_was_ours(start))
		pass_on_scope(key, start, end);
}

/* As in USD's own reports, an end belongs to its thread's latest beginning of that name. */
static uint64_t pairing(span_name name)
{
	return (uint64_t)name << ADDRESS_BITS | pthread_self();
}

/* Like USD with its gate closed, these two return 0 for the time. */
static uint64_t on_begin(void *collector, const struct key *key, uint32_t category)
{
	uint64_t tick = gate_is_ours() ? 0 : usd.begin(collector, key, category);
	span_name name = key->name ? name_of_text(key->name) : 0;

	if (name)
		spans_begin(spans, name, pairing(name), NO_FIELDS);
	return tick;
}

static uint64_t on_end(void *collector, const struct key *key, uint32_t category)
{
	span_name name = key->name ? name_of_text(key->name) : 0;

	if (name)
		spans_end(spans, pairing(name));
	return gate_is_ours() ? 0 : usd.end(collector, key, category);
}

static void *on_own_queue(void *collector)
{
	struct thread *thread = gate_is_ours() ? own_thread() : NULL;

	if (!thread || thread->passing_on)
		return usd.own_queue(collector);
	if (!thread->queue_uses)
		usd.construct_queue(thread->spare_queue);
	if (++thread->queue_uses % USES_BEFORE_CLEARING == 0)
		usd.clear_queue(thread->spare_queue);
	return thread->spare_queue;
}

void *const usd_hooks[HOOKED_COUNT] = {
	[HOOKED_SCOPE] = on_scope,
	[HOOKED_BEGIN] = on_begin,
	[HOOKED_END] = on_end,
	[HOOKED_OWN_QUEUE] = on_own_queue,
	[HOOKED_SET_ENABLED] = gate_set_for_program,
};
