#include "target/container.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

#include "base/io.h"
#include "base/memory.h"

#define HEX "0123456789abcdef"
#define ID_LENGTH 64
/* Shorter ones, such as "db", are names. */
#define SHORTEST_PREFIX 4
/* From here on it is only an id, or a container could take another's id as its name. */
#define SURE_PREFIX 12

static const char *after(const char *text, const char *prefix)
{
	return strncmp(text, prefix, strlen(prefix)) == 0 ? text + strlen(prefix) : NULL;
}

/* A static pod has a hash in place of a UUID. */
static bool is_uid(const char *text, size_t length)
{
	if (length == 32)
		return strspn(text, HEX) >= length;
	return length == 36 && strspn(text, HEX "-_") >= length && strspn(text, HEX) == 8;
}

/* podUID from the cgroupfs driver; from systemd's, kubepods-QOS-podUID.slice with _ for -. */
static void read_pod(const char *part, struct container *container)
{
	const char *slice = strstr(part, "kubepods") ? strstr(part, "-pod") : NULL;
	const char *uid = slice ? slice + strlen("-pod") : after(part, "pod");
	size_t length = uid ? strcspn(uid, ".") : 0;

	if (!uid || !is_uid(uid, length) || strcmp(uid + length, slice ? ".slice" : "") != 0)
		return;
	for (size_t i = 0; i < length; i++)
		container->pod_uid[i] = (char)(uid[i] == '_' ? '-' : uid[i]);
}

/* ID, or RUNTIME-ID[.scope]. conmon, which watches a container from outside, is not in it. */
static const char *find_id(const char *part)
{
	const char *dash = strrchr(part, '-'), *id = dash ? dash + 1 : part;

	if (strspn(id, HEX) != ID_LENGTH || strstr(part, "conmon-"))
		return NULL;
	return !id[ID_LENGTH] || strcmp(id + ID_LENGTH, ".scope") == 0 ? id : NULL;
}

/* The outermost counts, since a container may name the cgroups below its own as it likes. */
static bool parse_path(char *path, const char *machine, struct container *container)
{
	*container = (struct container){ 0 };
	/* containerd writes SLICE:cri-containerd:ID where its driver is not the kubelet's. */
	for (char *part; (part = strsep(&path, "/:"));) {
		const char *id = find_id(part);

		if (id && strncmp(id, machine, ID_LENGTH) != 0) {
			memcpy(container->id, id, ID_LENGTH);
			return true;
		}
		container->is_rootless |= after(part, "user@") != NULL;
		if (id)
			*container = (struct container){ 0 };
		else if (!container->pod_uid[0] && !container->is_rootless)
			read_pod(part, container);
	}
	return false;
}

bool container_parse_cgroups(char *text, const char *machine, struct container *container)
{
	for (char *line; (line = strsep(&text, "\n"));) {
		char *path = strchr(line, '/');

		if (path && parse_path(path, machine, container))
			return true;
	}
	*container = (struct container){ 0 };
	return false;
}

static bool read_ids(pid_t pid, const char *machine, struct container *container)
{
	char text[8192];

	io_read_text(text, sizeof(text), "/proc/%d/cgroup", pid);
	return container_parse_cgroups(text, machine, container);
}

bool container_read_ids(pid_t pid, struct container *container)
{
	struct container first, inner;

	if (!read_ids(pid, "", container))
		return false;
	/* The whole host may be a container, as a node of kind is. */
	if (read_ids(1, "", &first) && strcmp(first.id, container->id) == 0 &&
	    read_ids(pid, first.id, &inner))
		*container = inner;
	return true;
}

bool container_of_process(pid_t pid, struct container *container)
{
	if (!container_read_ids(pid, container))
		return false;
	container_read_names(pid, container);
	return true;
}

static bool glob_matches(const char *pattern, const char *name)
{
	return *name && fnmatch(pattern, name, 0) == 0;
}

/* As `kubectl get -o name` prints it. */
static const char *bare_pod(const char *pattern)
{
	return after(pattern, "pod/") ?: after(pattern, "pods/") ?: pattern;
}

static bool pod_matches(const struct container *container, const char *pattern)
{
	const char *slash = strchr(pattern, '/');

	if (is_uid(pattern, strlen(pattern)))
		return strcmp(pattern, container->pod_uid) == 0;
	if (!slash)
		return glob_matches(pattern, container->pod);

	char *space = xstrndup(pattern, slash - pattern);
	bool matches = glob_matches(space, container->pod_namespace) &&
		       glob_matches(slash + 1, container->pod);

	free(space);
	return matches;
}

/* A pod's status has containerd://ID, and `docker inspect` has /NAME. */
static const char *bare_name(const char *pattern)
{
	const char *scheme = strstr(pattern, "://");

	return scheme ? scheme + strlen("://") : pattern + (*pattern == '/');
}

static bool name_matches(const struct container *container, const char *pattern)
{
	size_t digits = pattern[strspn(pattern, HEX)] ? 0 : strlen(pattern);

	if (digits >= SHORTEST_PREFIX && after(container->id, pattern))
		return true;
	return digits < SURE_PREFIX && glob_matches(pattern, container->name);
}

bool container_matches(const struct container *container, const char *pod, const char *name)
{
	return (!pod || pod_matches(container, bare_pod(pod))) &&
	       (!name || name_matches(container, bare_name(name)));
}

int container_check_patterns(const char *pod, const char *name, struct error *error)
{
	const char *bare = pod ? bare_pod(pod) : NULL, *slash = bare ? strchr(bare, '/') : NULL;

	if (bare && (!*bare || strpbrk(bare, " ,:") ||
		     (slash && (slash == bare || !slash[1] || strchr(slash + 1, '/')))))
		return error_usage(error,
				   "--pod '%s' cannot name a pod; give NAME, NAMESPACE/NAME, a "
				   "glob such as 'ml/train-*', or a uid",
				   pod);
	if (name && (!*bare_name(name) || strpbrk(bare_name(name), " ,:/")))
		return error_usage(error,
				   "--container '%s' cannot name a container; give its id, the "
				   "start of that, its name or a glob",
				   name);
	return 0;
}
