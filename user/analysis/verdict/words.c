#include "analysis/verdict/words.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/param.h>

#include "analysis/display_name.h"

#define NAME_WIDTH 60
#define LISTED_KINDS 3

struct phrase phrase_of(const char *format, ...)
{
	struct phrase phrase;
	va_list args;

	va_start(args, format);
	vsnprintf(phrase.text, sizeof(phrase.text), format, args);
	va_end(args);
	return phrase;
}

void phrase_list(struct phrase *list, size_t index, size_t count, const char *item)
{
	const char *joint = index + 1 == count ? " and " : ", ";

	*list = index ? phrase_of("%s%s%s", list->text, joint, item) : phrase_of("%s", item);
}

static struct phrase shorten(const struct summary *summary, name_id name)
{
	char *shortened = display_name(timeline_text(summary->timeline, name), NAME_WIDTH);
	struct phrase phrase = phrase_of("%s", shortened);

	free(shortened);
	return phrase;
}

struct phrase phrase_name(const struct summary *summary, name_id name)
{
	return phrase_of("'%s'", shorten(summary, name).text);
}

struct phrase phrase_thread(const struct summary *summary, struct thread_id thread)
{
	vec_for_each(known, &summary->threads)
		if (known->pid == thread.pid && known->tid == thread.tid && known->name)
			return phrase_of("%s (%" PRIu32 ")", shorten(summary, known->name).text,
					 thread.tid);
	return thread.tid ? phrase_of("thread %" PRIu32, thread.tid) : phrase_of("some threads");
}

struct formatted phrase_percent(double share)
{
	struct formatted result = { "under 1%" };

	if (share >= 0.005)
		snprintf(result.text, sizeof(result.text), "%.0f%%", 100 * share);
	return result;
}

struct phrase phrase_shares(const struct shares *shares)
{
	enum verdict_kind kinds[VERDICT_KINDS];
	size_t count = shares_order(shares, kinds);
	struct phrase list = { "" };

	count = MIN(count, LISTED_KINDS);
	while (count > 1 && shares_fraction(shares, kinds[count - 1]) < 0.05)
		count--;
	for (size_t i = 0; i < count; i++)
		phrase_list(&list, i, count,
			    phrase_of("%s %s", verdict_kind_name(kinds[i]),
				      phrase_percent(shares_fraction(shares, kinds[i])).text)
				    .text);
	return list;
}

struct formatted phrase_count(double count)
{
	return count >= 0 && count < (double)INT64_MAX
		       ? format_count((uint64_t)(count + 0.5))
		       : (struct formatted){ "an unknown number of" };
}

struct formatted phrase_ns(double ns)
{
	return ns >= 0 && ns < (double)UINT64_MAX ? format_duration((uint64_t)ns)
						  : (struct formatted){ "an unknown time" };
}

size_t shares_order(const struct shares *shares, enum verdict_kind kinds[VERDICT_KINDS])
{
	size_t count = 0;

	for (enum verdict_kind kind = 0; kind < VERDICT_KINDS; kind++) {
		if (!shares->ns[kind])
			continue;

		size_t at = count++;

		for (; at && shares->ns[kinds[at - 1]] < shares->ns[kind]; at--)
			kinds[at] = kinds[at - 1];
		kinds[at] = kind;
	}
	return count;
}
