/*
 * A merged capture: the bytes of each input as it was, and how it is aligned. Its first record is
 * RECORD_MERGE. Each part is a RECORD_PART and then its bytes, after the part that it is aligned
 * to.
 */
#pragma once

#include <stdbool.h>

#include "base/error.h"
#include "bpf/record.h"
#include "capture/writer.h"

/* Kinds of SOURCE_ID_RECORDER. The first two are a header, then fields; see capture/fields.h. */
enum part_record_kind {
	RECORD_MERGE = 64, /* start_ns: where the first part's start is on the merged clock */
	RECORD_PART = 65,  /* the members of struct part, by their names */
	RECORD_PART_BYTES = 66,
	RECORD_PART_MISSING = 67, /* fields too: those of struct missing_part */
};

/* The bytes run to the end of the record. */
struct part_bytes_record {
	struct record_header header;
	__u32 number;
	__u32 unused;
	__u64 offset;
};

#define MOST_PARTS_OF_MERGE 1000

/* Captures and the report's JSON hold the names of these. */
enum alignment {
	ALIGNED_AS_REFERENCE,
	ALIGNED_BY_BOOT_CLOCK,
	ALIGNED_BY_WALL_CLOCK,
	ALIGNED_BY_OFFSET,  /* its start is `offset_ns` after that of `aligned_to` */
	ALIGNED_BY_NOTHING, /* the two start together, for want of anything better */
	ALIGNMENTS,
};

const char *alignment_name(enum alignment alignment);

/* What corrected a wall clock. Those that are trusted more come first. */
enum refinement {
	REFINED_BY_NOTHING,
	REFINED_BY_TCP,
	REFINED_BY_ROUND_TRIPS,
	REFINED_BY_COLLECTIVES,
	REFINEMENTS,
};

const char *refinement_name(enum refinement refinement);

#define MOST_PART_DRIFT 0.005

struct part {
	uint32_t number; /* from 1, in the order that the user gave */
	const char *name;
	uint64_t size;
	enum alignment aligned_by;
	uint32_t aligned_to; /* a part's number; 0 for the reference */
	int64_t offset_ns;   /* added to what the clocks say */
	uint32_t pid;        /* see struct copy_order */
	/* Its start, where that is not in its bytes but came from its name and the time zone; or 0.
	 */
	uint64_t start_unix_ns;
	bool is_clone; /* other hosts have its boot id */

	/* These four are against `aligned_to`. */
	enum refinement refined_by;
	int64_t correction_ns;   /* added too */
	double drift;            /* by what share its times are stretched */
	uint64_t uncertainty_ns; /* 0 if there is no bound, or none is needed */
	const char *doubt;       /* why evidence was left out; may be NULL */
};

/* A host or a rank that should have given an input. */
struct missing_part {
	const char *name; /* a host, or its address; may be NULL */
	bool has_rank;
	uint32_t rank;
	const char *reason;
};

/* For a reader that knows no parts. */
struct merged_window {
	uint64_t start, end;
	uint64_t start_unix_ns; /* 0 if it is not known */
};

void parts_write_head(struct capture_writer *writer, uint64_t start_ns,
		      struct merged_window window);
void parts_write_missing(struct capture_writer *writer, const struct missing_part *missing);
/* Fails if the file cannot be read. The writer has its own failures. */
int parts_write(struct capture_writer *writer, const struct part *part, int fd,
		struct error *error);

/* By the first bytes of a file. */
bool parts_are_in(const void *head, size_t size);
bool parts_are_in_file(int fd);

/* `fd` is an unnamed file at its start, and is closed afterwards. It may be shorter than `size`. */
typedef int part_visitor(void *context, const struct part *part, int fd, struct error *error);

struct parts_reading {
	part_visitor *visit;
	void *context;
	void (*visit_missing)(void *context, const struct missing_part *missing); /* may be NULL */
	uint64_t start_ns; /* set before the first visit */
	bool is_damaged;
};

int parts_read(int fd, const char *name, struct parts_reading *reading, struct error *error);
