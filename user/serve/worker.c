/*
 * The main thread records, and then makes the product. A second one passes on requests and the
 * recorder's cues, so that a caller that has gone is noticed at any stage.
 */
#include "serve/worker.h"

#include <errno.h>
#include <poll.h>
#include <semaphore.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/deadline.h"
#include "base/temporary.h"
#include "base/text.h"
#include "base/thread.h"
#include "record/recorder.h"
#include "serve/choices.h"
#include "serve/continuous.h"
#include "serve/products.h"

/* For the recorder to let go, after which the kernel does it. */
#define RELEASE_PATIENCE_S 30
#define MOST_TRIES 5

struct worker {
	const struct serve_plan *plan;
	const struct order *order;
	uint32_t serial;
	int channel;
	int cue[2]; /* this end, and the recorder's */
	struct record_options options;
	identity_list chosen;
	struct rolling *rolling; /* only for snapshots */
	atomic_bool is_released, is_closed;
	sem_t cues_ended;

	/* The second thread's, until `cues_ended`. */
	bool is_prepared, has_start, is_cued, is_stopped;
	uint64_t start_at, started, ended;
	uint64_t deadline; /* for the start, or the next snapshot; 0 for none */
	int failure;
	struct error error;
};

static void tell(const struct worker *worker, enum news_kind kind, uint64_t value)
{
	news_send(worker->channel, &(struct news){ kind, worker->serial, value }, -1);
}

static void log_line(const struct worker *worker, const char *what, const char *detail)
{
	char *line = xasprintf("capture %u for %s: %s%s", worker->serial, worker->order->caller,
			       what, detail);
	char *safe = text_for_terminal(line);

	fprintf(stderr, "%s\n", safe);
	free(safe);
	free(line);
}

static enum rpc_status status_of(int failure, const struct error *error)
{
	if (error->usage)
		return RPC_INVALID_ARGUMENT;
	switch (-failure) {
	case EACCES:
		return RPC_PERMISSION_DENIED;
	case ESRCH:
	case ENOENT:
		return RPC_NOT_FOUND;
	case EINTR:
		return RPC_CANCELLED;
	case ETIMEDOUT:
		return RPC_DEADLINE_EXCEEDED;
	case ENOSPC:
	case EOVERFLOW:
		return RPC_RESOURCE_EXHAUSTED;
	default:
		return RPC_FAILED_PRECONDITION;
	}
}

/* `result` is a descriptor, which this closes, or a failure. */
static void deliver(const struct worker *worker, int result, uint64_t size,
		    enum news_kind if_failed, const struct error *error)
{
	struct news news = { NEWS_PRODUCT, worker->serial, size };

	if (result < 0)
		news = (struct news){ if_failed, worker->serial, 0, status_of(result, error),
				      *error };
	if (result < 0)
		log_line(worker, "", error->text);
	else
		log_line(worker, "sending ", format_size(size).text);
	news_send(worker->channel, &news, result);
	if (result >= 0)
		close(result);
}

static void stop(struct worker *worker)
{
	worker->deadline = 0;
	worker->is_stopped = true;
	kill(getpid(), SIGTERM);
}

static void cue_if_ready(struct worker *worker)
{
	if (!worker->is_prepared || !worker->has_start || worker->is_cued || worker->is_stopped)
		return;
	worker->is_cued = true;
	send(worker->cue[0], &worker->start_at, sizeof(worker->start_at), MSG_NOSIGNAL);
}

static void await_snapshot(struct worker *worker)
{
	worker->deadline = worker->rolling ? clock_now() + worker->plan->max_duration_ns : 0;
}

