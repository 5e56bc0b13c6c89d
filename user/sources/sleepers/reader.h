/* Reads the stack of a thread that is off its CPU, and hands it to the stack worker. */
#pragma once

#include "bpf/sleepers.h"
#include "bpf/sleepers_sighting.h"
#include "record/source.h"

struct sleepers_bpf;
struct sleeper_reader;

struct sleeper_reader *sleeper_reader_new(struct recorder *recorder, struct sleepers_bpf *bpf);
/* Before the first read. See sources/python/python.h. */
void sleeper_reader_set_python(struct sleeper_reader *reader, void *python);
void sleeper_reader_free(struct sleeper_reader *reader);

/* One pass through the targets' threads. */
struct round {
	enum sleeper_record_kind kind;
	uint64_t began;
	bool insists; /* a thread whose stack cannot be had gets a record that says so */
};

/* For one thread of ebprof, which it may block. False if another try might do better. */
bool sleeper_reader_read(struct sleeper_reader *reader, const struct round *round,
			 struct sighting *seen);

/* For the main thread. It writes the records and the losses that have gathered. */
void sleeper_reader_flush(struct sleeper_reader *reader);
/* From now on, it hands in nothing. */
void sleeper_reader_close(struct sleeper_reader *reader);
