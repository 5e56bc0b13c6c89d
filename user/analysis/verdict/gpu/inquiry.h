/*
 * What the GPU's judge finds out before the walk. Nothing that grows with the events is in memory:
 * each stage reads sorted queues and fills others.
 *
 *   gather.c    the tracks          to WORK, COLLECTIVES, ENDS, WAITS, CALLS, RUNS and SLOW_CALLS
 *   arrivals.c  COLLECTIVES         to WORK and ENDS, knowing when the last rank came
 *   cover.c     WORK                to COVER and BURSTS, and the sums
 *   awaited.c   ENDS and WAITS      to AWAITED
 *   guess.c     CALLS               to GUESSES and SIDE_GUESSES, where the work was not traced
 *   devices.c   NVML's counters     to CLOCKS
 */
#pragma once

#include "analysis/verdict/pcie.h"
#include "base/units.h"
#include "timeline/sorter.h"

/* Between two pieces of work that were both queued. */
#define QUEUED_GAP (100 * NS_PER_US)
/* Packet headers take about a fifth of a link. */
#define LINK_FULL 0.7

enum queue_kind {
	/* Of a worker, by start. */
	WORK,
	COLLECTIVES,
	COVER,  /* what ran, one piece at a time: compute hides the rest */
	BURSTS, /* times with no gap longer than QUEUED_GAP */
	/* Of a process, the latest end first. */
	ENDS,
	WAITS, /* struct call */
	/* Of a process, by start. */
	CALLS,        /* struct call */
	RUNS,         /* a thread's launches in quick succession */
	SLOW_CALLS,   /* launches that do something besides, such as loading a kernel */
	AWAITED,      /* the work that its drivers were to wait for */
	GUESSES,      /* the same, by the calls alone */
	SIDE_GUESSES, /* for its other threads */
	/* Of the whole timeline, by the lineup's number for each collective. */
	MEETINGS,
	/* Of a device, by time. */
	CLOCKS, /* struct reading */
};

/* Where several run at once, the first counts. */
enum work_class {
	COMPUTE,    /* kernels, memsets, and copies within one GPU */
	COLLECTIVE, /* also copies between GPUs */
	HOST_COPY,
	WORK_CLASSES,
	HANDOVER = WORK_CLASSES, /* from a launch, or from the piece before, to a piece's start */
};

/* A piece of work, or a part of one. Every queue holds these unless it says otherwise. */
struct piece {
	uint64_t start, end;
	uint64_t class, name, scope;
	uint64_t worker;
	uint64_t launched, launcher; /* a time and a tid; the tid is 0 if the call was not found */
	uint64_t previous_end;       /* on its stream */
	uint64_t is_declared;        /* a span of the program's own, on `launcher` */
	uint64_t arrival;            /* of a collective: when its last rank began, or 0 */
	uint64_t waiter;             /* a tid, or 0 for any */
};

enum call_role {
	CALL_DECLARED, /* the program's own span for a transfer or a collective */
	CALL_OTHER,
	CALL_LAUNCH,
	CALL_COLLECTIVE,
	CALL_ASYNC_COPY, /* it blocks all the same, with pageable memory */
	CALL_COPY,
	CALL_FREE, /* it waits for the device, and then has work of its own */
	CALL_SYNC,
};

struct call {
	uint64_t start, end, role, name, tid;
	/* Only in CALLS. */
	uint64_t class, kernel, bytes, stream;
};

struct reading {
	uint64_t reason; /* a place in clock_reasons, or CLOCK_REASON_COUNT for the clock */
	uint64_t value;  /* 0 if it was not measured */
};

/* Reads a queue of pieces as time goes forward. */
struct feed {
	bool is_open;
	struct sorter_reader reader;
	struct piece piece;
};

struct copy_sum {
	uint64_t count, bytes, ns;
};

enum host_memory {
	MEMORY_UNKNOWN,
	MEMORY_PINNED,
	MEMORY_PAGEABLE,
	HOST_MEMORIES,
};

struct device {
	uint32_t place;
	name_id address; /* 0 for whatever the processes used, where that is not known */
	const struct row *row, *hop; /* in TABLE_GPUS and PCIE_DEVICES; either may be NULL */
	struct copy_sum copies[HOST_MEMORIES];
	struct pcie_health health;
	bool is_slow_under_load, link_is_to_blame;

	struct sorter_reader readings;
	struct reading reading;
	double max_mhz;
	uint64_t mhz;
	uint32_t reasons; /* a bit for each of clock_reasons */

	struct shares path;
	double throttled_mhz_ns; /* the clock, summed over path.ns[VERDICT_GPU_THROTTLED] */
};

/* One process's use of one GPU. */
struct worker {
	uint32_t place;
	struct process *process;
	struct device *device;
	struct feed cover, bursts;
	uint64_t ns[WORK_CLASSES]; /* in which any of the class ran */
	uint64_t communication_ns, hidden_ns;
};

