/* The life of the stack worker, which is the samples source's to manage. */
#pragma once

#include "sources/samples/worker.h"

/* Free *worker after a failure too. */
int stack_worker_new(struct recorder *recorder, const struct record_options *options,
		     struct stack_worker **worker, struct error *error);
/* Has it read a process's mappings now, so that children that soon end inherit them. */
void stack_worker_expect(struct stack_worker *worker, pid_t pid);
/* Unwinds what is left, ends the thread, and names the frames. */
void stack_worker_finish(struct stack_worker *worker);
void stack_worker_free(struct stack_worker *worker);
