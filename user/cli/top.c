/* `ebprof top`: a live view of a target's last seconds. */
#include <errno.h>
#include <stdio.h>
#include <sys/param.h>
#include <unistd.h>

#include "capture/append.h"
#include "cli/commands.h"
#include "cli/record_options.h"
#include "cli/record_output.h"
#include "cli/record_wait.h"
#include "importers/import.h"
#include "top/live.h"
#include "top/screen.h"

#define DEFAULT_WINDOW (5 * NS_PER_S)
#define SHORTEST_WINDOW NS_PER_S
#define DEFAULT_SPACE (32 * MIB)
#define LEAST_SPACE MIB
#define RELAY_INTERVAL_US 20000

struct top_request {
	struct record_request record;
	uint64_t window, space;
	bool batch;
};

#define FIELD(name) offsetof(struct top_request, name)

/* These come first, and stand in for record's of the same name. */
static const struct option_spec own_specs[] = {
	{ "window", 'w', "TIME", option_duration, FIELD(window),
	  "How far back the figures go (default: 5s)" },
	{ "batch", 'b', NULL, option_flag, FIELD(batch),
	  "Print a plain frame each second, as without a terminal" },
	{ "output", 'o', "DIR", option_text, FIELD(record.output),
	  "Where s saves, then DIR-2 and so on (default: a new\nebprof-YYYYmmdd-HHMMSS). With "
	  "--batch, the last window\nis saved there" },
	{ "max-size", 0, "SIZE", option_size, FIELD(space),
	  "The memory for the window, which is shortened only to\nfit (default: 32M, and no more "
	  "than is quick to analyze)" },
};

static const char usage[] =
	"Usage: sudo ebprof top --pid PID [OPTIONS]\n"
	"       sudo ebprof top [OPTIONS] -- COMMAND\n"
	"\n"
	"Shows the verdict, spans, threads, connections and GPUs of the last few seconds.\n"
	"Keys: q quits, s saves that window as a recording, p pauses, ? lists the rest.\n";

/* For the signal handler. */
static struct session session;
static volatile sig_atomic_t ending_signal, was_typed, untyped_signals;

static int parse(char **argv, struct top_request *request, struct error *error)
{
	VEC(struct option_spec) specs = { 0 };

	for (size_t i = 0; i < ARRAY_SIZE(own_specs); i++)
		vec_push(&specs, own_specs[i]);
	for (const struct option_spec *spec = record_specs; spec->name; spec++)
		if (strcmp(spec->name, "output") != 0 && strcmp(spec->name, "max-size") != 0)
			vec_push(&specs, *spec);
	vec_push(&specs, (struct option_spec){ 0 });

	int failure = record_request_parse_as(&(struct command_syntax){ "top", usage, specs.items },
					      argv, &request->record, error);

	vec_free(&specs);
	request->record.options.max_size = request->space ?: DEFAULT_SPACE;
	if (request->record.to_stdout)
		return error_usage(error, "top saves only to a folder; give -o one, or use "
					  "'ebprof record -o -'");
	if (!failure && request->window < SHORTEST_WINDOW)
		return error_usage(error, "--window %s is too short; give 1s or more",
				   format_duration(request->window).text);
	if (!failure && request->record.options.max_size < LEAST_SPACE)
		return error_usage(error, "--max-size is too small for a window; give at least 1M");
	return failure;
}

static bool has_capture(const char *folder)
{
	char *path = xasprintf("%s/" CAPTURE_FILE_NAME, folder);
	bool found = access(path, F_OK) == 0;

	free(path);
	return found;
}

static int copy_capture(int from, int to, const struct folder *folder, struct error *error)
{
	int failure = capture_copy(from, to);

	if (failure)
		return error_set(error, failure, "cannot save to '%s': %s; make room, or use -o",
				 folder_path(folder), strerror(-failure));
	return 0;
}

static int save(void *context, int window_fd, struct error *error)
{
	const struct record_request *request = context;
	char *path = request->output ? record_output_free_name(request->output, has_capture) : NULL;
	struct folder *folder = NULL;
	int fd = record_output_open(path, request->formats, &folder, error);
	int failure = fd < 0 ? fd : copy_capture(window_fd, fd, folder, error);
	bool is_whole = !failure;

	free(path);
	if (is_whole) {
		failure =
			record_output_finish(folder, fd, request->formats, UINT64_MAX, NULL, error);
		fprintf(stderr, "saved to %s\n", folder_path(folder));
	} else if (fd >= 0) {
		folder_remove_file(folder, CAPTURE_FILE_NAME);
	}
	if (fd >= 0)
		close(fd);
	(is_whole ? folder_close : folder_abandon)(folder);
	return failure;
}

