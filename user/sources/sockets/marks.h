/* Runs the marking of TCP segments in bursts of bounded cost. See bpf/sockets_marks.bpf.h. */
#pragma once

#include "bpf/sockets.h"
#include "record/source.h"

struct sockets_bpf;

struct marks {
	struct recorder *recorder;
	struct sockets_bpf *bpf;
	struct bpf_link *links[2];
	bool failed;
	uint64_t first_bytes; /* with other hosts, before the first burst */
	uint64_t next_burst;
};

/* Before the programs are loaded. */
void marks_prepare(struct marks *marks, struct recorder *recorder, struct sockets_bpf *bpf);
/* Nothing is attached until a reading shows traffic with another host. */
void marks_notice(struct marks *marks, const struct flow *reading);
/* Call it every HOST_INTERVAL. */
void marks_tick(struct marks *marks, uint64_t now);
/* Writes the marks that were taken since the last time. */
void marks_save(struct marks *marks, uint64_t now);
void marks_stop(struct marks *marks);
