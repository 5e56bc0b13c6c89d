/* Remembers how to leave each address that a stack has passed through. */
#pragma once

#include "base/table.h"
#include "sources/samples/modules.h"
#include "unwind/step.h"

enum rule_kind {
	RULE_PLAIN = 1,
	RULE_ELABORATE,
	RULE_SIGNAL,
	RULE_OUTERMOST,
	RULE_NONE,
};

/* What ends just after an address. */
enum call_kind {
	CALL_NONE = 1,
	CALL_DIRECT,
	CALL_INDIRECT,
};

struct rule {
	uint8_t kind; /* enum rule_kind */
	uint8_t call; /* enum call_kind; 0 until rules_call_at has looked */
	struct plain_rules plain;
};

struct rules {
	struct modules *modules;
	struct table known;
};

void rules_init(struct rules *rules, struct modules *modules);
void rules_free(struct rules *rules);

/* Valid until the next call. */
struct rule *rules_at(struct rules *rules, struct module *module, uint64_t address);
enum step_result rules_step(struct rules *rules, struct module *module, uint64_t address,
			    const struct frame_memory *memory, struct frame_state *state);
/* `address` is one less than what may be a return address, in a MODULE_FILE. */
enum call_kind rules_call_at(struct rules *rules, struct module *module, uint64_t address);
