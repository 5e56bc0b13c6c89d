#include "sources/dormant.h"

#include <errno.h>

#include "record/selection.h"
#include "sources/table.h"

static int load(struct dormant *dormant, struct error *error)
{
	int failure = dormant->load(dormant->self, error);

	dormant->tried_loading = true;
	dormant->loaded = !failure;
	return failure;
}

int dormant_prepare(struct dormant *dormant, struct error *error)
{
	/* The doctor asks whether it would work. */
	return dormant->options->quiet ? load(dormant, error) : 0;
}

bool dormant_admit(struct dormant *dormant, const struct mapped_file *file, const char *problem)
{
	recorder_wake(dormant->recorder, dormant->id);
	if (problem)
		error_set(&dormant->refusal, ENOTSUP, "%s is not probed: %s", file->name, problem);
	else if (!dormant->tried_loading)
		load(dormant, &dormant->refusal);
	if (problem || !dormant->loaded) {
		recorder_partial(dormant->recorder, dormant->id, "%s", dormant->refusal.text);
		return false;
	}
	return dormant->has_admitted = true;
}

void dormant_explain(struct dormant *dormant)
{
	bool was_refused = *dormant->refusal.text;

	if (dormant->has_admitted ||
	    !(was_refused || selection_mentions(dormant->options, source_by_id(dormant->id)->name)))
		return;
	recorder_wake(dormant->recorder, dormant->id);
	recorder_unavailable(dormant->recorder, dormant->id,
			     was_refused ? dormant->refusal.text
					 : "no target has loaded its library");
}
