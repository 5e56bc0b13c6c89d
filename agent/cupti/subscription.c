#include "agent/cupti/subscription.h"

#include <errno.h>

#include "agent/cupti/calls.h"
#include "agent/cupti/records.h"
#include "agent/cupti/sharing.h"
#include "agent/sending.h"

/* Finalizing frees what a call on another thread may be using. */
#define QUIET_NS 10000000
#define EXIT_PATIENCE_TICKS 500

int at_exit(void (*handler)(void *), void *argument, void *library) __asm__("__cxa_atexit");

static void *handle;
static _Atomic enum detachment detachment = DETACH_DONE;
static _Atomic bool exiting, leaving;

/* A launch can block for long, so those of the recording count too. */
static _Atomic unsigned openings;
static _Atomic int threads_inside;
/* Of the calls since the wait began. */
static _Atomic uint64_t first_call, last_call, last_call_elsewhere;
static void *_Atomic last_thread;
static __thread struct {
	unsigned opening, depth;
} self;

static void note_thread(uint64_t now)
{
	if (last_thread != &self) {
		last_call_elsewhere = last_call;
		last_thread = &self;
	}
	last_call = now;
	if (!first_call)
		first_call = now;
}

/*
 * Finalizing may wait for the GPU. That would never end between the launches of one collective on
 * several GPUs, or under a receive whose peer awaits our next send.
 */
static bool can_wait_for_gpu(enum call_role role)
{
	if (records_showed_dependent_work())
		return role == ROLE_WAITS_FOR_ALL && !calls_used_several_contexts();
	return role >= ROLE_WAITS || !calls_used_several_contexts();
}

static bool is_safe_moment(enum call_role role, uint64_t now)
{
	return !threads_inside && last_thread == &self && now >= last_call_elsewhere + QUIET_NS &&
	       !calls_are_capturing() && can_wait_for_gpu(role);
}

static void leave(bool safe)
{
	if (!cupti_lock_out())
		return;
	leaving = true;
	if (detachment == DETACH_WAITING && !exiting) {
		bool finalize = safe && !sharing_others_depend_on_it();

		cupti.cuptiUnsubscribe(handle);
		handle = NULL;
		detachment = finalize && cupti.cuptiFinalize() == CUPTI_SUCCESS ? DETACH_DONE
										: DETACH_GIVEN_UP;
	}
	leaving = false;
	cupti_let_in();
}

/* True as the thread leaves its outermost call. */
static bool follow_depth(bool entering)
{
	if (self.opening != openings)
		self = (typeof(self)){ openings };
	if (entering && !self.depth++)
		threads_inside++;
	if (entering || !self.depth || --self.depth)
		return false;
	threads_inside--;
	return true;
}

static void look_for_moment(enum call_role role, bool outside)
{
	uint64_t now = agent_now();

	note_thread(now);

	bool safe = is_safe_moment(role, now);

	if (outside && (safe || now > first_call + DETACH_PATIENCE_S * 1000000000UL))
		leave(safe);
}

static void on_call(void *unused, uint32_t domain, uint32_t id, const void *data)
{
	const CUpti_CallbackData *call = data;

	if (cupti.forked ||
	    (domain != CUPTI_CB_DOMAIN_DRIVER_API && domain != CUPTI_CB_DOMAIN_RUNTIME_API))
		return;

	int saved = errno;
	enum call_role role = calls_observe(domain, id, call);
	bool outside = follow_depth(call->callbackSite == CUPTI_API_ENTER);

	if (detachment == DETACH_WAITING && !leaving)
		look_for_moment(role, outside);
	errno = saved;
}

static int watch_all_calls(bool on)
{
	return cupti.cuptiEnableDomain(on, handle, CUPTI_CB_DOMAIN_RUNTIME_API)
		       ?: cupti.cuptiEnableDomain(on, handle, CUPTI_CB_DOMAIN_DRIVER_API);
}

int subscription_open(void **subscriber)
{
	int result = CUPTI_SUCCESS;

	detachment = DETACH_GIVEN_UP;
	if (handle)
		watch_all_calls(false);
	else if ((result = cupti.cuptiSubscribe(&handle, on_call, NULL)) != CUPTI_SUCCESS)
		handle = NULL;
	openings++;
	threads_inside = 0;
	*subscriber = handle;
	return result;
}

void subscription_drop(void)
{
	if (!handle)
		return;
	calls_end();
	watch_all_calls(false);
	cupti.cuptiUnsubscribe(handle);
	handle = NULL;
}

/* The runtime's destructors make calls too, and by then CUPTI's may have run. */
static void on_exit_call(void *unused)
{
	exiting = true;
	for (int tick = 0; leaving && !cupti.forked && tick < EXIT_PATIENCE_TICKS; tick++)
		sleep_one_tick();
}

void subscription_detach_later(void)
{
	calls_end();
	first_call = 0;
	last_thread = NULL;
	last_call = agent_now();
	detachment = DETACH_WAITING;
	if (at_exit(on_exit_call, NULL, NULL) || watch_all_calls(true) != CUPTI_SUCCESS) {
		detachment = DETACH_GIVEN_UP;
		subscription_drop();
	}
}

enum detachment subscription_detachment(void)
{
	return detachment;
}
