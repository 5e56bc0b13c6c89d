/* The memory that CUPTI writes records in. */
#pragma once

#include "agent/cupti/api.h"

/* For CUPTI. */
void buffers_on_request(uint8_t **buffer, size_t *size, size_t *records);
void buffers_on_completion(void *context, uint32_t stream, uint8_t *buffer, size_t size,
			   size_t used);

/* Takes back those whose work has all ended; or all, when CUPTI holds too many. */
void buffers_flush(void);
/* Takes back all, after a short wait for the work to end. False if CUPTI did not return some. */
bool buffers_drain(void);
/* Gives up those that are lent. Another user of CUPTI will get them, and may free them. */
void buffers_abandon(void);