/* False at the end. */
static bool take_cue(struct worker *worker)
{
	size_t size = worker->is_prepared ? sizeof(uint64_t) : 1;
	uint64_t time = 0;

	if (recv(worker->cue[0], &time, size, MSG_WAITALL) != (ssize_t)size)
		return false;
	if (!worker->is_prepared) {
		worker->is_prepared = true;
		/* A pid may have passed to another process since it was chosen. */
		worker->failure =
			worker->failure ?: identities_check(&worker->chosen, &worker->error);
		if (worker->failure)
			stop(worker);
		else
			tell(worker, NEWS_PREPARED, 0);
		cue_if_ready(worker);
	} else if (!worker->started) {
		tell(worker, NEWS_STARTED, worker->started = time);
		await_snapshot(worker);
	} else {
		tell(worker, NEWS_ENDED, worker->ended = time);
	}
	return true;
}

static void take_snapshot(struct worker *worker)
{
	bool is_last = worker->is_released;
	struct error error;
	uint64_t size = 0;
	int result = continuous_snapshot(worker->rolling, worker->order, &size, &error);

	deliver(worker, result, size, NEWS_NO_SNAPSHOT, &error);
	if (is_last)
		stop(worker);
	else if (worker->deadline)
		await_snapshot(worker);
}

/* False at the close. */
static bool take_request(struct worker *worker)
{
	struct request request;

	if (!request_receive(worker->channel, &request) || request.serial != worker->serial)
		return false;
	if (request.kind == REQUEST_START && !worker->has_start) {
		worker->has_start = true;
		worker->start_at = request.time;
		cue_if_ready(worker);
	} else if (request.kind == REQUEST_STOP) {
		stop(worker);
	} else if (request.kind == REQUEST_SNAPSHOT && worker->rolling && worker->started) {
		take_snapshot(worker);
	}
	return request.kind != REQUEST_CLOSE;
}

static void run_out_of_time(struct worker *worker)
{
	if (worker->started)
		worker->failure =
			error_set(&worker->error, ETIMEDOUT,
				  "continuous profiling ended, since no snapshot was taken for %s; "
				  "start it again, or raise the server's --max-duration",
				  format_duration(worker->plan->max_duration_ns).text);
	else
		worker->failure = error_set(&worker->error, ETIMEDOUT,
					    "the recording was not started within %s; ask later",
					    format_duration(ORDER_MOST_WAIT).text);
	stop(worker);
}

static void *attend(void *context)
{
	struct worker *worker = context;
	struct pollfd waits[] = { { worker->cue[0], POLLIN }, { worker->channel, POLLIN } };

	for (;;) {
		uint64_t now = clock_now();

		if (worker->deadline && now >= worker->deadline)
			run_out_of_time(worker);

		int left = deadline_ms_left(MIN(worker->deadline, now + NS_PER_S), now);

		if (poll(waits, 2, worker->deadline ? left : -1) <= 0)
			continue;
		if (waits[0].revents && !take_cue(worker)) {
			waits[0].fd = -1;
			worker->deadline = worker->started ? worker->deadline : 0;
			sem_post(&worker->cues_ended);
		}
		if (waits[1].revents && !take_request(worker))
			break;
	}
	worker->is_closed = true;
	if (!worker->is_released) {
		log_line(worker, worker->rolling ? "stopped" : "ended, since its caller has gone",
			 "");
		stop(worker);
		sleep(RELEASE_PATIENCE_S);
	}
	_exit(0);
}

static int set_options(struct worker *worker, const struct allowed *allowed, struct error *error)
{
	struct record_options *options = &worker->options;
	const struct order *order = worker->order;
	uint64_t most = worker->plan->max_duration_ns;

	*options = *worker->plan->options;
	options->cue_fd = worker->cue[1];
	options->start_at = order->start_at;
	worker->chosen.count = 0;
	options->duration_ns = worker->rolling ? 0 : MIN(order->duration_ns ?: most, most);
	if (worker->rolling)
		options->max_size = rolling_tap(worker->rolling)->space;
	return allowed_choose(allowed, order, options, &worker->chosen, error)
		       ?: choices_apply(order, options, error)
			  ?: recorder_check(options, error);
}

