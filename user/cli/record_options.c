#include "cli/record_options.h"

#include <string.h>
#include <unistd.h>

#include "base/units.h"
#include "cli/arguments.h"
#include "cli/record_flight.h"
#include "cli/start_time.h"
#include "record/groups.h"

#define DEFAULT_MAX_SIZE (4 * GIB)
#define LEAST_MAX_SIZE (64 * KIB)

#define FIELD(name) offsetof(struct record_request, name)

const struct option_spec record_specs[] = {
	{ "pid", 'p', "PID[,PID]", option_pids, FIELD(options.pids),
	  "Record these processes, and the children they start" },
	{ "cgroup", 0, "PATH", option_text, FIELD(options.cgroup),
	  "Record the processes in this cgroup and below it" },
	{ "container", 0, "ID", option_text, FIELD(options.container),
	  "Record this container: its id, the start of that, its\nname or a glob" },
	{ "pod", 0, "[NAMESPACE/]NAME", option_text, FIELD(options.pod),
	  "Record this pod of this node: its name, a glob or its\nuid. With --container, only that "
	  "one in it" },
	{ "gpu-processes", 0, NULL, option_flag, FIELD(options.gpu_processes),
	  "Record the processes that use a GPU" },
	{ "all", 'a', NULL, option_flag, FIELD(options.all), "Record every process" },
	{ "duration", 'd', "TIME", option_duration, FIELD(options.duration_ns),
	  "Such as 5s, 500ms or 1m30s (default: until Ctrl-C\nor the target ends)" },
	{ "start-at", 0, "TIME", option_start_time, FIELD(options.start_at),
	  "Begin then: +10s, 14:30:00, 2026-01-31T14:30:00Z or\n@UNIX_SECONDS. A command still "
	  "starts at once" },
	{ "output", 'o', "DIR", option_text, FIELD(output),
	  "Default: a new ebprof-YYYYmmdd-HHMMSS. With -, the\ncapture goes to standard output" },
	{ "format", 0, "LIST", option_text, FIELD(format_list),
	  "Of chrome, xspace, perfetto, hta, folded,\n"
	  "folded-off-cpu, pprof and pstats, or none\n"
	  "(default: chrome,xspace)" },
	{ "func", 0, "[LIB:]GLOB", option_list, FIELD(options.funcs),
	  "Time these functions; repeatable, like the next five" },
	{ "usdt", 0, "[LIB:]PROVIDER:NAME[,argN=str]", option_list, FIELD(options.usdts),
	  "Record these USDT probes, with their arguments" },
	{ "scope", 0, "BEGIN,END[,name=argN[:TYPE]]", option_list, FIELD(options.scope_calls),
	  "Make spans from a library's begin and end functions.\nTYPE is str, ptr_len, string or "
	  "view" },
	{ "tracepoint", 0, "GROUP:NAME", option_list, FIELD(options.tracepoints),
	  "Record this kernel tracepoint, with its fields" },
	{ "events", 'e', "LIST", option_list, FIELD(options.events),
	  "Count these, such as cycles,branch-misses" },
	{ "raw-events", 0, "CONFIG:TYPE:NAME,...", option_list, FIELD(options.raw_events),
	  "Count these, given as perf_event_open takes them" },
	{ "counter-interval", 0, "TIME", option_duration, FIELD(options.counter_interval_ns),
	  "Between counter readings (default: 10ms; least: 1ms)" },
	{ "sample-rate", 0, "RATE", option_count, FIELD(options.sample_rate),
	  "Stack samples a second, of each running thread\n(default: 99)" },
	{ "debug-dir", 0, "DIR", option_list, FIELD(options.symbols.debug_dirs),
	  "Look here too for separate debug files; repeatable" },
	{ "debuginfod", 0, NULL, option_flag, FIELD(options.symbols.debuginfod),
	  "Fetch missing debug files from $DEBUGINFOD_URLS" },
	{ "python-calls", 0, NULL, option_flag, FIELD(options.python_calls),
	  "Record every Python call as a span, through the agent" },
	{ "input-shapes", 0, NULL, option_flag, FIELD(options.input_shapes),
	  "Record the shapes of PyTorch operators' inputs" },
	{ "gpu", 0, NULL, option_flag, FIELD(options.gpu),
	  "Record kernels and copies on the GPU. This loads an\nagent into the target" },
	{ "cupti", 0, "PATH", option_text, FIELD(options.cupti),
	  "The libcupti to load, or its folder, as the target\nsees it (default: one is looked "
	  "for)" },
	{ "gpu-counters", 0, "LIST", option_list, FIELD(options.gpu_counters),
	  "Sample these GPU hardware counters, through the agent" },
	{ "plugin", 0, "FILE[:ARGS]", option_list, FIELD(options.plugins),
	  "Record a device through this library, which runs with\nebprof's privileges; "
	  "repeatable" },
	{ "step", 0, "NAME", option_text, FIELD(options.step),
	  "Treat this scope or function as the step" },
	{ "sources", 0, "LIST", option_list, FIELD(options.sources),
	  "Only these of scopes, funcs, sched, net, pcie, io,\n"
	  "counters, samples, python, pytorch, traceme,\n"
	  "onnxruntime, usd, cuda, hip, nccl, mpi, nvtx, nvml\n"
	  "and cupti; or +NAME and -NAME to adjust the default,\nwhich is all that apply" },
	{ "label", 0, "KEY=VALUE", option_list, FIELD(options.labels),
	  "Store this in the capture; repeatable" },
	{ "buffer-size", 0, "SIZE", option_size, FIELD(options.buffer_size),
	  "Of all ring buffers together (default: 32M each)" },
	{ "rings", 0, "COUNT", option_count, FIELD(options.ring_count),
	  "Of ring buffers (default: one for every 16 CPUs)" },
	{ "max-size", 0, "SIZE", option_size, FIELD(options.max_size),
	  "End the recording at this size (default: 4G)" },
	{ "read-only", 0, NULL, option_flag, FIELD(options.read_only),
	  "Use kernel probes only: load nothing into the target,\nand write nothing to it" },
	{ "dry-run", 0, NULL, option_flag, FIELD(options.dry_run),
	  "List what would be changed in the target, and stop" },
	{ "verbose", 'v', NULL, option_flag, FIELD(options.verbose),
	  "Show why the kernel refuses a program or a probe" },
	{ 0 },
};

