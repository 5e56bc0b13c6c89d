/*
 * Records PyTorch's operators through a global RecordFunction callback. torch changes its list of
 * those under a lock, and each thread works from a copy, so one can come and go at any time.
 */
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "agent/features.h"
#include "agent/loader.h"
#include "agent/pytorch/inputs.h"
#include "agent/pytorch/settings.h"
#include "agent/spans/spans.h"
#include "timeline/vocabulary.h"

#define STEP_PREFIX NAME_PROFILER_STEP "#"
#define MAX_STEP_DIGITS 18

__attribute__((visibility("default"))) struct torch_child child __asm__(TORCH_CHILD_EXPORT);

static struct spans *spans;
static bool with_inputs;
/* Of the callback: the first while the agent runs, and the second in a child until it does. */
static uint64_t handle, inherited_handle;
static bool giving_up;
/* A child that had the callback without its handle would later be given a second one. */
static pthread_mutex_t handles_lock = PTHREAD_MUTEX_INITIALIZER;

static void lock_handles(void)
{
	pthread_mutex_lock(&handles_lock);
	loader_keep_forks_out();
}

static void unlock_handles(void)
{
	loader_let_forks_in();
	pthread_mutex_unlock(&handles_lock);
}

static void *remove_inherited(void *unused)
{
	lock_handles();
	if (inherited_handle)
		torch.remove(inherited_handle);
	__atomic_store_n(&inherited_handle, 0, __ATOMIC_RELAXED);
	unlock_handles();
	return NULL;
}

/*
 * For a child that no agent came to. It takes a thread, because the child may have inherited
 * torch's lock from a thread that held it at the fork.
 */
static void give_up_callback(void)
{
	sigset_t all, before;
	pthread_t thread;

	if (__atomic_exchange_n(&giving_up, true, __ATOMIC_RELAXED))
		return;

	int saved = errno;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	if (!pthread_create(&thread, NULL, remove_inherited, NULL))
		pthread_detach(thread);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	errno = saved;
}

static bool is_wanted(void)
{
	if (!__atomic_load_n(&inherited_handle, __ATOMIC_RELAXED))
		return spans_are_on(spans);
	if (!spans_are_on(spans)) {
		give_up_callback();
		return false;
	}
	__atomic_store_n(&child.has_run, true, __ATOMIC_RELAXED);
	return true;
}

/* False unless the name is "ProfilerStep#" and a number. */
static bool read_step(const char *name, int64_t *number)
{
	if (strncmp(name, STEP_PREFIX, strlen(STEP_PREFIX)) != 0)
		return false;
	name += strlen(STEP_PREFIX);

	size_t digits = strspn(name, "0123456789");

	*number = 0;
	if (!digits || digits > MAX_STEP_DIGITS || name[digits])
		return false;
	while (*name)
		*number = *number * 10 + (*name++ - '0');
	return true;
}

static void begin(const struct torch_record *record, struct fields args)
{
	const char *text = torch.name(record);
	bool is_users = record->step.scope == TORCH_USER_SCOPE;
	int64_t step;

	if (read_step(text, &step))
		spans_begin(spans,
			    spans_name(spans, CAT_STEP, NAME_PROFILER_STEP,
				       strlen(NAME_PROFILER_STEP), NO_FIELDS),
			    (uintptr_t)record, FIELDS(field_int(KEY_STEP_NUM, step)));
	else
		spans_begin(spans,
			    spans_name(spans, is_users ? CAT_USER_ANNOTATION : CAT_CPU_OP, text,
				       strlen(text), NO_FIELDS),
			    (uintptr_t)record, args);
}

static void **on_start(void **context, const struct torch_record *record)
{
	if (is_wanted())
		begin(record, NO_FIELDS);
	*context = NULL;
	return context;
}

static void **on_start_with_inputs(void **context, const struct torch_record *record)
{
	struct input_texts texts;

	if (is_wanted())
		begin(record, inputs_describe(record, &texts)
				      ? FIELDS(field_text(KEY_INPUT_DIMS, texts.dims),
					       field_text(KEY_INPUT_TYPES, texts.types))
				      : NO_FIELDS);
	*context = NULL;
	return context;
}

/* The record is the key, since one of record_function's can end out of order, or elsewhere. */
static void on_end(const struct torch_record *record, void *context)
{
	spans_end(spans, (uintptr_t)record);
}

static bool can_read_inputs(void)
{
	if (inputs_learn_layout())
		return true;
	agent_say(SOURCE_ID_PYTORCH, AGENT_LIMITED,
		  "its PyTorch lays out tensors in an unknown way, so there are no input shapes; "
		  "use 2.4 or later, or a newer ebprof");
	return false;
}

/* False if the one from its parent will do, and so has missed nothing. */
static bool add_callback(bool wants_inputs)
{
	handle = __atomic_exchange_n(&inherited_handle, 0, __ATOMIC_RELAXED);
	if (handle && wants_inputs == with_inputs)
		return false;
	if (handle)
		torch.remove(handle);
	with_inputs = wants_inputs;
	handle = torch.add_global(
		torch_callback(with_inputs ? on_start_with_inputs : on_start, on_end, with_inputs));
	return true;
}

static bool start(const void *data, size_t size)
{
	struct torch_settings settings = *(const struct torch_settings *)data;
	const char *problem = torch_open();

	if (problem) {
		agent_say(SOURCE_ID_PYTORCH, AGENT_FAILED, "%s", problem);
		return false;
	}

	bool wants_inputs = settings.input_shapes && can_read_inputs();
	struct spans *started = spans_start(SOURCE_ID_PYTORCH);

	if (!started)
		return false;
	spans = started;
	lock_handles();
	/* torch numbers its threads as they run their first operator. */
	if (add_callback(wants_inputs) && settings.is_late && torch.thread_number() > 1)
		agent_say(SOURCE_ID_PYTORCH, AGENT_PARTIAL,
			  "the operators that it ran before the agent started are not recorded");
	unlock_handles();
	return true;
}

static void tick(void)
{
	spans_tick(spans);
}

static void flush(void)
{
	spans_flush(spans);
}

static void stop(bool exiting)
{
	if (exiting)
		return;
	lock_handles();
	torch.remove(handle);
	handle = 0;
	unlock_handles();
}

/* The child has the callback too, so it is recorded from its first operator. */
static void forked(void)
{
	inherited_handle = handle ?: inherited_handle;
	handle = 0;
	giving_up = false;
	handles_lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
	spans_forked(spans, inherited_handle);
	child = (struct torch_child){ inherited_handle && spans_are_on(spans) ? getpid() : 0 };
}

const struct feature pytorch_feature = { SOURCE_ID_PYTORCH, start, tick, flush, stop, forked };
