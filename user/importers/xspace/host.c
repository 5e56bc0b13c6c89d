/* Host threads, whose events get the categories and arguments that the source traceme gives. */
#include "base/strings.h"
#include "importers/xspace/lines.h"
#include "timeline/vocabulary.h"

#define HIGHEST_TID (1 << 22)
#define PYTHON_PREFIX "$"

/* Most builds give a hash of the pthread_t, which is the same in each profile of one process. */
static uint32_t tid_of(const struct xline *line)
{
	if (line->id && line->id <= HIGHEST_TID)
		return (uint32_t)line->id;
	return XSPACE_STAND_IN_ID + 1 + (uint32_t)(line->id & 0x0fffffff);
}

/* A pool's thread is called "tf_Compute/" and its id. */
static name_id thread_name(struct timeline *timeline, const char *name)
{
	const char *slash = strrchr(name, '/');
	bool has_id = slash && slash[1] && !slash[1 + strspn(slash + 1, "-0123456789")];

	return timeline_intern_bytes(timeline, name,
				     has_id ? (size_t)(slash - name) : strlen(name));
}

/* XLA names a launch after its kernel, and other calls after their function. */
static name_id call_category(struct timeline *timeline, const char *name)
{
	bool is_runtime = starts_with(name, "cuda") || starts_with(name, "hip");

	return timeline_intern(timeline, is_runtime ? CAT_GPU_RUNTIME : CAT_GPU_DRIVER);
}

void host_read_line(struct xplane *plane, const struct xline *line, struct meanings *meanings)
{
	struct timeline *timeline = plane->space->timeline;
	name_id key_async = timeline_intern(timeline, "_a"),
		key_theirs = timeline_intern(timeline, STAT_NAME_CORRELATION),
		key_ours = timeline_intern(timeline, KEY_CORRELATION),
		python = timeline_intern(timeline, CAT_PYTHON);
	struct track thread = { TRACK_THREAD, plane->pid, tid_of(line) };
	struct track async = { TRACK_ASYNC, plane->pid,
			       .name = timeline_intern(timeline, "traceme") };
	struct xevents events;
	struct event *event = &events.event;

	for (xevents_open(&events, plane, line); xevents_next(&events);) {
		const char *name = timeline_text(timeline, event->name);
		bool is_async = event_arg(event, key_async);
		uint64_t correlation;
		bool is_call = event_number(event, key_theirs, &correlation);

		if (is_call)
			xevents_put(&events, (struct arg){ key_ours, ARG_UINT, .u = correlation });
		if (!meanings_complete(meanings, event))
			continue;
		if (is_call)
			event->category = call_category(timeline, name);
		else if (starts_with(name, PYTHON_PREFIX))
			event->category = python;

		track_id track = timeline_track(timeline, is_async ? async : thread);

		if (!is_async && !timeline_thread(timeline, thread.pid, thread.tid)->name) {
			name_id title = thread_name(timeline, line->name);

			timeline_thread(timeline, thread.pid, thread.tid)->name = title;
		}
		xspace_add(plane->space, track, event);
	}
}
