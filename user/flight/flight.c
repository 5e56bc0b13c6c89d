#include "flight/flight.h"

#include <errno.h>
#include <malloc.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/thread.h"
#include "flight/saves.h"
#include "record/groups.h"
#include "target/process.h"

/* So that a span as long as the window is saved whole, with what came just before and after. */
#define SPARE (4 * NS_PER_S)
#define LEAD (NS_PER_S / 4)

struct flight {
	const struct flight_plan *plan;
	const struct record_result *result;
	struct rolling *rolling;
	struct triggers *triggers;
	struct saves *saves;
	struct span_watcher watcher;
	int moved_fd, request_fd, window_fd;
	uint64_t requested;
	bool told_of_shortening, was_outrun;

	/* The recorder's threads set these. */
	pthread_mutex_t lock;
	struct thread_record death, crash; /* that wait for their save */
	uint64_t last_crash;
};

static void on_name(void *context, const struct span_title *title)
{
	struct flight *flight = context;

	flight->watcher.wants_names = triggers_name(flight->triggers, title);
}

static void on_span(void *context, const struct lasting_span *span)
{
	triggers_lasted(((struct flight *)context)->triggers, span);
}

static bool was_named(const struct flight *flight, pid_t pid)
{
	vec_for_each(named, &flight->plan->record->pids)
		if (*named == pid)
			return true;
	return pid == __atomic_load_n(&flight->result->command, __ATOMIC_RELAXED);
}

/* A container or a service may be started again, and the recording then goes on. */
static bool was_target(const struct flight *flight, const struct ended_process *process)
{
	pid_t pid = (pid_t)process->last_exit->pid;

	if (was_named(flight, pid))
		return true;
	/* It may only have left the cgroup. */
	if (!(process->last_exit->ending & ENDING_KNOWN) && process_is_alive(pid))
		return false;
	return process->was_last ||
	       (process->was_init && target_is_in_containers(flight->plan->record));
}

static void on_process_end(void *context, const struct ended_process *process)
{
	struct flight *flight = context;
	const struct thread_record *last_exit = process->last_exit;
	uint64_t time = last_exit->header.time;

	pthread_mutex_lock(&flight->lock);
	if (was_target(flight, process)) {
		flight->death = flight->death.pid ? flight->death : *last_exit;
	} else if (exit_is_crash(last_exit) && !flight->plan->record->all) {
		/* Workers that crash one after another are one incident. */
		if (!flight->crash.pid &&
		    (!flight->last_crash ||
		     time > flight->last_crash + flight->plan->options->length))
			flight->crash = *last_exit;
		flight->last_crash = time;
	}
	pthread_mutex_unlock(&flight->lock);
}

static bool exit_is_due(struct flight *flight, uint64_t end)
{
	pthread_mutex_lock(&flight->lock);

	/* Sooner if the window is so short that the next might begin after it. */
	uint64_t wait = flight->plan->options->length < 2 * NS_PER_S ? 0 : AFTERMATH;
	bool due = (flight->death.pid && end >= flight->death.header.time + wait) ||
		   (flight->crash.pid && end >= flight->crash.header.time + wait);

	pthread_mutex_unlock(&flight->lock);
	return due;
}

static struct thread_record take_exit(struct thread_record *waiting, struct rolling_extent window)
{
	struct thread_record taken = *waiting;

	if (!window.is_last && taken.header.time > window.end)
		return (struct thread_record){ 0 };
	*waiting = (struct thread_record){ 0 };
	return taken;
}

/* Everything that waits for a save, and that this window answers. */
static struct cause take_cause(struct flight *flight, struct rolling_extent window,
			       const char *stop)
{
	struct cause cause = { .breach = triggers_settle(flight->triggers, window), .stop = stop };

	if (window.is_last || flight->requested <= window.end) {
		cause.requested = flight->requested;
		flight->requested = 0;
	}
	pthread_mutex_lock(&flight->lock);
	cause.death = take_exit(&flight->death, window);
	cause.crash = take_exit(&flight->crash, window);
	pthread_mutex_unlock(&flight->lock);
	if (window.is_last && cause_reason(&cause) != REASON_EXIT && !stop)
		cause.stop = "the target has gone";
	return cause;
}