struct process {
	uint32_t place, pid;
	bool is_traced; /* it has work that its GPUs were seen to run */
	bool declares_kernels;
	bool synchronises;     /* it was seen to, at least once */
	struct device *device; /* where it has just one, or else the nameless one */
	VEC(struct worker *) workers;
	uint64_t launches;
	struct feed awaited, guesses, side_guesses, runs, slow_calls;
	uint64_t helpers_run_until;
};

struct caller {
	bool is_leader;
	uint64_t launches;
	uint64_t run_until;
};

/* What is to be counted once a stretch's end and kind are final. */
struct ruling {
	struct device *device;
	struct open_call slow_call; /* that takes the time, though it waits for no work */
	bool is_guess, is_presumed;
	bool is_unawaited;        /* the host was launching, ahead of this work */
	bool knows_work, is_busy; /* of the leader's process */
};

struct inquiry {
	struct summary *summary;
	struct timeline *timeline;
	struct sorter sorter;
	struct table processes; /* from a pid to a pointer */
	struct table callers;   /* by pid and tid */
	VEC(struct worker *) workers;
	VEC(struct device *) devices;
	VEC(uint8_t) roles; /* by name; 0 until it is known */
	name_id transfer_category, collective_category;
	int failure;
	struct error error;

	/* Of the whole recording. */
	uint64_t kernels, kernel_ns;
	uint64_t launches, launch_ns;
	bool calls_cuda, calls_hip;
	uint64_t untraced_collectives, untraced_collective_bytes, untraced_copy_bytes;

	struct ruling ruling; /* on the stretch that is being settled */

	/* Of the path. */
	bool idle_is_measured;
	struct shares idle;
	uint64_t busy_ns, slow_launch_ns;
	struct open_call longest_call[VERDICT_KINDS];
	uint64_t presumed_ns[VERDICT_KINDS];  /* given to work as nothing is known of the host */
	uint64_t unawaited_ns[VERDICT_KINDS]; /* given to work that the host launched ahead of */
	uint64_t guessed_ns[VERDICT_KINDS];   /* which was told from the calls alone */
	uint64_t hidden_ns[VERDICT_KINDS];    /* the host's, while a GPU ran work */
};

static inline void put_piece(struct inquiry *inquiry, enum queue_kind kind, uint32_t owner,
			     const struct piece *piece)
{
	if (piece->start < piece->end)
		sorter_put(&inquiry->sorter, (struct queue){ kind, owner }, piece->start, piece,
			   sizeof(*piece), NULL);
}

static inline uint64_t key_of_end(uint64_t end)
{
	return ((uint64_t)1 << 62) - (end < (uint64_t)1 << 62 ? end : (uint64_t)1 << 62);
}

/* gather.c */
void gpu_gather(struct inquiry *inquiry);
/* Adds it to WORK, and `in_chain` to ENDS. */
void gpu_file_piece(struct inquiry *inquiry, const struct piece *piece,
		    const struct piece *in_chain);
enum call_role gpu_call_role(struct inquiry *inquiry, name_id name, name_id category);
/* Whether a call was long enough to have waited for a GPU. */
bool gpu_call_may_have_waited(enum call_role role, uint64_t ns);
/* A leader, or a thread that launches for one, as PyTorch's backward thread does. */
bool gpu_is_driver(const struct inquiry *inquiry, const struct process *process, uint32_t tid);

void gpu_match_collectives(struct inquiry *inquiry);
void gpu_cover(struct inquiry *inquiry, struct worker *worker);
void gpu_find_awaited(struct inquiry *inquiry, const struct process *process);
void gpu_guess_awaited(struct inquiry *inquiry, const struct process *process);

/* devices.c */
struct device *gpu_device(struct inquiry *inquiry, name_id address);
/* The one that NVML saw the process on. */
struct device *gpu_device_of_pid(struct inquiry *inquiry, uint32_t pid);
/* After the copies are summed. */
void gpu_examine_devices(struct inquiry *inquiry);
/* Lowers `*until` to the next reading. */
bool gpu_is_throttled(struct device *device, uint64_t now, uint64_t *until);
/* Whether NVML says that it always had a kernel to run, and that nobody else used it. */
bool gpu_is_saturated(const struct device *device);
bool gpu_is_tpu(const struct device *device);
/* Bytes a second, or NaN. */
double gpu_path_rate(const struct device *device);
double gpu_copy_rate(const struct copy_sum *sum);
struct copy_sum gpu_all_copies(const struct device *device);

/* settle.c */
void gpu_settle(void *self, struct stretch *stretch);
void feed_close(struct feed *feed);

/* explain.c */
void gpu_explain(void *self, const struct verdict *verdict, struct finding *finding);
