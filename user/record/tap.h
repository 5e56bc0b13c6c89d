/* Takes a recording's records in place of a file, for one that is read while it goes on. */
#pragma once

#include <stdatomic.h>
#include <sys/types.h>

#include "bpf/record.h"
#include "capture/writer.h"

struct recorder;

struct record_tap {
	/* From the rings' threads and the journal's, and never from the one that tends the target.
	 */
	capture_sink *take;
	void *context;
	uint64_t space; /* how much it can hold */
	int end_fd;     /* the recording ends when this is readable or hung up; or -1 */
	pid_t reader;   /* a process that is no target; or 0 */
	/* Set it to have the frames so far named at once. SAMPLES_NAMED follows. */
	atomic_bool wants_names;
	bool wants_open_spans; /* RECORD_STILL_OPEN */
};

/* Only to a tap: a source's record follows, of a span that is open at the header's time. */
#define RECORD_STILL_OPEN 125
/* Only to a tap, about once a second: every source has saved its state as of the header's time. */
#define RECORD_POLLED 126
/* Soon after most of those: all that happened before that time has been handed over. */
#define RECORD_CHECKPOINT 127

struct checkpoint_record {
	struct record_header header;
	__u64 saved; /* when the last source had done so */
};

/* NULL if the recording goes to a file. */
struct record_tap *recorder_tap(const struct recorder *recorder);
/* For a source that otherwise writes its open spans only at the end. It then does at each poll. */
bool recorder_wants_open_spans(const struct recorder *recorder);
typedef void record_writer(struct recorder *recorder, const struct record_header *record,
			   size_t size, const void *tail, size_t tail_size);
/* In place of recorder_write, for those. */
record_writer recorder_write_open;
