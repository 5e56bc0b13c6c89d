/* The channel that agent_send and its kin write to. */
#pragma once

#include "agent/channel.h"

void sending_open(struct agent_channel *channel);
/* Unmaps the channel once no thread is writing to it. */
void sending_close(void);
/* In a forked child, where the threads that were writing do not exist. */
void sending_abandon(void);

void agent_set_clock_shift(uint64_t shift);
void sleep_one_tick(void);
