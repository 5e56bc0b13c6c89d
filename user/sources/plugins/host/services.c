#include "sources/plugins/host/services.h"

#include <pthread.h>
#include <string.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/strings.h"
#include "base/units.h"
#include "capture/fields.h"
#include "sources/plugins/host/device_clock.h"

#define DEFAULT_POLL_INTERVAL (100 * NS_PER_MS)
#define MOST_CLOCKS 256
/* A handle is one of these plus a number, so a wrong one is found without following it. */
#define FIRST_TRACK 0x7261636b00000000
#define FIRST_COUNTER 0x636f756e00000000
#define FIRST_CLOCK 0x636c6f6300000000

struct counter {
	char *name;
	uint32_t kind;
};

static struct {
	pthread_mutex_t lock;
	struct plugin_channel *channel;
	bool in_child;
	_Atomic uint64_t poll_interval;
	string_list tracks, remarks;
	VEC(struct counter) counters;
	VEC(struct device_clock) clocks;
	struct plugin_message message;
	byte_list packed;
} state = { PTHREAD_MUTEX_INITIALIZER, .poll_interval = DEFAULT_POLL_INTERVAL };

/* A forked child would share the ring, but not the lock. */
static bool lock(void)
{
	return !state.in_child && pthread_mutex_lock(&state.lock) == 0;
}

static int unlock(int result)
{
	pthread_mutex_unlock(&state.lock);
	return result;
}

static void *handle_of(uintptr_t first, size_t number)
{
	return (void *)(first + number); /* NOLINT(performance-no-int-to-ptr) */
}

static void begin_message(enum plugin_message_kind kind, size_t subject)
{
	memset(&state.message, 0, MESSAGE_HEAD_SIZE);
	state.message.kind = kind;
	state.message.subject = subject;
}

/* Returns the copy. */
static const char *add_text(const char *text, size_t size)
{
	char *copy = state.message.text + state.message.text_size;

	state.message.text_size += copy_cut(copy, size, text) + 1;
	return copy;
}

static void add_args(const struct ebprof_plugin_arg *args, size_t count)
{
	_Static_assert((int)EBPROF_PLUGIN_INT == FIELD_INT && (int)EBPROF_PLUGIN_TEXT == FIELD_TEXT,
		       "both are frozen, with the same numbers");
	state.packed.count = 0;
	for (size_t i = 0; i < MIN(count, PLUGIN_MOST_ARGS); i++) {
		char key[PLUGIN_KEY_SIZE], text[PLUGIN_TEXT_SIZE];
		struct field field = { key, args[i].type, .u = args[i].value.u };

		if (!args[i].key || args[i].type < FIELD_INT || args[i].type > FIELD_TEXT ||
		    (field.type == FIELD_TEXT && !field.text))
			continue;
		copy_cut(key, sizeof(key), args[i].key);
		if (field.type == FIELD_TEXT) {
			copy_cut(text, sizeof(text), field.text);
			field.text = text;
		}
		fields_pack(&state.packed, (struct fields){ &field, 1 });
	}
	if (state.packed.count)
		memcpy(state.message.text + state.message.text_size, state.packed.items,
		       state.packed.count);
	state.message.text_size += state.packed.count;
}

static int refuse(void)
{
	state.channel->shared->lost[LOSS_INVALID]++;
	return EBPROF_PLUGIN_INVALID;
}

/* Once the recording is over, waiting disturbs nothing, and a plugin may have much to hand over. */
static int send_event(uint64_t start, uint64_t end)
{
	struct plugin_shared *shared = state.channel->shared;

	state.message.start = start;
	state.message.end = end;
	while (!plugin_channel_send(state.channel, &state.message)) {
		if (shared->order != ORDER_STOP) {
			shared->lost[LOSS_TOO_FAST]++;
			return EBPROF_PLUGIN_DROPPED;
		}
		plugin_channel_wait(state.channel, shared->bell, NS_PER_MS);
	}
	return EBPROF_PLUGIN_OK;
}

static uint64_t now(const struct ebprof_plugin_host *host)
{
	return clock_now();
}