static void on_signal(int number, siginfo_t *sender, void *context)
{
	int saved = errno;

	if (!ending_signal) {
		was_typed = sender->si_code == SI_KERNEL;
		ending_signal = number;
	}
	untyped_signals += sender->si_code != SI_KERNEL;
	session_stop(&session);
	screen_unblock();
	errno = saved;
}

static void catch_signals(void)
{
	static const int endings[] = { SIGINT, SIGTERM, SIGHUP, SIGQUIT };
	struct sigaction action = { .sa_sigaction = on_signal,
				    .sa_flags = SA_SIGINFO | SA_RESTART };
	struct sigaction before;

	for (size_t i = 0; i < ARRAY_SIZE(endings); i++)
		if (endings[i] != SIGHUP ||
		    (sigaction(SIGHUP, NULL, &before) == 0 && before.sa_handler != SIG_IGN))
			sigaction(endings[i], &action, NULL);
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
}

/* Passes on what had to wait for the terminal, until the recorder and its command are done. */
static int wind_up(struct error *error)
{
	sig_atomic_t signals_before = untyped_signals;
	int failure = 0;

	session_leave(&session, (struct interruption){ ending_signal, was_typed });
	for (bool is_over = false; !is_over;) {
		is_over = session_is_over(&session, &failure, error);
		log_relay(&session.output, STDOUT_FILENO);
		log_relay(&session.messages, STDERR_FILENO);
		log_trim(&session.output);
		if (!is_over && untyped_signals != signals_before && session_has_released(&session))
			kill(session.pid, SIGKILL);
		if (!is_over)
			usleep(RELAY_INTERVAL_US);
	}
	return failure;
}

static int show(struct top_request *request, bool has_screen, struct error *error)
{
	struct watch watch = { &session, save, &request->record, .is_thrifty = !request->space };
	struct live live = { &watch, &ending_signal, request->record.options.duration_ns,
			     .saves_last = request->record.output };
	FILE *direct = stderr, *messages = fdopen(dup(session.messages.fd), "a");

	catch_signals();
	if (messages && has_screen) {
		setvbuf(messages, NULL, _IOLBF, 0);
		stderr = messages;
	}

	int failure = has_screen ? live_on_screen(&live, error) : live_in_frames(&live, error);

	stderr = direct;
	if (messages)
		fclose(messages);
	/* The recorder's own failure is the cause of the view's. */
	return wind_up(error) ?: failure;
}

/* Plain frames save only at the end, which is too late to refuse, and a script reads that very DIR.
 */
static int check_output(const struct record_request *request, struct error *error)
{
	struct folder *folder = NULL;
	int fd = record_output_open(request->output, request->formats, &folder, error);

	if (fd >= 0) {
		close(fd);
		folder_remove_file(folder, CAPTURE_FILE_NAME);
	}
	folder_abandon(folder);
	return MIN(fd, 0);
}

static int run(struct top_request *request, struct error *error)
{
	const char *obstacle = request->batch ? "" : screen_obstacle();
	struct session_plan plan = { &request->record.options, request->window, !obstacle,
				     wait_for_command };

	if (obstacle && *obstacle)
		warn_user("printing plain frames, since %s", obstacle);

	int failure =
		obstacle && request->record.output ? check_output(&request->record, error) : 0;

	if (failure)
		return failure;
	failure = session_start(&session, &plan, error) ?: show(request, !obstacle, error);

	bool keeps_output = session.output.fd >= 0 && session_command(&session);

	if (session.output.skipped)
		warn_user("the command wrote so much that only the last of it was kept");
	if (keeps_output)
		warn_user("its output goes on to %s", session.output.path);
	session_free(&session, keeps_output);
	return failure;
}

int command_top(char **argv, struct error *error)
{
	struct top_request request = { .window = DEFAULT_WINDOW };
	const struct record_options *options = &request.record.options;
	int failure = parse(argv, &request, error) ?: recorder_check(options, error);

	if (!failure && options->dry_run)
		failure = recorder_run(options, -1, &(struct record_result){ 0 }, error);
	else if (!failure)
		failure = run(&request, error);
	record_request_free(&request.record);
	return failure;
}
