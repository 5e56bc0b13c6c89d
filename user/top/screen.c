#include "top/screen.h"

#include <fcntl.h>
#include <langinfo.h>
#include <locale.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

#include "analysis/display_name.h"
#include "base/io.h"

/* <term.h> would make macros of words such as `lines` and `columns`. */
#define NCURSES_NOMACROS
#include <curses.h>
int setupterm(const char *name, int fd, int *result);

#define ESCAPE_DELAY_MS 50

static SCREEN *terminal;
static FILE *keyboard;
static bool has_utf8;
static struct termios modes_before;
static char farewell[256]; /* what leaves the screen as it was */

static const char *capability(const char *name)
{
	const char *text = tigetstr(name);

	return (intptr_t)text == -1 || !text ? "" : text;
}

const char *screen_obstacle(void)
{
	int result;

	if (!isatty(STDOUT_FILENO))
		return "";
	if (setupterm(NULL, STDOUT_FILENO, &result) != OK)
		return "TERM names no terminal that this host knows; try TERM=xterm";
	if (!*capability("cup"))
		return "this terminal cannot move its cursor; try TERM=xterm";
	keyboard = isatty(STDIN_FILENO) ? stdin : fopen("/dev/tty", "re");
	return keyboard ? NULL : "there is no terminal to read keys from";
}

static void put_back(void)
{
	if (!terminal)
		return;
	io_write(STDOUT_FILENO, farewell, strlen(farewell));
	tcsetattr(STDOUT_FILENO, TCSANOW, &modes_before);
}

static void on_crash(int number)
{
	put_back();
	raise(number);
}

bool screen_open(void)
{
	static const int crashes[] = { SIGSEGV, SIGBUS, SIGABRT, SIGFPE, SIGILL };
	struct sigaction action = { .sa_handler = on_crash, .sa_flags = SA_RESETHAND };

	has_utf8 = setlocale(LC_CTYPE, "") && strcmp(nl_langinfo(CODESET), "UTF-8") == 0;
	tcgetattr(STDOUT_FILENO, &modes_before);
	terminal = newterm(NULL, stdout, keyboard);
	if (!terminal)
		return false;
	snprintf(farewell, sizeof(farewell), "%s%s%s%s", capability("sgr0"), capability("cnorm"),
		 capability("rmkx"), capability("rmcup"));
	for (size_t i = 0; i < ARRAY_SIZE(crashes); i++)
		sigaction(crashes[i], &action, NULL);
	atexit(put_back);
	cbreak();
	noecho();
	nodelay(stdscr, true);
	keypad(stdscr, true);
	set_escdelay(ESCAPE_DELAY_MS);
	typeahead(-1);
	curs_set(0);
	return true;
}

void screen_close(void)
{
	if (!terminal)
		return;
	endwin();
	terminal = NULL;
	/* The handler of ncurses would bring the screen back. */
	signal(SIGTSTP, SIG_DFL);
}

int screen_fd(void)
{
	return fileno(keyboard);
}

int screen_key(void)
{
	static const int keys[][2] = {
		{ ERR, SCREEN_NO_KEY },
		{ KEY_UP, SCREEN_UP },
		{ KEY_DOWN, SCREEN_DOWN },
		{ KEY_LEFT, SCREEN_LEFT },
		{ KEY_BTAB, SCREEN_LEFT },
		{ KEY_RIGHT, SCREEN_RIGHT },
		{ KEY_PPAGE, SCREEN_PAGE_UP },
		{ KEY_NPAGE, SCREEN_PAGE_DOWN },
		{ KEY_HOME, SCREEN_HOME },
		{ KEY_END, SCREEN_END },
		{ KEY_F(1), '?' },
	};
	int key = wgetch(stdscr);

	for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
		if (key == keys[i][0])
			return keys[i][1];
	return key > 0 && key < SCREEN_UP ? key : SCREEN_OTHER_KEY;
}

void screen_size(size_t *width, size_t *height)
{
	struct winsize size = { 0 };

	/* ncurses keeps to an exported LINES or COLUMNS, whatever the terminal does. */
	if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_row && size.ws_col &&
	    is_term_resized(size.ws_row, size.ws_col))
		resizeterm(size.ws_row, size.ws_col);
	*width = getmaxx(stdscr);
	*height = getmaxy(stdscr);
}

/* Each other character becomes as many question marks as it is wide, so columns stay in line. */
static void add_ascii(const char *text)
{
	for (size_t size; *text; text += size) {
		for (size = 1; (text[size] & 0xc0) == 0x80;)
			size++;

		char *character = xstrndup(text, size);

		for (size_t i = display_width(character); i; i--)
			waddch(stdscr, size == 1 ? (chtype)*text : '?');
		free(character);
	}
}

void screen_draw(const struct lines *lines, bool afresh)
{
	static const chtype looks[] = { [LINE_BOLD] = A_BOLD, [LINE_BAR] = A_REVERSE };

	werase(stdscr);
	clearok(stdscr, afresh);
	vec_for_each(line, &lines->all) {
		wmove(stdscr, (int)(line - lines->all.items), 0);
		wattrset(stdscr, (int)looks[line->style]);
		if (line->style == LINE_BAR)
			whline(stdscr, ' ' | A_REVERSE, getmaxx(stdscr));
		if (has_utf8)
			waddstr(stdscr, line->text);
		else
			add_ascii(line->text);
	}
	wrefresh(stdscr);
}

void screen_unblock(void)
{
	/* Linux restarts only what tcflow has stopped. */
	if (terminal && tcflow(STDOUT_FILENO, TCOOFF) == 0)
		tcflow(STDOUT_FILENO, TCOON);
}
