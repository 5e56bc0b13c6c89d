/* The usd source. It finds USD's trace library, and leaves the rest to agent/usd/. */
#include <fnmatch.h>
#include <string.h>

#include "agent/usd/settings.h"
#include "importers/spans/decoder.h"
#include "record/agents.h"
#include "record/selection.h"
#include "target/symbols.h"

#define NESTED_NAME "_ZN"
#define UNKNOWN_VERSION                                                                            \
	"a USD library does not export TraceCollector::SetEnabled, as 24.8 to 26.11 do, so it is " \
	"left alone"

struct usd_source {
	struct recorder *recorder;
	const struct record_options *options;
	VEC(struct usd_settings *) plans; /* with the file's own addresses */
	bool awake, met_unknown_version;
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
	struct usd_settings plan = { 0 };

	if (strstr(file->name, "usd_ms") || strstr(file->name, "trace"))
		symbols_visit(file->elf, SHT_DYNSYM, match_setter, &plan);
	if (!plan.set_enabled && !is_surely_usd(file))
		return NULL;
	vec_push(&usd->plans, memcpy(xcalloc(1, sizeof(plan)), &plan, sizeof(plan)));
	return usd->plans.items[usd->plans.count - 1];
}

static int attach(void *self, struct target_process *process, const struct mapped_file *file,
		  void *plan, struct error *error)
{
	struct usd_source *usd = self;
	struct usd_settings settings = *(struct usd_settings *)plan;

	if (!settings.set_enabled) {
		usd->met_unknown_version = true;
		recorder_describe(usd->recorder, "pid %d, %s: " UNKNOWN_VERSION, process->pid,
				  file->name);
		return 0;
	}
	vec_for_each(mapping, &process->mappings) {
		if (mapping->file != file || !mapping->loaded)
			continue;
		usd->awake = true;
		recorder_wake(usd->recorder, SOURCE_ID_USD);
		if (!usd->options->read_only)
			recorder_describe(
				usd->recorder,
				"pid %d, %s: the agent opens USD's gate, and diverts five "
				"functions of TraceCollector; one hook stays",
				process->pid, file->name);
		settings.set_enabled += mapping->load_bias;
		recorder_extend_agent(usd->recorder, SOURCE_ID_USD, process->pid, &settings,
				      sizeof(settings));
		break;
	}
	return 0;
}

static void stop(void *self, uint64_t end)
{
	struct usd_source *usd = self;

	if (usd->awake && usd->met_unknown_version) {
		recorder_partial(usd->recorder, SOURCE_ID_USD, UNKNOWN_VERSION);
	} else if (!usd->awake &&
		   (usd->met_unknown_version || selection_mentions(usd->options, "usd"))) {
		recorder_wake(usd->recorder, SOURCE_ID_USD);
		recorder_unavailable(usd->recorder, SOURCE_ID_USD,
				     usd->met_unknown_version ? UNKNOWN_VERSION
							      : "no target has loaded its library");
	}
}

static void destroy(void *self)
{
	struct usd_source *usd = self;

	vec_for_each(plan, &usd->plans)
		free(*plan);
	vec_free(&usd->plans);
	free(usd);
}

const struct source usd_source = {
	.name = "usd",
	.id = SOURCE_ID_USD,
	.decoder = &spans_decoder,
	.dormant = true,
	.prepare = prepare,
	.inspect = inspect,
	.attach = attach,
	.stop = stop,
	.destroy = destroy,
};
