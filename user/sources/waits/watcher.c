#include "sources/waits/watcher.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/units.h"
#include "bpf/sched.h"
#include "bpf/waits.h"
#include "sched.skel.h"
#include "sources/sched/sched.h"
#include "waits.skel.h"

static int load(struct watcher *watcher, struct sched_bpf *sched, struct error *error)
{
	struct waits_bpf *bpf = watcher->bpf =
		waits_bpf__open_opts(recorder_open_options(watcher->recorder));

	if (!bpf || bpf_map__reuse_fd(bpf->maps.threads, bpf_map__fd(sched->maps.threads)) ||
	    bpf_map__reuse_fd(bpf->maps.last_switch, bpf_map__fd(sched->maps.last_switch)))
		return error_set(error, errno, "cannot open its BPF programs: %s", strerror(errno));
	bpf->rodata->wants_sockets = recorder_wants(watcher->recorder, SOURCE_ID_NET_WAITS);
	bpf->rodata->wants_files = recorder_wants(watcher->recorder, SOURCE_ID_IO);
	bpf_program__set_autoattach(bpf->progs.after_switch, false);
	bpf_program__set_autoattach(bpf->progs.survey, false);
	return recorder_load(watcher->recorder, bpf->obj, error);
}

int watcher_new(struct recorder *recorder, struct watcher **made, struct error *error)
{
	struct watcher *watcher = *made = xcalloc(1, sizeof(*watcher));
	struct sched_bpf *sched = sched_loaded(recorder);
	int failure = sched ? 0 : sched_load(recorder, false, &watcher->own_sched, error);

	watcher->recorder = recorder;
	sched = sched ?: watcher->own_sched;
	failure = failure ?: load(watcher, sched, error);
	if (failure)
		return failure;

	int slot = LISTENER_WAITS, listener = bpf_program__fd(watcher->bpf->progs.after_switch);

	watcher->survey = bpf_program__attach_iter(watcher->bpf->progs.survey, NULL);
	if (!watcher->survey ||
	    bpf_map_update_elem(bpf_map__fd(sched->maps.listener), &slot, &listener, BPF_ANY))
		return error_set(error, errno,
				 "cannot watch what threads wait for: %s; --verbose shows more",
				 strerror(errno));
	return 0;
}

void watcher_free(void *self)
{
	struct watcher *watcher = self;

	if (!watcher)
		return;
	bpf_link__destroy(watcher->survey);
	waits_bpf__destroy(watcher->bpf);
	sched_bpf__destroy(watcher->own_sched);
	free(watcher);
}

void watcher_start(void *self, uint64_t now)
{
	struct watcher *watcher = self;

	watcher->bpf->data->window_start = now;
	watcher_survey(watcher, now);
}

/* The kernel says EAGAIN after a million threads with no output. */
static bool read_fully(FILE *input, void *data, size_t size)
{
	size_t got = 0;

	do {
		clearerr(input);
		got += fread((char *)data + got, 1, size - got, input);
	} while (got < size && ferror(input) && (errno == EAGAIN || errno == EINTR));
	return got == size;
}

static bool copy_records(struct watcher *watcher, FILE *input)
{
	struct file_wait record;
	uint64_t size;

	while (read_fully(input, &size, sizeof(size))) {
		if (size > sizeof(record) || !read_fully(input, &record, (size + 7) & ~7ULL))
			return false;
		recorder_write(watcher->recorder, &record.header, size, NULL, 0);
	}
	return !ferror(input);
}

static void tell_sources(struct watcher *watcher,
			 void (*tell)(struct recorder *, enum source_id, const char *, ...),
			 const char *text)
{
	if (watcher->bpf->rodata->wants_sockets)
		tell(watcher->recorder, SOURCE_ID_NET_WAITS, "%s", text);
	if (watcher->bpf->rodata->wants_files)
		tell(watcher->recorder, SOURCE_ID_IO, "%s", text);
}

void watcher_survey(void *self, uint64_t now)
{
	struct watcher *watcher = self;

	if (watcher->surveyed == now)
		return;
	watcher->bpf->bss->survey_time = watcher->surveyed = now;

	int fd = bpf_iter_create(bpf_link__fd(watcher->survey));
	FILE *input = fd < 0 ? NULL : fdopen(fd, "r");

	if (!input || !copy_records(watcher, input))
		tell_sources(watcher, recorder_partial, "waits that did not end may be missing");
	if (input)
		fclose(input);
	else if (fd >= 0)
		close(fd);
	if (watcher->bpf->bss->saw_32_bit_call)
		tell_sources(watcher, recorder_limited,
			     "waits in 32-bit system calls are not shown");
}

void watcher_finish(void *self, uint64_t end)
{
	struct watcher *watcher = self;

	if (watcher->bpf->bss->is_last_survey)
		return;

	uint64_t missed = watcher->bpf->bss->missed_sleeps;
	char *text = xasprintf("long sleeps of unknown cause, since the kernel skipped the probe "
			       "at their end: %s",
			       format_count(missed).text);

	if (missed)
		tell_sources(watcher, recorder_note, text);
	free(text);
	watcher->bpf->bss->is_last_survey = true;
	watcher->surveyed = 0;
	watcher_survey(watcher, end);
}
