#include "host/helper.h"

#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <unistd.h>

#include "base/strings.h"
#include "base/vec.h"
#include "host/search_path.h"

/* The first entry is the caller's to free, as is the list. */
static char **environment_for(const char *library)
{
	static const char name[] = "LD_LIBRARY_PATH=";
	struct search_path path = search_path_find(library);
	VEC(char *) variables = { 0 };

	vec_push(&variables, xasprintf("%s%s", name, path.trusted));
	search_path_free(&path);
	for (char **variable = environ; *variable; variable++)
		if (!starts_with(*variable, name))
			vec_push(&variables, *variable);
	vec_push(&variables, NULL);
	return variables.items;
}

int helper_start(const struct helper *helper, pid_t *pid)
{
	char **variables = environment_for(helper->library);
	string_list words = { 0 };
	posix_spawn_file_actions_t files;
	posix_spawnattr_t attributes;

	if (started_through_loader())
		vec_push(&words, "ld.so");
	vec_push(&words, program_invocation_name);
	for (const char *const *word = helper->words; *word; word++)
		vec_push(&words, *word);
	vec_push(&words, NULL);
	posix_spawn_file_actions_init(&files);
	posix_spawn_file_actions_adddup2(&files, helper->input, STDIN_FILENO);
	if (!helper->is_heard)
		posix_spawn_file_actions_addopen(&files, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
	posix_spawn_file_actions_adddup2(&files, STDERR_FILENO, STDOUT_FILENO);
	posix_spawnattr_init(&attributes);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);

	int failure = posix_spawn(pid, "/proc/self/exe", &files, &attributes,
				  (char *const *)words.items, variables);

	free(variables[0]);
	free(variables);
	vec_free(&words);
	posix_spawnattr_destroy(&attributes);
	posix_spawn_file_actions_destroy(&files);
	return failure;
}
