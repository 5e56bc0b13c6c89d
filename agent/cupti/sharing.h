/*
 * Getting along with a user of CUPTI that does not subscribe, as PyTorch's profiler does not. CUPTI
 * has one pair of buffer callbacks and one set of enabled kinds, and lets anyone replace them.
 */
#pragma once

#include "agent/cupti/api.h"

/* Registers our callbacks. Returns a CUPTI result: "multiple subscribers" if another is tracing. */
int sharing_begin(void);
/* After we have enabled or disabled kinds. */
void sharing_note_kinds(void);
/* Whether another has begun to trace since sharing_begin. The buffers are then its. */
bool sharing_has_rival(void);
/* False if it is known to have no callbacks, and so no use for the kinds that we enabled. */
bool sharing_rival_gets_records(void);
/* The program has set up something in CUPTI, which must then never be finalized. */
void sharing_note_other_user(void);
/* Gives the callbacks back to whoever had them, unless a third has taken them. */
void sharing_end(void);
/* Whether finalizing could destroy what another has set up, or we would not know of it. */
bool sharing_others_depend_on_it(void);

/* From the buffer callbacks. The first is true if the request was another's. */
bool sharing_pass_on_request(uint8_t **buffer, size_t *size, size_t *records);
void sharing_pass_on_buffer(void *context, uint32_t stream, uint8_t *buffer, size_t size,
			    size_t used);
void sharing_note_foreign_record(uint32_t kind);
void sharing_note_rival(void);
