/* The functions that a plugin calls. A process has one plugin, so their state is the process's. */
#pragma once

#include <ebprof/plugin.h>

#include "sources/plugins/channel.h"

extern const struct ebprof_plugin_host services;

void services_init(struct plugin_channel *channel);
/* Sends a message that has no text. */
void services_tell(enum plugin_message_kind kind, uint32_t subject);
/* 0 for never. */
uint64_t services_poll_interval(void);
bool services_are_in_child(void);
