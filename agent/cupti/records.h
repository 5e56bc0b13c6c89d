/* Turns CUPTI's activity records into ours. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* False if it holds a kind of record that we never ask for. On any thread. */
bool records_send(uint8_t *buffer, size_t used, bool forced);
/* Whether the program has had work that may not end until the program does something more. */
bool records_showed_dependent_work(void);
