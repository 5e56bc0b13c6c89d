/* Makes the spans of one name the steps: in place of the marked ones, or for want of any. */
#pragma once

#include "timeline/names.h"

struct step_rule {
	name_id wanted, suggested;
	bool any_marked;     /* a span came with the category of steps */
	bool keeps_category; /* nobody asked for them, and scripts find the spans by it */
	VEC(uint8_t) marks;  /* by name */
	bool active;         /* a span has the wanted name */
	name_id step_category, scope_category, number_key;
};

/* Where a cursor stands. Zero-initialised is the start of a track. */
struct step_counter {
	int64_t next;
	uint64_t busy_until;
};

/* The `index` of an async track whose spans are no steps, whatever they are called. */
#define ASYNC_WITHOUT_STEPS UINT32_MAX

static inline bool track_can_have_steps(const struct track *track)
{
	return track->kind == TRACK_THREAD ||
	       (track->kind == TRACK_ASYNC && track->index != ASYNC_WITHOUT_STEPS);
}

static inline bool step_rule_has_noted(const struct step_rule *rule, name_id name)
{
	return name < rule->marks.count && rule->marks.items[name];
}

/* Call this for each name of span on a track that can have steps. */
void step_rule_note_span(struct step_rule *rule, name_id name);
void step_rule_init(struct step_rule *rule, struct names *names);
/* Finds the names that are wanted, once all spans have been noted. */
void step_rule_resolve(struct step_rule *rule, const struct names *names);
/* For a name that has been noted. */
void step_rule_adopt(struct step_rule *rule, name_id name);
/* `args` are the span's own. Where spans nest, a step holds no other step. */
void step_rule_apply(const struct step_rule *rule, struct step_counter *counter, bool nests,
		     struct event *span, struct arg args[EVENT_MAX_ARGS]);
void step_rule_free(struct step_rule *rule);