static void poll_every(const struct ebprof_plugin_host *host, uint64_t interval)
{
	interval = interval ? MAX(interval, NS_PER_MS) : 0;
	if (atomic_exchange(&state.poll_interval, interval) != interval)
		plugin_channel_ring(state.channel);
}

static size_t targets(const struct ebprof_plugin_host *host, int32_t *pids, size_t capacity)
{
	return plugin_channel_targets(state.channel, pids, pids ? capacity : 0);
}

static size_t place_in(const string_list *list, const char *text)
{
	size_t place = 0;

	while (place < list->count && strcmp(list->items[place], text) != 0)
		place++;
	return place;
}

static struct ebprof_plugin_track *add_track(const struct ebprof_plugin_host *host,
					     const char *name)
{
	if (!name || !*name || !lock())
		return NULL;
	begin_message(MESSAGE_TRACK, 0);
	name = add_text(name, PLUGIN_NAME_SIZE);

	size_t number = place_in(&state.tracks, name);

	if (number == state.tracks.count && number < PLUGIN_MOST_TRACKS) {
		vec_push(&state.tracks, xstrdup(name));
		plugin_channel_send(state.channel, &state.message);
	}
	unlock(0);
	return number < PLUGIN_MOST_TRACKS ? handle_of(FIRST_TRACK, number) : NULL;
}

static struct ebprof_plugin_counter *add_counter(const struct ebprof_plugin_host *host,
						 const char *name, const char *unit, uint32_t kind)
{
	size_t number = 0;

	if (!name || !*name || kind > EBPROF_PLUGIN_BUSY_NS || !lock())
		return NULL;
	begin_message(MESSAGE_COUNTER, kind);
	name = add_text(name, PLUGIN_NAME_SIZE);
	add_text(kind == EBPROF_PLUGIN_BUSY_NS ? "ns" : unit ?: "", PLUGIN_KEY_SIZE);
	while (number < state.counters.count &&
	       strcmp(state.counters.items[number].name, name) != 0)
		number++;
	if (number == state.counters.count && number < PLUGIN_MOST_COUNTERS) {
		vec_push(&state.counters, (struct counter){ xstrdup(name), kind });
		plugin_channel_send(state.channel, &state.message);
	}

	bool found = number < state.counters.count && state.counters.items[number].kind == kind;

	unlock(0);
	return found ? handle_of(FIRST_COUNTER, number) : NULL;
}

static int add_event(enum plugin_message_kind kind, struct ebprof_plugin_track *track,
		     const char *name, uint64_t start, uint64_t end,
		     const struct ebprof_plugin_arg *args, size_t arg_count)
{
	size_t number = (uintptr_t)track - FIRST_TRACK;

	if (!lock())
		return EBPROF_PLUGIN_INVALID;
	if (number >= state.tracks.count || !name || !*name || !start || end < start ||
	    (arg_count && !args))
		return unlock(refuse());
	begin_message(kind, number);
	add_text(name, PLUGIN_NAME_SIZE);
	add_args(args, arg_count);
	return unlock(send_event(start, end));
}

static int span(const struct ebprof_plugin_host *host, struct ebprof_plugin_track *track,
		const char *name, uint64_t start, uint64_t end,
		const struct ebprof_plugin_arg *args, size_t arg_count)
{
	return add_event(MESSAGE_SPAN, track, name, start, end, args, arg_count);
}

static int instant(const struct ebprof_plugin_host *host, struct ebprof_plugin_track *track,
		   const char *name, uint64_t time, const struct ebprof_plugin_arg *args,
		   size_t arg_count)
{
	return add_event(MESSAGE_INSTANT, track, name, time, time, args, arg_count);
}

static int add_sample(struct ebprof_plugin_counter *counter, bool is_level, uint64_t start,
		      uint64_t end, double value)
{
	size_t number = (uintptr_t)counter - FIRST_COUNTER;

	if (!lock())
		return EBPROF_PLUGIN_INVALID;
	if (number >= state.counters.count || !start || end < start ||
	    is_level != (state.counters.items[number].kind == EBPROF_PLUGIN_LEVEL))
		return unlock(refuse());
	begin_message(MESSAGE_SAMPLE, number);
	state.message.value = value;
	return unlock(send_event(start, end));
}

