/*
 * The interface between the recorder and a source of events. sources/table.c lists the sources.
 * Every call is made on the main thread, and any but `prepare` and `destroy` may be NULL.
 *
 *   prepare > (inspect each file) > check > (attach each process and file) > start
 *           > poll ... > finish > stop > destroy
 *
 * Files and processes that appear later are inspected and attached as they come.
 */
#pragma once

#include <bpf/libbpf.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"
#include "bpf/record.h"
#include "record/features.h"
#include "record/options.h"
#include "target/mappings.h"
#include "target/uprobes.h"

struct decoder;
struct recorder;

struct target_process {
	pid_t pid;
	int seccomp;           /* its main thread's SECCOMP_MODE_, which is 0 for none */
	mapping_list mappings; /* all that are known, whether or not they are attached yet */
};

struct source {
	const char *name; /* what users call it; several sources may share one */
	enum source_id id;
	const struct decoder *decoder; /* NULL if record/readings.h is all that it writes with */
	/* It says itself when it reached a new process or library too late for its first events. */
	bool reports_late_starts;
	/* Most targets have nothing for it, so it is not reported until it calls recorder_wake. */
	bool dormant;
	/* It loads no program, so it can run where BPF is refused. */
	bool needs_no_bpf;

	/* NULL: on by default. Else it says whether the options ask for this source. */
	bool (*requested)(const struct record_options *options);
	/* For one that is on by default: whether the options ask for it too. */
	bool (*needed)(const struct record_options *options);
	/* For one that is on by default: on a host where this is false, it is on only if named. */
	bool (*applies)(void);
	/* Rejects malformed options, before anything is opened or loaded. */
	int (*validate)(const struct record_options *options, struct error *error);
	/*
	 * Loads its programs. If that fails, a default source is reported as unavailable and the
	 * rest carry on; a requested one ends the command. `destroy` follows either way.
	 */
	int (*prepare)(struct recorder *recorder, const struct record_options *options, void **self,
		       struct error *error);
	/* With `-- COMMAND`, after `prepare`: NAME=VALUE for its environment, or NULL. */
	const char *(*variable)(void *self);
	/* Once for each file. Returns what `attach` is to get for it, or NULL for nothing to do. */
	void *(*inspect)(void *self, const struct mapped_file *file);
	/* Once, after the first files were inspected and before any probe is placed. */
	int (*check)(void *self, struct error *error);
	/*
	 * Once for each process and inspected file; the probes outlive an exec. A failure before
	 * the window opens ends the command if the source was requested; else it marks it partial.
	 */
	int (*attach)(void *self, struct target_process *process, const struct mapped_file *file,
		      void *plan, struct error *error);
	/* The process has ended, or has replaced its program. */
	void (*forget)(void *self, pid_t pid);
	/*
	 * At any time. For a library that most forked children inherit and never call: a child
	 * that was not heard from has its late start noted, and does not make the source partial.
	 */
	bool (*has_heard_from)(void *self, pid_t pid);
	/* The window has just opened, at `now`. */
	void (*start)(void *self, uint64_t now);
	/* About every 50 ms, for what no event announces. It must be quick. */
	void (*tick)(void *self);
	/* About once a second: saves what a capture that is cut off would otherwise lack. */
	void (*poll)(void *self, uint64_t now);
	/* The window ended at `end`, but the probes still run. */
	void (*finish)(void *self, uint64_t end);
	/* The probes are gone, so its maps hold still. The capture is still open. */
	void (*stop)(void *self, uint64_t end);
	void (*destroy)(void *self);
};

/* What the recorder does for a source. */

/*
 * For a skeleton's open_opts. It then loads much sooner, but cannot ask for a module's types or for
 * the kernel's type ids.
 */
const struct bpf_object_open_opts *recorder_open_options(const struct recorder *recorder);

/*
 * Loads an opened skeleton's object, with the maps of bpf/common.bpf.h shared. Programs in
 * SEC("uprobe") and SEC("uprobe.s") are for recorder_attach; the latter may sleep, where
 * recorder_features says so. All others are attached before the window opens, and detached after.
 */
int recorder_load(struct recorder *recorder, struct bpf_object *object, struct error *error);

/* For a program with autoattach off, which may never be needed. */
int recorder_attach_in_kernel(struct recorder *recorder, const struct bpf_program *program,
			      struct error *error);

/* Takes a link that the source made itself, and closes it with the others. */
void recorder_keep_link(struct recorder *recorder, struct bpf_link *link);

const struct kernel_features *recorder_features(const struct recorder *recorder);
/* A struct, union, enum or typedef. Each tracepoint has the typedef btf_trace_NAME. */
bool recorder_kernel_has_type(const struct recorder *recorder, const char *name);

/* For sources that share programs. Whether the options ask for one, and its `self` once prepared.
 */
bool recorder_wants(const struct recorder *recorder, enum source_id source);
void *recorder_source(const struct recorder *recorder, enum source_id source);

/*
 * Places all the probes or none, for this process alone, until it ends or the recording does.
 * With --dry-run it only describes them. Fails with -ESRCH if the process has gone.
 */
int recorder_attach(struct recorder *recorder, struct target_process *process,
		    const struct mapped_file *file, const struct probe_request *request,
		    struct error *error);

/* While preparing: treats a file that no target has loaded yet as one that each will load. */
int recorder_expect_file(struct recorder *recorder, const char *path, struct error *error);

/* Appends a record, with `tail` after it if tail_size is not 0. It never waits for the disk. */
void recorder_write(struct recorder *recorder, const struct record_header *record, size_t size,
		    const void *tail, size_t tail_size);

/* About how many more bytes --max-size allows. For any thread. */
uint64_t recorder_room(const struct recorder *recorder);

/* A dormant source has found something to record. */
void recorder_wake(struct recorder *recorder, enum source_id source);
/* Marks the source partial, in the capture and on standard error. Repeats are dropped. */
void recorder_partial(struct recorder *recorder, enum source_id source, const char *format, ...)
	__attribute__((format(printf, 3, 4)));
/* The same, where a part of it cannot work but no event of the rest is lost. It prints nothing. */
void recorder_limited(struct recorder *recorder, enum source_id source, const char *format, ...)
	__attribute__((format(printf, 3, 4)));
/* A remark beside the source's status, for what many hosts lack and nobody need act on. */
void recorder_note(struct recorder *recorder, enum source_id source, const char *format, ...)
	__attribute__((format(printf, 3, 4)));
/* The source had nothing to record, for this reason. */
void recorder_unavailable(struct recorder *recorder, enum source_id source, const char *reason);
/* A warning, in the capture and on standard error. Repeats are dropped. */
void recorder_warn(struct recorder *recorder, const char *format, ...)
	__attribute__((format(printf, 2, 3)));
/* A line of the --dry-run listing. Otherwise it does nothing. */
void recorder_describe(struct recorder *recorder, const char *format, ...)
	__attribute__((format(printf, 2, 3)));

/* For --gpu-processes: it becomes a target soon, and stays one until it ends. */
void recorder_offer_target(struct recorder *recorder, pid_t pid);
/* A process that works for ebprof, and is no target even if it is in the cgroup. */
void recorder_exclude(struct recorder *recorder, pid_t pid);
/* Whether the user wants it to end, for a source that has to wait while preparing. */
bool recorder_is_interrupted(const struct recorder *recorder);

/* As the BPF programs see it at this moment. For any thread. */
bool recorder_is_target(const struct recorder *recorder, pid_t pid);
/* The processes that are being recorded now. */
size_t recorder_process_count(const struct recorder *recorder);
struct target_process *recorder_process_at(const struct recorder *recorder, size_t index);
