#include "sources/traceme/probes.h"

#include <errno.h>

#include "base/clock.h"
#include "bpf/traceme.h"
#include "target/process.h"
#include "target/thread_pointer.h"
#include "traceme.skel.h"

static void report(struct traceme_probes *probes, const struct error *error)
{
	recorder_partial(probes->recorder, SOURCE_ID_TRACEME, "%s", error->text);
}

void traceme_follow_wall_clock(struct traceme_probes *probes)
{
	if (!probes->is_loaded)
		return;

	struct clock_snapshot now = clock_take_snapshot();
	__s64 *offset = &probes->bpf->bss->wall_offset;

	*offset = traceme_steady_offset(*offset, (int64_t)(now.unix_ns - now.boot_ns));
}

static bool load(struct traceme_probes *probes)
{
	struct error error;

	if (probes->bpf)
		return probes->is_loaded;
	probes->bpf = traceme_bpf__open_opts(recorder_open_options(probes->recorder));
	if (probes->bpf) {
		bpf_program__set_autoattach(probes->bpf->progs.traceme_fork, false);
		probes->is_loaded = !recorder_load(probes->recorder, probes->bpf->obj, &error);
	} else {
		error_set(&error, errno, "cannot open the program for TraceMe: %m");
	}
	if (!probes->is_loaded)
		report(probes, &error);
	traceme_follow_wall_clock(probes);
	return probes->is_loaded;
}

void traceme_listen(struct traceme_probes *probes, struct target_process *process,
		    const struct traceme_library *library)
{
	struct probe_site site = { library->probe_offset,
				   .cookie = library->settings.symbols[TRACEME_GATE] };
	struct error error;

	if (!site.offset || !load(probes))
		return;

	struct probe_request request = { probes->bpf->progs.traceme_record, false, &site, 1,
					 "TraceMe's events" };
	int failure = recorder_attach(probes->recorder, process, library->file, &request, &error);

	if (failure && failure != -ESRCH)
		report(probes, &error);
}

void traceme_follow_threads(struct traceme_probes *probes, pid_t pid)
{
	pid_list tids = { 0 };
	struct error error;

	if (!probes->follows_threads && load(probes) &&
	    recorder_attach_in_kernel(probes->recorder, probes->bpf->progs.traceme_fork, &error))
		report(probes, &error);
	probes->follows_threads = true;

	/* One that is born after this is either on the list or seen by the program. */
	uint64_t now = clock_now();

	process_list_threads(pid, &tids);
	vec_for_each(tid, &tids) {
		struct traceme_thread thread = { { SOURCE_ID_TRACEME, TRACEME_THREAD, 0, *tid,
						   now },
						 pid,
						 thread_pointer_of(*tid) };

		if (thread.pthread)
			recorder_write(probes->recorder, &thread.header, sizeof(thread), NULL, 0);
	}
	vec_free(&tids);
}

bool traceme_has_heard(struct traceme_probes *probes)
{
	if (probes->is_loaded && probes->bpf->bss->has_misfits)
		recorder_partial(probes->recorder, SOURCE_ID_TRACEME,
				 "events in a layout that ebprof does not know were left out; use "
				 "a newer ebprof");
	return probes->is_loaded && probes->bpf->bss->has_heard;
}

void traceme_unload(struct traceme_probes *probes)
{
	traceme_bpf__destroy(probes->bpf);
}
