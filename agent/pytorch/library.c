#include "agent/pytorch/library.h"

#include <string.h>

#include "agent/loader.h"
#include "agent/pytorch/settings.h"

#define RECORD "_ZN2at14RecordFunction"
#define ADD_GLOBAL "_ZN2at17addGlobalCallbackENS_22RecordFunctionCallbackE"
#define STRING_VIEW "St17basic_string_viewIcSt11char_traitsIcEE"
#define TRIAL_NAME "a trial by ebprof, too long for a short string"
/* Many times what any version needs. */
#define ROOM_WORDS 512

/* std::variant<std::string_view, ...> */
struct descriptor {
	size_t length;
	const char *text;
	uint8_t alternative;
};

struct torch_api torch;

static struct {
	void (*get_step)(struct torch_step *result, uint8_t scope);
	void (*construct)(struct torch_record *record, struct torch_step *step);
	void (*destroy)(struct torch_record *record);
	/* Each version has one of these. */
	void (*before_text)(struct torch_record *record, const char *name, int64_t sequence);
	void (*before_view)(struct torch_record *record, size_t length, const char *name,
			    int64_t sequence);
	void (*before_variant)(struct torch_record *record, struct descriptor name,
			       int64_t sequence);

	const struct torch_record *record;
	uint8_t scope;
	int good_starts, good_ends;
} trial;

struct torch_callback torch_callback(torch_start *start, torch_end *end, bool needs_inputs)
{
	struct torch_callback callback = { start, end, 1.0, .needs_inputs = needs_inputs };

	memset(callback.scopes, true, sizeof(callback.scopes));
	return callback;
}

static bool find_functions(void)
{
	bool can_name = TORCH_FIND(trial.before_text, RECORD "6beforeEPKcl") ||
			TORCH_FIND(trial.before_view, RECORD "6beforeE" STRING_VIEW "l") ||
			TORCH_FIND(trial.before_variant,
				   RECORD "6beforeESt7variantIJ" STRING_VIEW
					  "St17reference_wrapperIKN3c1014FunctionSchemaEEEEl");

	return can_name && TORCH_FIND(torch.add_global, ADD_GLOBAL) &&
	       TORCH_FIND(torch.add_local,
			  "_ZN2at22addThreadLocalCallbackENS_22RecordFunctionCallbackE") &&
	       TORCH_FIND(torch.remove, "_ZN2at14removeCallbackEm") &&
	       TORCH_FIND(torch.name, "_ZNK2at14RecordFunction4nameEv") &&
	       TORCH_FIND(torch.thread_number, RECORD "15currentThreadIdEv") &&
	       TORCH_FIND(trial.get_step, "_ZN2at16getStepCallbacksENS_11RecordScopeE") &&
	       TORCH_FIND(trial.construct, RECORD "C1EONS_13StepCallbacksE") &&
	       TORCH_FIND(trial.destroy, RECORD "D1Ev");
}

static void **on_trial_start(void **context, const struct torch_record *record)
{
	const char *name = record == trial.record ? torch.name(record) : NULL;

	trial.good_starts += may_be_address((uintptr_t)name) && !strcmp(name, TRIAL_NAME) &&
			     record->step.scope == trial.scope;
	*context = NULL;
	return context;
}

static void on_trial_end(const struct torch_record *record, void *context)
{
	trial.good_ends += record == trial.record && !context;
}

/* Leaves only ours, so that another profiler does not see the trial. */
static bool keep_own_pair(struct torch_step *step, bool needs_inputs)
{
	if (step->pairs != step->first_pairs || step->count - 1 >= step->capacity ||
	    step->capacity != 4 || step->scope != trial.scope)
		return false;
	if (step->count == 1 &&
	    (step->needs_inputs != needs_inputs || step->needs_outputs || step->needs_ids))
		return false;
	step->pairs[0] = step->pairs[step->count - 1];
	step->count = 1;
	return step->pairs[0].start == on_trial_start && step->pairs[0].end == on_trial_end;
}

static void run_record(struct torch_step *step)
{
	_Alignas(64) uint64_t room[ROOM_WORDS] = { 0 };
	struct torch_record *record = (void *)room;

	trial.record = record;
	trial.construct(record, step);
	if (trial.before_text)
		trial.before_text(record, TRIAL_NAME, -1);
	else if (trial.before_view)
		trial.before_view(record, strlen(TRIAL_NAME), TRIAL_NAME, -1);
	else
		trial.before_variant(record, (struct descriptor){ strlen(TRIAL_NAME), TRIAL_NAME },
				     -1);
	trial.destroy(record);
	trial.record = NULL;
}

/* Nothing is called through the callback until torch has shown that it read it as we meant it. */
static bool passes_trial(uint8_t scope, bool needs_inputs)
{
	_Alignas(64) uint64_t room[ROOM_WORDS] = { 0 };
	struct torch_step *step = (void *)room;
	uint64_t handle =
		torch.add_local(torch_callback(on_trial_start, on_trial_end, needs_inputs));

	trial.scope = scope;
	trial.good_starts = trial.good_ends = 0;
	trial.get_step(step, scope);
	torch.remove(handle);
	if (keep_own_pair(step, needs_inputs))
		run_record(step);
	return trial.good_starts == 1 && trial.good_ends == 1;
}

/*
 * Both calls wait for the loader's lock, and so for the constructors of an `import torch` that is
 * under way. The handle is never closed, since threads may hold our callback for any time.
 */
static bool find_library(void)
{
	torch.library = RTLD_DEFAULT;
	return dlsym(RTLD_DEFAULT, ADD_GLOBAL) ||
	       (torch.library = dlopen(TORCH_LIBRARY, RTLD_LAZY | RTLD_NOLOAD));
}

const char *torch_open(void)
{
	static bool is_open;

	if (is_open)
		return NULL;
	if (!find_library())
		return "it has " TORCH_LIBRARY " mapped, but not loaded";
	if (!find_functions())
		return "its PyTorch lacks functions that ebprof needs; use 2.1 or later, or a "
		       "newer ebprof";
	/* These take a lock of torch's, which a child must not inherit. */
	loader_keep_forks_out();
	is_open = passes_trial(0, false) && passes_trial(TORCH_USER_SCOPE, true);
	loader_let_forks_in();
	return is_open ? NULL
		       : "its PyTorch lays out RecordFunction in an unknown way; use a newer "
			 "ebprof";
}
