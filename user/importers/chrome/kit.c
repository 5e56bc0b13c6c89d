/* Omniverse Kit's carb.profiler-cpu plugin, which writes plain X events. */
#include "importers/chrome/trace.h"
#include "importers/own_traces.h"

#define POOL_THREAD "carb."
#define NAME_FRAME "App Update"

static bool recognizes(struct trace *trace)
{
	vec_for_each(row, &trace->rows)
		if (strncmp(trace_row_name(trace, row), POOL_THREAD, strlen(POOL_THREAD)) == 0)
			return true;
	return false;
}

/* From "carb.tasking31 (22004)" to a name that is the same in every run. */
static void *begin(struct trace *trace)
{
	vec_for_each(row, &trace->rows) {
		char *name = xstrdup(timeline_text(trace->timeline, row->name));
		uint32_t tid;

		if (cut_number(name, " (", ")", &tid) && tid == row->tid)
			row->name = timeline_intern(trace->timeline, name);
		free(name);
	}
	timeline_suggest_step(trace->timeline, NAME_FRAME);
	return NULL;
}

const struct dialect kit_dialect = { "Omniverse Kit", recognizes, begin };
