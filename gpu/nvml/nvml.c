/* The nvml source: moves the monitor's records into the capture, and finds --gpu-processes. */
#include <errno.h>
#include <sys/param.h>

#include "base/clock.h"
#include "gpu/nvml/channel.h"
#include "gpu/nvml/decoder.h"
#include "gpu/nvml/monitor/users.h"
#include "record/readings.h"

#define MESSAGES_AT_ONCE 512
/* After the window's end. It passes while the probes are being closed. */
#define LAST_READINGS_PATIENCE (150 * NS_PER_MS)
#define TARGETS_PATIENCE (30 * NS_PER_S)
#define FORMER_TARGETS 256
#define LATE_START NS_PER_S

struct nvml {
	struct recorder *recorder;
	struct monitor_channel channel;
	bool finding_targets, installed;
	struct error problem; /* why there are no readings, if that is known */
	bool ready, done, crashed;
	size_t targets_found, unresolved;
	struct health_record unlisted; /* the last GPU whose users NVML would not give */
	uint64_t start, end;
	uint64_t next_due; /* by when more readings should come; 0 before the first */
	uint64_t working;  /* a bit for each GPU that can be read */
	/* NVML lists a process until the driver has cleaned up after it. */
	pid_t former_targets[FORMER_TARGETS];
	size_t forgotten;
};

static bool is_target(const struct nvml *nvml, uint32_t pid)
{
	for (size_t i = 0; i < recorder_process_count(nvml->recorder); i++)
		if (recorder_process_at(nvml->recorder, i)->pid == (pid_t)pid)
			return true;
	for (size_t i = 0; i < MIN(nvml->forgotten, FORMER_TARGETS); i++)
		if (nvml->former_targets[i] == (pid_t)pid)
			return true;
	return false;
}

static void forget(void *self, pid_t pid)
{
	struct nvml *nvml = self;

	nvml->former_targets[nvml->forgotten++ % FORMER_TARGETS] = pid;
}

/* Leaves only the targets in the record, and returns its new size. */
static size_t take_users(struct nvml *nvml, struct health_users *record, size_t size)
{
	size_t fixed = offsetof(struct health_users, users), kept = 0;

	for (size_t i = 0; fixed + (i + 1) * sizeof(record->users[0]) <= size; i++) {
		if (nvml->finding_targets)
			recorder_offer_target(nvml->recorder, (pid_t)record->users[i].pid);
		if (nvml->finding_targets || is_target(nvml, record->users[i].pid))
			record->users[kept++] = record->users[i];
		else
			record->others++;
	}
	if (record->common.status)
		nvml->unlisted = record->common;
	nvml->targets_found += kept;
	nvml->unresolved += record->unresolved;
	return fixed + kept * sizeof(record->users[0]);
}

static void take_gpu(struct nvml *nvml, const struct health_record *gpu)
{
	if (gpu->status)
		nvml->unlisted = *gpu;
	if (!gpu->status)
		nvml->working |= 1ULL << gpu->gpu % HEALTH_MAX_GPUS;
	else if (gpu->status == NVML_ERROR_NO_PERMISSION)
		recorder_note(nvml->recorder, SOURCE_ID_NVML, "ebprof may not open some GPUs");
	else
		recorder_limited(nvml->recorder, SOURCE_ID_NVML,
				 "GPU %u %s (NVML error %u); see nvidia-smi and dmesg", gpu->gpu,
				 gpu->status == NVML_ERROR_GPU_IS_LOST      ? "is off the bus"
				 : gpu->status == NVML_ERROR_RESET_REQUIRED ? "needs a reset"
									    : "cannot be opened",
				 gpu->status);
}

static void check_silence(struct nvml *nvml, uint64_t now)
{
	if (nvml->working && nvml->next_due && now > nvml->next_due + HEALTH_GRACE_NS)
		recorder_limited(nvml->recorder, SOURCE_ID_NVML,
				 "NVML hung for a time, which is not measured; look for Xid "
				 "errors in dmesg");
}

