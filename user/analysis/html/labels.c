#include "analysis/html/labels.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/param.h>

#include "analysis/html/budget.h"
#include "base/text.h"
#include "timeline/vocabulary.h"

#define ARGUMENTS_BYTES 200
#define VALUE_BYTES 80
#define RESERVED_NAMES 1000
/* The first entry of both glossaries. */
#define NAMELESS 0

/* A label takes 5 bytes at least, and its number has a sign and a comma. */
_Static_assert((BUDGET_LABELS + BUDGET_ARGUMENTS) / 5 < 100000 && LONGEST_LABEL >= 7, "too many");

static uint32_t name_number(struct labels *labels, name_id name, name_id category)
{
	struct writer *entry = &labels->names.entries;
	name_id key[] = { name, category };
	const uint32_t *known = table_get(&labels->name_numbers, key);

	if (known)
		return *known;
	data_open(entry, NULL, '[');
	data_name(entry, NULL, timeline_text(labels->summary->timeline, name), NAME_WIDTH);
	data_name(entry, NULL, timeline_text(labels->summary->timeline, category), TITLE_WIDTH);
	data_close(entry, ']');

	uint32_t number = glossary_keep(&labels->names, &labels->names_budget);

	return *(uint32_t *)table_put(&labels->name_numbers, key) =
		       number == NOT_IN_GLOSSARY ? NAMELESS : number;
}

static uint32_t label_number(struct labels *labels, uint32_t name, uint8_t flags,
			     const char *arguments, size_t *budget)
{
	struct writer *entry = &labels->labels.entries;

	data_open(entry, NULL, '[');
	data_uint(entry, NULL, name);
	data_uint(entry, NULL, flags);
	if (arguments)
		data_text(entry, NULL, arguments);
	data_close(entry, ']');
	return glossary_keep(&labels->labels, budget);
}

void labels_init(struct labels *labels, struct summary *summary)
{
	*labels = (struct labels){ summary, .name_numbers = TABLE_OF(name_id[2], uint32_t),
				   .names_budget = BUDGET_SPAN_NAMES,
				   .labels_budget = BUDGET_LABELS };
	glossary_init(&labels->names);
	glossary_init(&labels->labels);
	data_null(&labels->names.entries, NULL);
	glossary_keep(&labels->names, &labels->names_budget);
	label_number(labels, NAMELESS, 0, NULL, &labels->labels_budget);

	/* Where names are too many, those with the most time must not be the ones to miss out. */
	size_t reserved = 0;

	for (const char *const *state =
		     (const char *[]){ STATE_RUNNING, STATE_RUNNABLE, STATE_BLOCKED, NULL };
	     *state; state++)
		name_number(labels, timeline_intern(summary->timeline, *state),
			    timeline_intern(summary->timeline, CAT_SCHED));
	vec_for_each(op, &summary->totals.spans.ops) {
		if (reserved++ == RESERVED_NAMES || labels->names_budget < BUDGET_SPAN_NAMES / 2)
			break;
		label_number(labels, name_number(labels, op->name, op->category), 0, NULL,
			     &labels->labels_budget);
	}
}

uint8_t labels_flags_of(const struct event *event)
{
	return (event->kind == EVENT_SPAN ? 0 : LABEL_INSTANT) |
	       (event->unfinished ? LABEL_UNFINISHED : 0) | (event->is_step ? LABEL_STEP : 0) |
	       (event->is_wait ? LABEL_WAIT : 0);
}

static int print_value(char *text, size_t size, const struct arg *arg)
{
	switch (arg->type) {
	case ARG_INT:
		return snprintf(text, size, "%" PRId64, arg->i);
	case ARG_UINT:
		return snprintf(text, size, "%" PRIu64, arg->u);
	case ARG_DOUBLE:
		return snprintf(text, size, "%.15g", arg->d);
	case ARG_BOOL:
		return snprintf(text, size, arg->u ? "true" : "false");
	default:
		return snprintf(text, size, "%.*s%s", (int)MIN(arg->text.length, VALUE_BYTES),
				arg->text.bytes, arg->text.length > VALUE_BYTES ? "..." : "");
	}
}

char *labels_arguments_of(const struct timeline *timeline, const struct event *event)
{
	char text[ARGUMENTS_BYTES + 3 * VALUE_BYTES];
	size_t length = 0, done = 0;

	for (; done < event->arg_count && length < ARGUMENTS_BYTES; done++) {
		length +=
			snprintf(text + length, sizeof(text) - length, "%s%.*s: ", done ? ", " : "",
				 VALUE_BYTES, timeline_text(timeline, event->args[done].key));
		length += print_value(text + length, sizeof(text) - length, &event->args[done]);
	}
	if (done < event->arg_count)
		length += snprintf(text + length, sizeof(text) - length, ", ...");
	return length ? text_to_utf8(text, length) : NULL;
}

static void give_label(struct labels *labels, struct block *block, size_t *argument_budget)
{
	uint32_t name = name_number(labels, block->name, block->category);
	uint8_t flags = block->flags;

	block->label = NOT_IN_GLOSSARY;
	if (block->arguments) {
		block->label = label_number(labels, name, flags, block->arguments, argument_budget);
		labels->lost_arguments += block->label == NOT_IN_GLOSSARY;
		flags |= LABEL_LOST_ARGUMENTS;
	}
	if (block->label == NOT_IN_GLOSSARY)
		block->label = label_number(labels, name, flags, NULL, &labels->labels_budget);
	if (block->label == NOT_IN_GLOSSARY)
		block->label = name = NAMELESS;
	labels->lost_names += name == NAMELESS;
}

void labels_give(struct labels *labels, struct blocks *blocks, size_t *argument_budget)
{
	/* The steps in focus are served first. */
	for (int zone = ZONES; zone--;)
		for (size_t row = 0; row < BLOCK_ROWS; row++)
			vec_for_each(block, &blocks->rows[row])
				if (block->zone == zone)
					give_label(labels, block, argument_budget);
}

void labels_finish(struct labels *labels, struct writer *out)
{
	glossary_finish(&labels->names, out, "names");
	glossary_finish(&labels->labels, out, "labels");
	data_uint(out, "lost_names", labels->lost_names);
	data_uint(out, "lost_arguments", labels->lost_arguments);
	table_free(&labels->name_numbers);
}
