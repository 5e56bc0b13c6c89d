/* A capture's devices and bridges as a tree again, with what each link can carry. */
#pragma once

#include "timeline/rows.h"

#define TOPOLOGY_MAX_DEPTH 32

struct hop {
	struct row *row;
	struct hop *parent;
	const char *address, *kind;
	bool device;
	unsigned vendor, depth;
	bool made_up; /* by a hypervisor or a cloud's card, so what it says of links means nothing
		       */
	bool serves_job; /* it is, or leads to, a device of a kind that carries a job's data */
	bool redirects;  /* a real switch port whose ACS sends peer-to-peer traffic up */

	/* Of the link above it. A port has none, and functions of one card share the first's. */
	struct hop *link_owner;
	const char *link_state;
	double bytes_per_s;   /* NaN if it is not known */
	bool saves_power;     /* its link follows a GPU's load */
	bool inside_card;     /* it joins a GPU to a switch on the same chip, and is no real link */
	double demand;        /* what the links below it could send through it, together */
	unsigned links_below; /* those of its devices */
};

struct topology {
	struct timeline *timeline;
	struct row *host;
	VEC(struct hop) hops; /* the bridges, then the devices */
};

/* False if the capture has no devices' table. Call topology_free either way. */
bool topology_build(struct topology *topology, struct timeline *timeline);
/* Sets each link's state, each device's narrowest hop, and the table of shared uplinks. */
void topology_judge_links(struct topology *topology);
void topology_free(struct topology *topology);

bool hop_is(const struct hop *hop, const char *kind);
bool hop_is_below(const struct hop *hop, const struct hop *bridge);
/* The port at the other end of its link, if that is real and says what it can do. */
const struct hop *hop_port(const struct hop *hop);
static inline double hop_number(const struct hop *hop, const char *key)
{
	return row_number(hop->row, key);
}

/* Adds to a list with commas between, which starts as NULL and is the caller's to free. */
void list_append(char **list, const char *item);
/* The addresses of the devices below a bridge, as such a list. */
char *topology_devices_below(const struct topology *topology, const struct hop *bridge);

/* What such a link carries in each direction. NaN if either is. */
double generation_bytes_per_s(double generation, double width);
