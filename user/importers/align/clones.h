/* Machines that were restored from one snapshot have one boot id, but clocks of their own. */
#pragma once

#include "importers/align/leaf.h"

/*
 * Before the leaves are placed. Where evidence of these methods shows that a boot id is not one
 * clock's, each input that has it is marked, and gets an id of its own.
 */
int clones_find(struct leaf *leaves, size_t count, unsigned methods, struct error *error);
/* For want of evidence: notes a doubt if the wall clocks of two with one boot id belie it. */
void clones_suspect(struct leaf *leaf, const struct leaf *base);
