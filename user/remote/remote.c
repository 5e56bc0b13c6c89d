#include "remote/remote.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <sys/random.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/deadline.h"
#include "base/text.h"
#include "record/signals.h"

/* Before a distant --start-at the targets are left alone, and the clocks' offsets would age. */
#define PREPARING_TIME (30 * NS_PER_S)
#define LEAST_LEAD (50 * NS_PER_MS)
#define LEAD_PER_HOST (NS_PER_MS / 2)
#define JOB_LEAD (500 * NS_PER_MS)
#define JOB_LAG NS_PER_S
/* Few probes are on their way at once, or each answer would wait for the others to be read. */
#define PROBES_AT_ONCE 2
#define PROBE_TURN NS_PER_MS
#define LAST_ROUND_TIME (2 * NS_PER_S)
#define LAGGING (10 * NS_PER_S)
/* sudo and timeout pass on a signal that the whole group got as well. */
#define SIGNAL_ECHO (300 * NS_PER_MS)

static uint64_t later(uint64_t time, uint64_t by)
{
	return time + MIN(by, NO_TIME - time);
}

/* Those that are still at work, and have not passed `stage`. */
static size_t count_up_to(const struct remote *remote, enum host_stage stage)
{
	size_t count = 0;

	vec_for_each(host, &remote->hosts)
		count += !host->peer.is_done && host->stage <= stage;
	return count;
}

static uint64_t send_probes(struct remote *remote, uint64_t now)
{
	size_t on_their_way = 0;

	vec_for_each(host, &remote->hosts)
		on_their_way += host->asked && now < host->asked + PROBE_TURN;
	vec_for_each(host, &remote->hosts) {
		if (!host_wants_probe(host))
			continue;
		if (on_their_way++ >= PROBES_AT_ONCE)
			return now + PROBE_TURN;
		host_probe(host);
	}
	return NO_TIME;
}

/* How long before the moment every host must be told. */
static uint64_t lead_time(const struct remote *remote)
{
	uint64_t farthest = 0;

	vec_for_each(host, &remote->hosts)
		if (!host->peer.is_done)
			farthest = MAX(farthest, host->before.error_ns);
	return (remote->jobs.count ? JOB_LEAD : LEAST_LEAD) + MIN(4 * farthest, NS_PER_S) +
	       remote->hosts.count * LEAD_PER_HOST;
}

static bool is_name_taken(const struct remote *remote, const char *name)
{
	vec_for_each(host, &remote->hosts)
		if (host->folder_name && strcasecmp(host->folder_name, name) == 0)
			return true;
	return false;
}

static void name_folder(const struct remote *remote, struct host *host)
{
	char *base = peer_file_name(*host->name ? host->name : host->peer.address->host);
	char *name = xstrdup(base);

	for (int twin = 2; is_name_taken(remote, name); twin++) {
		free(name);
		name = xasprintf("%s-%d", base, twin);
	}
	host->folder_name = name;
	free(base);
}

static void start_hosts(struct remote *remote, uint64_t now)
{
	const struct remote_options *options = remote->meeting.options;

	if (options->start_at && now > options->start_at)
		warn_user("the hosts were ready %s after --start-at",
			  format_duration(now - options->start_at).text);
	remote->moment = options->start_at > now ? options->start_at : now + lead_time(remote);
	if (options->duration)
		remote->end = later(remote->moment, options->duration);
	vec_for_each(host, &remote->hosts) {
		if (host->peer.is_done)
			continue;
		if (!host->before.error_ns) {
			peer_fail(&host->peer, "it was not ready in time; %s",
				  options->start_at ? "give a later --start-at" : "raise --wait");
			continue;
		}
		name_folder(remote, host);
		host_start(host, remote->moment);
	}
}

/* Each step returns when it has more to do, if nothing comes meanwhile. */
static uint64_t await_ready(struct remote *remote, uint64_t now)
{
	const struct remote_options *options = remote->meeting.options;
	uint64_t due = NO_TIME;
	size_t awaited = 0;

	vec_for_each(host, &remote->hosts) {
		if (host->peer.is_done)
			continue;
		if (host->stage == HOST_PREPARED && !host->probes_left) {
			remote->first_ready = MIN(remote->first_ready, now);
			continue;
		}

		uint64_t limit = peer_watch(&host->peer, 0, "preparing");

		due = MIN(due, limit);
		awaited += !host->peer.is_done;
	}

	uint64_t limit = options->start_at > remote->first_ready
				 ? options->start_at - MIN(options->start_at, lead_time(remote))
				 : later(remote->first_ready, options->wait);

	if (awaited && now < limit)
		return MIN(due, limit);
	if (count_up_to(remote, HOST_PREPARED))
		start_hosts(remote, now);
	return now;
}

