/* Threads that leave signals to the main one. */
#pragma once

#include <pthread.h>

/* Only a fault of its own reaches it. Returns a negative errno on failure. */
int thread_start_deaf(pthread_t *thread, void *(*run)(void *), void *context);