/* Not for the commands that share the others. */
static const struct option_spec status_spec = { "command-status",
						0,
						NULL,
						option_flag,
						FIELD(gives_command_status),
						"Exit with the status of a COMMAND that fails" };

static const struct command_syntax record_syntax = {
	"record",
	"Puts a running program's framework operators, stacks, scopes, functions, GPU work,\n"
	"scheduling, network, storage, PCIe and performance counters on one timeline.\n"
	"\n"
	"Usage:\n"
	"  sudo ebprof [record] --pid PID [OPTIONS]     Record a running process\n"
	"  sudo ebprof [record] [OPTIONS] -- COMMAND    Run a command and record it\n"
	"  sudo ebprof top --pid PID [OPTIONS]          Watch it live\n"
	"  sudo ebprof serve --pid PID [OPTIONS]        Record whenever XProf or a client asks\n"
	"  ebprof remote HOST:PORT... -d 5s -o DIR      Record on several such servers together\n"
	"  ebprof report INPUT... [--json]              Summarize a recording, or compare several\n"
	"  ebprof diff BASE NEW [--threshold 10]        Check for a regression\n"
	"  ebprof export INPUT --format F -o PATH       Convert a recording for a viewer\n"
	"  ebprof merge INPUT... -o DIR                 Make one timeline of several\n"
	"  ebprof ls [DIR]                              List past recordings\n"
	"  ebprof list --pid PID [GLOB]                 Show what can be probed\n"
	"  ebprof doctor                                Show what this host supports\n"
	"  ebprof --version\n",
	record_specs,
	"Examples:\n"
	"  sudo ebprof --pid 1234 --duration 5s\n"
	"  sudo ebprof --pid \"$(pidof redis-server)\" -d 2s --func '*Command'\n"
	"  sudo ebprof --format perfetto -- ./train --epochs 1\n"
	"  sudo ebprof --pid 1234 --flight-recorder 10s --trigger 'train>200ms'\n"
	"\n"
	"Exit status: 0 done, 1 failed, 2 bad usage. Each command has its own --help.\n",
};

static int check_target(const struct record_options *options, const string_list *operands,
			struct error *error)
{
	int targets = !!options->pids.count + !!options->cgroup + target_is_in_containers(options) +
		      options->all + options->gpu_processes + !!options->command;

