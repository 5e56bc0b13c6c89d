/* Numbers the files that frames come from, for formats that list mappings. */
#pragma once

#include "base/table.h"
#include "timeline/stacks.h"

struct module {
	name_id path, build_id;
};

struct modules {
	VEC(struct module) list;
	struct table ids;
};

#define NO_MODULES ((struct modules){ .ids = TABLE_OF(struct module, uint32_t) })

/* One more than its place in the list. A frame in no file gets a name in brackets. */
uint32_t module_id_of(struct modules *modules, struct timeline *timeline,
		      const struct stack_frame *frame);
void module_ids_free(struct modules *modules);