static void take_readings(struct nvml *nvml, const struct health_readings *record, size_t size)
{
	uint64_t time = record->common.header.time;

	if (!nvml->next_due && time > nvml->start + LATE_START)
		recorder_note(nvml->recorder, SOURCE_ID_NVML,
			      "NVML took until %s into the recording to start",
			      format_duration(time - nvml->start).text);
	check_silence(nvml, time);
	nvml->next_due = time + record->interval;
	for (const struct health_reading *at = record->readings;
	     (const char *)(at + 1) <= (const char *)record + size; at++)
		if (health_status_is_fatal(at->status))
			nvml->working &= ~(1ULL << record->common.gpu % HEALTH_MAX_GPUS);
}

static void take(struct nvml *nvml, union health_message *message, size_t size)
{
	switch (message->common.header.kind) {
	case HEALTH_STARTED:
		nvml_check_start(&message->started, &nvml->problem);
		break;
	case HEALTH_GPU:
		take_gpu(nvml, &message->common);
		break;
	case HEALTH_READINGS:
		take_readings(nvml, &message->readings, size);
		break;
	case HEALTH_USERS:
		if (health_status_is_fatal(message->common.status))
			nvml->working &= ~(1ULL << message->common.gpu % HEALTH_MAX_GPUS);
		size = take_users(nvml, &message->users, size);
		break;
	case HEALTH_FOUND:
		take_users(nvml, &message->users, size);
		return;
	case HEALTH_READY:
		nvml->ready = true;
		return;
	case HEALTH_DONE:
		nvml->done = true;
		return;
	default:
		break;
	}
	recorder_write(nvml->recorder, &message->common.header, size, NULL, 0);
}

static bool take_one(struct nvml *nvml, uint64_t deadline)
{
	union health_message message;
	size_t size = channel_receive(&nvml->channel, &message, deadline);

	if (size)
		take(nvml, &message, size);
	return size;
}

static void collect(void *self, uint64_t now)
{
	struct nvml *nvml = self;

	for (int i = 0; i < MESSAGES_AT_ONCE && take_one(nvml, 0); i++)
		;
	if (nvml->channel.ended && !nvml->done && !nvml->crashed) {
		struct health_record record = { { SOURCE_ID_NVML, HEALTH_CRASHED, .time = now } };

		nvml->crashed = true;
		recorder_write(nvml->recorder, &record.header, sizeof(record), NULL, 0);
		if (nvml->next_due)
			recorder_limited(nvml->recorder, SOURCE_ID_NVML,
					 "NVML crashed, so the rest of the recording lacks it");
		if (nvml->finding_targets && nvml->targets_found)
			recorder_warn(nvml->recorder,
				      "NVML crashed, so no more GPU processes are found");
	}
}

static int explain_no_target(const struct nvml *nvml, struct error *error)
{
	bool searched = nvidia_driver_is_loaded() || amd_driver_is_loaded();

	if (!nvml->ready)
		return error_set(error, ETIMEDOUT,
				 "--gpu-processes: NVML %s; see whether nvidia-smi works, or give "
				 "--pid",
				 nvml->channel.ended ? "crashed" : "does not answer");
	if (nvml->problem.text[0] && !searched)
		return error_set(error, ENODEV, "--gpu-processes found no GPU, so give --pid: %s",
				 nvml->problem.text);
	if (nvml->unresolved)
		return error_set(
			error, ESRCH,
			"the processes that use a GPU cannot be seen from here; run ebprof "
			"in the host's pid namespace (--pid=host, hostPID: true)");
	if (nvml->unlisted.status)
		return error_set(error, ESRCH,
				 "NVML would not list the users of GPU %u (error %u), and no CUDA "
				 "process is in sight; "
				 "run as root on the host, as MIG needs, or give --pid",
				 nvml->unlisted.gpu, nvml->unlisted.status);
	return error_set(error, ESRCH,
			 "no process uses a GPU; start the job first, or run it with 'ebprof -- "
			 "COMMAND'");
}

