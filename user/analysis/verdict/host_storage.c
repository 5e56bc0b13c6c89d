/* The words for waits for files, and for page faults. */
#include <math.h>

#include "analysis/verdict/host_case.h"
#include "timeline/counter_names.h"

#define SMALL_REQUEST (16 * KIB)

struct storage_work {
	const char *key, *call, *words, *advice;
};

static const struct storage_work works[] = {
	{ "read_wait_ns", "read ", "reads",
	  "Read ahead on another thread and in larger pieces, or keep the data in memory." },
	{ "write_wait_ns", "write ", "writes",
	  "Write from a background thread, in larger pieces, and without O_SYNC or O_DIRECT." },
	{ "sync_wait_ns", "fsync ", "syncs",
	  "Sync less often, or hand the writing and the sync to a thread that nothing waits for." },
	{ "metadata_wait_ns", "open ", "opens and other metadata",
	  "Open and stat fewer files: pack small ones into a few large ones, and keep them open." },
};

/* A wait is named by its call and its mount, like "fsync /data". A short one has no name. */
static const struct row *find_mount(const struct host_case *c, name_id wait, const char *fallback)
{
	const row_list *mounts = rows_of(c->summary->timeline, "io.mounts");
	const char *point = strchr(timeline_text(c->summary->timeline, wait), '/');
	const struct row *busiest = NULL;
	double most = 0;

	for (size_t i = 0; mounts && i < mounts->count; i++) {
		const struct row *mount = mounts->items[i];

		if (point && strcmp(row_text(mount, "mount") ?: "", point) == 0)
			return mount;
		if (row_number(mount, fallback) > most) {
			most = row_number(mount, fallback);
			busiest = mount;
		}
	}
	return busiest;
}

static struct phrase name_mount(const struct host_case *c, const struct row *mount)
{
	const char *point = row_text(mount, "mount") ?: "an unknown mount";
	const char *type = row_text(mount, "fstype");
	struct phrase name = phrase_name(c->summary, timeline_intern(c->summary->timeline, point));

	return type ? phrase_of("%s (%s)", name.text, type) : name;
}

/* The mount's totals include threads that nothing waits for, so the path's own call goes first. */
static const struct storage_work *main_work(const struct row *mount, const char *wait)
{
	const struct storage_work *most = works;

	for (size_t i = 0; i < ARRAY_SIZE(works); i++) {
		if (strncmp(wait, works[i].call, strlen(works[i].call)) == 0)
			return &works[i];
		if (row_number(mount, works[i].key) > row_number(mount, most->key))
			most = &works[i];
	}
	return most;
}

static bool is_served_from_elsewhere(const struct row *mount)
{
	static const char *const types[] = { "fuse", "nfs", "cifs", "smb",    "lustre",  "ceph",
					     "gpfs", "9p",  "weka", "beegfs", "virtiofs" };
	const char *type = row_text(mount, "fstype") ?: "";

	for (size_t i = 0; i < ARRAY_SIZE(types); i++)
		if (strncmp(type, types[i], strlen(types[i])) == 0)
			return true;
	return false;
}

/* A partition's name begins with its disk's. */
static const struct row *find_disk(const struct host_case *c, const struct row *mount)
{
	const row_list *disks = rows_of(c->summary->timeline, "io.devices");
	const char *device = strrchr(row_text(mount, "source") ?: "", '/');

	for (size_t i = 0; disks && i < disks->count; i++) {
		const char *name = row_text(disks->items[i], "name");

		if (name && device && strncmp(device + 1, name, strlen(name)) == 0)
			return disks->items[i];
	}
	return disks && disks->count && !is_served_from_elsewhere(mount) ? disks->items[0] : NULL;
}

static void describe_disk(const struct host_case *c, const struct row *disk)
{
	double moving = row_number(disk, "reads") + row_number(disk, "writes");
	double each = (row_number(disk, "read_bytes") + row_number(disk, "written_bytes")) / moving;

	if (!(row_number(disk, "requests") > 0))
		return;
	finding_evidence(c->finding,
			 "The disk %s served %s of the job's requests, in %s at the median and %s "
			 "at p99.",
			 row_text(disk, "name") ?: "",
			 phrase_count(row_number(disk, "requests")).text,
			 phrase_ns(row_number(disk, "p50_ns")).text,
			 phrase_ns(row_number(disk, "p99_ns")).text);
	if (each > 0 && each < SMALL_REQUEST)
		finding_evidence(c->finding,
				 "They move only %s each, so its latency counts and not its "
				 "bandwidth.",
				 format_size((uint64_t)each).text);
}