static char *describe_shortening(const struct flight *flight, struct rolling_extent window)
{
	return xasprintf("--max-size %s holds only the last %s of the %s asked for; raise it, or "
			 "choose fewer --sources",
			 format_size(flight->plan->record->max_size).text,
			 format_duration(window.end - MIN(window.start, window.end)).text,
			 format_duration(flight->plan->options->length).text);
}

/* `stop` is what ended the recording, unless that goes on or the target has ended. */
static int save(struct flight *flight, const char *stop, struct error *error)
{
	uint64_t earliest = triggers_earliest(flight->triggers);
	struct rolling_cut cut = { .from = earliest - MIN(LEAD, earliest) };
	int fd = flight->window_fd, failure = rolling_cut(flight->rolling, UINT64_MAX, fd, &cut);

	/* The causes wait for the next window. */
	if (failure == -ENODATA)
		return error_set(error, failure,
				 "events come too fast for any window to be saved; raise "
				 "--max-size, or choose fewer --sources");

	struct cause cause = take_cause(flight, cut.extent, stop);
	char *warning = cut.extent.is_shortened ? describe_shortening(flight, cut.extent) : NULL;

	failure = failure ?: rolling_add_names(flight->rolling, &cut, fd);
	failure = failure
			  ?: cause_write(&cause, cut.extent, flight->plan->options->length, warning,
					 fd);
	if (failure)
		error_set(error, failure, "cannot hold a copy of the window: %s; lower --max-size",
			  strerror(-failure));
	if (warning)
		warn_user("%s", warning);
	failure = failure ?: saves_add(flight->saves, &cause, fd, error);
	if (ftruncate(fd, 0) != 0 && !failure)
		failure = error_set(error, errno, "cannot free the copy of the window: %s",
				    strerror(errno));
	rolling_cut_free(&cut);
	free(warning);
	return failure;
}

static void take_requests(struct flight *flight)
{
	struct signalfd_siginfo signal;

	while (read(flight->request_fd, &signal, sizeof(signal)) > 0)
		flight->requested = flight->requested ?: clock_now();
}

static void look_at(struct flight *flight, struct rolling_extent window)
{
	struct error error;
	bool due = (flight->requested && flight->requested <= window.end) ||
		   exit_is_due(flight, window.end) || triggers_are_due(flight->triggers, window);
	int failure = due ? save(flight, NULL, &error) : 0;

	/* Then it is tried again each second. */
	if (failure && !(failure == -ENODATA && flight->was_outrun))
		warn_user("%s", error.text);
	flight->was_outrun = failure == -ENODATA;
	if (!due && window.is_shortened && !flight->told_of_shortening) {
		char *warning = describe_shortening(flight, window);

		warn_user("%s", warning);
		free(warning);
	}
	flight->told_of_shortening |= window.is_shortened;
	triggers_remark(flight->triggers, window);
	if (due)
		malloc_trim(0);
}

static void *watch(void *context)
{
	struct flight *flight = context;

	for (eventfd_t moves;;) {
		struct pollfd waits[] = { { flight->moved_fd, POLLIN },
					  { flight->request_fd, POLLIN },
					  { saves_exporter(flight->saves)->fd, POLLIN } };

		poll(waits, ARRAY_SIZE(waits), -1);
		take_requests(flight);
		if (waits[2].revents)
			saves_tend(flight->saves);
		if (eventfd_read(flight->moved_fd, &moves) != 0)
			continue;

		struct rolling_extent window = rolling_peek(flight->rolling);

		if (window.is_last)
			return NULL;
		look_at(flight, window);
	}
}

