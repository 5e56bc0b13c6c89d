/* The recorder's end of `cue_fd`, which record/options.h describes. Without one these do nothing.
 */
#pragma once

#include <poll.h>

#include "record/options.h"

/* For poll: it reports an event once the other end has closed. */
struct pollfd cue_hangup(const struct record_options *options);
void cue_say_prepared(const struct record_options *options);
/* False until the whole time has come. It does not wait. */
bool cue_take_time(const struct record_options *options, uint64_t *time);
void cue_say_time(const struct record_options *options, uint64_t time);