static void announce(const struct remote *remote)
{
	uint64_t duration = remote->meeting.options->duration;
	size_t count = 0;

	vec_for_each(host, &remote->hosts)
		count += host->stage >= HOST_RECORDING;
	if (!count)
		return;
	fprintf(stderr, "recording on %zu of %zu host%s%s%s\n", count, remote->hosts.count,
		remote->hosts.count == 1 ? "" : "s", duration ? " for " : "; Ctrl-C to finish",
		duration ? format_duration(duration).text : "");
}

/* A host that is later than --wait may still come. It only delays the line no longer. */
static uint64_t await_started(struct remote *remote, uint64_t now)
{
	uint64_t limit = later(remote->moment, remote->meeting.options->wait);
	size_t starting = count_up_to(remote, HOST_STARTING);

	if (remote->has_announced)
		return NO_TIME;
	if (starting && (now < limit || starting == count_up_to(remote, HOST_SENT)))
		return now < limit ? limit : NO_TIME;
	remote->has_announced = true;
	announce(remote);
	return NO_TIME;
}

static uint64_t watch_host(struct remote *remote, struct host *host, uint64_t now)
{
	struct peer *peer = &host->peer;

	if (host->stage == HOST_STARTING)
		return peer_watch(peer, remote->moment, "starting");
	if (host->stage == HOST_RECORDING)
		return peer_watch(peer, remote->end, "ending its recording");
	if (host->stage != HOST_SENT)
		return peer_watch(peer, 0, "sending its capture");
	if (host->asked && now >= host->asked + LAST_ROUND_TIME)
		peer_hang_up(peer);
	return host->asked ? host->asked + LAST_ROUND_TIME : NO_TIME;
}

/* A job's profiler runs from before the window until after it, so it disturbs neither end. */
static uint64_t watch_job(struct remote *remote, struct job *job, uint64_t now)
{
	uint64_t start = remote->moment - JOB_LEAD, end = later(remote->end, JOB_LAG);

	if (now >= end || !count_up_to(remote, HOST_RECORDING))
		job_stop(job);
	else if (!job->is_started && now >= start)
		job_start(job);
	if (job->is_stopped)
		return peer_watch(&job->peer, 0, "sending its profile");
	return job->is_started ? end : start;
}

static struct peer *first_at_work(struct remote *remote)
{
	vec_for_each(host, &remote->hosts)
		if (!host->peer.is_done)
			return &host->peer;
	vec_for_each(job, &remote->jobs)
		if (!job->peer.is_done && remote->moment != NO_TIME)
			return &job->peer;
	return NULL;
}

static uint64_t name_laggard(struct remote *remote, uint64_t now)
{
	uint64_t limit = later(remote->end, LAGGING);
	const struct peer *peer = first_at_work(remote);

	if (remote->has_named_laggard || !peer)
		return NO_TIME;
	if (now < limit)
		return limit;
	remote->has_named_laggard = true;
	fprintf(stderr, "still waiting for %s", peer->address->text);
	if (peer->announced)
		fprintf(stderr, " (%s of %s)", format_size(peer->received).text,
			format_size(peer->announced).text);
	fprintf(stderr, "; Ctrl-C %s to go on with what has come\n",
		remote->signalled ? "again" : "twice");
	return NO_TIME;
}

static void by(uint64_t *due, uint64_t time)
{
	*due = MIN(*due, time);
}

static uint64_t step(struct remote *remote)
{
	uint64_t now = clock_now(), due = NO_TIME;

	if (remote->moment == NO_TIME)
		by(&due, await_ready(remote, now));
	by(&due, send_probes(remote, now));
	if (remote->moment == NO_TIME)
		return due;
	by(&due, await_started(remote, now));
	vec_for_each(host, &remote->hosts)
		if (!host->peer.is_done)
			by(&due, watch_host(remote, host, now));
	vec_for_each(job, &remote->jobs)
		if (!job->peer.is_done)
			by(&due, watch_job(remote, job, now));
	by(&due, name_laggard(remote, now));
	return due;
}

