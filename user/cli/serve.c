/* `ebprof serve`: records a target whenever a profiler's client asks. */
#include "serve/serve.h"

#include <string.h>

#include "base/units.h"
#include "cli/commands.h"
#include "cli/record_options.h"
#include "cli/record_wait.h"
#include "record/recorder.h"

#define DEFAULT_ADDRESS "127.0.0.1:6009"
#define DEFAULT_MAX_DURATION (600 * NS_PER_S)
#define DEFAULT_WINDOW (10 * NS_PER_S)
#define SHORTEST_WINDOW NS_PER_S

struct serve_request {
	struct record_request record;
	struct serve_plan plan;
};

#define FIELD(name) offsetof(struct serve_request, plan.name)

static const struct option_spec own_specs[] = {
	{ "listen", 'l', "HOST:PORT", option_text, FIELD(listen),
	  "Default: " DEFAULT_ADDRESS ". Port 0 picks a free one" },
	{ "tls-cert", 0, "FILE", option_text, FIELD(tls.cert), "The server's certificate, as PEM" },
	{ "tls-key", 0, "FILE", option_text, FIELD(tls.key), "Its private key" },
	{ "tls-ca", 0, "FILE", option_text, FIELD(tls.ca),
	  "The authority that must have signed each caller's" },
	{ "insecure", 0, NULL, option_flag, FIELD(insecure),
	  "Listen beyond loopback without TLS, for anyone" },
	{ "max-duration", 0, "TIME", option_duration, FIELD(max_duration_ns),
	  "The longest capture, and the longest time between\nsnapshots (default: 10m)" },
	{ "window", 0, "TIME", option_duration, FIELD(window_ns),
	  "How far back a snapshot goes (default: 10s)" },
};

/* record's options that mean nothing here. */
static const struct refusal {
	const char *name, *reason;
} refusals[] = {
	{ "duration", "each caller says how long; to limit that, use --max-duration" },
	{ "start-at", "each caller says when; give it to 'ebprof remote'" },
	{ "output", "a trace goes to its caller, and nothing is kept here" },
	{ "format", "each caller gets the format that it asks for" },
};

static const char usage[] =
	"Usage: sudo ebprof serve --pid PID [--listen HOST:PORT] [OPTIONS]\n"
	"       sudo ebprof serve [OPTIONS] -- COMMAND\n"
	"\n"
	"Records whenever XProf's or TensorBoard's \"Capture profile\", TensorFlow's or JAX's\n"
	"client, or 'ebprof remote' asks. Between captures nothing is attached. A caller can\n"
	"narrow the target and the sources given here, and never widen them.\n";

static const char *reason_against(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(refusals); i++)
		if (strcmp(name, refusals[i].name) == 0)
			return refusals[i].reason;
	return NULL;
}

static int refuse(void *field, const char *option, const char *value, struct error *error)
{
	return error_usage(error, "serve takes no --%s: %s", option, reason_against(option));
}

static int parse(char **argv, struct serve_request *request, struct error *error)
{
	VEC(struct option_spec) specs = { 0 };

	for (size_t i = 0; i < ARRAY_SIZE(own_specs); i++)
		vec_push(&specs, own_specs[i]);
	for (const struct option_spec *spec = record_specs; spec->name; spec++)
		vec_push(&specs, reason_against(spec->name)
					 ? (struct option_spec){ spec->name, spec->letter,
								 spec->value_name, refuse }
					 : *spec);
	vec_push(&specs, (struct option_spec){ 0 });

	int failure =
		record_request_parse_as(&(struct command_syntax){ "serve", usage, specs.items },
					argv, &request->record, error);

	vec_free(&specs);
	if (!failure && request->plan.window_ns < SHORTEST_WINDOW)
		return error_usage(error, "--window %s is too short; give 1s or more",
				   format_duration(request->plan.window_ns).text);
	request->plan.listen = request->plan.listen ?: DEFAULT_ADDRESS;
	return failure;
}

int command_serve(char **argv, struct error *error)
{
	static struct serve_result result; /* a signal handler looks at it */
	struct serve_request request = { .plan = { &request.record.options, DEFAULT_MAX_DURATION,
						   DEFAULT_WINDOW } };
	const struct record_options *options = &request.record.options;
	int failure = parse(argv, &request, error)
			      ?: serve_check(&request.plan, error)
				 ?: recorder_check(options, error);

	if (!failure && options->command)
		leave_ctrl_c_to_command(&result.command);
	if (!failure && options->dry_run)
		failure = recorder_run(options, -1, &(struct record_result){ 0 }, error);
	else if (!failure)
		failure = serve_run(&request.plan, &result, error);
	if (options->command && result.command)
		wait_for_command(options->command[0], result.command, result.interruption);
	record_request_free(&request.record);
	return failure;
}
