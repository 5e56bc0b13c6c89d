#include "sources/pytorch/workers.h"

#include <stdio.h>
#include <string.h>

#include "base/io.h"
#include "target/process.h"

/* What torch names them, though 2.4 does not yet. */
#define WORKER_NAME "pt_data_worker\n"

static pid_list children_of(pid_t pid)
{
	pid_list threads = { 0 }, children = { 0 };
	char numbers[8192];

	process_list_threads(pid, &threads);
	vec_for_each(tid, &threads) {
		if (io_read_text(numbers, sizeof(numbers), "/proc/%d/task/%d/children", pid,
				 *tid) <= 0)
			continue;
		/* Each ends with a space, unless it was cut. */
		for (char *at = numbers, *end; (end = strchr(at, ' ')); at = end + 1)
			vec_push(&children, (pid_t)strtol(at, NULL, 10));
	}
	vec_free(&threads);
	return children;
}

static bool offer_if_worker(struct recorder *recorder, pid_t pid)
{
	char name[32];
	bool is_worker = io_read_text(name, sizeof(name), "/proc/%d/comm", pid) > 0 &&
			 strcmp(name, WORKER_NAME) == 0;

	if (is_worker)
		recorder_offer_target(recorder, pid);
	return is_worker;
}

/* A server that has workers now will fork those of the next epoch. */
static void offer_if_fork_server(struct recorder *recorder, pid_t pid)
{
	char *command = process_command_line(pid);
	pid_list children = { 0 };
	bool has_workers = false;

	if (strstr(command, "from multiprocessing.forkserver import main"))
		children = children_of(pid);
	vec_for_each(child, &children)
		has_workers |= offer_if_worker(recorder, *child);
	if (has_workers)
		recorder_offer_target(recorder, pid);
	vec_free(&children);
	free(command);
}

void workers_offer(struct recorder *recorder, pid_t pid)
{
	pid_list children = children_of(pid);

	vec_for_each(child, &children)
		if (!offer_if_worker(recorder, *child))
			offer_if_fork_server(recorder, *child);
	vec_free(&children);
}