static void give_up(struct remote *remote)
{
	static const char why[] = "ebprof was interrupted while it waited for it";

	vec_for_each(host, &remote->hosts) {
		if (host->stage == HOST_SENT)
			peer_hang_up(&host->peer);
		if (!host->peer.is_done)
			peer_fail(&host->peer, why);
	}
	vec_for_each(job, &remote->jobs)
		if (!job->peer.is_done)
			peer_fail(&job->peer, why);
	/* Or this signal's echo would end the merge. */
	poll(NULL, 0, SIGNAL_ECHO / NS_PER_MS);
}

static int interrupted(struct error *error)
{
	return error_set(error, EINTR, "interrupted before the recording began");
}

static int take_signal(struct remote *remote, int signals, struct error *error)
{
	struct signalfd_siginfo info;
	uint64_t now = clock_now();

	if (read(signals, &info, sizeof(info)) != sizeof(info) || info.ssi_signo == SIGUSR1)
		return 0;
	if (now < remote->moment && !remote->has_announced)
		return interrupted(error);
	if (remote->signalled) {
		if (now > remote->signalled + SIGNAL_ECHO)
			give_up(remote);
		return 0;
	}
	remote->signalled = now;
	remote->end = MIN(remote->end, now);
	vec_for_each(host, &remote->hosts)
		host_stop(host);
	return 0;
}

static int converse(struct remote *remote, int signals, struct error *error)
{
	uint64_t start_at = remote->meeting.options->start_at;
	struct pollfd own = { signals, POLLIN };
	int failure = 0;

	while (!failure && start_at > clock_now() + PREPARING_TIME)
		if (poll(&own, 1, deadline_ms_left(start_at - PREPARING_TIME, clock_now())) > 0)
			failure = take_signal(remote, signals, error);
	vec_for_each(host, &remote->hosts) {
		host->peer.progressed = clock_now();
		if (!failure)
			host_prepare(host);
	}
	while (!failure) {
		uint64_t due = step(remote);

		if (!first_at_work(remote))
			break;
		failure = rpc_client_wait(remote->meeting.client, &own, 1,
					  deadline_ms_left(due, clock_now()));
		if (failure)
			return error_set(error, failure, "cannot wait for the hosts: %s",
					 strerror(-failure));
		if (own.revents)
			failure = take_signal(remote, signals, error);
	}
	return failure;
}

int remote_run(struct remote *remote, const struct remote_options *options, struct folder *folder,
	       struct error *error)
{
	uint64_t id = clock_now();
	sigset_t blocked;
	int signals = signals_catch(&blocked);

	*remote = (struct remote){ { options, rpc_client_new(), folder },
				   .first_ready = NO_TIME,
				   .moment = NO_TIME,
				   .end = NO_TIME };
	if (getrandom(&id, sizeof(id), 0) < 0)
		id ^= getpid();
	snprintf(remote->meeting.id, sizeof(remote->meeting.id), "ebprof-%016" PRIx64, id);
	vec_for_each(address, &options->servers)
		vec_push(&remote->hosts, (struct host){ peer_new(&remote->meeting, address) });
	vec_for_each(host, &remote->hosts)
		vec_push(&remote->meeting.hosts, &host->peer);
	vec_for_each(given, &options->job_servers)
		vec_push(&remote->jobs, (struct job){ peer_new(&remote->meeting, &given->address),
						      given->server });

	int failure = converse(remote, signals, error);

	vec_for_each(host, &remote->hosts)
		peer_hang_up(&host->peer);
	vec_for_each(job, &remote->jobs)
		peer_hang_up(&job->peer);
	rpc_client_free(remote->meeting.client);
	signals_release(&signals, &blocked);
	return failure;
}

void remote_free(struct remote *remote)
{
	vec_for_each(host, &remote->hosts)
		host_free(host);
	vec_for_each(job, &remote->jobs)
		peer_free(&job->peer);
	vec_free(&remote->meeting.hosts);
	vec_free(&remote->hosts);
	vec_free(&remote->jobs);
}
