/* Chooses the tracks that the timeline shows, and shares its bytes among them. */
#pragma once

#include "analysis/summary.h"

#define MOST_SPAN_TRACKS 200
#define MOST_PLOTS 120

struct choice {
	track_id track;
	uint64_t events;
	uint64_t rank;   /* the lowest matters most */
	unsigned weight; /* of its claim to bytes */
	bool leads;      /* it is of a thread whose time the verdict accounts for */
};

typedef VEC(struct choice) choice_list;

/* Both list every track of their kind that has events, by rank. */
choice_list choose_span_tracks(struct summary *summary);
choice_list choose_plots(struct summary *summary);

/*
 * Orders the first `count` so that the least needy come first. Each can then take its weight's
 * share of what is left, and what it does not use goes to those that need more.
 */
void choices_order_by_need(choice_list *choices, size_t count);
/* The share of `bytes` for choice `next`, if all from it to `count` are still to come. */
size_t choices_share(const choice_list *choices, size_t next, size_t count, size_t bytes);
