/* For a source that loads its programs only once a target has its library. */
#pragma once

#include "record/source.h"

struct dormant {
	struct recorder *recorder;
	const struct record_options *options;
	enum source_id id;
	int (*load)(void *self, struct error *error);
	void *self;

	bool tried_loading, loaded;
	bool has_admitted;
	struct error refusal; /* the latest reason that a file was not probed */
};

/* For `prepare`, once the first five members are set. */
int dormant_prepare(struct dormant *dormant, struct error *error);
/*
 * For `attach`: wakes the source and loads it. If that fails, or there is a `problem`, it tells the
 * user, and returns false.
 */
bool dormant_admit(struct dormant *dormant, const struct mapped_file *file, const char *problem);
/* For `stop`: if no file was admitted, says why, unless nobody expected one. */
void dormant_explain(struct dormant *dormant);
