/* The mpi source's records, and what its programs are told about each probed function. */
#pragma once

#include "bpf/record.h"

/* Each is a struct mpi_call. */
enum mpi_kind {
	MPI_CALL_OPEN = 0, /* so far; a later record of the same call replaces this one */
	MPI_CALL_RETURNED = 1,
	MPI_CALL_END_UNSEEN = 2, /* it lasted at least `duration`; may be repeated */
};

enum mpi_flag {
	MPI_CALL_HAS_BYTES = 1,
	MPI_CALL_HAS_COMMUNICATOR = 2,
	MPI_CALL_IN_WORLD = 4,
};

/* The header has the time and the thread of its start. */
struct mpi_call {
	struct record_header header;
	__u64 duration;
	__u64 communicator;
	__u64 bytes;
	__u32 pid;
	__u8 collective; /* a place in mpi_collectives */
	__u8 flags;
	__u8 unused[2];
};

/* Nothing below is stored in a capture. */

#define MPI_MOST_FUNCTIONS 1024
#define MPI_MOST_THREADS 4096

/* The standard leaves it to each library what a handle is. */
enum mpi_handles {
	MPI_HANDLES_UNKNOWN,
	MPI_HANDLES_OPEN_MPI, /* pointers */
	MPI_HANDLES_MPICH,    /* 32 bits, which for a predefined type hold its size */
};

/* One function of one library. Arguments count from 1, and 0 is none. */
struct mpi_function {
	__s64 world_slot; /* from the entry's probe to a pointer to MPI_COMM_WORLD; or 0 */
	__u8 collective;
	__u8 handles;
	__u8 communicator, count; /* the count's type follows it */
	__u8 has_wide_count;
	__u8 type_size_offset; /* within one of Open MPI's types; 0 if it is not known */
};

struct mpi_frame {
	__u64 address, return_address; /* where that is, and what it was */
	struct mpi_call call;
};
