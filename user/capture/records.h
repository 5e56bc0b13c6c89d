/* The records of SOURCE_ID_RECORDER that ebprof writes. bpf/lifecycle.h has the kernel's. */
#pragma once

#include "bpf/lifecycle.h"

enum recorder_record_kind {
	RECORD_CLOCKS = 16, /* struct clocks_record */
	RECORD_START = 17,  /* a header alone, like the next two; the latest counts */
	RECORD_END = 18,    /* the earliest counts */
	RECORD_CLOSE = 19,  /* the last record of a whole capture */
	RECORD_LOSS = 20,   /* struct loss_record */
	/* These, up to RECORD_SOURCE_NOTE, are each a struct text_record. */
	RECORD_FACT = 21,  /* a FACT_ key, NUL, its value */
	RECORD_LABEL = 22, /* a key, NUL, its value */
	RECORD_WARNING = 23,
	RECORD_COMMAND_LINE = 24,       /* subject: the pid */
	RECORD_SOURCE_OK = 25,          /* subject: the source; the text is its name */
	RECORD_SOURCE_PARTIAL = 26,     /* subject: the source; the text is the reason */
	RECORD_SOURCE_UNAVAILABLE = 27, /* the same, like the next two */
	RECORD_SOURCE_LIMITED = 28,     /* it is partial, but has lost nothing of what it has */
	RECORD_SOURCE_NOTE = 29,
	/* Each a struct fields_record, with these leading fields. */
	RECORD_ROW = 30,        /* the table; unless it only declares that, the row's key */
	RECORD_HOST_EVENT = 31, /* the track, the name */
	RECORD_SERIES = 32,     /* the name, the unit, the enum series_kind, the pid */
	/*
	 * A header, then four varints for each sample: the series' number and the sample's kind,
	 * its end less the header's time (zigzag), its length, and its value (pack_double).
	 */
	RECORD_SAMPLES = 33,
	/* capture/parts.h has those from 64 on. */
};

#define SAMPLE_KIND_BITS 3
enum sample_kind {
	SAMPLE_VALUE = 0,
	SAMPLE_END = 1,
	SAMPLE_SCALED = 2,
	SAMPLE_UNPLACED = 3, /* see series_add_unplaced */
};

#define FACT_HOST "host"
#define FACT_KERNEL "kernel"
#define FACT_MACHINE "machine"
#define FACT_STEP "step"
#define FACT_BOOT "boot_id"

/* The other clocks at the header's time. */
struct clocks_record {
	struct record_header header;
	__u64 unix_ns, monotonic_ns, ticks;
};

struct loss_record {
	struct record_header header;
	__u32 source;
	__u32 unused;
	__u64 count; /* since the last such record */
};

/* The text runs to the end of the record. */
struct text_record {
	struct record_header header;
	__u32 subject;
	__u32 unused;
	char text[];
};

/* Fields follow it; see capture/fields.h. */
struct fields_record {
	struct record_header header;
	__u32 source;
	__u32 number; /* of a series, from 1 */
};
