#include "symbols/identity.h"

#include <stdio.h>
#include <string.h>
#include <sys/fsuid.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The last of a line's four ids is the one for files. */
static unsigned last_number(const char *line)
{
	return strtoul(strrchr(line, '\t') ?: "", NULL, 10);
}

static void parse_groups(const char *text, struct identity *identity)
{
	for (char *end;; text = end) {
		gid_t group = strtoul(text, &end, 10);

		if (end == text)
			return;
		vec_push(&identity->groups, group);
	}
}

bool identity_read(pid_t pid, struct identity *identity)
{
	char *path = xasprintf("/proc/%d/status", pid), *line = NULL;
	FILE *file = fopen(path, "re");
	size_t capacity = 0;
	bool whole = false;

	*identity = (struct identity){ 0 };
	while (file && !whole && getline(&line, &capacity, file) > 0) {
		whole = strncmp(line, "Groups:", 7) == 0;
		if (whole)
			parse_groups(line + 7, identity);
		else if (strncmp(line, "Uid:", 4) == 0)
			identity->user = last_number(line);
		else if (strncmp(line, "Gid:", 4) == 0)
			identity->group = last_number(line);
	}
	if (file)
		fclose(file);
	free(line);
	free(path);
	return whole;
}

void identity_free(struct identity *identity)
{
	vec_free(&identity->groups);
}

/* libc's setgroups would change every thread. setfsuid tells of a failure only when asked again. */
static bool become(const struct identity *identity)
{
	bool has_groups =
		syscall(SYS_setgroups, identity->groups.count, identity->groups.items) == 0;

	setfsgid(identity->group);
	setfsuid(identity->user);
	return has_groups && (gid_t)setfsgid(-1) == identity->group &&
	       (uid_t)setfsuid(-1) == identity->user;
}

bool identity_assume(const struct identity *wanted, struct identity *own)
{
	if (!identity_read(gettid(), own)) {
		identity_free(own);
		return false;
	}
	if (wanted->user == own->user || become(wanted))
		return true;
	identity_restore(own);
	return false;
}

void identity_restore(struct identity *own)
{
	become(own);
	identity_free(own);
}