static int level(const struct ebprof_plugin_host *host, struct ebprof_plugin_counter *counter,
		 uint64_t time, double value)
{
	return add_sample(counter, true, time, time, value);
}

static int amount(const struct ebprof_plugin_host *host, struct ebprof_plugin_counter *counter,
		  uint64_t start, uint64_t end, double value)
{
	return add_sample(counter, false, start, end, value);
}

static struct ebprof_plugin_clock *add_clock(const struct ebprof_plugin_host *host,
					     double ticks_per_second)
{
	if (!(ticks_per_second >= 1 && ticks_per_second <= 1e15) || !lock())
		return NULL;

	size_t number = state.clocks.count;

	if (number < MOST_CLOCKS)
		vec_push(&state.clocks, (struct device_clock){ NS_PER_S / ticks_per_second });
	unlock(0);
	return number < MOST_CLOCKS ? handle_of(FIRST_CLOCK, number) : NULL;
}

static int sync_clock(const struct ebprof_plugin_host *host, struct ebprof_plugin_clock *clock,
		      uint64_t ticks, uint64_t time)
{
	size_t number = (uintptr_t)clock - FIRST_CLOCK;

	if (!lock())
		return EBPROF_PLUGIN_INVALID;
	if (number >= state.clocks.count ||
	    !device_clock_sync(&state.clocks.items[number], ticks, time))
		return unlock(EBPROF_PLUGIN_INVALID);
	return unlock(EBPROF_PLUGIN_OK);
}

static uint64_t time_of(const struct ebprof_plugin_host *host, struct ebprof_plugin_clock *clock,
			uint64_t ticks)
{
	size_t number = (uintptr_t)clock - FIRST_CLOCK;
	uint64_t time = 0;

	if (!lock())
		return 0;
	if (number < state.clocks.count)
		time = device_clock_time(&state.clocks.items[number], ticks);
	unlock(0);
	return time;
}

static void lost(const struct ebprof_plugin_host *host, uint64_t count)
{
	if (count == EBPROF_PLUGIN_UNKNOWN_COUNT)
		state.channel->shared->lost[LOSS_UNCOUNTED]++;
	else
		state.channel->shared->lost[LOSS_REPORTED] += count;
}

/* Notes may have only half of the room, so that they cannot hide a problem. */
static void remark(const struct ebprof_plugin_host *host, uint32_t kind, const char *text)
{
	bool is_note = kind == EBPROF_PLUGIN_NOTE;

	if (!text || !*text || !lock())
		return;
	begin_message(MESSAGE_REMARK, is_note ? REMARK_NOTE : REMARK_PROBLEM);
	text = add_text(text, PLUGIN_TEXT_SIZE);
	if (state.remarks.count < PLUGIN_MOST_REMARKS / (is_note ? 2 : 1) &&
	    place_in(&state.remarks, text) == state.remarks.count) {
		vec_push(&state.remarks, xstrdup(text));
		plugin_channel_send(state.channel, &state.message);
	}
	unlock(0);
}

const struct ebprof_plugin_host services = {
	.abi = EBPROF_PLUGIN_ABI,
	.size = sizeof(services),
	.now = now,
	.poll_every = poll_every,
	.targets = targets,
	.add_track = add_track,
	.add_counter = add_counter,
	.span = span,
	.instant = instant,
	.level = level,
	.amount = amount,
	.add_clock = add_clock,
	.sync_clock = sync_clock,
	.time_of = time_of,
	.lost = lost,
	.remark = remark,
};

static void note_fork(void)
{
	state.in_child = true;
}

void services_init(struct plugin_channel *channel)
{
	state.channel = channel;
	pthread_atfork(NULL, NULL, note_fork);
}

void services_tell(enum plugin_message_kind kind, uint32_t subject)
{
	if (!lock())
		return;
	begin_message(kind, subject);
	plugin_channel_send(state.channel, &state.message);
	unlock(0);
}

uint64_t services_poll_interval(void)
{
	return state.poll_interval;
}

bool services_are_in_child(void)
{
	return state.in_child;
}
