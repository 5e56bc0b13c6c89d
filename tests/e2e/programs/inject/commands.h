/* What the injector's targets share. They make few system calls, so that a filter can be tight. */
#pragma once

#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

static inline void say(const char *text)
{
	char line[256];

	if (write(1, line, snprintf(line, sizeof(line), "%s\n", text)) < 0)
		_exit(1);
}

/* At the end of the input, the process ends. */
static inline const char *hear(void)
{
	static char line[256];
	size_t length = 0;

	do {
		ssize_t got = read(0, &line[length], 1);

		if (got <= 0)
			_exit(got != 0);
	} while (line[length] != '\n' && ++length < sizeof(line) - 1);
	line[length] = '\0';
	return line;
}

/* FILTERS is "strict", or files of seccomp programs, separated by colons. */
static inline void install_filters(void)
{
	static struct sock_filter code[4][BPF_MAXINSNS];
	struct sock_fprog filters[4];
	char *paths = getenv("FILTERS");
	int count = 0;

	if (paths && !strcmp(paths, "strict")) {
		prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT);
		return;
	}
	for (char *path; (path = strsep(&paths, ":")); count++) {
		ssize_t size = read(open(path, O_RDONLY), code[count], sizeof(code[count]));

		filters[count] = (struct sock_fprog){ size / sizeof(**code), code[count] };
	}
	for (int i = 0; i < count; i++)
		if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filters[i]) != 0)
			abort();
}
