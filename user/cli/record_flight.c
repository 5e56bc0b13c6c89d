#include "cli/record_flight.h"

#include <unistd.h>

#include "cli/record_output.h"
#include "flight/flight.h"
#include "flight/triggers.h"

#define DEFAULT_LENGTH (10 * NS_PER_S)
#define DEFAULT_SPACE (256 * MIB)
#define DEFAULT_SAVES 10

#define FIELD(name) offsetof(struct record_request, flight.name)

const struct option_spec flight_specs[] = {
	{ "flight-recorder", 0, "TIME", option_duration, FIELD(length),
	  "Keep only this last stretch, in --max-size of memory\n(default: 256M). Save it in DIR "
	  "on "
	  "SIGUSR1, on a\ntrigger, and when the target or the recording ends" },
	{ "trigger", 0, "'NAME>TIME'", option_list, FIELD(triggers),
	  "Save when a span of this name, a glob or 'step' lasts\nlonger; repeatable. Implies "
	  "--flight-recorder 10s" },
	{ "max-saves", 0, "COUNT", option_count, FIELD(max_saves),
	  "Keep this many of those saves (default: 10)" },
	{ 0 },
};

int record_flight_check(struct record_request *request, struct error *error)
{
	struct flight_options *flight = &request->flight;
	uint64_t *space = &request->options.max_size;
	struct triggers *triggers;

	flight->length = flight->length ?: flight->triggers.count ? DEFAULT_LENGTH : 0;
	if (!flight->length && flight->max_saves)
		return error_usage(error, "--max-saves is for the flight recorder; add "
					  "--flight-recorder 10s, or leave it out");
	if (!flight->length)
		return 0;
	flight->max_saves = flight->max_saves ?: DEFAULT_SAVES;
	*space = *space ?: DEFAULT_SPACE;
	if (flight->length < NS_PER_S)
		return error_usage(error, "--flight-recorder %s is too short; give 1s or more",
				   format_duration(flight->length).text);
	if (*space < MIB)
		return error_usage(error, "--max-size is too small for the flight recorder's "
					  "window; give at least 1M");
	if (request->output && strcmp(request->output, "-") == 0)
		return error_usage(error, "the flight recorder makes a folder for each save, so it "
					  "cannot stream; give -o a folder");

	int failure = triggers_new(flight, NULL, &triggers, error);

	triggers_free(triggers);
	return failure;
}

static int finish(void *context, struct folder *folder, int capture_fd, bool lacks_room,
		  struct error *error)
{
	const struct record_request *request = context;
	const export_formats none = 0;

	if (lacks_room && (!request->formats || *request->formats))
		warn_user("the disk may be too full for the formats of '%s'; make them with "
			  "'ebprof export'",
			  folder_path(folder));
	return record_output_finish(folder, capture_fd, lacks_room ? &none : request->formats,
				    UINT64_MAX, stdout, error);
}

static bool is_there(const char *path)
{
	return access(path, F_OK) == 0;
}

int record_in_flight(const struct record_request *request, const char *path,
		     struct record_result *result, struct error *error)
{
	char *fresh = path ? NULL : record_output_free_name(NULL, is_there);
	struct flight_plan plan = { &request->options, &request->flight, path ?: fresh, finish,
				    (void *)request };
	int failure = flight_run(&plan, result, error);

	free(fresh);
	return failure;
}
