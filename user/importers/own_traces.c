#include "importers/own_traces.h"

#include <ctype.h>

#include "timeline/vocabulary.h"

bool cut_number(char *text, const char *before, const char *after, uint32_t *number)
{
	size_t length = strlen(text), tail = strlen(after), head = strlen(before);

	if (length < tail || strcmp(text + length - tail, after) != 0)
		return false;

	size_t end = length - tail, first = end;

	while (first && isdigit((unsigned char)text[first - 1]))
		first--;
	if (first == end || first < head || strncmp(text + first - head, before, head) != 0)
		return false;
	*number = (uint32_t)strtoul(text + first, NULL, 10);
	text[first - head] = '\0';
	return true;
}

static bool has_arg(struct timeline *timeline, const struct event *span, const char *key)
{
	return event_arg(span, timeline_intern(timeline, key));
}

/* Programs use the same categories for their own spans, but not these arguments or names. */
bool own_span_is_wait(struct timeline *timeline, const struct event *span)
{
	const char *name = timeline_text(timeline, span->name),
		   *category = timeline_text(timeline, span->category);

	if (strcmp(category, CAT_NET) == 0 || strcmp(category, CAT_IO) == 0)
		return has_arg(timeline, span, KEY_CALL) || has_arg(timeline, span, KEY_FSTYPE) ||
		       has_arg(timeline, span, KEY_PROTOCOL) || strcmp(name, "page fault") == 0 ||
		       strcmp(name, "wait") == 0;
	if (strcmp(category, CAT_BLOCK) == 0)
		return has_arg(timeline, span, "by_tid");
	return strcmp(category, CAT_PYTHON) == 0 && strcmp(name, NAME_GIL_WAIT) == 0;
}
