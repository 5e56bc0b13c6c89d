/* Names in the form "NAME:TYPE", from which XProf makes its statistics of framework operators. */
#pragma once

#include "base/table.h"
#include "base/varint.h"
#include "timeline/timeline.h"

struct op_names {
	struct timeline *timeline;
	name_id operators, key_type, key_own;
	struct table known; /* a name and a type to their name_id */
};

void op_names_init(struct op_names *names, struct timeline *timeline);
void op_names_free(struct op_names *names);
/* The stat that makes XProf count a span, or 0 if it is no operator or is counted without one. */
name_id op_name_of_span(struct op_names *names, const struct event *span);

/* Appends one part of a path of scopes. */
void op_name_append_scope(byte_list *text, const char *name);
/*
 * XProf's tables take a name as HTML, and its other pages as text, so no escape suits both. The
 * brackets are replaced by ones that look alike.
 */
void op_name_append_inert(byte_list *text, char letter);
