#include "agent/traceme/queues.h"

#include <pthread.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "agent/feature.h"
#include "agent/loader.h"
#include "agent/traceme/abi.h"
#include "agent/traceme/batches.h"

/* The registry is a mutex, a hash map whose size depends on the version, and the flag. */
#define FIRST_FLAG_OFFSET 16
#define LAST_FLAG_OFFSET 48

#define CALL(queues, symbol, ...) ((void (*)(__VA_ARGS__))queues_symbol(queues, symbol))

static bool manage_factory(struct profiler_factory *to, const struct profiler_factory *from,
			   int order)
{
	if (order != FACTORY_DESTROY)
		to->context = order == FACTORY_COPY ? from->context : NULL;
	return false;
}

/* A session asks every factory for a profiler before it starts any, and accepts none. */
static void **call_factory(void **result, const struct profiler_factory *self, const void *options)
{
	struct queues *queues = self->context;

	queues->before_profiler(queues);
	*result = NULL;
	return result;
}

void queues_watch_profiler(struct queues *queues, void (*before_profiler)(struct queues *queues))
{
	struct profiler_factory factory = { queues, NULL, manage_factory, call_factory };

	queues->before_profiler = before_profiler;
	loader_keep_forks_out();
	CALL(queues, TRACEME_ADD_PROFILER, struct profiler_factory *)(&factory);
	loader_let_forks_in();
}

/* Returns what a member function needs as `this`. A static function ignores it. */
static void *enter(const struct queues *queues)
{
	void *(*find_instance)(void) = (void *(*)(void))queues_symbol(queues, TRACEME_INSTANCE);

	loader_keep_forks_out();

	void *instance = find_instance ? find_instance() : NULL;

	if (instance)
		CALL(queues, TRACEME_LOCK, void *)(instance);
	return instance;
}

static void leave(const struct queues *queues, void *instance)
{
	if (instance)
		CALL(queues, TRACEME_UNLOCK, void *)(instance);
	loader_let_forks_in();
}

static void clear(const struct queues *queues)
{
	void *instance = enter(queues);

	CALL(queues, TRACEME_CLEAR, void *)(instance);
	leave(queues, instance);
}

static void take(const struct queues *queues, enum traceme_symbol how, struct all_events *events)
{
	void *instance = enter(queues);

	CALL(queues, how, struct all_events *, void *)(events, instance);
	leave(queues, instance);
}

static void free_events(const struct queues *queues, struct all_events *events)
{
	CALL(queues, TRACEME_FREE_EVENTS, struct all_events *)(events);
}

static void record(const struct queues *queues, const struct traceme_event *sample)
{
	/* With room for the fields of a version that has more. */
	struct traceme_event event[8] = { *sample };

	event->name.bytes = (uintptr_t)&event->name.capacity;
	loader_keep_forks_out();
	CALL(queues, TRACEME_RECORD, struct traceme_event *)(event);
	loader_let_forks_in();
}

/* No pointer is followed before the ones around it have proved to be what they should. */
static bool holds_twice(const struct thread_events *thread, const struct traceme_event *sample)
{
	const struct deque_position *first = &thread->first;

	if (first->at != first->block || first->block_end != first->block + EVENTS_PER_BLOCK ||
	    thread->end.at != first->at + 2 || thread->end.node != first->node ||
	    first->node < thread->nodes || first->node >= thread->nodes + thread->node_count ||
	    *first->node != first->block)
		return false;
	for (const struct traceme_event *event = first->at; event < thread->end.at; event++)
		if (event->name.bytes != (uintptr_t)&event->name.capacity ||
		    event->name.length != sample->name.length ||
		    event->name.capacity != sample->name.capacity ||
		    event->start != sample->start || event->end != sample->end)
			return false;
	return true;
}

