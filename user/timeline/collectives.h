/* The collectives that each process took part in, whichever library ran them. */
#pragma once

#include "timeline/timeline.h"

/* MPI's calls, named like MPI_Allreduce, on the thread that made them. */
#define CAT_MPI "mpi"
/* Each is a uint, and is left out where it is not known. KEY_BYTES is one rank's share. */
#define KEY_GROUP_SIZE "ranks" /* of the communicator */
/* Text: "world", or an address that means something only within the process. */
#define KEY_COMMUNICATOR "communicator"
#define COMMUNICATOR_WORLD "world"
/* The operation of one with a name of the program's own, or of a kernel that serves them all. */
#define OPERATION_UNNAMED "collective"

struct collective {
	uint64_t start, end;
	/* The same on every rank, and static: "all_reduce", "barrier", "broadcast" and so on. */
	const char *operation;
	uint64_t bytes;      /* 0 if not known */
	uint32_t group;      /* tells a process's communicators apart; 0 if not known */
	uint32_t group_size; /* 0 if not known */
	track_id track;
	bool synchronizes; /* no rank's can end before every rank's has begun */
	bool is_on_gpu, unfinished;
	name_id name;      /* of its span */
	bool is_on_worker; /* a library's thread runs it, and the caller may go on meanwhile */
	bool is_message;   /* a send, a receive or a wait for one, on the host */
};

/* False if no span of this name can be one, which spares a reader the search. */
bool may_be_collective(const char *name, const char *category);
/* Whether a stack with this frame is within a collective of MPI or of torch.distributed. */
bool frame_is_collective(const char *function, const char *file);
/* The same for a call of MPI's that waits, or polls, for a message or a request. */
bool frame_is_message(const char *function);

/* Gives one process's by start, each once, however many layers of libraries recorded it. */
struct collective_cursor;

/* On a sealed timeline. Several may be open at once. */
struct collective_cursor *collectives_open(struct timeline *timeline, uint32_t pid);
/* It also gives sends and receives. */
struct collective_cursor *collectives_open_with_messages(struct timeline *timeline, uint32_t pid);
/* NULL at the end, or after a failure. It is valid until the next call. */
const struct collective *collectives_next(struct collective_cursor *cursor);
int collectives_close(struct collective_cursor *cursor, struct error *error);
