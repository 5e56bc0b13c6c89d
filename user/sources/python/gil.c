#include "sources/python/gil.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <signal.h>
#include <string.h>

#include "bpf/python.h"
#include "bpf/sched.h"
#include "python_gil.skel.h"
#include "sched.skel.h"
#include "sources/sched/sched.h"
#include "target/process.h"

int gil_load(struct recorder *recorder, int processes_fd, struct python_gil_bpf **loaded,
	     struct error *error)
{
	struct sched_bpf *sched = sched_loaded(recorder);
	struct python_gil_bpf *bpf = *loaded =
		python_gil_bpf__open_opts(recorder_open_options(recorder));
	int listeners = bpf_map__fd(sched->maps.listener);

	if (!bpf || bpf_map__reuse_fd(bpf->maps.python_processes, processes_fd) ||
	    bpf_map__reuse_fd(bpf->maps.listener, listeners) ||
	    bpf_map__reuse_fd(bpf->maps.threads, bpf_map__fd(sched->maps.threads)) ||
	    bpf_map__reuse_fd(bpf->maps.last_switch, bpf_map__fd(sched->maps.last_switch)))
		return error_set(error, errno, "cannot open its BPF programs: %s", strerror(errno));
	bpf_program__set_autoattach(bpf->progs.gil_switch, false);

	int failure = recorder_load(recorder, bpf->obj, error);
	int slot = LISTENER_GIL, program = bpf_program__fd(bpf->progs.gil_switch);

	if (!failure && bpf_map_update_elem(listeners, &slot, &program, BPF_ANY))
		return error_set(error, errno, "cannot watch the GIL: %s; --verbose shows more",
				 strerror(errno));
	return failure;
}

void gil_save(struct recorder *recorder, const struct python_gil_bpf *bpf, uint64_t now)
{
	int fd = bpf_map__fd(bpf->maps.gil_waiters);
	pid_list ended = { 0 };
	struct gil_waiter waiter;

	for (pid_t tid = 0; bpf_map_get_next_key(fd, tid ? &tid : NULL, &tid) == 0;) {
		if (bpf_map_lookup_elem(fd, &tid, &waiter) != 0 || !waiter.latest.pid)
			continue;
		/* Signal 0 sends nothing. The thread may have waited once more before it ended. */
		if (tgkill((pid_t)waiter.latest.pid, tid, 0) != 0 && errno == ESRCH &&
		    bpf_map_lookup_elem(fd, &tid, &waiter) == 0)
			vec_push(&ended, tid);

		struct gil_waiter_record record = {
			{ SOURCE_ID_PYTHON, PYTHON_GIL_WAITER, .tid = tid, .time = now },
			waiter.latest,
			waiter.first_start,
			waiter.earlier_ns,
			waiter.asleep_since != 0,
		};

		recorder_write(recorder, &record.header, sizeof(record), NULL, 0);
	}
	vec_for_each(tid, &ended)
		bpf_map_delete_elem(fd, tid);
	vec_free(&ended);
}

void gil_free(struct python_gil_bpf *bpf)
{
	python_gil_bpf__destroy(bpf);
}
