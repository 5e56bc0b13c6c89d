#include "symbols/matcher.h"

#include <stdio.h>
#include <string.h>

#include "target/symbol_names.h"

/* A made-up table can put every address in every symbol. This bounds time and memory. */
#define MOST_EFFORT (1ULL << 26)
#define EFFORT_OF_A_NAME 16
#define BYTES_FOR_AN_EFFORT 8
#define CUT_MARK "..."

static int compare_matches(const void *left, const void *right)
{
	const struct match *a = left, *b = right;

	return COMPARE(a->address, b->address);
}

void matcher_init(struct matcher *matcher, const uint64_t *addresses, size_t count)
{
	*matcher = (struct matcher){ .unnamed = count };
	for (size_t i = 0; i < count; i++)
		vec_push(&matcher->matches, (struct match){ .address = addresses[i], .index = i });
	vec_sort(&matcher->matches, compare_matches);
}

void matcher_free(struct matcher *matcher)
{
	vec_for_each(match, &matcher->matches)
		free((char *)match->symbol.name);
	vec_free(&matcher->matches);
}

static size_t first_from(const struct matcher *matcher, uint64_t address)
{
	size_t from = 0;

	for (size_t left = matcher->matches.count; left;) {
		size_t half = left / 2;
		bool below = matcher->matches.items[from + half].address < address;

		from += below ? half + 1 : 0;
		left = below ? left - half - 1 : half;
	}
	return from;
}

static bool holds(const struct matcher *matcher, size_t index, uint64_t start, uint64_t size)
{
	return index < matcher->matches.count && matcher->effort < MOST_EFFORT &&
	       matcher->matches.items[index].address - start < size;
}

bool matcher_wants(const struct matcher *matcher, uint64_t start, uint64_t size)
{
	return holds(matcher, first_from(matcher, start), start, size);
}

static bool is_better(const struct symbol *offered, const struct symbol *held)
{
	if (offered->address != held->address)
		return offered->address > held->address;
	return symbols_compare(offered, held) < 0;
}

void matcher_offer(struct matcher *matcher, const struct symbol *symbol, const char *module,
		   const char *suffix)
{
	size_t length = strnlen(symbol->name, LONGEST_LINKER_NAME);

	matcher->effort += EFFORT_OF_A_NAME;
	if (!length)
		return;
	for (size_t i = first_from(matcher, symbol->address);
	     holds(matcher, i, symbol->address, symbol->size); i++) {
		struct match *match = &matcher->matches.items[i];

		matcher->effort += 1 + length / BYTES_FOR_AN_EFFORT;
		if (!match->symbol.name)
			matcher->unnamed--;
		else if (!matcher->last_wins && !is_better(symbol, &match->symbol))
			continue;
		free((char *)match->symbol.name);
		match->symbol = *symbol;
		match->symbol.name = xstrndup(symbol->name, length);
		match->module = module;
		match->suffix = suffix;
	}
}

/* The end of a long C++ name says the most, so its template arguments go before that does. */
static void spell(const struct match *match, char text[LONGEST_SYMBOL_TEXT])
{
	const char *suffix = match->suffix ?: "";
	size_t room = LONGEST_SYMBOL_TEXT - sizeof(CUT_MARK) - strlen(suffix);
	char *name = symbol_name(match->symbol.name, NAME_PLAIN);

	if (strlen(name) > room) {
		free(name);
		name = symbol_name(match->symbol.name, NAME_BARE);
	}
	snprintf(text, LONGEST_SYMBOL_TEXT, "%.*s%s%s", (int)room, name,
		 strlen(name) > room ? CUT_MARK : "", suffix);
	free(name);
}

void matcher_finish(struct matcher *matcher, const struct address_batch *batch)
{
	const struct match *spelt = NULL;
	char text[LONGEST_SYMBOL_TEXT];

	vec_for_each(match, &matcher->matches) {
		if (!match->symbol.name)
			continue;
		if (!spelt || spelt->suffix != match->suffix ||
		    strcmp(spelt->symbol.name, match->symbol.name) != 0)
			spell(spelt = match, text);
		batch->visit(batch->context, match->index,
			     &(struct address_name){ text, match->module });
	}
	matcher_free(matcher);
}
