/*
 * Sorts any number of records by a key, in bounded memory. A record is a struct whose members are
 * all 64-bit integers, and may have an event with it.
 */
#pragma once

#include "base/table.h"
#include "timeline/merge.h"

/* Each queue is sorted by itself. What the two numbers mean is up to the user. */
struct queue {
	uint32_t kind, owner;
};

struct sorter {
	struct store store;
	struct table queues; /* to one more than the number of a track in the store */
	byte_list scratch;
	int failure; /* of a reader: a negative errno */
};

struct sorter_reader {
	struct sorter *sorter;
	struct merge merge;
	bool valid; /* it is at a record */
	uint64_t key;
	void *record;
	size_t size;
	struct whole_event whole; /* if the record has an event */
};

/* It spills to where the timeline does. */
void sorter_init(struct sorter *sorter, const struct timeline *timeline);
void sorter_free(struct sorter *sorter);
/* Frees what adding needed, and reports any failure to write or read so far. */
int sorter_check(struct sorter *sorter, struct error *error);

/* Records with one key keep their order. `event` may be NULL. */
void sorter_put(struct sorter *sorter, struct queue queue, uint64_t key, const void *record,
		size_t size, const struct event *event);
bool sorter_has(const struct sorter *sorter, struct queue queue);

/* Reads the first of what the queue holds by now into `record`, where the others will go too. */
void sorter_open(struct sorter_reader *reader, struct sorter *sorter, struct queue queue,
		 void *record, size_t size);
void sorter_next(struct sorter_reader *reader);
void sorter_close(struct sorter_reader *reader);
