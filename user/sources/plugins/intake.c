/* Checks a plugin's messages, and turns them into records. */
#include <ebprof/plugin.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/strings.h"
#include "capture/format.h"
#include "sources/plugins/plugin.h"

/* A time that is further ahead than this is on some other clock. */
#define CLOCK_SLACK NS_PER_S
#define SAMPLE_BYTES 24

#define RECORD_OF(owner, kind, when, subject, number)                                        \
	{                                                                                    \
		{ SOURCE_ID_PLUGINS, kind, .time = (when) }, (owner)->place, subject, number \
	}

void plugin_write(struct plugin *plugin, enum plugin_record_kind kind, uint32_t subject,
		  const char *text)
{
	struct plugin_record record = RECORD_OF(plugin, kind, clock_now(), subject, 0);

	recorder_write(plugin->recorder, &record.header, sizeof(record), text, strlen(text) + 1);
}

void plugin_write_losses(struct plugin *plugin)
{
	for (uint32_t cause = 0; cause < LOSS_CAUSES; cause++) {
		uint64_t there = plugin->damaged ? 0 : plugin->channel.shared->lost[cause];
		uint64_t count = plugin->unwritten[cause];

		if (there > plugin->lost_there[cause]) {
			count += there - plugin->lost_there[cause];
			plugin->lost_there[cause] = there;
		}
		plugin->unwritten[cause] = 0;

		struct plugin_record record =
			RECORD_OF(plugin, PLUGIN_LOSS, plugin->end ?: clock_now(), cause, count);

		if (count)
			recorder_write(plugin->recorder, &record.header, sizeof(record), "", 1);
	}
}

/* The plugin's name comes first, so that it cannot add to a track of ebprof's own. */
static bool define(struct plugin *plugin, const struct plugin_message *message)
{
	size_t length = strlen(message->text);
	char name[sizeof(plugin->name) + sizeof(": ") + PLUGIN_NAME_SIZE];

	if (length >= PLUGIN_NAME_SIZE)
		return false;
	snprintf(name, sizeof(name), "%s: %.*s", plugin->name, (int)length, message->text);
	if (message->kind == MESSAGE_TRACK) {
		if (plugin->track_count == PLUGIN_MOST_TRACKS)
			return false;
		plugin_write(plugin, PLUGIN_TRACK, plugin->track_count++, name);
		return true;
	}

	static const enum series_kind kinds[] = { [EBPROF_PLUGIN_LEVEL] = SERIES_LEVEL,
						  [EBPROF_PLUGIN_AMOUNT] = SERIES_RATE,
						  [EBPROF_PLUGIN_BUSY_NS] = SERIES_SHARE };
	const char *unit = message->text + length + 1;
	size_t unit_size = message->text_size - length - 1;

	if (plugin->counters.count == PLUGIN_MOST_COUNTERS ||
	    message->subject >= ARRAY_SIZE(kinds) ||
	    !memchr(unit, '\0', MIN(unit_size, PLUGIN_KEY_SIZE)))
		return false;

	char *source = xasprintf(PLUGIN_PREFIX "%s", plugin->name);
	struct series_spec spec = { kinds[message->subject], HOST_PID, name, source, unit };

	vec_push(&plugin->counters,
		 (struct plugin_counter){
			 recorder_series(plugin->recorder, SOURCE_ID_PLUGINS, &spec),
			 spec.kind == SERIES_LEVEL });
	free(source);
	return true;
}

static bool is_early(const struct plugin *plugin, const struct plugin_message *message)
{
	return !plugin->start || message->end < plugin->start;
}

static bool has_room(struct plugin *plugin, size_t bytes)
{
	if (bytes > plugin->allowance) {
		plugin->unwritten[LOSS_NO_SPACE]++;
		return false;
	}
	plugin->allowance -= bytes;
	return true;
}

static void take_event(struct plugin *plugin, const struct plugin_message *message)
{
	struct plugin_record record =
		RECORD_OF(plugin, message->kind == MESSAGE_SPAN ? PLUGIN_SPAN : PLUGIN_INSTANT,
			  message->start, message->subject, message->end - message->start);

	if (!is_early(plugin, message) &&
	    has_room(plugin, frame_bytes(sizeof(record) + message->text_size)))
		recorder_write(plugin->recorder, &record.header, sizeof(record), message->text,
			       message->text_size);
}

