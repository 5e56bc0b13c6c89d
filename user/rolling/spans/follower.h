/*
 * Follows the spans in a recording's records as they arrive, without decoding them to a timeline.
 * It holds the open ones and the long ones, which a cut needs when their own records have left.
 */
#pragma once

#include "rolling/cut.h"
#include "rolling/spans/watcher.h"

struct follower;

/* `watcher` may be NULL. */
struct follower *follower_new(struct span_watcher *watcher);
void follower_free(struct follower *follower);

void follower_take(struct follower *follower, const struct record_header *record, size_t size);
/* All that happened before `time` has been taken, and no cut will start before `earliest`. */
void follower_checkpoint(struct follower *follower, uint64_t time, uint64_t earliest);
/* Writes what the records up to the last checkpoint do not say. */
void follower_cut(const struct follower *follower, struct cut *cut);
