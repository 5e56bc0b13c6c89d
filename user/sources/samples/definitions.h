/*
 * Numbers frames and stacks, and defines each in the capture before a record names it. Names of
 * functions come last, so a capture that is cut off has modules and addresses.
 */
#pragma once

#include "sources/samples/modules.h"
#include "sources/samples/worker.h"
#include "symbols/symbolizer.h"

/*
 * A SAMPLES_DEFINITIONS record is a header, then items. An item is varints: its kind, its number,
 * then those below. A text is a varint length and its bytes. Each kind has its own numbers, from 1.
 */
enum definition_kind {
	DEFINE_TEXT = 1, /* text */
	DEFINE_MODULE,   /* the numbers of two texts: its path, its build id */
	DEFINE_ADDRESS,  /* a frame: enum frame_kind, module, address */
	DEFINE_NAMED,    /* a frame: enum frame_kind, function, source, line, first line */
	DEFINE_STACK,    /* how much lower its caller's number is, frame */
	DEFINE_SYMBOL,   /* for the frame of this number: function, kernel module */
};

/* Only to a tap: the frames up to this number have the names that they will get. */
#define SAMPLES_NAMED 127

struct named_record {
	struct record_header header;
	uint32_t frames;
	uint32_t renumbered; /* no later record refers to an item from before this one */
};

struct definitions;

struct definitions *definitions_new(struct recorder *recorder, struct modules *modules,
				    struct symbolizer *symbolizer);
void definitions_free(struct definitions *definitions);

/* The number of this stack, which is 0 if it has no frame. */
uint32_t definitions_add(struct definitions *definitions, const unwound_list *frames);
/* Finds and writes the names of the addresses so far. It is slow. */
void definitions_name(struct definitions *definitions);
/* For a tap, whose names cannot wait for the end: does that when asked, and now and then. */
void definitions_name_for_tap(struct definitions *definitions);
/* On the main thread: tells why names are missing. */
void definitions_report(const struct definitions *definitions);
