/* The functions of USD's trace library that the agent calls or stands in for. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "agent/spans/spans.h"
#include "agent/usd/settings.h"

/* Far more than any release's TraceCollector::_PerThreadData. */
#define QUEUE_BYTES 1024

/* TraceStaticKeyData, which is also how a TraceDynamicKey starts. */
struct key {
	const char *function, *signature, *name;
};

/* Either kind of libstdc++'s std::string. */
struct cxx_string {
	const char *text;
	uint64_t rest[3];
};

typedef uint64_t event_function(void *self, const struct key *key, uint32_t category);

enum hooked {
	HOOKED_SCOPE,
	HOOKED_BEGIN,
	HOOKED_END,
	HOOKED_OWN_QUEUE,
	HOOKED_SET_ENABLED,
	HOOKED_COUNT,
};

struct library {
	void *handle; /* it is never closed, since our hooks may be called at any later time */
	struct usd_settings settings;
	char names[HOOKED_COUNT][256];
	union {
		struct {
			void (*scope)(const struct key *const *key, uint64_t start, uint64_t end);
			event_function *begin, *end;
			void *(*own_queue)(void *collector);
			void (*set_enabled)(void *collector, bool on);
		};
		void *hooked[HOOKED_COUNT];
	};
	void (*construct_queue)(void *queue), (*clear_queue)(void *queue);
	void (*destroy_queue)(void *queue);
	event_function *mark;
	void (*key_text)(struct cxx_string *result, const struct key *key);
	void (*destroy_string)(struct cxx_string *string);
	uint64_t (*now)(void); /* its clock: the TSC, or in later wheels CLOCK_MONOTONIC */
	uint64_t shift;        /* from that to the ticks of spans */
};

extern struct library usd;

/* Fills in `usd`, and tries its keys and its clock. Returns NULL, or what is wrong. */
const char *usd_library_open(const struct usd_settings *settings);
/* Has all spans timed by USD's clock, so that they nest as they did. */
void usd_library_share_clock(struct spans *spans);
/* `ending` follows the namespace in the linker's name. */
void *usd_library_find(void *handle, const char *ending);
