#include "flight/triggers.h"

#include <ctype.h>
#include <fnmatch.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "base/text.h"
#include "timeline/vocabulary.h"

#define LONGEST_NAME 4096
#define UNSEEN_PATIENCE (10 * NS_PER_S)
/* Within an incident, only a span this many times as long as those saved is saved too. */
#define WORSE 2
/* Two conversions of one tick to a time differ by less. */
#define SAME_MOMENT NS_PER_MS
/* Until the next chance to save. */
#define NEXT_CHANCE (3 * NS_PER_S / 2)

struct trigger {
	const char *text;
	char *name;
	size_t length, plain_length; /* of the name, and of what precedes its first wildcard */
	uint64_t limit;
	atomic_bool was_seen;

	struct breach waiting;
	bool was_announced, was_missed;
	uint64_t covered;  /* a span that began no later has had its save */
	uint64_t last_end; /* of any that passed the limit */
	uint64_t longest;  /* of the incident's spans that are in a save */
	uint64_t unsaved;
};

struct triggers {
	uint64_t length;
	struct trigger step; /* only its name */
	pthread_mutex_t lock;
	VEC(struct trigger) all;
};

static char *trimmed(const char *from, const char *to)
{
	while (from < to && isspace((unsigned char)*from))
		from++;
	while (from < to && isspace((unsigned char)to[-1]))
		to--;
	return xstrndup(from, to - from);
}

/* At the last '>', since a C++ name may have others. */
static int parse(struct trigger *trigger, const char *text, struct error *error)
{
	const char *sign = strrchr(text, '>');

	if (!sign)
		return error_usage(error,
				   "--trigger '%s' has no limit; write it like 'train>200ms', in "
				   "quotes, or the shell takes > for a redirection",
				   text);

	char *limit = trimmed(sign + 1 + (sign[1] == '='), strchr(sign, '\0'));
	bool is_time = parse_duration(limit, &trigger->limit);

	free(limit);
	trigger->text = text;
	trigger->name = trimmed(text, sign);
	trigger->length = strlen(trigger->name);
	trigger->plain_length = strcspn(trigger->name, "*?[\\");
	if (!is_time)
		return error_usage(error,
				   "--trigger '%s' has no time after its last '>'; write it like "
				   "'train>200ms' or 'load>1.5s'",
				   text);
	if (!trigger->length)
		return error_usage(error,
				   "--trigger '%s' names no span; write it like 'train>200ms', or "
				   "'*>200ms' for any",
				   text);
	return 0;
}

int triggers_new(const struct flight_options *options, const char *step, struct triggers **result,
		 struct error *error)
{
	struct triggers *triggers = *result = xcalloc(1, sizeof(*triggers));
	int failure = 0;

	*triggers = (struct triggers){ options->length, .lock = PTHREAD_MUTEX_INITIALIZER };
	if (step) {
		triggers->step.name = xstrdup(step);
		triggers->step.plain_length = triggers->step.length = strlen(step);
	}
	for (size_t i = 0; !failure && i < options->triggers.count; i++) {
		vec_push(&triggers->all, (struct trigger){ 0 });
		failure = parse(&triggers->all.items[i], options->triggers.items[i], error);
	}
	return failure;
}

void triggers_free(struct triggers *triggers)
{
	if (!triggers)
		return;
	vec_for_each(trigger, &triggers->all)
		free(trigger->name);
	vec_free(&triggers->all);
	free(triggers->step.name);
	free(triggers);
}

static bool fits_glob(const char *glob, struct span_text name)
{
	char text[LONGEST_NAME];
	size_t length = MIN(name.length, sizeof(text) - 1);

	memcpy(text, name.bytes, length);
	for (char *end = text + length; end; end = strrchr(text, '(')) {
		*end = '\0';
		if (fnmatch(glob, text, 0) == 0)
			return true;
	}
	return false;
}

/* A function may be named without its parameters. */
static bool has_name(const struct trigger *trigger, struct span_text name)
{
	if (name.length < trigger->plain_length ||
	    memcmp(name.bytes, trigger->name, trigger->plain_length) != 0)
		return false;
	if (name.length >= trigger->length &&
	    memcmp(name.bytes, trigger->name, trigger->length) == 0 &&
	    (name.length == trigger->length || name.bytes[trigger->length] == '('))
		return true;
	return trigger->plain_length < trigger->length && fits_glob(trigger->name, name);
}

static bool matches(const struct triggers *triggers, const struct trigger *trigger,
		    const struct span_title *title)
{
	if (strcmp(trigger->name, CAT_STEP) != 0)
		return !title->is_inferred && has_name(trigger, title->name);
	if (triggers->step.name)
		return !title->is_inferred && has_name(&triggers->step, title->name);
	return has_name(trigger, title->category) || has_name(trigger, title->name);
}

uint64_t triggers_shortest(const struct triggers *triggers)
{
	uint64_t shortest = UINT64_MAX;

	vec_for_each(trigger, &triggers->all)
		shortest = MIN(shortest, trigger->limit);
	return shortest;
}

bool triggers_name(struct triggers *triggers, const struct span_title *title)
{
	bool any_unseen = false;

	vec_for_each(trigger, &triggers->all) {
		if (!trigger->was_seen && matches(triggers, trigger, title))
			trigger->was_seen = true;
		any_unseen |= !trigger->was_seen;
	}
	return any_unseen;
}

