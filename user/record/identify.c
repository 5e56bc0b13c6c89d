#include "record/identify.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/units.h"
#include "capture/identity.h"
#include "record/followed.h"
#include "record/notices.h"
#include "target/container_finder.h"

#define TIME_FOR_NAMES (10 * NS_PER_S)

bool identify_recording(const struct record_options *options, struct job_place *place)
{
	struct job_place other;

	if (!job_place_own(place))
		vec_for_each(pid, &options->pids)
			if (job_place_of(*pid, &other) &&
			    (!place->launcher || other.rank < place->rank))
				*place = other;
	vec_for_each(label, &options->labels) {
		int length = 0;

		if (place->launcher && sscanf(*label, "rank=%9u%n", &other.rank, &length) == 1 &&
		    !(*label)[length] && !strchr(*label, '-'))
			place->rank = other.rank;
	}
	return place->launcher;
}

void identify_begin(struct recorder *recorder)
{
	struct job_place place;
	char part[64];

	recorder->containers = container_finder_new();
	if (!recorder->options->all)
		job_place_own(&recorder->own_place);
	if (!identify_recording(recorder->options, &place))
		return;
	snprintf(part, sizeof(part), JOB_PART_FORMAT, place.job, place.rank, place.world_size);
	notice_text(recorder, RECORD_FACT, 0, FACT_JOB_PART, part);
}

/* From inside a pod the kubelet's files are out of sight. It is only a label, and allows nothing.
 */
static void take_own_pod(pid_t pid, struct container *container)
{
	struct stat own, its;
	char path[40];

	snprintf(path, sizeof(path), "/proc/%d/ns/uts", pid);
	if (container->pod[0] || !getenv("POD_NAME") || stat("/proc/self/ns/uts", &own) != 0 ||
	    stat(path, &its) != 0 || own.st_ino != its.st_ino)
		return;
	snprintf(container->pod, sizeof(container->pod), "%s", getenv("POD_NAME"));
	snprintf(container->pod_namespace, sizeof(container->pod_namespace), "%s",
		 getenv("POD_NAMESPACE") ?: "");
}

/* Under a plain `docker run`, ebprof's own container says no more than the host's name does. */
static bool is_worth_naming(const struct container *container)
{
	struct container own;

	return container->pod[0] || container->pod_uid[0] ||
	       (container->id[0] &&
		!(container_read_ids(getpid(), &own) && strcmp(own.id, container->id) == 0));
}

static void write_identity(struct recorder *recorder, struct followed *followed)
{
	const struct job_place *place = &followed->place, *outer = &followed->outer_place;
	pid_t pid = followed->process.pid;
	struct identity_record record = {
		{ .kind = RECORD_IDENTITY, .time = clock_now() },
		pid,
		place->rank,
		{ place->launcher, place->world_size },
	};
	struct container container;
	struct utsname host = { 0 };

	container_finder_look_up(recorder->containers, pid, &container);
	followed->lacks_names = container.id[0] && !container.name[0];
	take_own_pod(pid, &container);
	if (!is_worth_naming(&container)) {
		if (!place->launcher)
			return;
		container = (struct container){ 0 };
	}
	if (job_place_is_outside(outer, place))
		record.outer = (struct identity_world){ outer->launcher, outer->world_size };
	uname(&host);

	const char *texts[IDENTITY_TEXTS] = {
		getenv("NODE_NAME") ?: getenv("SLURMD_NODENAME") ?: host.nodename,
		container.pod[0] ? container.pod : container.pod_uid,
		container.pod_namespace,
		container.name[0] ? container.name : container.id,
	};
	byte_list tail = { 0 };

	for (size_t i = 0; i < IDENTITY_TEXTS; i++) {
		size_t size = strlen(texts[i]) + 1;

		vec_reserve(&tail, size);
		memcpy(tail.items + tail.count, texts[i], size);
		tail.count += size;
	}
	recorder_write(recorder, &record.header, sizeof(record), tail.items, tail.count);
	vec_free(&tail);
}

void identify_process(struct recorder *recorder, pid_t pid)
{
	struct followed *followed = followed_find(recorder, pid);
	struct job_place place, outer = { 0 };
	struct task_status status;

	/* One that has cleared its environment still works for the rank that started it. */
	if (job_place_of(pid, &place)) {
		if (task_read_status(pid, &status) != 0 || !job_place_of(status.parent, &outer) ||
		    !job_place_is_outside(&outer, &place))
			outer = followed->place.launcher ? followed->place : recorder->own_place;
		if (job_place_is_outside(&outer, &place))
			followed->outer_place = outer;
		followed->place = place;
	} else if (!followed->place.launcher) {
		followed->place = recorder->own_place;
	}
	write_identity(recorder, followed);
}

void identify_child(struct recorder *recorder, pid_t pid, pid_t parent)
{
	struct followed *child = followed_find(recorder, pid);
	const struct followed *elder = followed_find(recorder, parent);

	if (elder)
		child->place = elder->place;
	write_identity(recorder, child);
}

void identify_again(struct recorder *recorder)
{
	vec_for_each(followed, &recorder->processes)
		if ((*followed)->lacks_names && clock_now() - (*followed)->born < TIME_FOR_NAMES)
			write_identity(recorder, *followed);
}

void identify_free(struct recorder *recorder)
{
	container_finder_free(recorder->containers);
}
