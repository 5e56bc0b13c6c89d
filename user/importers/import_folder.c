/* Finds the one file that the user means by a folder. */
#include <errno.h>
#include <glob.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "capture/job_folder.h"
#include "importers/import.h"

#define MOST_LISTED 4

/* The first that matches decides, because tools write one trace in several formats side by side. */
static const char *const patterns[] = {
	"trace.json", "{plugins/profile/*/,}*.xplane.pb", "{plugins/profile/*/,}*.json{,.gz}",
	"ct_*.gz", /* Omniverse Kit's */
};

static int find(const char *folder, const char *pattern, glob_t *found)
{
	VEC(char) quoted = { 0 };

	for (const char *at = folder; *at; at++) {
		if (strchr("\\*?[]{},", *at))
			vec_push(&quoted, '\\');
		vec_push(&quoted, *at);
	}
	while (quoted.count && quoted.items[quoted.count - 1] == '/')
		quoted.count--;
	vec_push(&quoted, '\0');

	char *whole = xasprintf("%s/%s", quoted.items, pattern);
	int result = glob(whole, GLOB_BRACE, NULL, found);

	free(whole);
	vec_free(&quoted);
	return result;
}

static int ask_to_choose(const char *folder, const glob_t *found, struct error *error)
{
	char list[700] = "";
	size_t used = 0, listed = 0;

	for (; listed < found->gl_pathc && listed < MOST_LISTED; listed++) {
		const char *path = found->gl_pathv[listed];

		if (used + strlen(path) + sizeof(", ''") > sizeof(list))
			break;
		used += snprintf(list + used, sizeof(list) - used, "%s'%s'", listed ? ", " : "",
				 path);
	}
	return error_set(
		error, EINVAL,
		"'%s' holds %zu traces (%s%s); give the path of one, or the paths of all to "
		"'ebprof merge'",
		folder, found->gl_pathc, list, listed < found->gl_pathc ? ", ..." : "");
}

int import_find_file(const char *path, char **file, struct error *error)
{
	struct stat status;
	bool is_folder =
		strcmp(path, "-") != 0 && stat(path, &status) == 0 && S_ISDIR(status.st_mode);

	*file = is_folder ? xasprintf("%s/" CAPTURE_FILE_NAME, path) : xstrdup(path);
	if (!is_folder || stat(*file, &status) == 0 || errno != ENOENT || job_folder_is_one(path))
		return 0;
	free(*file);
	*file = NULL;
	for (size_t i = 0; i < ARRAY_SIZE(patterns); i++) {
		glob_t found = { 0 };
		size_t count = find(path, patterns[i], &found) == 0 ? found.gl_pathc : 0;
		int failure = count > 1 ? ask_to_choose(path, &found, error) : 0;

		if (count == 1)
			*file = xstrdup(found.gl_pathv[0]);
		globfree(&found);
		if (count)
			return failure;
	}
	return error_set(
		error, ENOENT,
		"'%s' holds no " CAPTURE_FILE_NAME ", and no .json, .json.gz or .xplane.pb "
		"trace; give a folder that ebprof wrote, or a trace's path. 'ebprof ls' lists the "
		"recordings within a folder",
		path);
}
