/* Turns CUPTI's activity records into ours. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* On any thread. */
void records_send(uint8_t *buffer, size_t used, bool forced);
/* Whether the program has had work that may not end until the program does something more. */
bool records_showed_dependent_work(void);