static bool check_layout(struct queues *queues)
{
	struct traceme_event sample = { { .length = strlen("ebprof?") }, 1234567, 7654321 };
	struct all_events events[4] = { 0 };

	memcpy(&sample.name.capacity, "ebprof?", sizeof("ebprof?"));
	clear(queues);
	record(queues, &sample);
	record(queues, &sample);
	take(queues, TRACEME_CONSUME, events);
	/* What is not understood is not freed either. */
	if (!events->first || events->end != events->first + 1)
		return false;
	queues->hashes_threads = events->first->tid == traceme_thread_hash(pthread_self());
	if ((!queues->hashes_threads && events->first->tid != syscall(SYS_gettid)) ||
	    !holds_twice(events->first, &sample))
		return false;
	free_events(queues, events);
	return true;
}

/*
 * Consume also tells the registry to drop the events of any thread that ends from then on, and
 * only Clear takes that back. The flag is the byte that follows those two calls.
 */
static bool *find_registry_flag(const struct queues *queues)
{
	uint8_t *const *registry = queues_symbol(queues, TRACEME_REGISTRY);
	uint8_t cleared[LAST_FLAG_OFFSET + 1];
	struct all_events events;

	if (!registry || !*registry)
		return NULL;
	clear(queues);
	memcpy(cleared, *registry, sizeof(cleared));
	take(queues, TRACEME_CONSUME, &events);
	free_events(queues, &events);
	for (int offset = FIRST_FLAG_OFFSET; offset <= LAST_FLAG_OFFSET; offset += 8) {
		if (cleared[offset] != 1 || (*registry)[offset] != 0)
			continue;
		clear(queues);
		return (*registry)[offset] == 1 ? (bool *)&(*registry)[offset] : NULL;
	}
	return NULL;
}

bool queues_begin(struct queues *queues)
{
	bool needs_flag =
		!queues_symbol(queues, TRACEME_FLUSH) && !queues_symbol(queues, TRACEME_INSTANCE);

	if (!queues->is_checked) {
		if (!check_layout(queues))
			return false;
		queues->keeps_dead_threads = needs_flag ? find_registry_flag(queues) : NULL;
		queues->is_checked = true;
	}
	if (needs_flag && !queues->keeps_dead_threads)
		agent_say(SOURCE_ID_TRACEME, AGENT_LIMITED,
			  "this version of %s drops the last events of a thread that ends",
			  queues->settings.library);
	else if (queues_symbol(queues, TRACEME_INSTANCE))
		agent_say(SOURCE_ID_TRACEME, AGENT_NOTE,
			  "this version of %s drops the last events of a thread that ends just "
			  "before another begins",
			  queues->settings.library);
	clear(queues);
	return true;
}

static size_t send_thread(const struct thread_events *thread, struct traceme_batch batch)
{
	struct deque_position position = thread->first;
	size_t bytes = 0;

	batch.owner = thread->tid;
	batches_begin(&batch);
	while (position.at != thread->end.at) {
		bytes += sizeof(*position.at) + position.at->name.length;
		batches_add(position.at);
		if (++position.at == position.block_end) {
			position.at = *++position.node;
			position.block_end = position.at + EVENTS_PER_BLOCK;
		}
	}
	batches_send();
	return bytes;
}

size_t queues_drain(struct queues *queues, bool is_last)
{
	bool can_flush = !is_last && queues_symbol(queues, TRACEME_FLUSH);
	struct all_events events;
	size_t bytes = 0;

	take(queues, can_flush ? TRACEME_FLUSH : TRACEME_CONSUME, &events);
	if (queues->keeps_dead_threads && !is_last)
		__atomic_store_n(queues->keeps_dead_threads, true, __ATOMIC_SEQ_CST);

	struct traceme_batch batch = { queues->settings.symbols[TRACEME_GATE],
				       batches_wall_offset(), queues->opened, agent_now(),
				       .is_hash = queues->hashes_threads };

	for (const struct thread_events *thread = events.first; thread < events.end; thread++)
		bytes += send_thread(thread, batch);
	free_events(queues, &events);
	return bytes;
}