	if (operands->count) {
		const char *word = operands->items[0];

		if (!word[strspn(word, "0123456789")])
			return error_usage(error, "unexpected '%s'; for a process, write --pid %s",
					   word, word);
		return error_usage(
			error,
			"unexpected '%s'; put a command after '--', and quotes around a glob",
			word);
	}
	if (options->command && !options->command[0])
		return error_usage(error, "nothing follows '--'; give the command to run");
	if (targets != 1)
		return error_usage(error,
				   "%s; give one of --pid PID, --cgroup PATH, --container ID, "
				   "--pod NAME, --gpu-processes, "
				   "--all or -- COMMAND, or "
				   "see 'ebprof --help'",
				   targets ? "there is more than one kind of target"
					   : "there is no target");
	return 0;
}

static int check_output(struct record_request *request, struct error *error)
{
	if (request->format_list) {
		int failure =
			export_parse_formats(request->format_list, &request->chosen_formats, error);

		if (failure)
			return failure;
		request->formats = &request->chosen_formats;
	}
	if (request->options.max_size < LEAST_MAX_SIZE)
		return error_usage(error,
				   "--max-size is too small for a capture; give at least 64K");
	request->to_stdout = request->output && strcmp(request->output, "-") == 0;
	if (request->to_stdout && request->chosen_formats)
		return error_usage(error, "'-o -' writes only the capture; leave out --format, and "
					  "pipe it to 'ebprof export -'");
	if (request->to_stdout && isatty(STDOUT_FILENO))
		return error_usage(error, "a capture is binary, and standard output is a terminal; "
					  "redirect it, or give -o a folder");
	return 0;
}

int record_request_parse(char **argv, struct record_request *request, struct error *error)
{
	struct command_syntax syntax = record_syntax;
	VEC(struct option_spec) specs = { 0 };

	for (const struct option_spec *spec = record_specs; spec->name; spec++)
		vec_push(&specs, *spec);
	vec_push(&specs, status_spec);
	for (const struct option_spec *spec = flight_specs; spec->name; spec++)
		vec_push(&specs, *spec);
	vec_push(&specs, (struct option_spec){ 0 });
	syntax.options = specs.items;

	int failure = record_request_parse_as(&syntax, argv, request, error);

	vec_free(&specs);
	if (!failure && request->gives_command_status && !request->options.command)
		return error_usage(error, "--command-status needs a command; put one after '--', "
					  "or leave it out");
	return failure;
}

int record_request_parse_as(const struct command_syntax *syntax, char **argv,
			    struct record_request *request, struct error *error)
{
	struct record_options *options = &request->options;
	struct arguments rest;

	*request = (struct record_request){ 0 };

	int failure = arguments_parse(syntax, argv, request, &rest, error);

	options->command = rest.after_dashes;
	options->read_only |= options->all;
	failure = failure ?: check_target(options, &rest.operands, error);
	vec_free(&rest.operands);
	vec_for_each(label, &options->labels)
		if (!failure && (**label == '=' || !strchr(*label, '=')))
			failure = error_usage(
				error, "--label '%s' is not KEY=VALUE; write it like batch=32",
				*label);
	if (!failure && options->counter_interval_ns && options->counter_interval_ns < NS_PER_MS)
		failure = error_usage(error, "--counter-interval %s is too short; give 1ms or more",
				      format_duration(options->counter_interval_ns).text);
	failure = failure ?: record_flight_check(request, error);
	options->max_size = options->max_size ?: DEFAULT_MAX_SIZE;
	failure = failure ?: symbol_options_check(&options->symbols, error);
	return failure ?: check_output(request, error);
}

void record_request_free(struct record_request *request)
{
	vec_free(&request->flight.triggers);
	vec_free(&request->options.pids);
	vec_free(&request->options.labels);
	vec_free(&request->options.sources);
	vec_free(&request->options.funcs);
	vec_free(&request->options.usdts);
	vec_free(&request->options.scope_calls);
	vec_free(&request->options.tracepoints);
	vec_free(&request->options.events);
	vec_free(&request->options.raw_events);
	vec_free(&request->options.gpu_counters);
	vec_free(&request->options.plugins);
	vec_free(&request->options.symbols.debug_dirs);
}
