#include "remote/host.h"

#include <inttypes.h>
#include <string.h>

#include "base/clock.h"
#include "base/io.h"
#include "capture/format.h"
#include "capture/parts.h"
#include "host/boot_id.h"
#include "importers/import.h"
#include "recorder.pb-c.h"

#define SERVICE "/ebprof.Recorder/"
#define PROBES_IN_ROUND 16
#define LONGEST_ROUND (500 * NS_PER_MS)
#define LATE (100 * NS_PER_MS)
#define MOST_WARNINGS 20
#define MOST_TEXT_BYTES 255

static void begin_round(struct host *host)
{
	host->probes_left = PROBES_IN_ROUND;
	host->probing_time = 0;
}

static void on_clock(void *context, const ProtobufCMessage *message)
{
	const Ebprof__ClockReply *reply = (const Ebprof__ClockReply *)message;
	struct host *host = context;
	struct round_trip trip = { host->asked, clock_now(), reply->received_boot_ns,
				   reply->replied_boot_ns };

	if (!host->name) {
		host->name = xstrndup(reply->host, MOST_TEXT_BYTES);
		host->boot_id = xstrndup(reply->boot_id, MOST_TEXT_BYTES);
	}
	if (host->stage == HOST_PREPARED)
		probe_improve(&host->before, &trip);
	else if (host->stage >= HOST_FINISHING)
		probe_improve(&host->after, &trip);
}

static void on_clock_end(void *context, enum rpc_status status, const char *text)
{
	struct host *host = context;

	host->probing_time += clock_now() - host->asked;
	host->asked = 0;
	if (host->probes_left)
		host->probes_left--;
	if (status != RPC_OK || host->probing_time > LONGEST_ROUND)
		host->probes_left = 0;
	if (host->probes_left)
		return;
	if (host->stage == HOST_SENT)
		peer_hang_up(&host->peer);
	else if (host->stage == HOST_PREPARED && !host->before.error_ns)
		peer_fail_by_status(&host->peer, status,
				    status == RPC_OK ? "its clock's readings cannot be true"
						     : text);
}

bool host_wants_probe(const struct host *host)
{
	return !host->peer.is_done && host->probes_left && !host->asked;
}

void host_probe(struct host *host)
{
	static const struct rpc_reply reply = { &ebprof__clock_reply__descriptor, on_clock,
						.end = on_clock_end };

	rpc_channel_call(host->peer.channel, SERVICE "Clock", NULL, &reply, host);
	host->asked = clock_now();
}

static void open_file(struct host *host)
{
	struct peer *peer = &host->peer;
	char *file = xasprintf("hosts/%s/" CAPTURE_FILE_NAME, host->folder_name);
	struct error error;

	peer->fd = folder_create_file(peer->meeting->folder, file, &error);
	if (peer->fd >= 0) {
		peer->file = file;
		return;
	}
	peer_fail(peer, "%s", error.text);
	free(file);
}

static void take_bytes(struct host *host, const ProtobufCBinaryData *bytes)
{
	struct peer *peer = &host->peer;

	if (bytes->len > peer->announced - peer->received)
		peer_fail(peer, "it sent more than the %" PRIu64 " bytes that it announced",
			  peer->announced);
	else if (!peer->file)
		open_file(host);
	if (!peer->is_done)
		peer_store(peer, bytes->data, bytes->len);
}

static bool advance(struct host *host, enum host_stage from)
{
	if (host->stage != from) {
		peer_fail(&host->peer, "it answered out of order");
		return false;
	}
	host->stage = from + 1;
	host->peer.progressed = clock_now();
	return true;
}

static void on_event(void *context, const ProtobufCMessage *message)
{
	const Ebprof__RecordEvent *event = (const Ebprof__RecordEvent *)message;
	struct host *host = context;
	const char *address = host->peer.address->text;

	switch (event->event_case) {
	case EBPROF__RECORD_EVENT__EVENT_PREPARED:
		if (advance(host, HOST_PREPARING))
			begin_round(host);
		break;
	case EBPROF__RECORD_EVENT__EVENT_STARTED_BOOT_NS:
		if (advance(host, HOST_STARTING) &&
		    event->started_boot_ns > host->planned_start + LATE)
			warn_user(
				"%s started %s late", address,
				format_duration(event->started_boot_ns - host->planned_start).text);
		break;
	case EBPROF__RECORD_EVENT__EVENT_ENDED_BOOT_NS:
		if (advance(host, HOST_RECORDING))
			begin_round(host);
		break;
	case EBPROF__RECORD_EVENT__EVENT_CAPTURE_SIZE:
		if (advance(host, HOST_FINISHING))
			host->peer.announced = event->capture_size;
		break;
	case EBPROF__RECORD_EVENT__EVENT_CAPTURE_BYTES:
		if (host->stage == HOST_SENDING)
			take_bytes(host, &event->capture_bytes);
		else
			advance(host, HOST_SENDING);
		break;
	case EBPROF__RECORD_EVENT__EVENT_WARNING:
		if (host->warnings < MOST_WARNINGS && ++host->warnings)
			warn_user("%s: %s", address, event->warning);
		break;
	default:
		break;
	}
}

