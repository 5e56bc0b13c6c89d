#include "target/container_finder.h"

#include <string.h>

#include "base/clock.h"
#include "base/table.h"
#include "base/units.h"

/* A name can come after its container's first process. */
#define RETRY_INTERVAL (100 * NS_PER_MS)
#define MOST_KEPT 4096

struct key {
	char id[CONTAINER_ID_SIZE];
	char pod_uid[POD_UID_SIZE];
	bool is_rootless;
};

struct known {
	struct container container;
	uint64_t first_read, next_read;
};

struct container_finder {
	struct table known;      /* by struct key */
	struct table named_pods; /* the uids of those that had a match */
	bool was_there;
};

struct container_finder *container_finder_new(void)
{
	struct container_finder *finder = xcalloc(1, sizeof(*finder));

	*finder = (struct container_finder){ TABLE_OF(struct key, struct known),
					     TABLE_OF(char[POD_UID_SIZE], bool) };
	return finder;
}

bool container_finder_look_up(struct container_finder *finder, pid_t pid,
			      struct container *container)
{
	if (!container_read_ids(pid, container))
		return false;

	struct key key = { .is_rootless = container->is_rootless };
	uint64_t now = clock_now();

	memcpy(key.id, container->id, sizeof(key.id));
	memcpy(key.pod_uid, container->pod_uid, sizeof(key.pod_uid));
	if (finder->known.count > MOST_KEPT)
		table_free(&finder->known);

	struct known *known = table_put(&finder->known, &key);

	if (now >= known->next_read) {
		container_read_names(pid, container);

		bool is_whole = container->name[0] && (container->pod[0] || !container->pod_uid[0]);

		known->container = *container;
		known->first_read = known->first_read ?: now;
		known->next_read = is_whole ? UINT64_MAX
					    : now + RETRY_INTERVAL + (now - known->first_read) / 8;
	}
	*container = known->container;
	return true;
}

/* A restart in a pod gives a container a new id, so one that was asked for by id is not awaited. */
static void note_pod(struct container_finder *finder, struct container container, const char *name)
{
	container.id[0] = '\0';
	if (container.pod_uid[0] && container_matches(&container, NULL, name))
		table_put(&finder->named_pods, container.pod_uid);
}

bool container_finder_list(struct container_finder *finder, const char *pod, const char *name,
			   pid_list *pids)
{
	struct container container;
	pid_list all = { 0 };
	bool is_there = false;

	process_list_all(&all);
	vec_for_each(pid, &all) {
		if (!container_finder_look_up(finder, *pid, &container))
			continue;
		if (!container.is_pause && container_matches(&container, pod, name)) {
			vec_push(pids, *pid);
			note_pod(finder, container, name);
		} else if (!table_get(&finder->named_pods, container.pod_uid)) {
			continue;
		}
		is_there = is_there || process_is_alive(*pid);
	}
	vec_free(&all);

	/* One look can miss a process that is just handing over to its child, as runc does. */
	bool lately = is_there || finder->was_there;

	finder->was_there = is_there;
	return lately;
}

void container_finder_free(struct container_finder *finder)
{
	if (!finder)
		return;
	table_free(&finder->known);
	table_free(&finder->named_pods);
	free(finder);
}
