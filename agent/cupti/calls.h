/*
 * The calls that start work. They come through CUPTI's callbacks and not as activity records, which
 * would need its thread ids changed for everyone, and before 12.5 would be made for every call.
 */
#pragma once

#include "agent/cupti/api.h"

enum call_role {
	ROLE_NONE,
	ROLE_STARTS_WORK,
	ROLE_BEGINS_CAPTURE,
	ROLE_ENDS_CAPTURE,
	/* These matter only while detaching. */
	ROLE_WAITS,
	ROLE_WAITS_FOR_ALL,
};

/* Returns a CUPTI result. */
int calls_begin(void *subscriber);
void calls_end(void);
/* For each callback. */
enum call_role calls_observe(uint32_t domain, uint32_t id, const CUpti_CallbackData *call);

/* When the call began, or 0 if that is not known. */
uint64_t calls_launch_time(uint32_t correlation);
/* Since calls_begin. */
bool calls_started_work(void);
bool calls_are_capturing(void);
bool calls_used_several_contexts(void);
