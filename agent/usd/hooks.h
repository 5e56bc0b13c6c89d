/*
 * What runs in place of USD's functions. It records each scope, and passes on to USD only what the
 * program's own tracing would have got. So our events never enter USD's queues.
 */
#pragma once

#include "agent/usd/library.h"

extern void *const usd_hooks[HOOKED_COUNT];

/* Before any of them can be called. False if the process has no thread-specific key to spare. */
bool usd_hooks_prepare(struct spans *spans);
