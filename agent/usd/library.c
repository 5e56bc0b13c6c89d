#include "agent/usd/library.h"

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <time.h>

#include "agent/loader.h"
#include "agent/spans/records.h"
#include "base/ticks_x86_64.h"
#include "base/units.h"

#define CLOCK_READINGS 8
#define TRIAL_QUEUE_BYTES (64 * KIB)
#define UNTOUCHED 0xa5
#define COLLECTOR "14TraceCollector"
#define QUEUE COLLECTOR "14_PerThreadData"
#define EVENT_ARGUMENTS "ERKNS_15TraceDynamicKeyEj"

struct library usd;

static const char *const hooked_endings[HOOKED_COUNT] = {
	[HOOKED_SCOPE] = COLLECTOR "5ScopeERKNS_8TraceKeyEmm",
	[HOOKED_BEGIN] = COLLECTOR "11_BeginEvent" EVENT_ARGUMENTS,
	[HOOKED_END] = COLLECTOR "9_EndEvent" EVENT_ARGUMENTS,
	[HOOKED_OWN_QUEUE] = COLLECTOR "14_GetThreadDataEv",
	[HOOKED_SET_ENABLED] = USD_SET_ENABLED,
};

static void *find(void *handle, const char *beginning, const char *ending)
{
	char name[sizeof(*usd.names)];

	snprintf(name, sizeof(name), "%s%s%s", beginning, usd.settings.scope, ending);
	return dlsym(handle, name);
}

void *usd_library_find(void *handle, const char *ending)
{
	return find(handle, "_ZN", ending);
}

/* Older wheels have the strings of before C++11. With libc++, neither kind is found. */
static void find_string_functions(void)
{
	bool old = usd_library_find(usd.handle, "13TraceThreadIdC1ERKSs");

	usd.key_text = find(usd.handle, "_ZNK",
			    old ? "18TraceStaticKeyData9GetStringEv"
				: "18TraceStaticKeyData9GetStringB5cxx11Ev");
	usd.destroy_string = dlsym(
		usd.handle,
		old ? "_ZNSsD1Ev" : "_ZNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEED1Ev");
}

static bool find_functions(void)
{
	for (int i = 0; i < HOOKED_COUNT; i++) {
		snprintf(usd.names[i], sizeof(usd.names[i]), "_ZN%s%s", usd.settings.scope,
			 hooked_endings[i]);
		usd.hooked[i] = dlsym(usd.handle, usd.names[i]);
		if (!usd.hooked[i])
			return false;
	}
	usd.construct_queue = usd_library_find(usd.handle, QUEUE "C1Ev");
	usd.destroy_queue = usd_library_find(usd.handle, QUEUE "D1Ev");
	usd.clear_queue = usd_library_find(usd.handle, QUEUE "5ClearEv");
	usd.mark = usd_library_find(usd.handle, QUEUE "11MarkerEvent" EVENT_ARGUMENTS);
	find_string_functions();
	return usd.construct_queue && usd.destroy_queue && usd.clear_queue && usd.mark &&
	       usd.key_text && usd.destroy_string;
}

/* Every field has a string, so that no order of them can make USD follow a null pointer. */
static bool keys_are_as_expected(void)
{
	const struct key keys[2] = { { "f", "void A::f()", "n" }, { "", "", "" } };
	struct cxx_string text;

	usd.key_text(&text, keys);

	bool same = strcmp(text.text, "A::f (n)") == 0;

	usd.destroy_string(&text);
	return same;
}

/* One that is too large is not destroyed, since nothing else is known of it either. */
static bool queue_fits(void)
{
	_Alignas(128) unsigned char queue[TRIAL_QUEUE_BYTES];

	memset(queue, UNTOUCHED, sizeof(queue));
	usd.construct_queue(queue);
	/* Half is kept for members that its constructor leaves alone. */
	for (size_t i = QUEUE_BYTES / 2; i < sizeof(queue); i++)
		if (queue[i] != UNTOUCHED)
			return false;
	usd.destroy_queue(queue);
	return true;
}

static uint64_t monotonic_now(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * NS_PER_S + now.tv_nsec;
}

static bool has_clock(uint64_t (*clock)(void))
{
	_Alignas(128) char queue[QUEUE_BYTES] = { 0 };
	const struct key with_empty_token[4] = { { .name = "" } };

	usd.construct_queue(queue);

	uint64_t before = clock(), tick = usd.mark(queue, with_empty_token, 0), after = clock();

	usd.destroy_queue(queue);
	usd.now = clock;
	return before <= tick && tick <= after;
}

static uint64_t shifted_now(void)
{
	return usd.now() + usd.shift;
}

/* A reading that was interrupted is too large. */
void usd_library_share_clock(struct spans *spans)
{
	int64_t least = INT64_MAX;

	if (usd.now != monotonic_now)
		return;
	for (int reading = 0; reading < CLOCK_READINGS; reading++) {
		uint64_t before = monotonic_now();
		int64_t difference = (int64_t)(agent_now() - before);

		least = MIN(least, difference);
	}
	usd.shift = least + TICK_IS_TIME;
	spans_set_clock(spans, shifted_now);
}

static const char *open_and_try(void)
{
	Dl_info file;

	if (!usd.handle && dladdr((void *)usd.settings.set_enabled, &file))
		usd.handle = dlopen(file.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
	if (!usd.handle)
		return "it is no longer loaded, or is in a namespace of dlmopen";
	if (!find_functions())
		return "it lacks a function that ebprof needs";
	if (!keys_are_as_expected())
		return "it keeps the names of scopes in a way that ebprof does not know";
	if (!queue_fits())
		return "its queues are larger than ebprof knows them";
	if (!has_clock(ticks_now) && !has_clock(monotonic_now))
		return "it has a clock that ebprof does not know";
	return NULL;
}

const char *usd_library_open(const struct usd_settings *settings)
{
	static bool usable;

	/* Hooks that an earlier recording left may be reading `usd`. */
	if (usd.handle && usd.settings.set_enabled != settings->set_enabled)
		return "the agent is tied to another copy of it";
	if (usable)
		return NULL;
	usd.settings = *settings;
	usd.settings.scope[sizeof(usd.settings.scope) - 1] = '\0';
	loader_keep_forks_out();

	const char *problem = open_and_try();

	loader_let_forks_in();
	usable = !problem;
	return problem;
}
