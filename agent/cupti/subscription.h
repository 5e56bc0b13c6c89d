/*
 * Our subscription to CUPTI, which may outlast a recording. CUPTI slows a job until it is
 * finalized, and that is safe only as one of the job's own calls returns.
 */
#pragma once

#include <stdbool.h>

/* While the library is acquired. Returns a CUPTI result. One that was left waiting is taken up. */
int subscription_open(void **subscriber);
/* At once, and CUPTI stays attached. */
void subscription_drop(void);
/* Has a later call of the target's unsubscribe and finalize, once the library is released. */
void subscription_detach_later(void);

enum detachment {
	DETACH_WAITING,
	DETACH_DONE,
	DETACH_GIVEN_UP,
};

enum detachment subscription_detachment(void);

/* After so long with calls but no safe moment, it only unsubscribes. */
#define DETACH_PATIENCE_S 10
