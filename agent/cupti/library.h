/* The one CUPTI of a process, for every feature that needs it. It is never unloaded. */
#pragma once

#include "agent/feature.h"
#include "gpu/cupti/search.h"

struct cupti_library {
	void *cupti, *driver; /* for dlsym */
	unsigned version;     /* of the toolkit: 1206 is 12.6 */
	int device_count;
};

/* Sets a field that is named after a function. NULL if the library lacks it. */
#define LOOK_UP(table, handle, function) \
	((table)->function = (typeof((table)->function))dlsym(handle, #function))

/*
 * For a feature's `start`. It initialises neither CUDA nor CUPTI, and returns NULL after giving the
 * reason to agent_say. Until cupti_release, nothing of ours finalizes CUPTI.
 */
const struct cupti_library *cupti_acquire(enum source_id source, const struct cupti_search *search);
void cupti_release(void);
/* Such as CUPTI_ERROR_NOT_INITIALIZED. */
const char *cupti_result_name(int result);

/* For finalizing, on any thread. It fails while the library is acquired. */
bool cupti_lock_out(void);
void cupti_let_in(void);
