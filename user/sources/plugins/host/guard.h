/*
 * ebprof runs itself again for each plugin, as a guard that forks the plugin's process. The guard
 * runs none of the plugin's code, so whatever that does, it can end all that the plugin started.
 * It does so on SIGTERM, when ebprof dies, and when the plugin ends or passes a limit.
 *
 * Its arguments are ebprof's pid, FILE and ARGS. Its standard input is the channel's memory.
 */
#pragma once

#include "base/error.h"
#include "base/units.h"

#define PLUGIN_COMMAND "internal-plugin"
#define PLUGIN_MOST_MEMORY GIB
#define PLUGIN_MOST_PROCESSES 64
/* For a killed process to go. One that is stuck in a driver is left to init. */
#define GUARD_PATIENCE NS_PER_S

int command_plugin(char **argv, struct error *error);