static const char *describe_stop(const struct flight *flight, struct rolling_extent window,
				 bool has_failed)
{
	uint64_t duration = flight->plan->record->duration_ns;

	if (has_failed)
		return "the recording failed";
	if (flight->result->interruption.number)
		return flight->result->interruption.number == SIGINT ? "ebprof was interrupted"
								     : "ebprof was told to end";
	return duration && window.end >= window.origin + duration ? "--duration was over" : NULL;
}

static int save_last(struct flight *flight, bool has_failed, struct error *error)
{
	struct rolling_extent window = rolling_peek(flight->rolling);

	take_requests(flight);

	int failure = save(flight, describe_stop(flight, window, has_failed), error);
	struct error later;

	signals_admit_endings();
	triggers_remark(flight->triggers, window);
	return saves_finish(flight->saves, failure ? &later : error) ?: failure;
}

static int record(struct flight *flight, struct record_result *result, struct error *error)
{
	const struct flight_plan *plan = flight->plan;
	struct record_tap *tap = rolling_tap(flight->rolling);
	struct error later;
	pthread_t thread;

	/* Left to itself, glibc raises this once a large block is freed, and then keeps such. */
	mallopt(M_MMAP_THRESHOLD, MIB);
	flight->watcher = (struct span_watcher){ flight,
						 triggers_shortest(flight->triggers),
						 plan->options->triggers.count,
						 on_name,
						 on_span,
						 on_process_end };
	rolling_follow_spans(flight->rolling, &flight->watcher);
	rolling_keep_spare(flight->rolling, plan->options->triggers.count ? SPARE : 0);
	rolling_notify(flight->rolling, flight->moved_fd);
	tap->reader = saves_exporter(flight->saves)->pid;

	int failure = thread_start_deaf(&thread, watch, flight);

	if (failure)
		return error_set(
			error, failure,
			"cannot start the flight recorder's thread: %s; raise the limit on "
			"processes",
			strerror(-failure));
	fprintf(stderr, "keeping the last %s in at most %s; 'kill -USR1 %d' saves them\n",
		format_duration(plan->options->length).text,
		format_size(plan->record->max_size).text, getpid());
	/* A launcher answers the target's death with SIGTERM, which must not cost the last save. */
	signals_hold_endings();
	failure = recorder_run_tapped(plan->record, tap, result, error);
	rolling_end(flight->rolling);
	eventfd_write(flight->moved_fd, 1);
	pthread_join(thread, NULL);
	if (result->started)
		return save_last(flight, failure, failure ? &later : error) ?: failure;
	signals_admit_endings();
	return failure;
}

static int open_descriptors(struct flight *flight, struct error *error)
{
	if ((flight->moved_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) < 0 ||
	    (flight->request_fd = signals_open_save_requests()) < 0 ||
	    (flight->window_fd = memfd_create("ebprof-window", MFD_CLOEXEC)) < 0)
		return error_set(error, errno,
				 "cannot start the flight recorder: %s; check the limits with "
				 "ulimit -a",
				 strerror(errno));
	return 0;
}

int flight_run(const struct flight_plan *plan, struct record_result *result, struct error *error)
{
	struct flight flight = { plan,
				 result,
				 rolling_new(plan->options->length, plan->record->max_size),
				 .moved_fd = -1,
				 .request_fd = -1,
				 .window_fd = -1,
				 .lock = PTHREAD_MUTEX_INITIALIZER };
	int failure = triggers_new(plan->options, plan->record->step, &flight.triggers, error)
			      ?: saves_open(plan->folder, plan->options->max_saves, plan->finish,
					    plan->context, &flight.saves, error);

	failure = failure ?: open_descriptors(&flight, error);
	failure = failure ?: record(&flight, result, error);

	const int fds[] = { flight.moved_fd, flight.request_fd, flight.window_fd };

	for (size_t i = 0; i < ARRAY_SIZE(fds); i++)
		if (fds[i] >= 0)
			close(fds[i]);
	saves_free(flight.saves);
	rolling_free(flight.rolling);
	triggers_free(flight.triggers);
	return failure;
}
