/* The functions of CUPTI that tracing calls. */
#pragma once

#include "agent/cupti/library.h"
#include "gpu/cupti/abi.h"
#include "gpu/cupti/abi_driver.h"
#include "gpu/cupti/abi_tracing.h"

#define CUPTI_NEEDED(each)                                                                      \
	each(cuptiSubscribe) each(cuptiUnsubscribe) each(cuptiEnableCallback)                   \
		each(cuptiEnableDomain) each(cuptiGetCallbackName) each(cuptiGetThreadIdType)   \
			each(cuptiGetTimestamp) each(cuptiActivityRegisterCallbacks)            \
				each(cuptiActivityEnable) each(cuptiActivityDisable)            \
					each(cuptiActivityFlushAll)                             \
						each(cuptiActivityGetNextRecord)                \
							each(cuptiActivityGetNumDroppedRecords) \
								each(cuptiFinalize)

#define CUPTI_FIELD(function) typeof(function) *(function);

extern struct cupti_api {
	const struct cupti_library *library;
	/* CUPTI's own handlers may still call us in a forked child, where nothing is to be done. */
	bool forked;
	CUPTI_FIELD(cuptiActivityGetEnabledKinds) /* NULL before 13.2 */
	CUPTI_NEEDED(CUPTI_FIELD)
} cupti;

/* False after saying what is missing. */
bool cupti_look_up(const struct cupti_library *library);

#define cupti_say(...) agent_say(SOURCE_ID_CUPTI, __VA_ARGS__)
#define cupti_send(kind, data, size) agent_send(SOURCE_ID_CUPTI, kind, data, size)
