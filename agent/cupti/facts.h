/* What the decoder needs in order to make sense of work: devices, clocks and names. */
#pragma once

#include <stdint.h>

void facts_begin(void);
void facts_send_devices(void);
void facts_send_clocks(void);
/* Sends the text unless this recording has it already, and returns its id. On any thread. */
uint64_t facts_name(const char *text);