/* Returns once the second thread has nothing more to say of the recording. */
static void release(struct worker *worker)
{
	if (worker->rolling)
		rolling_end(worker->rolling);
	worker->is_released = true;
	if (worker->is_closed)
		_exit(0);
	shutdown(worker->cue[0], SHUT_RD);
	TEMP_FAILURE_RETRY(sem_wait(&worker->cues_ended));
}

static int make_product(const struct worker *worker, int capture_fd, const struct error *trouble,
			uint64_t *size, struct error *error)
{
	uint64_t most = worker->plan->max_duration_ns, asked = worker->order->duration_ns;
	struct news remark = { NEWS_WARNING, worker->serial };

	if (trouble)
		remark.error = *trouble;
	else if ((!asked || asked > most) && worker->ended >= worker->started + most)
		error_set(&remark.error, 0,
			  "the recording ended at the server's limit of %s; raise its "
			  "--max-duration",
			  format_duration(most).text);
	if (remark.error.text[0])
		news_send(worker->channel, &remark, -1);
	return product_make(worker->order, capture_fd, remark.error.text, size, error);
}

static int run_recorder(struct worker *worker, const struct allowed *allowed, int *fd,
			struct record_result *result, struct error *error)
{
	int failure = set_options(worker, allowed, error);

	if (failure)
		return failure;
	if (worker->rolling)
		return recorder_run_tapped(&worker->options, rolling_tap(worker->rolling), result,
					   error);
	if (*fd >= 0)
		close(*fd);
	*fd = temporary_open(error);
	return *fd < 0 ? *fd : recorder_run(&worker->options, *fd, result, error);
}

/* What led up to the target's end is worth one more snapshot. */
static void keep_last_window(void)
{
	sigset_t ending;

	sigemptyset(&ending);
	sigaddset(&ending, SIGTERM);
	sigwait(&ending, &(int){ 0 });
}

static int record(struct worker *worker, const struct allowed *allowed, uint64_t *size,
		  struct error *error)
{
	struct record_result result = { 0 };
	int fd = -1, failure = run_recorder(worker, allowed, &fd, &result, error);

	/* One of a command's descendants has ended as it was being chosen. */
	for (int tries = 1; failure == -ESRCH && allowed->options->command && tries < MOST_TRIES;
	     tries++)
		failure = run_recorder(worker, allowed, &fd, &result, error);
	release(worker);
	if (worker->rolling && !failure && !result.interruption.number)
		keep_last_window();
	if (worker->failure) {
		*error = worker->error;
		return worker->failure;
	}
	if (!result.started && (!failure || failure == -EINTR))
		return error_set(error, EINTR, STOPPED_EARLY);
	if (result.started && !worker->rolling)
		return make_product(worker, fd, failure ? error : NULL, size, error);
	return failure
		       ?: error_set(
				  error, ESRCH,
				  "continuous profiling ended with its target or the server; start "
				  "it again");
}

void worker_run(const struct serve_plan *plan, const struct allowed *allowed,
		const struct request *request, int channel)
{
	static const char *const wants[PRODUCT_COUNT] = {
		"a capture", "a trace", "a trace to merge", "a summary", "continuous profiling",
	};
	struct worker worker = { plan, &request->order, request->serial, channel,
				 .deadline = clock_now() + ORDER_MOST_WAIT };
	struct error error;
	pthread_t thread;
	uint64_t size = 0;

	log_line(&worker, "asks for ", wants[request->order.product]);
	if (request->order.product == PRODUCT_SNAPSHOTS)
		worker.rolling = continuous_new(plan);
	sem_init(&worker.cues_ended, 0, 0);
	/* The supervisor reports it. */
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, worker.cue) != 0 ||
	    thread_start_deaf(&thread, attend, &worker) != 0)
		_exit(1);

	int result = record(&worker, allowed, &size, &error);

	deliver(&worker, result, size, NEWS_FAILED, &error);
	pthread_join(thread, NULL);
	_exit(0);
}
