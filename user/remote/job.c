#include "remote/job.h"

#include <errno.h>
#include <string.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/temporary.h"
#include "base/text.h"
#include "base/varint.h"
#include "exporters/xspace/schema.h"
#include "importers/xspace/wire.h"
#include "profiler.pb-c.h"

#define SERVICE "/tensorflow.ProfilerService/"
#define REQUEST_REPOSITORY_ROOT 5
#define RESPONSE_XSPACE 8
/* The job's profiler stops by itself after this, should `remote` be suspended. */
#define SLACK_MS 30000
#define LONGEST_MS 3600000

static void on_bytes(void *context, const uint8_t *bytes, size_t size)
{
	peer_store(&((struct job *)context)->peer, bytes, size);
}

static void on_end(void *context, enum rpc_status status, const char *text)
{
	struct peer *peer = &((struct job *)context)->peer;

	if (status == RPC_OK)
		peer_hang_up(peer);
	else if (strstr(text, "/dev/null"))
		peer_fail(peer, "it is too old to send its profile back; save one on its host, and "
				"use 'ebprof merge'");
	else
		peer_fail_by_status(peer, status, text);
}

void job_start(struct job *job)
{
	static const struct rpc_reply reply = { .bytes = on_bytes, .end = on_end };
	/* A server that does not know emit_xspace would write into the job's working folder. */
	static uint8_t nowhere[] = "\x09/dev/null";
	ProtobufCMessageUnknownField root = { REQUEST_REPOSITORY_ROOT,
					      PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED,
					      sizeof(nowhere) - 1, nowhere };
	struct peer *peer = &job->peer;
	const struct remote_options *options = peer->meeting->options;
	Tensorflow__ProfileOptions levels = TENSORFLOW__PROFILE_OPTIONS__INIT;
	Tensorflow__ProfileRequest request = TENSORFLOW__PROFILE_REQUEST__INIT;
	struct error error;

	job->is_started = true;
	peer->fd = temporary_open(&error);
	if (peer->fd < 0) {
		peer_fail(peer, "%s", error.text);
		return;
	}
	levels.version = 1;
	levels.include_dataset_ops = levels.enable_hlo_proto = true;
	levels.host_tracer_level = 2;
	levels.device_tracer_level = 1;
	levels.duration_ms =
		options->duration ? options->duration / NS_PER_MS + SLACK_MS : LONGEST_MS;
	request.opts = &levels;
	request.duration_ms = levels.duration_ms;
	request.session_id = (char *)peer->meeting->id;
	request.host_name = "job";
	request.emit_xspace = true;
	request.base.n_unknown_fields = 1;
	request.base.unknown_fields = &root;
	peer->channel = rpc_channel_open(
		peer->meeting->client,
		&(struct rpc_route){ *peer->address, .loopback_only = !options->insecure });
	rpc_channel_call(peer->channel, SERVICE "Profile", &request.base, &reply, job);
}

void job_stop(struct job *job)
{
	Tensorflow__TerminateRequest request = TENSORFLOW__TERMINATE_REQUEST__INIT;

	if (job->is_stopped || job->peer.is_done)
		return;
	job->is_stopped = true;
	job->peer.progressed = clock_now();
	request.session_id = (char *)job->peer.meeting->id;
	if (job->is_started)
		rpc_channel_call(job->peer.channel, SERVICE "Terminate", &request.base,
				 &peer_ignored_reply, NULL);
	else
		peer_fail(&job->peer, "the recording ended before it was called");
}

static int copy_range(int from, uint64_t start, uint64_t end, int to)
{
	for (off_t at = (off_t)start; (uint64_t)at < end;) {
		ssize_t copied = sendfile(to, from, &at, end - at);

		if (copied <= 0)
			return copied ? -errno : -EIO;
	}
	return 0;
}

/* With its host's name in place of its own, which in a container is only that one's. */
static int copy_xspace(struct wire *wire, const struct wire_field *xspace, const char *host, int to)
{
	static const struct wire_schema schema = { "XSpace", .lengths = 1U << XSPACE_HOSTNAMES };
	uint8_t head[1 + VARINT_MAX_BYTES] = { XSPACE_HOSTNAMES << 3 |
					       PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED };
	uint64_t at = xspace->body;
	int failure = 0;

	if (xspace->is_cut || !host || !*host || !text_is_utf8(host, strlen(host)))
		return copy_range(wire->fd, at, xspace->is_cut ? wire->size : xspace->end, to);
	wire_for_each(field, wire, xspace, &schema) {
		if (field.number == XSPACE_HOSTNAMES) {
			failure = failure ?: copy_range(wire->fd, at, field.at, to);
			at = field.end;
		}
	}
	failure = failure ?: copy_range(wire->fd, at, xspace->end, to);
	failure = failure ?: io_write(to, head, varint_put(head + 1, strlen(host)) - head);
	return failure ?: io_write(to, host, strlen(host));
}

static void save(struct peer *peer, struct wire *wire, const struct wire_field *xspace,
		 const char *host)
{
	char *name = peer_file_name(peer->address->host);
	char *file = xasprintf("jobs/%s-%u.xplane.pb", name, peer->address->port);
	struct error error;
	int fd = folder_create_file(peer->meeting->folder, file, &error);

	free(name);
	if (fd < 0) {
		peer_fail(peer, "%s", error.text);
		free(file);
		return;
	}

	int failure = copy_xspace(wire, xspace, host, fd);

	if (failure)
		peer_fail(peer, "cannot write its profile: %s; free some space",
			  strerror(-failure));
	peer->file = file;
	close(fd);
}

void job_conclude(struct job *job, const char *host)
{
	static const struct wire_schema schema = { "ProfileResponse",
						   .lengths = 1U << RESPONSE_XSPACE };
	struct peer *peer = &job->peer;
	struct error error;
	struct wire wire;

	if (peer->received) {
		wire_open(&wire, peer->fd, "its reply", &error);
		wire_for_each(field, &wire, WIRE_WHOLE_FILE, &schema)
			if (field.number == RESPONSE_XSPACE && field.value && !peer->file)
				save(peer, &wire, &field, host);
		wire_close(&wire);
	}
	if (!peer->file)
		peer_fail(peer, "its reply holds no profile");
}
