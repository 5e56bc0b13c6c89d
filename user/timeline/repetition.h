/* Finds the steps of a program that marks none, in the way that its outermost spans repeat. */
#pragma once

#include "timeline/timeline.h"

/* Sets the timeline's step rule, or adds spans for the steps. The store must have been sealed. */
int repetition_find_steps(struct timeline *timeline, struct error *error);
