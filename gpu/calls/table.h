/* The calls that are traced, and where each one's facts are. It drives the probes and the decoder.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "bpf/gpu_calls.h"

enum api {
	API_RUNTIME,
	API_DRIVER,
	API_HIP,
	API_NCCL,
};

/* Where a value is: a byte offset into one of a record's lists. 0 is nowhere. */
typedef uint16_t place;

enum {
	PLACE_OFFSET = 0xff,
	PLACE_ARGUMENTS = 0x100,
	PLACE_FIELDS = 0x200,
	PLACE_OUTPUTS = 0x400,
	PLACE_NARROW = 0x800, /* it has 32 bits */
};

enum effect {
	EFFECT_NONE,
	EFFECT_ALLOCATE,
	EFFECT_FREE,
	/* Physical memory lasts while it has a reference or a mapping. */
	EFFECT_CREATE,
	EFFECT_RETAIN,
	EFFECT_RELEASE,
	EFFECT_MAP,
	EFFECT_UNMAP,
	/* On the names of kernels. */
	EFFECT_LOOK_UP,
	EFFECT_ALIAS,
	EFFECT_UNLOAD, /* of all modules, if it names none */
	EFFECT_UNREGISTER,
};

enum memory_kind {
	MEMORY_DEVICE,
	MEMORY_PINNED,
	MEMORY_MANAGED,
	MEMORY_KINDS,
};

struct places {
	place stream; /* also see `async_stream` */
	place kernel, alias, grid, block, shared, graph, event, module;
	place size, height, depth; /* which multiply to give bytes */
	place copy_kind, from_type, to_type, from_array, to_array, from_device, to_device, copies;
	place address, handle, location;
	place count, type, reduction, root, peer, communicator, parent, rank, ranks, color;
	/* Pointers to follow. */
	place fields, output, pitch, name;
};

struct call {
	const char *symbols; /* with spaces between, and without their per-thread suffixes */
	struct places at;
	place async_stream; /* the stream, for those of them that have Async in their names */
	uint8_t major;      /* not 0 if each version of the runtime has its own row */
	uint8_t unit;       /* bytes in each of `size`, if that is not 1 */
	const char *direction;
	enum effect effect;
	enum memory_kind memory;
	bool separate_dims;   /* a grid is three arguments, and not a dim3 */
	bool grid_of_threads; /* and not of blocks */
	bool is_batch;

	/* Set by calls_find. */
	enum api api;
	bool per_thread; /* its stream 0 is the thread's own */
	char name[48];   /* as people write it; empty for a call that is not shown */
};

/* False if the symbol is not traced. `major` is the CUDA runtime's version, or 0. */
bool calls_find(const char *symbol, unsigned major, struct call *call);
enum source_id calls_source(enum api api);
/* What the entry's probe must read. The function's number and how it ends are left out. */
union gpu_site calls_site(const struct call *call);