void explain_disk_io(const struct host_case *c)
{
	struct culprit named = case_largest_named(c, BY_SUBJECT, 0);
	name_id wait = case_is_mostly(c, named) ? named.blame.subject : 0;
	const struct row *mount = find_mount(c, wait, "wait_ns");

	if (!mount) {
		case_headline(c, "waiting for storage%s", case_in_place(c, 0).text);
		case_list(c, "thread", BY_THREAD, 0);
		case_list_places(c, 0);
		finding_recommend(c->finding, "Move file calls off this thread. The io source "
					      "names the mount and the call, where it can run.");
		return;
	}

	const struct storage_work *work =
		main_work(mount, timeline_text(c->summary->timeline, wait));
	double waited = row_number(mount, "wait_ns"), calls = row_number(mount, "operations");

	case_headline(c, "waiting for storage, mostly for %s on %s", work->words,
		      name_mount(c, mount).text);
	finding_evidence(c->finding, "The job waited %s for that mount in %s calls, %s on average.",
			 phrase_ns(waited).text, phrase_count(calls).text,
			 phrase_ns(waited / calls).text);
	case_list(c, "call of 1 ms or more", BY_SUBJECT, 0);
	describe_disk(c, find_disk(c, mount));
	case_list(c, "thread", BY_THREAD, 0);
	case_list_places(c, 0);
	if (is_served_from_elsewhere(mount))
		finding_recommend(c->finding,
				  "Calls to that mount wait for a server or a daemon. Work on a "
				  "copy on a local disk, or in /dev/shm.");
	finding_recommend(c->finding, "%s", work->advice);
}

static void explain_paging_in(const struct host_case *c, const char *place)
{
	struct culprit named = case_largest_named(c, BY_SUBJECT, ONLY(ACTIVITY_PAGE_IN));
	const struct row *mount =
		find_mount(c, case_is_mostly(c, named) ? named.blame.subject : 0, "fault_wait_ns");

	if (!(row_number(mount, "faults") > 0)) {
		case_headline(c, "waiting for page faults%s", place);
		finding_recommend(
			c->finding,
			"Faults sleep for a file, for swap, or while another thread maps "
			"or unmaps memory. Touch the memory ahead of time, and reuse it.");
		return;
	}
	case_headline(c, "waiting%s for pages to be read from %s", place,
		      name_mount(c, mount).text);
	finding_evidence(c->finding, "%s faults slept for %s in all.",
			 phrase_count(row_number(mount, "faults")).text,
			 phrase_ns(row_number(mount, "fault_wait_ns")).text);
	if (strcmp(row_text(mount, "fstype") ?: "", "swap") == 0)
		finding_recommend(c->finding, "The job is swapping. Give it more memory "
					      "(memory.max), or have it use less.");
	else
		finding_recommend(c->finding,
				  "Read the mapped file ahead of its use (MADV_WILLNEED, "
				  "MAP_POPULATE), and leave enough memory for it to stay cached.");
	describe_disk(c, find_disk(c, mount));
}

void explain_page_faults(const struct host_case *c)
{
	enum activity activity = case_largest(c, BY_ACTIVITY, 0).blame.activity;
	struct phrase place = case_in_place(c, ONLY(activity));
	double minor = per_second(c->summary, SERIES_MINOR_FAULTS);
	double major = per_second(c->summary, SERIES_MAJOR_FAULTS);

	if (isfinite(minor + major))
		finding_evidence(c->finding, "The job takes %s minor and %s major faults a second.",
				 phrase_count(minor).text, phrase_count(major).text);
	/* A major fault takes many times the CPU time of a minor one. */
	if (activity == ACTIVITY_PAGE_IN || major > minor / 10) {
		explain_paging_in(c, place.text);
	} else {
		case_headline(c, "mapping and freeing new pages%s", place.text);
		finding_recommend(c->finding,
				  "Reuse large buffers instead of allocating them anew, or have "
				  "malloc keep freed memory (MALLOC_MMAP_THRESHOLD_ and "
				  "MALLOC_TRIM_THRESHOLD_).");
		finding_recommend(c->finding, "Where the memory must be new, huge pages "
					      "(MADV_HUGEPAGE) take far fewer faults.");
	}
	case_list(c, "state", BY_ACTIVITY, 0);
	case_list_places(c, ONLY(activity));
}
