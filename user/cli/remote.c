/* `ebprof remote`: records on several servers together, and merges what they send. */
#include "remote/remote.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/io.h"
#include "capture/parts.h"
#include "cli/arguments.h"
#include "cli/commands.h"
#include "cli/record_output.h"
#include "cli/start_time.h"
#include "importers/import.h"
#include "remote/addresses.h"

struct remote_request {
	struct remote_options options;
	const char *output, *format;
	string_list host_files, job_servers;
	struct rpc_tls_files tls_files;
	export_formats formats;
};

#define FIELD(name) offsetof(struct remote_request, name)

static const struct option_spec option_specs[] = {
	{ "duration", 'd', "TIME", option_duration, FIELD(options.duration),
	  "Such as 5s, 500ms or 1m30s (default: until Ctrl-C)" },
	{ "start-at", 0, "TIME", option_start_time, FIELD(options.start_at),
	  "Begin then, by this machine's clock: +10s, 14:30:00,\n"
	  "2026-01-31T14:30:00Z or @UNIX_SECONDS" },
	{ "output", 'o', "DIR", option_text, FIELD(output),
	  "Default: a new ebprof-YYYYmmdd-HHMMSS" },
	{ "format", 0, "LIST", option_text, FIELD(format),
	  "The traces to write beside the capture, or none\n(default: chrome,xspace)" },
	{ "hosts", 0, "FILE", option_list, FIELD(host_files),
	  "More servers, one a line; - is standard input" },
	{ "pid", 'p', "PID[,PID]", option_pids, FIELD(options.pids),
	  "Of the targets that a server allows, only these" },
	{ "local-pids", 0, NULL, option_flag, FIELD(options.local_pids),
	  "Those are pids of this pid namespace, such as a\ncontainer's on the server's host" },
	{ "pod", 0, "NAME", option_text, FIELD(options.pod), "Or only this pod" },
	{ "container", 0, "ID", option_text, FIELD(options.container), "Or only this container" },
	{ "step", 0, "NAME", option_text, FIELD(options.step),
	  "Treat this scope or function as the step" },
	{ "label", 0, "KEY=VALUE", option_list, FIELD(options.labels),
	  "Store this in the captures; repeatable" },
	{ "job-server", 0, "HOST:PORT[=SERVER]", option_list, FIELD(job_servers),
	  "Also call this profiler server of TensorFlow or JAX, and\n"
	  "merge its profile. SERVER is that of its host, if the\naddresses differ. Repeatable" },
	{ "tls-cert", 0, "FILE", option_text, FIELD(tls_files.cert),
	  "For mutual TLS: the certificate to show, as PEM" },
	{ "tls-key", 0, "FILE", option_text, FIELD(tls_files.key), "Its private key" },
	{ "tls-ca", 0, "FILE", option_text, FIELD(tls_files.ca),
	  "The authority that signed the servers' certificates" },
	{ "insecure", 0, NULL, option_flag, FIELD(options.insecure),
	  "Allow calls to other machines without TLS" },
	{ "wait", 0, "TIME", option_duration, FIELD(options.wait),
	  "Start without the hosts that are not ready this long\nafter the first (default: 10s)" },
	{ "timeout", 0, "TIME", option_duration, FIELD(options.timeout),
	  "Give up a host that gets no further for this long\n(default: 5m)" },
	{ "max-size", 0, "SIZE", option_size, FIELD(options.max_size),
	  "The most to take from one server (default: 8G)" },
	{ 0 },
};

static const struct command_syntax syntax = {
	.name = "remote",
	.usage = "Usage: ebprof remote HOST[:PORT]... [--duration TIME] [-o DIR] [OPTIONS]\n\n"
		 "Records at one moment on hosts that run 'ebprof serve', brings back their "
		 "captures\n"
		 "and merges them on one clock. It needs no root. The default port is 6009.\n",
	.options = option_specs,
	.footer =
		"Examples:\n"
		"  ebprof remote localhost -d 5s -o run1\n"
		"  ebprof remote node1,node2 -d 5s --tls-cert me.pem --tls-key me.key --tls-ca "
		"ca.pem\n"
		"  ebprof remote localhost -d 2s --job-server localhost:9012\n"
		"\n"
		"Exit status: 0 done, 1 failed, 2 bad usage. If only some hosts fail it is 1, and\n"
		"the folder has what the others sent.\n",
};

static int check(const struct remote_request *request, struct error *error)
{
	const struct remote_options *options = &request->options;

	if (!options->servers.count)
		return error_usage(error, "remote needs servers, as in 'ebprof remote node1:6009 "
					  "node2:6009 -d 5s'");
	if (options->servers.count + options->job_servers.count > MOST_PARTS_OF_MERGE)
		return error_usage(error, "remote takes at most %d servers; give fewer",
				   MOST_PARTS_OF_MERGE);
	if (request->output && strcmp(request->output, "-") == 0)
		return error_usage(error, "remote needs a folder to write; give -o DIR");
	if (options->pids.count && (options->pod || options->container))
		return error_usage(error, "--pid does not go with --pod or --container; give one");
	if (options->local_pids && !options->pids.count)
		return error_usage(error, "--local-pids says how to read --pid; give that too");
	vec_for_each(label, &options->labels)
		if (**label == '=' || !strchr(*label, '='))
			return error_usage(error,
					   "--label '%s' is not KEY=VALUE; write it like size=8",
					   *label);
	return 0;
}

