#include "analysis/display_name.h"

#include <locale.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>

#include "base/memory.h"
#include "base/text.h"

#define ELLIPSIS "..."
#define OPERATOR "operator"

/* ebprof itself runs in the C locale, which knows no widths. NULL if the system lacks this one. */
static locale_t utf8;
static pthread_once_t utf8_loaded = PTHREAD_ONCE_INIT;

static void load_utf8(void)
{
	utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL);
}

/* Returns the width of the character at *text, and moves past it. */
static size_t take_character(const char **text)
{
	const char *first = (*text)++;
	mbstate_t state = { 0 };
	wchar_t character = 0;

	while ((**text & 0xc0) == 0x80)
		++*text;
	pthread_once(&utf8_loaded, load_utf8);
	if (*text - first == 1 || !utf8)
		return 1;

	locale_t previous = uselocale(utf8);
	size_t size = mbrtowc(&character, first, *text - first, &state);
	int width = size == (size_t)(*text - first) ? wcwidth(character) : 1;

	uselocale(previous);
	return width < 0 ? 1 : width;
}

size_t display_width(const char *text)
{
	size_t width = 0;

	while (*text)
		width += take_character(&text);
	return width;
}

/* The length of "operator<<" and the like, whose signs are not brackets; else 1. */
static size_t token_length(const char *text)
{
	size_t length = strlen(OPERATOR);

	return strncmp(text, OPERATOR, length) == 0 ? length + strspn(text + length, "<>=-") : 1;
}

/* The bracket that closes the one at `text`, or NULL. */
static const char *find_closing(const char *text, const char pair[2])
{
	for (size_t depth = 0; *text; text += token_length(text)) {
		depth += *text == pair[0];
		if (*text == pair[1] && --depth == 0)
			return text;
	}
	return NULL;
}

/* Empties the outermost pairs of brackets, in place. */
static void collapse(char *text, const char pair[2])
{
	while (*text) {
		const char *closing = *text == pair[0] ? find_closing(text, pair) : text;

		if (!closing)
			return;
		if ((size_t)(closing - text) > strlen(ELLIPSIS) + 1)
			memmove(mempcpy(text + 1, ELLIPSIS, strlen(ELLIPSIS)), closing,
				strlen(closing) + 1);
		text += token_length(text);
	}
}

/* Keeps more of the end, where a qualified name has the function's own. */
static char *drop_middle(const char *text, size_t width)
{
	size_t room = width - strlen(ELLIPSIS), total = display_width(text), passed = 0;
	size_t head_width = 0;
	const char *head_end = text, *tail = text;

	while (total - passed > room - head_width) {
		passed += take_character(&tail);
		if (passed <= room / 3) {
			head_end = tail;
			head_width = passed;
		}
	}
	return xasprintf("%.*s" ELLIPSIS "%s", (int)(head_end - text), text, tail);
}

char *display_name(const char *name, size_t width)
{
	char *text = text_for_terminal(name);

	/* Nothing would be left of a name such as Python's <frozen importlib._bootstrap>. */
	if (display_width(text) > width && *text != '<')
		collapse(text, "<>");
	if (display_width(text) > width)
		collapse(text, "()");
	if (display_width(text) <= width)
		return text;

	char *shorter = drop_middle(text, width);

	free(text);
	return shorter;
}
