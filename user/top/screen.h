/* The terminal, through ncurses. There is one, so this module has no `self`. */
#pragma once

#include "top/lines.h"

/* A key is its character, or one of these. */
enum screen_key {
	SCREEN_NO_KEY = 0,
	SCREEN_UP = 256,
	SCREEN_DOWN,
	SCREEN_LEFT,
	SCREEN_RIGHT,
	SCREEN_PAGE_UP,
	SCREEN_PAGE_DOWN,
	SCREEN_HOME,
	SCREEN_END,
	SCREEN_OTHER_KEY,
};

/* NULL if standard output can have a screen. Else why not, or "" if it is no terminal at all. */
const char *screen_obstacle(void);
/* Until screen_close, the terminal is put back even if ebprof crashes or is suspended. */
bool screen_open(void);
void screen_close(void);

/* Readable when a key has come, and hung up when the terminal has gone. */
int screen_fd(void);
/* Never waits. A change of size counts as a key. */
int screen_key(void);
void screen_size(size_t *width, size_t *height);
void screen_draw(const struct lines *lines, bool afresh);
/* For a signal handler: undoes Ctrl-S, under which drawing would wait for ever. */
void screen_unblock(void);
