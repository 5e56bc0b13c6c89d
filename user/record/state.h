/* The recorder's state, for the files in this folder alone. Sources see record/source.h. */
#pragma once

#include "base/table.h"
#include "bpf/shared.h"
#include "capture/writer.h"
#include "record/readings.h"
#include "record/source.h"
#include "record/tap.h"
#include "target/launch.h"
#include "target/launcher.h"

struct inspection {
	bool done;
	void *plan;
};

struct active_source {
	const struct source *source;
	void *self;
	bool requested;
	bool dormant;
	VEC(struct inspection) inspections; /* by file id */
	bool started_late;   /* a process or library ran before its probes reached it */
	pid_list late_forks; /* not in `started_late`, if the source has `has_heard_from` */
	uint64_t lost;       /* as counted in the kernel, and already in the capture */
};

/* A process that is being recorded. */
struct followed {
	struct target_process process;
	bool root;      /* named by the user, so that its end counts as the target's */
	bool launching; /* the process for `-- COMMAND`, until its exec */
	bool scanned;   /* since it began, or last ran exec */
	bool replaced;  /* it has run exec */
	bool watching_loader;
	bool lacks_names; /* of its container */
	struct job_place place, outer_place;
	pid_t anchor; /* the thread that its probes are tied to; 0 before the first, -1 if ended */
	uint64_t born, unseen_since, next_scan;
	VEC(uint32_t) attached_files;
	link_list links;
};

struct sampler {
	reader *read;
	void *context;
	uint64_t interval, due, last_cost;
};

struct recorder {
	const struct record_options *options;
	struct kernel_features features;
	struct inherited inherited;
	uint64_t selected; /* one bit for each source that the options ask for */
	VEC(struct active_source) sources;
	int signal_fd;  /* readable when the user wants the recording to end */
	uint64_t start; /* 0 until the window opens */
	bool is_prepared;

	/* kernel.c */
	bool without_bpf; /* it was refused, and some sources go on all the same */
	int shared_fd, losses_fd, control_fd;
	struct shared_state *shared;
	struct kernel_types *types;
	struct rings *rings;
	VEC(const struct bpf_program *) kernel_programs;
	link_list kernel_links;
	struct link_closer *closer;

	/* followed.c */
	struct file_cache *files;
	mapping_list expected_files;
	VEC(struct followed *) processes;
	struct table process_index; /* a pid to its place in `processes` */
	uint64_t longest_delay;     /* of any late start */
	/* That ended before they could be scanned, and those of them that had run exec. */
	uint64_t unseen_processes, unseen_programs;

	/* targets.c */
	struct lifecycle_bpf *lifecycle;
	struct ring_buffer *control;
	struct proc_watch *watch; /* in place of those two, without BPF */
	struct launch *launch;
	pid_t command; /* without `launch`, it was started before the recorder */
	char *cgroup;
	pid_list offered, excluded;
	bool rescan_due, had_process, cgroup_gone;
	bool container_is_there;
	uint64_t lost_lifecycle;
	uint64_t last_rescan, rescan_cost;

	/* identify.c */
	struct container_finder *containers;
	struct job_place own_place;

	/* agents.c */
	struct agents *agents; /* NULL until a source uses one */

	/* sampling.c, readings.c */
	VEC(struct sampler) samplers;
	VEC(struct recorded_series *) series;
	uint32_t series_defined;
	byte_list samples; /* not yet in the capture */
	uint64_t samples_time;
	bool samples_closed;

	/* checkpoint.c */
	struct record_tap *tap;
	struct checkpoint_record checkpoint; /* its time is 0 unless one is due */
	uint64_t size_at_checkpoint;

	/* notices.c */
	struct capture_writer *writer;
	struct journal *journal;
	VEC(char *) notices;
	bool journal_overflowed;
	bool progress_shown;
};