static void on_record_end(void *context, enum rpc_status status, const char *text)
{
	struct host *host = context;
	struct peer *peer = &host->peer;

	if (status == RPC_UNIMPLEMENTED && host->stage == HOST_PREPARING)
		peer_fail(peer, "it is not 'ebprof serve'; give a job's own profiler server with "
				"--job-server");
	else if (status != RPC_OK && (host->stage != HOST_SENDING || !peer->announced ||
				      peer->received < peer->announced))
		peer_fail_by_status(peer, status, text);
	else if (!peer->announced)
		peer_fail(peer, "it ended the call without a capture");
	else if (peer->received < peer->announced)
		peer_fail(peer, "it sent less than it announced");
	/* The round that followed the window may have queued behind the capture. */
	else if (advance(host, HOST_SENDING))
		begin_round(host);
}

void host_prepare(struct host *host)
{
	static const struct rpc_reply reply = { &ebprof__record_event__descriptor, on_event,
						.end = on_record_end };
	const struct meeting *meeting = host->peer.meeting;
	const struct remote_options *options = meeting->options;
	struct rpc_route route = { *host->peer.address, options->tls,
				   .loopback_only = !options->tls && !options->insecure,
				   .pings = true };
	Ebprof__RecordRequest request = EBPROF__RECORD_REQUEST__INIT;
	char boot_id[64] = "";

	if (options->local_pids) {
		request.pid_namespace = process_pid_namespace(0) ?: UINT64_MAX;
		boot_id_read(boot_id, sizeof(boot_id));
		request.boot_id = boot_id;
	}
	request.session_id = (char *)meeting->id;
	request.duration_ns = options->duration;
	request.pids = (uint32_t *)options->pids.items;
	request.n_pids = options->pids.count;
	request.pod = (char *)options->pod;
	request.container = (char *)options->container;
	request.labels = (char **)options->labels.items;
	request.n_labels = options->labels.count;
	request.step = (char *)options->step;
	host->peer.channel = rpc_channel_open(meeting->client, &route);
	rpc_channel_call(host->peer.channel, SERVICE "Record", &request.base, &reply, host);
}

static void on_start_end(void *context, enum rpc_status status, const char *text)
{
	struct host *host = context;

	if (status != RPC_OK && host->stage == HOST_STARTING)
		peer_fail_by_status(&host->peer, status, text);
}

void host_start(struct host *host, uint64_t moment)
{
	static const struct rpc_reply reply = { .end = on_start_end };
	Ebprof__StartRequest request = EBPROF__START_REQUEST__INIT;

	host->stage = HOST_STARTING;
	host->probes_left = 0;
	host->planned_start = moment - host->before.prober_ns + host->before.own_ns;
	request.session_id = (char *)host->peer.meeting->id;
	request.boot_ns = host->planned_start;
	rpc_channel_call(host->peer.channel, SERVICE "Start", &request.base, &reply, host);
}

void host_stop(struct host *host)
{
	Ebprof__StopRequest request = EBPROF__STOP_REQUEST__INIT;

	request.session_id = (char *)host->peer.meeting->id;
	if (!host->peer.is_done && host->stage <= HOST_RECORDING)
		rpc_channel_call(host->peer.channel, SERVICE "Stop", &request.base,
				 &peer_ignored_reply, NULL);
}

void host_conclude(struct host *host)
{
	struct peer *peer = &host->peer;
	char magic[sizeof(CAPTURE_MAGIC)] = "";

	if (host->after.error_ns && !probes_agree(&host->before, &host->after)) {
		peer_fail(peer, "its clock's readings disagree, so they are not used to align it");
		host->before = host->after = (struct clock_probe){ 0 };
	}
	if (!peer->file)
		return;
	io_read_at(peer->fd, magic, strlen(CAPTURE_MAGIC), 0);
	if (strcmp(magic, CAPTURE_MAGIC) == 0 && !parts_are_in_file(peer->fd))
		return;
	peer_fail(peer, "what it sent is not one host's capture");
	folder_remove_file(peer->meeting->folder, peer->file);
	free(peer->file);
	peer->file = NULL;
}

void host_free(struct host *host)
{
	peer_free(&host->peer);
	free(host->name);
	free(host->boot_id);
	free(host->folder_name);
}
