/* Which sources the options turn on. */
#pragma once

#include "record/source.h"

/* Sets one bit for each source's id. */
int selection_parse(const struct record_options *options, uint64_t *selected, struct error *error);
/* Whether the options are after something that can be recorded where BPF is refused. */
bool selection_can_do_without_bpf(const struct record_options *options);
/* Whether --sources asks for it by name, or for all. */
bool selection_mentions(const struct record_options *options, const char *name);
/* Whether an option asks for the source, so that the command fails without it. */
bool selection_demands(const struct record_options *options, const struct source *source);
