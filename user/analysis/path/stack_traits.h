/* What a stack says about the kind of work or wait that it was taken in. */
#pragma once

#include "timeline/stacks.h"

struct stack_traits {
	name_id function;    /* the innermost Python function, or else the innermost native one */
	bool handles_faults; /* the kernel is mapping or unmapping pages */
	bool in_pool;        /* it runs under OpenMP or the like, whose threads spin between jobs */
	bool awaits_news;    /* a Python lock taken here stands for a condition or a queue */
	bool in_python;
};

/* One for each stack_id. The caller frees it. */
struct stack_traits *stack_traits_of_all(struct timeline *timeline);