/* There is nothing to record until somebody is found, so this alone may wait for NVML. */
static int find_first_targets(struct nvml *nvml, struct error *error)
{
	uint64_t deadline = clock_now() + TARGETS_PATIENCE;

	while (!nvml->ready && !nvml->channel.ended && clock_now() < deadline) {
		if (recorder_is_interrupted(nvml->recorder))
			return error_set(error, EINTR, "interrupted before the recording began");
		if (!take_one(nvml, clock_now() + HOST_INTERVAL) && nvml->targets_found)
			break;
	}
	return nvml->targets_found ? 0 : explain_no_target(nvml, error);
}

static bool applies(void)
{
	return nvidia_driver_is_loaded() || nvml_is_installed();
}

static bool needed(const struct record_options *options)
{
	return options->gpu_processes;
}

static int prepare(struct recorder *recorder, const struct record_options *options, void **self,
		   struct error *error)
{
	struct nvml *nvml = *self = xcalloc(1, sizeof(*nvml));

	nvml->recorder = recorder;
	nvml->finding_targets = options->gpu_processes;
	nvml->installed = nvml_is_installed();
	if (nvml->installed)
		recorder_describe(recorder, "nvml: a process of ebprof's reads each GPU's state");
	else
		nvml_explain_absence(&nvml->problem);
	if (!nvml->finding_targets && (!nvml->installed || options->dry_run))
		return 0;

	int failure = channel_open(&nvml->channel, nvml->finding_targets, error);

	if (failure)
		return failure;
	recorder_exclude(recorder, nvml->channel.pid);
	recorder_every(recorder, HOST_INTERVAL, collect, nvml);
	return nvml->finding_targets ? find_first_targets(nvml, error) : 0;
}

static void start(void *self, uint64_t now)
{
	struct nvml *nvml = self;

	nvml->start = now;
	if (nvml->installed)
		channel_start_readings(&nvml->channel);
	else
		recorder_unavailable(nvml->recorder, SOURCE_ID_NVML, nvml->problem.text);
}

static void finish(void *self, uint64_t end)
{
	struct nvml *nvml = self;

	nvml->end = end;
	channel_end_readings(&nvml->channel);
}

static const char *why_nothing_was_read(const struct nvml *nvml)
{
	if (nvml->problem.text[0])
		return nvml->problem.text;
	if (nvml->crashed)
		return "NVML crashed; see whether nvidia-smi works";
	if (nvml->ready && !nvml->working)
		return "no GPU can be read; see nvidia-smi and dmesg";
	return "NVML had not answered by the end; record for longer, or turn on persistence mode";
}

static void stop(void *self, uint64_t end)
{
	struct nvml *nvml = self;
	uint64_t deadline = end + LAST_READINGS_PATIENCE;

	collect(nvml, end);
	while (nvml->next_due && !nvml->done && clock_now() < deadline && take_one(nvml, deadline))
		;
	if (nvml->installed && !nvml->next_due)
		recorder_unavailable(nvml->recorder, SOURCE_ID_NVML, why_nothing_was_read(nvml));
	else if (!nvml->crashed)
		check_silence(nvml, end);
}

static void destroy(void *self)
{
	struct nvml *nvml = self;
	bool answers = nvml->done || (nvml->ready && !nvml->start);

	/* If so, it is about to shut NVML down. */
	channel_close(&nvml->channel,
		      answers ? (nvml->end ?: clock_now()) + LAST_READINGS_PATIENCE : 0);
	free(nvml);
}

const struct source nvml_source = { .name = "nvml",
				    .id = SOURCE_ID_NVML,
				    .decoder = &nvml_decoder,
				    .applies = applies,
				    .needed = needed,
				    .needs_no_bpf = true,
				    .prepare = prepare,
				    .forget = forget,
				    .start = start,
				    .finish = finish,
				    .stop = stop,
				    .destroy = destroy };
