/* A live thread's pthread_t, without stopping it. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

/* 0 if the thread is not glibc's, has yet to run, or has ended. */
uint64_t thread_pointer_of(pid_t tid);
