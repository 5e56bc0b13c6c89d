/* Finds the names that go with a container's ids, in the files of the kubelet and the runtimes. */
#include <dirent.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <yajl/yajl_tree.h>

#include "base/io.h"
#include "base/memory.h"
#include "base/units.h"
#include "target/container.h"
#include "target/process.h"

#define LARGEST_FILE (16 * MIB)
/* The kubelet cuts a link's name at 255 bytes, and its id with it. */
#define SHORTEST_CUT_ID 12

#define KEYS(...) ((const char *[]){ __VA_ARGS__, NULL })
#define COPY(to, text) snprintf(to, sizeof(to), "%s", text)

/* /var/log/pods/NAMESPACE_NAME_UID. No name has a _, and the folder is there before the pod. */
static void read_pod_name(struct container *container)
{
	DIR *folder = opendir("/var/log/pods");

	for (struct dirent *entry; folder && (entry = readdir(folder));) {
		char *uid = entry->d_name, *space = strsep(&uid, "_"), *name = strsep(&uid, "_");

		if (uid && strcmp(uid, container->pod_uid) == 0) {
			snprintf(container->pod_namespace, sizeof(container->pod_namespace),
				 "%.63s", space);
			COPY(container->pod, name);
			break;
		}
	}
	if (folder)
		closedir(folder);
}

/* /var/log/containers/POD_NAMESPACE_NAME-ID.log, which comes once the container has started. */
static void read_log_link(struct container *container)
{
	DIR *folder = opendir("/var/log/containers");

	for (struct dirent *entry; folder && (entry = readdir(folder));) {
		char *name = strrchr(entry->d_name, '_'), *id = name ? strrchr(name, '-') : NULL;
		size_t length = id ? strcspn(id + 1, ".") : 0;

		if (length >= SHORTEST_CUT_ID && strncmp(id + 1, container->id, length) == 0) {
			*id = '\0';
			COPY(container->name, name + 1);
			break;
		}
	}
	if (folder)
		closedir(folder);
}

/* The first file that matches. NULL if there is none, or it is being written. */
static yajl_val read_json(const char *before, const char *id, const char *after)
{
	char *pattern = xasprintf("%s%s%s", before, id, after);
	glob_t found = { 0 };
	struct stat status;
	yajl_val tree = NULL;

	if (glob(pattern, GLOB_BRACE, NULL, &found) == 0 && stat(found.gl_pathv[0], &status) == 0 &&
	    S_ISREG(status.st_mode) && (uint64_t)status.st_size <= LARGEST_FILE) {
		char *text = xcalloc(status.st_size + 1, 1);

		io_read_text(text, status.st_size + 1, "%s", found.gl_pathv[0]);
		tree = yajl_tree_parse(text, NULL, 0);
		free(text);
	}
	globfree(&found);
	free(pattern);
	return tree;
}

static const char *text_at(yajl_val tree, const char **keys)
{
	yajl_val value = yajl_tree_get(tree, keys, yajl_t_string);

	return value ? value->u.string : NULL;
}

static bool is_text(const char *text, const char *wanted)
{
	return text && strcmp(text, wanted) == 0;
}

/* The OCI bundle of containerd or CRI-O. */
static void read_bundle(struct container *container)
{
	yajl_val tree = read_json("/run/{,k3s/}containerd/io.containerd.runtime.v2.task/*/",
				  container->id, "/config.json");
	const char *type = "io.kubernetes.cri.container-type";
	const char *name =
		container->pod_uid[0] ? "io.kubernetes.cri.container-name" : "nerdctl/name";

	if (!tree && container->pod_uid[0]) {
		tree = read_json("/run/containers/storage/overlay-containers/", container->id,
				 "/userdata/config.json");
		type = "io.kubernetes.cri-o.ContainerType";
		name = "io.kubernetes.container.name";
	}
	container->is_pause = is_text(text_at(tree, KEYS("annotations", type)), "sandbox");
	if (!container->is_pause)
		COPY(container->name, text_at(tree, KEYS("annotations", name)) ?: "");
	yajl_tree_free(tree);
}

static void read_docker(struct container *container)
{
	yajl_val tree = read_json("/var/lib/docker/containers/", container->id, "/config.v2.json");
	const char *name = text_at(tree, KEYS("Name")) ?: "";

	/* An image can have any labels, so they count only where the kubelet has set them. */
	if (container->pod_uid[0]) {
		name = text_at(tree, KEYS("Config", "Labels", "io.kubernetes.container.name"));
		container->is_pause = is_text(name, "POD");
	}
	if (name && !container->is_pause)
		COPY(container->name, name + (*name == '/'));
	yajl_tree_free(tree);
}

static void read_podman_list(struct container *container, const char *file)
{
	yajl_val list = read_json("/var/lib/containers/storage/*-containers/", "", file);

	for (size_t i = 0; YAJL_IS_ARRAY(list) && i < list->u.array.len; i++) {
		yajl_val item = list->u.array.values[i];
		yajl_val names = yajl_tree_get(item, KEYS("names"), yajl_t_array);

		if (is_text(text_at(item, KEYS("id")), container->id) && names &&
		    names->u.array.len)
			COPY(container->name, YAJL_GET_STRING(names->u.array.values[0]) ?: "");
	}
	yajl_tree_free(list);
}

/* Those of `podman run --rm` have a list of their own. */
static void read_podman(struct container *container)
{
	read_podman_list(container, "containers.json");
	if (!container->name[0])
		read_podman_list(container, "volatile-containers.json");
}

void container_read_names(pid_t pid, struct container *container)
{
	static void (*const readers[])(struct container *) = { read_log_link, read_bundle,
							       read_docker, read_podman };
	struct task_status status;

	if (container->is_rootless)
		return;
	if (container->pod_uid[0])
		read_pod_name(container);
	for (size_t i = 0; i < ARRAY_SIZE(readers); i++)
		if (!container->name[0] && !container->is_pause)
			readers[i](container);
	/* Where only the kubelet's files are in sight, they do not mention it. */
	if (container->pod_uid[0] && !container->name[0] && task_read_status(pid, &status) == 0)
		container->is_pause |= strcmp(status.name, "pause") == 0;
}
