/* Runs `-- COMMAND` as the invoking user, once its probes are in place. */
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <sys/resource.h>

#include "base/error.h"
#include "target/mappings.h"

/* What ebprof changes for itself, and the command must get as it was. */
struct inherited {
	sigset_t blocked_signals;
	struct rlimit open_files;
};

struct launch;

/*
 * A launcher binds each rank to a few CPUs, where ebprof would compete with it. This lets ebprof
 * run on any that its cpuset allows, and each command still gets those that ebprof was given.
 */
void launch_leave_cpus_to_command(void);
/* Finds the program as a shell would. Nothing is started. */
int launch_new(char **command, const struct inherited *inherited, struct launch **launch,
	       struct error *error);
/* Appends the program, or a script's interpreter, and the libraries that it starts with. */
void launch_expected_files(struct launch *launch, struct file_cache *cache, mapping_list *files);
/* Puts NAME=VALUE in the command's environment. */
void launch_set_variable(struct launch *launch, const char *variable);
/* Makes the process, which waits for launch_release. Returns its pid. */
pid_t launch_fork(struct launch *launch, bool stdout_is_taken, struct error *error);
/* Returns once the command has replaced the process, or failed to. */
int launch_release(struct launch *launch, struct error *error);
/* All of those steps, with no probes to wait for. Returns its pid. */
pid_t launch_at_once(char **command, const struct inherited *inherited, bool stdout_is_taken,
		     struct error *error);
/* A process that was not released ends without running anything. */
void launch_free(struct launch *launch);