/* Only the part of an amount that lies in the window counts. */
static void take_amount(struct plugin *plugin, struct plugin_counter *counter,
			const struct plugin_message *message)
{
	uint64_t start = MAX(message->start, plugin->start);
	uint64_t end = MIN(message->end, plugin->end ?: UINT64_MAX);
	uint64_t length = message->end - message->start;
	double amount = message->value;

	if (end - start < length)
		amount = series_part(amount, (double)(end - start) / (double)length);
	recorder_amount(counter->series, start, end, amount);
}

static void take_sample(struct plugin *plugin, const struct plugin_message *message)
{
	struct plugin_counter *counter = &plugin->counters.items[message->subject];

	if (message->start < counter->until) {
		plugin->unwritten[LOSS_INVALID]++;
		return;
	}
	counter->until = message->end;
	/* A level from before the window still stands when that opens. */
	if ((is_early(plugin, message) && !counter->is_level) || !has_room(plugin, SAMPLE_BYTES))
		return;
	if (counter->is_level)
		recorder_level(counter->series, message->end, counter->level = message->value);
	else
		take_amount(plugin, counter, message);
}

static bool take_timed(struct plugin *plugin, const struct plugin_message *message, uint64_t now)
{
	bool is_sample = message->kind == MESSAGE_SAMPLE;

	if (message->subject >= (is_sample ? plugin->counters.count : plugin->track_count) ||
	    !message->start || message->end < message->start)
		return false;
	plugin->has_timely |= !is_early(plugin, message);
	plugin->has_ancient |= !is_sample && message->end + CLOCK_SLACK < plugin->start;
	if (message->end > now + CLOCK_SLACK && message->end > clock_now() + CLOCK_SLACK)
		plugin->unwritten[LOSS_INVALID]++;
	else if (!plugin->end || message->start <= plugin->end)
		(is_sample ? take_sample : take_event)(plugin, message);
	return true;
}

static bool take_remark(struct plugin *plugin, const struct plugin_message *message)
{
	if (message->subject > REMARK_PROBLEM || plugin->remark_count++ >= PLUGIN_MOST_REMARKS)
		return false;
	copy_cut(plugin->last_remark, sizeof(plugin->last_remark), message->text);
	plugin_write(plugin, PLUGIN_REMARK, message->subject, plugin->last_remark);
	return true;
}

/* False for what the services would never have sent. */
static bool take(struct plugin *plugin, const struct plugin_message *message, uint64_t now)
{
	bool has_text = memchr(message->text, '\0', message->text_size);

	switch (message->kind) {
	case MESSAGE_TRACK:
	case MESSAGE_COUNTER:
		return has_text && define(plugin, message);
	case MESSAGE_REMARK:
		return has_text && take_remark(plugin, message);
	case MESSAGE_OPENED:
		if (plugin->opens_late && !plugin->answered && !message->subject)
			plugin_write(plugin, PLUGIN_REMARK, REMARK_PROBLEM,
				     "it was slow to open, and missed the recording's start");
		plugin->answered = true;
		plugin->result = message->subject;
		return true;
	case MESSAGE_FAILED:
		plugin->failed_in = message->subject;
		return message->subject == CALL_START || message->subject == CALL_POLL;
	case MESSAGE_CLOSED:
		plugin->closed = true;
		return true;
	case MESSAGE_SPAN:
	case MESSAGE_INSTANT:
		return has_text && take_timed(plugin, message, now);
	case MESSAGE_SAMPLE:
		return take_timed(plugin, message, now);
	default:
		return false;
	}
}

bool plugin_take(struct plugin *plugin, size_t most)
{
	struct plugin_message message;
	uint64_t now = clock_now();
	size_t taken = 0;

	while (taken < most && !plugin->damaged) {
		ssize_t size = plugin_channel_take(&plugin->channel, &message);

		if (!size)
			break;
		plugin->damaged = size < 0 || !take(plugin, &message, now);
		taken += MAX(size, 0);
	}
	return taken;
}

/* A series ends with its last sample, so those of a plugin that has failed say that it has. */
static void extend(struct plugin *plugin, struct plugin_counter *counter, uint64_t now)
{
	uint64_t failed = plugin->silent_since;

	if (!counter->is_level) {
		recorder_amount(counter->series, MAX(counter->until, plugin->start), now,
				failed ? NAN : 0);
		return;
	}
	if (failed && failed < now) {
		counter->level = NAN;
		recorder_level(counter->series, MAX(counter->until + 1, failed), NAN);
	}
	recorder_level(counter->series, now, counter->level);
}

void plugin_extend_counters(struct plugin *plugin, uint64_t now)
{
	vec_for_each(counter, &plugin->counters) {
		if (counter->until && counter->until < now) {
			extend(plugin, counter, now);
			counter->until = now;
		}
	}
}
