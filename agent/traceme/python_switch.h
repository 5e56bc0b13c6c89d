/*
 * tf.profiler.experimental.Trace looks at a switch of its own before it looks at the gate. This
 * sets it, as TensorFlow's profiler does. It is a C++ flag, or in older versions a Python variable.
 */
#pragma once

#include <stdbool.h>

/*
 * For the agent's thread, again and again: the switch may be loaded later. It may wait for the
 * loader. While `*session` is set, the switch belongs to TensorFlow's profiler.
 */
void python_switch_find(const int *session);

/* These two are for whoever holds the gate. They never wait. */
void python_switch_on(void);
/* Async-signal-safe. The variable takes python_switch_settle as well. */
void python_switch_off(void);

/* For the agent's thread. It gives Python that many ticks to follow. */
void python_switch_settle(unsigned ticks);
