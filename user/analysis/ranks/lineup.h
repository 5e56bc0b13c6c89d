/*
 * The ranks of a job, and who waited for whom in each of their collectives. What grows with the
 * events is in the sorter.
 *
 *   seats.c      finds the ranks and their collectives
 *   lineup.c     chooses how to compare them, and names those that are late
 *   meetings.c   matches collectives by time
 *   durations.c  compares their lengths, where time cannot match them
 *   absence.c    finds a rank that never arrived
 *   spinning.c   weighs the waits for messages, which only samples show
 *   judge.c      settles the critical path; causes.c and words.c say why a rank is late
 */
#pragma once

#include "analysis/summary.h"
#include "base/units.h"
#include "timeline/sorter.h"
#include "timeline/stacks.h"

#define TABLE_RANKS "ranks"
/* Ranks that arrive or leave this close together do so together. */
#define TOGETHER_NS (100 * NS_PER_US)
/* A late rank is this much of its time behind the early ones, */
#define TELLING_LATENESS 0.05
/* and this near to whichever rank was the latest. */
#define STEADINESS 0.7

/* Each is a rank's, and holds visits by start. */
enum lineup_queue {
	VISITS,      /* as they were recorded */
	ON_HOST,     /* once they are matched */
	ON_GPU,      /* the same for kernels */
	AWAITED_FOR, /* only `start` and `end`: the time by which it was late */
	SPINNING,    /* those, `name` and `tid`: what a sample in a wait for a message stands for */
	LINEUP_QUEUES,
};

/* One rank's part in one collective. */
struct visit {
	uint64_t start, end;
	uint64_t kind; /* the same for those that can be of one collective */
	uint64_t name, tid, group_size;
	uint64_t synchronizes, is_on_gpu, unfinished;
	uint64_t messages_ns; /* that the rank had spent in sends and receives by then */
	uint64_t meeting;     /* the same for all who took part; 0 if no other was found */
	uint64_t arrival;     /* of the last; 0 if this rank did not wait */
	uint64_t culprit;     /* one more than the place of the rank that it waited for, or 0 */
};

/* Of the last collective to which any rank came late. */
struct delay {
	uint64_t until, lateness_ns, spread_ns;
};

struct attendance {
	uint64_t matched; /* visits that could be set against other ranks' */
	uint64_t abroad;  /* of those, with a rank on another clock */
	uint64_t times_last;
	uint64_t in_steps; /* visits from its first whole step to its last */
	/* The rest leave out start-up. */
	uint64_t counted, waiting_ns;
	uint64_t lateness_ns;  /* behind the early ranks */
	uint64_t spread_ns;    /* the lateness of whichever rank was latest */
	uint64_t stood_in;     /* times that another was last only for having waited for it */
	uint64_t left_late_ns; /* after the first to leave */
	uint64_t from, to, waited_until;
	struct delay delay;
};

/* The shares of its time that a rank waits for others, as far as samples can tell. */
struct slack {
	double in_messages, whole; /* the latter takes in its collectives */
	double at_most; /* if all its waits for a CPU, which have no samples, were in such calls */
	double variance;
	double window_ns; /* 0 if it was not measured */
};

/* A process, or one of its GPUs if it has several. */
struct seat {
	uint32_t place, pid;
	bool is_numbered;
	uint32_t number;
	name_id gpu;
	bool shares_process;
	uint32_t caller;  /* the thread that waits for its collectives on the host, or 0 */
	bool has_workers; /* other threads run them */
	uint64_t recorded_from, recorded_to;
	uint32_t clock;        /* the same for ranks whose times compare exactly */
	double uncertainty_ns; /* of that clock; NaN if it is not known */
	uint64_t steps, step_ns, first_step, last_step; /* of whole ones */
	uint64_t counted_from;                          /* the end of start-up */
	uint64_t visits, host_ns, longest_ns, first_start, last_start, busy_until;
	struct visit open; /* the first that was unfinished; its start is 0 if none was */

	struct attendance attendance;
	struct slack slack;
	bool is_late, never_arrived;
	bool by_samples; /* its slack overruled its arrivals, and gave it its lateness */
	uint64_t absent_since;

	/* The judge's, for a rank that is late. */
	bool has_cause;
	bool is_excused; /* the other ranks, or the collectives themselves, held it back */
	enum verdict_kind cause;
	name_id cause_in;
};

struct lineup {
	struct summary *summary;
	VEC(struct seat) seats; /* those of one process are together */
	struct table places;    /* from a pid to one more than the place of its first seat */
	struct sorter sorter;
	size_t present;        /* seats that have visits */
	uint32_t world_size;   /* 0 if it is not known */
	double clock_error_ns; /* between any two ranks; NaN if it is not known */
	bool by_durations;
	uint64_t meetings;
	uint64_t patience_ns; /* an unfinished collective that is this long may be a hang */
};

/* Leaves NULL if there are neither ranks nor collectives. Call lineup_free even if it fails. */
int lineup_compute(struct lineup **lineup, struct summary *summary, struct error *error);
/* Clears the ranks that are excused. If there were any, the verdict is due again. */
bool lineup_acquit(struct lineup *lineup);
/* After the verdict: fills TABLE_RANKS. */
void lineup_publish(const struct lineup *lineup);
void lineup_free(struct lineup *lineup);

/* The process's first, or NULL. `lineup` may be NULL. */
struct seat *lineup_find(const struct lineup *lineup, uint32_t pid);
struct seat *lineup_find_gpu(const struct lineup *lineup, uint32_t pid, name_id gpu);
/* The one that never arrived, or else the latest of those that are late. NULL if none is. */
const struct seat *lineup_latest(const struct lineup *lineup);
/* For each step, or for each collective where there are no steps. NaN if it is not known. */
double seat_per_round(const struct seat *seat, uint64_t ns);
double seat_lateness(const struct seat *seat); /* the same way */
/* Whether much of its lateness could be from the collective before. */
bool seat_leaves_late(const struct seat *seat);

void lineup_open(struct lineup *lineup, const struct seat *seat, enum lineup_queue queue,
		 struct sorter_reader *reader, struct visit *visit);
void lineup_put(struct lineup *lineup, const struct seat *seat, enum lineup_queue queue,
		const struct visit *visit);
/* Files a visit that has been matched, or could not be. */
void lineup_settle(struct lineup *lineup, struct seat *seat, const struct visit *visit);
/* The rank came to `visit` that much later than the early ones, and the latest `spread_ns`. */
void lineup_note_lateness(struct lineup *lineup, struct seat *seat, const struct visit *visit,
			  uint64_t lateness_ns, uint64_t spread_ns);

void meetings_match(struct lineup *lineup);
void durations_compare(struct lineup *lineup);
void absence_find(struct lineup *lineup);
/* Clears the late ranks that were only waiting for messages, and may name whom they waited for. */
int spinning_weigh(struct lineup *lineup, bool may_name, struct error *error);

/* The outermost function of a stack that waits for other ranks. At most one is not 0. */
struct waiting_call {
	name_id collective, message;
};

struct waiting_call waiting_call_in(struct timeline *timeline, stack_id stack);
/* The value that a quarter of them are below. It sorts them. */
int64_t lower_quartile(int64_t *values, size_t count);
