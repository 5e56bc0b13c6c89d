#include "target/descendants.h"

#include <string.h>

#include "base/io.h"

static void add_children(pid_t pid, pid_list *found)
{
	pid_list threads = { 0 };

	process_list_threads(pid, &threads);
	vec_for_each(tid, &threads) {
		char text[4096];

		io_read_text(text, sizeof(text), "/proc/%d/task/%d/children", pid, *tid);
		/* One with no space after it was cut off. */
		for (char *at = text, *end; (end = strchr(at, ' ')); at = end + 1)
			vec_push(found, (pid_t)strtol(at, NULL, 10));
	}
	vec_free(&threads);
}

void descendants_list(pid_t pid, pid_list *found)
{
	size_t next = found->count;

	add_children(pid, found);
	while (next < found->count)
		add_children(found->items[next++], found);
}
