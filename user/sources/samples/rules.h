/* Remembers how to leave each address that a stack has passed through. */
#pragma once

#include "base/table.h"
#include "sources/samples/modules.h"

/* What ends just after an address. */
enum call_kind {
	CALL_NONE = 1,
	CALL_ORDINARY, /* straight to a function that has rules */
	CALL_DIRECT,   /* to a stub, or to a function that has none */
	CALL_INDIRECT,
};

struct rules {
	struct table known;
};

/* Around clone's system call. They hold for the parent; the child, which gets 0, has no caller. */
extern const struct frame_rules rules_in_clone;

void rules_init(struct rules *rules);
void rules_free(struct rules *rules);

/* NULL if there are none. They are valid until the next call. */
const struct frame_rules *rules_at(struct rules *rules, struct module *module, uint64_t address);
/* `address` is one less than what may be a return address, in a module that has a file. */
enum call_kind rules_call_at(struct rules *rules, struct module *module, uint64_t address);
