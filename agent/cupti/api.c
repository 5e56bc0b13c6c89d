#include "agent/cupti/api.h"

#include <dlfcn.h>

struct cupti_api cupti;

#define NEED(function)                                  \
	if (!LOOK_UP(&cupti, library->cupti, function)) \
		missing = #function;

bool cupti_look_up(const struct cupti_library *library)
{
	const char *missing = NULL;

	cupti.library = library;
	LOOK_UP(&cupti, library->cupti, cuptiActivityGetEnabledKinds);
	CUPTI_NEEDED(NEED)
	if (missing)
		cupti_say(AGENT_FAILED, "its CUPTI lacks %s; run it with the shared libcupti",
			  missing);
	return !missing;
}