static int parse(char **argv, struct remote_request *request, struct error *error)
{
	struct remote_options *options = &request->options;
	struct arguments rest;
	int failure = arguments_parse(&syntax, argv, request, &rest, error);

	if (!failure && rest.after_dashes)
		failure = error_usage(error, "remote runs no command; give that to 'ebprof serve'");
	vec_for_each(operand, &rest.operands)
		failure = failure ?: addresses_add(&options->servers, *operand, error);
	vec_free(&rest.operands);
	vec_for_each(path, &request->host_files)
		failure = failure ?: addresses_add_file(&options->servers, *path, error);
	vec_for_each(text, &request->job_servers)
		failure = failure ?: addresses_add_jobs(options, *text, error);
	failure = failure ?: check(request, error);
	if (!failure && request->format)
		failure = export_parse_formats(request->format, &request->formats, error);
	return failure ?: rpc_tls_load(&request->tls_files, RPC_CLIENT, &options->tls, error);
}

static int check_folder(const struct folder *folder, struct error *error)
{
	const char *taken = folder_has(folder, "hosts")  ? "hosts"
			    : folder_has(folder, "jobs") ? "jobs"
							 : NULL;

	return taken ? error_set(error, EEXIST,
				 "'%s' already holds '%s'; choose another folder with -o, or "
				 "remove it",
				 folder_path(folder), taken)
		     : 0;
}

#define UNMERGED "what came is in the folder's hosts/; join it with 'ebprof merge DIR/hosts/*'"

static int merging_in; /* the folder */

/* Half a merge would leave out hosts, and name none of them. */
static void abandon_merge(int number)
{
	static const char text[] = "ebprof: interrupted; " UNMERGED "\n";

	unlinkat(merging_in, CAPTURE_FILE_NAME, 0);
	io_write(STDERR_FILENO, text, strlen(text));
	raise(number);
}

static int merge(struct remote *remote, int fd, struct error *error)
{
	static const int endings[] = { SIGINT, SIGTERM, SIGHUP };
	struct sigaction action = { .sa_handler = abandon_merge, .sa_flags = SA_RESETHAND };
	struct sigaction before[ARRAY_SIZE(endings)];

	merging_in = folder_fd(remote->meeting.folder);
	for (size_t i = 0; i < ARRAY_SIZE(endings); i++)
		if (sigaction(endings[i], NULL, &before[i]) == 0 && before[i].sa_handler != SIG_IGN)
			sigaction(endings[i], &action, NULL);

	int failure = remote_merge(remote, fd, error);

	for (size_t i = 0; i < ARRAY_SIZE(endings); i++)
		sigaction(endings[i], &before[i], NULL);
	return failure;
}

static int run(const struct remote_request *request, struct error *error)
{
	const export_formats *formats = request->format ? &request->formats : NULL;
	struct folder *folder = NULL;
	struct remote remote = { 0 };
	int fd = record_output_open(request->output, formats, &folder, error);
	int failure = fd < 0 ? fd : check_folder(folder, error);

	failure = failure ?: remote_run(&remote, &request->options, folder, error);
	failure = failure ?: merge(&remote, fd, error);

	bool is_written = !failure;

	if (!is_written && remote.hosts.count && folder_has(folder, "hosts"))
		warn_user(UNMERGED);
	failure =
		failure ?: record_output_finish(folder, fd, formats, UINT64_MAX / 2, stdout, error);
	fflush(stdout);
	failure = failure ?: remote_outcome(&remote, error);
	remote_free(&remote);
	record_output_close(folder, fd, is_written);
	return failure;
}

int command_remote(char **argv, struct error *error)
{
	struct remote_request request = {
		.options = { .wait = 10 * NS_PER_S, .timeout = 300 * NS_PER_S, .max_size = 8 * GIB }
	};
	struct remote_options *options = &request.options;
	struct rlimit files;

	/* A host takes a connection, a file and a folder. */
	if (getrlimit(RLIMIT_NOFILE, &files) == 0)
		setrlimit(RLIMIT_NOFILE, &(struct rlimit){ files.rlim_max, files.rlim_max });

	int failure = parse(argv, &request, error) ?: run(&request, error);

	rpc_tls_free(options->tls);
	vec_free(&options->servers);
	vec_free(&options->job_servers);
	vec_free(&options->pids);
	vec_free(&options->labels);
	vec_free(&request.host_files);
	vec_free(&request.job_servers);
	return failure;
}
