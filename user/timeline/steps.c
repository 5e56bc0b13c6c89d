#include "timeline/steps.h"

#include <string.h>
#include <sys/param.h>

#include "timeline/vocabulary.h"

enum mark {
	MARK_NONE,
	MARK_SPAN,
	MARK_STEP,
};

void step_rule_note_span(struct step_rule *rule, name_id name)
{
	while (name >= rule->marks.count)
		vec_push(&rule->marks, MARK_NONE);
	rule->marks.items[name] = MARK_SPAN;
}

/* With `suffix` "(", this finds a C++ function that was named without its parameters. */
static void mark_steps(struct step_rule *rule, const struct names *names, const char *suffix)
{
	const char *wanted = names->texts.items[rule->wanted];
	size_t length = strlen(wanted);

	for (size_t name = 0; name < rule->marks.count; name++) {
		const char *text = names->texts.items[name];

		if (rule->marks.items[name] && strncmp(text, wanted, length) == 0 &&
		    text[length] == *suffix) {
			rule->marks.items[name] = MARK_STEP;
			rule->active = true;
		}
	}
}

void step_rule_resolve(struct step_rule *rule, const struct names *names)
{
	if (!rule->wanted)
		return;
	mark_steps(rule, names, "");
	if (!rule->active)
		mark_steps(rule, names, "(");
}

void step_rule_adopt(struct step_rule *rule, name_id name)
{
	rule->marks.items[name] = MARK_STEP;
	rule->active = rule->keeps_category = true;
}

void step_rule_init(struct step_rule *rule, struct names *names)
{
	rule->step_category = names_intern(names, CAT_STEP, strlen(CAT_STEP));
	rule->scope_category = names_intern(names, CAT_SCOPE, strlen(CAT_SCOPE));
	rule->number_key = names_intern(names, KEY_STEP_NUM, strlen(KEY_STEP_NUM));
}

static void remove_arg(struct event *event, struct arg *args, name_id key)
{
	uint32_t kept = 0;

	for (uint32_t i = 0; i < event->arg_count; i++)
		if (args[i].key != key)
			args[kept++] = args[i];
	event->arg_count = kept;
}

void step_rule_apply(const struct step_rule *rule, struct step_counter *counter, bool nests,
		     struct event *span, struct arg args[EVENT_MAX_ARGS])
{
	bool was_step = span->is_step;

	span->is_step = rule->marks.items[span->name] == MARK_STEP &&
			!(nests && span->start < counter->busy_until);
	if (!span->is_step) {
		if (was_step) {
			span->category = rule->scope_category;
			remove_arg(span, args, rule->number_key);
		}
		return;
	}

	int64_t number = counter->next++;

	counter->busy_until = span->start + span->duration;
	if (was_step && event_arg(span, rule->number_key))
		return;
	if (!rule->keeps_category)
		span->category = rule->step_category;
	remove_arg(span, args, rule->number_key);
	span->arg_count = MIN(span->arg_count + 1, EVENT_MAX_ARGS);
	args[span->arg_count - 1] = (struct arg){ rule->number_key, ARG_INT, .i = number };
}

void step_rule_free(struct step_rule *rule)
{
	vec_free(&rule->marks);
}
