/* The usd source. It finds USD's trace library, and leaves the rest to agent/usd/. */
#include <fnmatch.h>
#include <string.h>

#include "agent/usd/settings.h"
#include "base/clock.h"
#include "importers/spans/decoder.h"
#include "record/agents.h"
#include "record/selection.h"
#include "sources/library_copies.h"
#include "target/symbols.h"

#define NESTED_NAME "_ZN"
#define UNKNOWN_VERSION                                                                            \
	"a USD library does not export TraceCollector::SetEnabled, as 24.8 to 26.11 do, so it is " \
	"left alone"

struct usd_library {
	const struct mapped_file *file;
	struct usd_settings settings; /* with the file's own address, or 0 for an unknown version */
};

struct usd_source {
	struct recorder *recorder;
	const struct record_options *options;
	VEC(struct usd_library *) libraries;
	struct library_copies copies;
	bool asked_for_agent, met_unknown_version;
};

static int prepare(struct recorder *recorder, const struct record_options *options, void **self,
		   struct error *error)
{
	struct usd_source *usd = *self = xcalloc(1, sizeof(*usd));

	*usd = (struct usd_source){ recorder, options };
	return 0;
}

static void match_setter(void *context, const char *name, const GElf_Sym *entry)
{
	struct usd_settings *plan = context;
	const char *ending = strstr(name, USD_SET_ENABLED);

	if (!ending || strcmp(ending, USD_SET_ENABLED) != 0 || entry->st_shndx == SHN_UNDEF ||
	    strncmp(name, NESTED_NAME, strlen(NESTED_NAME)) != 0)
		return;

	size_t length = ending - name - strlen(NESTED_NAME);

	if (length < sizeof(plan->scope)) {
		*plan = (struct usd_settings){ entry->st_value };
		memcpy(plan->scope, name + strlen(NESTED_NAME), length);
	}
}

static bool is_surely_usd(const struct mapped_file *file)
{
	return fnmatch("libusd_ms[.-]*", file->name, 0) == 0 ||
	       fnmatch("libusd_trace[.-]*", file->name, 0) == 0;
}

/* libusd_ms, or one of a set such as libusd_trace and libpxr_trace. */
static void *inspect(void *self, const struct mapped_file *file)
{
	struct usd_source *usd = self;
	struct usd_library found = { file };

	if (strstr(file->name, "usd_ms") || strstr(file->name, "trace"))
		symbols_visit(file->elf, SHT_DYNSYM, match_setter, &found.settings);
	if (!found.settings.set_enabled && !is_surely_usd(file))
		return NULL;
	vec_push(&usd->libraries, memcpy(xcalloc(1, sizeof(found)), &found, sizeof(found)));
	return usd->libraries.items[usd->libraries.count - 1];
}

static void hand_to_agent(struct usd_source *usd, struct library_copy *copy)
{
	const struct usd_library *library = copy->library;
	struct usd_settings settings = library->settings;
	pid_t pid = copy->process->pid;

	copy->has_agent = usd->asked_for_agent = true;
	if (!usd->options->read_only)
		recorder_describe(usd->recorder,
				  "pid %d, %s: the agent opens USD's gate, and diverts five "
				  "functions of TraceCollector; one hook stays",
				  pid, library->file->name);
	if (usd->copies.has_started && !usd->options->read_only)
		recorder_note(usd->recorder, SOURCE_ID_USD,
			      "a process that loaded USD or was forked during the recording lacks "
			      "its first scopes");
	settings.set_enabled += copy->load_bias;
	recorder_extend_agent(usd->recorder, SOURCE_ID_USD, pid, &settings, sizeof(settings));
}

static void find_copies(struct usd_source *usd, struct target_process *process,
			const struct usd_library *library)
{
	struct library_copy *copy;

	if (!library->settings.set_enabled)
		return;
	while ((copy = library_copies_find(&usd->copies, process, library->file, library)))
		if (!copy->not_before)
			hand_to_agent(usd, copy);
}

static int attach(void *self, struct target_process *process, const struct mapped_file *file,
		  void *plan, struct error *error)
{
	struct usd_source *usd = self;
	const struct usd_library *library = plan;

	recorder_wake(usd->recorder, SOURCE_ID_USD);
	if (!library->settings.set_enabled) {
		usd->met_unknown_version = true;
		recorder_describe(usd->recorder, "pid %d, %s: " UNKNOWN_VERSION, process->pid,
				  file->name);
	} else if (usd->options->read_only) {
		/* The recorder refuses, and says why. */
		hand_to_agent(usd, &(struct library_copy){ process, library });
	} else {
		find_copies(usd, process, library);
	}
	return 0;
}

static void forget(void *self, pid_t pid)
{
	struct usd_source *usd = self;

	library_copies_forget(&usd->copies, pid);
}

static void start(void *self, uint64_t now)
{
	struct usd_source *usd = self;

	usd->copies.has_started = true;
}

static void tick(void *self)
{
	struct usd_source *usd = self;

	if (usd->options->read_only)
		return;
	vec_for_each(copy, &usd->copies.list)
		if (!copy->has_agent && clock_now() >= copy->not_before)
			hand_to_agent(usd, copy);
	vec_for_each(library, &usd->libraries)
		for (size_t i = 0; i < recorder_process_count(usd->recorder); i++)
			find_copies(usd, recorder_process_at(usd->recorder, i), *library);
}

static void stop(void *self, uint64_t end)
{
	struct usd_source *usd = self;
	const char *reason = NULL;

	if (usd->met_unknown_version)
		reason = UNKNOWN_VERSION;
	else if (usd->libraries.count && !usd->asked_for_agent)
		reason = "the recording ended before a process that has USD could be entered";
	else if (!usd->libraries.count && selection_mentions(usd->options, "usd"))
		reason = "no target has loaded its library";
	if (!reason)
		return;
	recorder_wake(usd->recorder, SOURCE_ID_USD);
	if (usd->asked_for_agent)
		recorder_partial(usd->recorder, SOURCE_ID_USD, "%s", reason);
	else
		recorder_unavailable(usd->recorder, SOURCE_ID_USD, reason);
}

static void destroy(void *self)
{
	struct usd_source *usd = self;

	vec_for_each(library, &usd->libraries)
		free(*library);
	vec_free(&usd->libraries);
	vec_free(&usd->copies.list);
	free(usd);
}

const struct source usd_source = {
	.name = "usd",
	.id = SOURCE_ID_USD,
	.decoder = &spans_decoder,
	.dormant = true,
	.needs_no_bpf = true,
	.prepare = prepare,
	.inspect = inspect,
	.attach = attach,
	.forget = forget,
	.start = start,
	.tick = tick,
	.stop = stop,
	.destroy = destroy,
};
