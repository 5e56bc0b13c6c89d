/*
 * `ebprof driven`: stands between a program that records itself with <ebprof/capture.h> and its
 * collector. Built programs keep that header for ever, so all that can be is done here.
 */
#pragma once

#include <ebprof/detail/messages.h>

#include "base/error.h"

int command_driven(char **argv, struct error *error);
