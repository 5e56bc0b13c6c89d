#include "importers/identities.h"

#include <stdio.h>
#include <string.h>

#include "timeline/ranks.h"

struct identity {
	uint32_t rank;
	struct identity_world world;
	name_id texts[IDENTITY_TEXTS];
};

void identities_init(struct identities *identities)
{
	*identities = (struct identities){ TABLE_OF(uint32_t, struct identity),
					   TABLE_OF(struct identity_world, bool) };
}

void identities_read(struct identities *identities, struct timeline *timeline,
		     const struct record_header *header, size_t size)
{
	const struct identity_record *record = (const void *)header;

	if (size < sizeof(*record))
		return;

	struct identity *identity = table_put(&identities->processes, &record->pid);
	const char *at = (const char *)(record + 1), *end = (const char *)record + size;

	if (record->world.launcher) {
		identity->rank = record->rank;
		identity->world = record->world;
	}
	if (record->outer.launcher)
		table_put(&identities->outer_worlds, &record->outer);
	for (size_t i = 0; i < IDENTITY_TEXTS && at < end; i++) {
		size_t length = strnlen(at, end - at);

		if (length)
			identity->texts[i] = timeline_intern_bytes(timeline, at, length);
		at += length + 1;
	}
}

static void offer(struct timeline *timeline, uint32_t pid, const char *key, name_id value)
{
	if (value && !process_label(timeline, pid, key))
		timeline_set_label(timeline, pid, timeline_intern(timeline, key), value);
}

static void offer_number(struct timeline *timeline, uint32_t pid, const char *key, uint32_t number)
{
	char text[16];

	snprintf(text, sizeof(text), "%u", number);
	offer(timeline, pid, key, timeline_intern(timeline, text));
}

void identities_finish(struct identities *identities, struct timeline *timeline)
{
	static const char *const keys[IDENTITY_TEXTS] = { LABEL_NODE, LABEL_POD, LABEL_NAMESPACE,
							  LABEL_CONTAINER };

	vec_for_each(process, &timeline_info(timeline)->processes) {
		const struct identity *identity = table_get(&identities->processes, &process->pid);

		if (!identity || process->pid == HOST_PID)
			continue;
		if (identity->world.launcher &&
		    !table_get(&identities->outer_worlds, &identity->world)) {
			offer_number(timeline, process->pid, LABEL_RANK, identity->rank);
			if (identity->world.size)
				offer_number(timeline, process->pid, LABEL_WORLD_SIZE,
					     identity->world.size);
		}
		for (size_t i = 0; i < IDENTITY_TEXTS; i++)
			offer(timeline, process->pid, keys[i], identity->texts[i]);
	}
	table_free(&identities->processes);
	table_free(&identities->outer_worlds);
}
