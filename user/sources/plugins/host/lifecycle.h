/* Loads a plugin into this process, and calls it as ebprof orders. */
#pragma once

#include "sources/plugins/channel.h"

_Noreturn void lifecycle_run(struct plugin_channel *channel, const char *path, const char *args);
