/* Finds the ranks, and reads their collectives into the lineup's VISITS. */
#pragma once

#include "analysis/ranks/lineup.h"

bool seats_may_exist(const struct summary *summary);
int seats_gather(struct lineup *lineup, struct error *error);