static void note_breach(const struct triggers *triggers, struct trigger *trigger,
			const struct lasting_span *span)
{
	struct breach *waiting = &trigger->waiting;
	uint64_t length = span->end - span->start;

	if (span->start <= trigger->covered)
		return;
	if (!waiting->trigger && span->start > trigger->last_end + triggers->length)
		trigger->longest = 0;
	trigger->last_end = MAX(trigger->last_end, span->end);
	if (!waiting->trigger && length < WORSE * trigger->longest) {
		trigger->unsaved += !span->is_open;
		return;
	}
	if (!span->is_open)
		trigger->longest = MAX(trigger->longest, length);
	/* The first to begin is waited for, and later news of it replaces the earlier. */
	if (waiting->trigger && span->start > waiting->start)
		return;
	*waiting = (struct breach){ trigger->text, "",        span->pid,    span->tid,
				    span->start,   span->end, span->is_open };
	memcpy(waiting->name, span->title.name.bytes,
	       MIN(span->title.name.length, sizeof(waiting->name) - 1));
}

void triggers_lasted(struct triggers *triggers, const struct lasting_span *span)
{
	vec_for_each(trigger, &triggers->all) {
		if (span->end - span->start <= trigger->limit ||
		    !matches(triggers, trigger, &span->title))
			continue;
		trigger->was_seen = true;
		pthread_mutex_lock(&triggers->lock);
		note_breach(triggers, trigger, span);
		pthread_mutex_unlock(&triggers->lock);
	}
}

/* One that is open is waited for while the window can still hold its start. */
static bool is_due(const struct triggers *triggers, const struct breach *breach,
		   struct rolling_extent window)
{
	if (!breach->trigger || (breach->start >= window.end && !window.is_last))
		return false;
	if (window.is_last || (window.is_shortened && breach->start < window.start + NEXT_CHANCE))
		return true;
	return breach->is_open ? window.end >= breach->start + triggers->length
			       : window.end >= breach->end + AFTERMATH;
}

bool triggers_are_due(struct triggers *triggers, struct rolling_extent window)
{
	bool due = false;

	pthread_mutex_lock(&triggers->lock);
	vec_for_each(trigger, &triggers->all)
		due |= is_due(triggers, &trigger->waiting, window);
	pthread_mutex_unlock(&triggers->lock);
	return due;
}

uint64_t triggers_earliest(struct triggers *triggers)
{
	uint64_t earliest = UINT64_MAX;

	pthread_mutex_lock(&triggers->lock);
	vec_for_each(trigger, &triggers->all)
		if (trigger->waiting.trigger)
			earliest = MIN(earliest, trigger->waiting.start);
	pthread_mutex_unlock(&triggers->lock);
	return earliest == UINT64_MAX ? 0 : earliest;
}

struct breach triggers_settle(struct triggers *triggers, struct rolling_extent window)
{
	struct breach first = { 0 };

	pthread_mutex_lock(&triggers->lock);
	vec_for_each(trigger, &triggers->all) {
		struct breach *waiting = &trigger->waiting;

		if (!is_due(triggers, waiting, window) &&
		    (!waiting->trigger || waiting->is_open || waiting->end > window.end))
			continue;
		if (!first.trigger || waiting->start < first.start)
			first = *waiting;
		/* What hangs with it is the same incident. */
		trigger->covered = waiting->is_open ? window.end : waiting->start + SAME_MOMENT;
		trigger->longest = MAX(trigger->longest, waiting->end - waiting->start);
		trigger->was_announced = false;
		*waiting = (struct breach){ 0 };
	}
	pthread_mutex_unlock(&triggers->lock);
	return first;
}

/* Not under the lock, since standard error may block. */
static void remark(const struct trigger *trigger, struct rolling_extent window, bool announces,
		   bool is_missed)
{
	if (announces) {
		char *name = text_for_terminal(trigger->waiting.name);

		fprintf(stderr,
			"'%s' has been open for %s; saving once it ends or fills the window\n",
			name, format_duration(trigger->waiting.end - trigger->waiting.start).text);
		free(name);
	}
	if (is_missed)
		warn_user("--trigger '%s': no span of that name was seen in %s; 'ebprof top' shows "
			  "their names, and a function needs --func too",
			  trigger->text, format_duration(window.end - window.origin).text);
	if (window.is_last && trigger->unsaved)
		warn_user("--trigger '%s': %s more passed the limit in an incident that had been "
			  "saved already",
			  trigger->text, format_count(trigger->unsaved).text);
}

void triggers_remark(struct triggers *triggers, struct rolling_extent window)
{
	bool is_late = window.is_last || window.end >= window.origin + UNSEEN_PATIENCE;

	vec_for_each(trigger, &triggers->all) {
		pthread_mutex_lock(&triggers->lock);

		struct trigger now = { trigger->text, .waiting = trigger->waiting,
				       .unsaved = trigger->unsaved };
		bool announces = trigger->waiting.is_open && !trigger->was_announced;
		bool is_missed = is_late && !trigger->was_seen && !trigger->was_missed;

		trigger->was_announced |= announces;
		trigger->was_missed |= is_missed;
		pthread_mutex_unlock(&triggers->lock);
		remark(&now, window, announces, is_missed);
	}
}
