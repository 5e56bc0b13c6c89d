/* What the parts of the nvtx source share while it records. */
#pragma once

#include "gpu/nvtx/files.h"
#include "gpu/nvtx/patch.h"
#include "record/source.h"
#include "target/offer.h"

struct loaded_table {
	struct patch patch;
	bool seen;
	bool awaited;   /* it has made no call yet, and its first ones will be missed */
	bool held;      /* ebprof answers for its patch */
	bool abandoned; /* there is nothing more to do or to say */
};

struct probed_file {
	const struct nvtx_file *file;
	bool placed;
};

struct nvtx_process {
	VEC(struct loaded_table) tables;
	VEC(struct probed_file) probed; /* those that were tried. Probes outlive an exec */
	int lock_fd;   /* shared among the ebprofs that rely on its patches; or -1 */
	bool answered; /* the library knows that its probe is in place */
};

struct nvtx {
	struct recorder *recorder;
	const struct record_options *options;
	struct nvtx_bpf *bpf;              /* loaded when the first probe needs it */
	const struct bpf_program *program; /* NULL if that failed */
	struct offer offer;
	struct error no_offer;  /* why not, for a command that turns out to have NVTX */
	bool offers;            /* also in a dry run, which makes no file */
	struct table files;     /* by id, to a struct nvtx_file * */
	struct table processes; /* by pid */
	struct table echoes;
	bool started;
	bool explained;   /* something was probed, or was left out with a reason */
	bool ended_fresh; /* a program ended with a table that was still awaited */
};

/* probes.c */
int nvtx_load(struct nvtx *self, struct error *error);
/* `patch` is that of a table. On false, it has said why. */
bool nvtx_probe(struct nvtx *self, struct target_process *target, const struct nvtx_file *file,
		const struct patch *patch);
/* Writes the pushed ranges that are open: all of them, or those whose thread has gone. */
void nvtx_save_open_ranges(struct nvtx *self, bool all);
void nvtx_save_gaps(struct nvtx *self);
void nvtx_unload(struct nvtx *self);

/* processes.c. Does what is due for a mapped file, and may be called again and again. */
void nvtx_visit(struct nvtx *self, struct target_process *target, const struct mapping *mapping,
		struct nvtx_file *file);
/* The process has no probes in the file, whatever it had before. */
void nvtx_reset_probes(struct nvtx *self, pid_t pid, const struct nvtx_file *file);
/* Undoes its patches, unless another ebprof still relies on them. */
void nvtx_release(struct nvtx *self, pid_t pid);
void nvtx_release_all(struct nvtx *self);
