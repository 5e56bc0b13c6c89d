/*
 * Sums the readings of every flow, and writes the busiest to the capture. Its size then follows
 * neither the number of packets nor the number of connections.
 */
#pragma once

#include "bpf/sockets.h"
#include "record/source.h"

#define FLOWS_LISTED 1000

struct ledger;

struct ledger *ledger_new(struct recorder *recorder, uint64_t jiffy_ns, uint64_t now);
/* Accepts NULL. */
void ledger_free(struct ledger *ledger);

/* The totals of this protocol do not cover the whole window. */
void ledger_interrupt(struct ledger *ledger, enum flow_protocol protocol);
void ledger_add(struct ledger *ledger, const struct flow *reading);
/* Every flow that was active up to `now` has been added. */
void ledger_end_round(struct ledger *ledger, uint64_t now);
/* Brings every listed flow and the totals up to date in the capture, as of the last round. */
void ledger_save(struct ledger *ledger);
/* After ledger_save: those that have gone keep their rows, but make room for others. */
void ledger_forget_closed(struct ledger *ledger);
