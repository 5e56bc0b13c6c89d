#include "gpu/nvml/monitor/monitor.h"

#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/units.h"
#include "gpu/nvml/monitor/events.h"
#include "gpu/nvml/monitor/queries.h"
#include "gpu/nvml/monitor/users.h"

#define CHANNEL STDIN_FILENO
/* The search without NVML gives it this long to answer first. */
#define SEARCH_DELAY (500 * NS_PER_MS)

enum task_kind {
	TASK_ACTIVITY,
	TASK_COUNTS,
	TASK_STATE,
	TASK_USERS,
	TASK_PCIE,
	TASK_KINDS
};

/*
 * NVML renews its utilization six times a second at most. Its calls take the driver's lock, which
 * some CUDA calls need too, so each task also keeps to a percentage of the time, over all GPUs.
 */
static const struct task_spec {
	void (*query)(struct inquiry *inquiry);
	uint64_t interval;
	unsigned percent;
} specs[TASK_KINDS] = {
	[TASK_ACTIVITY] = { query_activity, 200 * NS_PER_MS, 2 },
	[TASK_COUNTS] = { query_counts, NS_PER_S, 1 },
	[TASK_STATE] = { query_state, NS_PER_S, 1 },
	[TASK_USERS] = { NULL, NS_PER_S, 2 },
	[TASK_PCIE] = { query_pcie_traffic, NS_PER_S, 1 },
};

struct pace {
	uint64_t due, last_cost;
};

struct monitor {
	struct nvml_library nvml;
	struct event_listener listener;
	struct monitored_gpu gpus[HEALTH_MAX_GPUS];
	struct pace paces[HEALTH_MAX_GPUS][TASK_KINDS];
	size_t gpu_count;
	/* For the search: until when NVML's lists can be relied on, and where they cannot. */
	_Atomic uint64_t lists_hold_until, doubtful_gpus;
	atomic_bool settled; /* NVML has given its first lists, or has failed */
};

void monitor_send(enum health_record_kind kind, struct health_record *record, size_t size)
{
	record->header = (struct record_header){ SOURCE_ID_NVML, kind, .time = clock_now() };
	send(CHANNEL, record, size, MSG_NOSIGNAL);
}

static void send_signal(enum health_record_kind kind)
{
	monitor_send(kind, &(struct health_record){ 0 }, sizeof(struct health_record));
}

static void send_readings(struct inquiry *inquiry, uint64_t interval)
{
	inquiry->record.common.gpu = inquiry->gpu->index;
	inquiry->record.interval = interval;
	if (inquiry->count)
		monitor_send(HEALTH_READINGS, &inquiry->record.common,
			     offsetof(struct health_readings, readings) +
				     inquiry->count * sizeof(struct health_reading));
}

/* Returns the interval. One slow call may only mean that the monitor was preempted. */
static uint64_t pace_after(struct pace *pace, const struct task_spec *spec, uint64_t start,
			   uint64_t asleep, size_t sharers)
{
	uint64_t now = clock_now(), cost = now - start - MIN(asleep, now - start);
	uint64_t usual = MIN(cost, pace->last_cost);
	uint64_t interval = MAX(spec->interval, usual * sharers * 100 / spec->percent);

	pace->last_cost = cost;
	pace->due = now + interval;
	return interval;
}

static void run_task(struct monitor *monitor, struct monitored_gpu *gpu, enum task_kind kind)
{
	struct inquiry inquiry = { gpu };
	uint64_t start = clock_now(), bit = 1ULL << gpu->index;

	if (gpu->failure)
		return;
	if (kind != TASK_USERS)
		specs[kind].query(&inquiry);
	else if (users_send_listed(gpu))
		monitor->doubtful_gpus &= ~bit;
	else
		monitor->doubtful_gpus |= bit;

	uint64_t interval = pace_after(&monitor->paces[gpu->index][kind], &specs[kind], start,
				       inquiry.asleep, monitor->gpu_count);

	send_readings(&inquiry, interval);
	if (kind == TASK_USERS)
		monitor->lists_hold_until = clock_now() + interval + HEALTH_GRACE_NS;
}

static void run_on_each(struct monitor *monitor, enum task_kind kind)
{
	for (size_t i = 0; i < monitor->gpu_count; i++)
		run_task(monitor, &monitor->gpus[i], kind);
}

/* As sysfs spells it. NVML's own text has eight digits of domain, and capitals. */
static void spell_address(const nvmlPciInfo_t *pci, char *text, size_t size)
{
	const char *dot = memchr(pci->busId, '.', sizeof(pci->busId) - 1);

	snprintf(text, size, "%04x:%02x:%02x.%c", pci->domain, pci->bus, pci->device,
		 dot && dot[1] >= '0' && dot[1] <= '7' ? dot[1] : '0');
}

static void open_gpu(struct monitored_gpu *gpu)
{
	const struct nvml_library *nvml = gpu->nvml;
	struct health_gpu record = { .common.gpu = gpu->index };
	nvmlPciInfo_t pci = { 0 };

	_Static_assert(sizeof(record.name) >= NVML_DEVICE_NAME_V2_BUFFER_SIZE &&
			       sizeof(record.uuid) >= NVML_DEVICE_UUID_V2_BUFFER_SIZE,
		       "NVML's texts must fit");
	gpu->failure = NVML_CALL(nvml, nvmlDeviceGetHandleByIndex_v2, gpu->index, &gpu->handle);
	gpu->failure = gpu->failure ?: NVML_CALL(nvml, nvmlDeviceGetPciInfo_v3, gpu->handle, &pci);
	record.common.status = gpu->failure;
	if (!gpu->failure) {
		spell_address(&pci, record.address, sizeof(record.address));
		if (NVML_CALL(nvml, nvmlDeviceGetName, gpu->handle, record.name,
			      sizeof(record.name)))
			record.name[0] = '\0';
		if (NVML_CALL(nvml, nvmlDeviceGetUUID, gpu->handle, record.uuid,
			      sizeof(record.uuid)))
			record.uuid[0] = '\0';
	}
	monitor_send(HEALTH_GPU, &record.common, sizeof(record));
}

/* Returns whether NVML is to be shut down. */
static bool open_gpus(struct monitor *monitor)
{
	const struct nvml_library *nvml = &monitor->nvml;
	struct health_started record = { 0 };
	nvmlReturn_t started = library_start(&monitor->nvml);

	_Static_assert(sizeof(record.driver) >= NVML_SYSTEM_DRIVER_VERSION_BUFFER_SIZE,
		       "NVML's text must fit");
	record.common.status = started ?: NVML_CALL(nvml, nvmlDeviceGetCount_v2, &record.gpu_count);
	if (record.common.status ||
	    NVML_CALL(nvml, nvmlSystemGetDriverVersion, record.driver, sizeof(record.driver)))
		record.driver[0] = '\0';
	monitor_send(HEALTH_STARTED, &record.common, sizeof(record));
	monitor->gpu_count = record.common.status ? 0 : MIN(record.gpu_count, HEALTH_MAX_GPUS);
	for (unsigned i = 0; i < monitor->gpu_count; i++) {
		monitor->gpus[i] = (struct monitored_gpu){ nvml, .index = i };
		open_gpu(&monitor->gpus[i]);
		/* A GPU that has failed may still have users. */
		monitor->doubtful_gpus |= (uint64_t)(monitor->gpus[i].failure != 0) << i;
	}
	return !started;
}

static void send_facts(struct monitor *monitor)
{
	for (size_t i = 0; i < monitor->gpu_count; i++) {
		struct inquiry inquiry = { &monitor->gpus[i] };

		if (!inquiry.gpu->failure)
			query_facts(&inquiry);
		send_readings(&inquiry, 0);
	}
}

static bool input_ends_before(uint64_t time)
{
	uint64_t now = clock_now(), wait = time > now ? time - now : 0;
	struct timespec timeout = { (time_t)(wait / NS_PER_S), (long)(wait % NS_PER_S) };

	return ppoll(&(struct pollfd){ CHANNEL, POLLIN }, 1, &timeout, NULL) > 0;
}

/* One task for one GPU at a time, so that the driver's lock is never wanted for long. */
static void read_until_the_end(struct monitor *monitor)
{
	for (;;) {
		uint64_t due = UINT64_MAX;
		struct monitored_gpu *gpu = NULL;
		enum task_kind next = 0;

		for (enum task_kind kind = 0; kind < TASK_KINDS; kind++)
			for (size_t i = 0; i < monitor->gpu_count; i++)
				if (!monitor->gpus[i].failure &&
				    monitor->paces[i][kind].due < due) {
					due = monitor->paces[i][kind].due;
					gpu = &monitor->gpus[i];
					next = kind;
				}
		if (input_ends_before(due))
			return;
		if (gpu && clock_now() >= due)
			run_task(monitor, gpu, next);
	}
}

static void *search(void *context)
{
	struct monitor *monitor = context;
	struct pace pace = { clock_now() + SEARCH_DELAY };

	for (bool was_settled = false;;) {
		while (clock_now() < pace.due && was_settled == monitor->settled)
			usleep(was_settled ? 200000 : 5000);

		uint64_t start = clock_now();
		bool first_answer = !was_settled && monitor->settled;

		was_settled |= first_answer;
		users_send_found(!was_settled || monitor->doubtful_gpus ||
				 start > monitor->lists_hold_until);
		if (first_answer)
			send_signal(HEALTH_READY);
		pace_after(&pace, &specs[TASK_USERS], start, 0, 1);
	}
	return NULL;
}

int command_gpu_monitor(char **argv, struct error *error)
{
	bool searching = argv[1] && strcmp(argv[1], MONITOR_SEARCH) == 0;
	socklen_t size = sizeof(int);
	pthread_t searcher;
	int type = 0;
	char go;

	if (getsockopt(CHANNEL, SOL_SOCKET, SO_TYPE, &type, &size) != 0 || type != SOCK_SEQPACKET)
		return error_usage(error, "ebprof runs this command itself; see 'ebprof --help'");
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	prctl(PR_SET_NAME, "ebprof-nvml");
	setrlimit(RLIMIT_CORE, &(struct rlimit){ 0, 0 });
	/* Whoever waits for a pipe of ebprof's to close must not wait for this process. */
	closefrom(STDERR_FILENO + 1);
	/* ebprof may have died before the signal was asked for. */
	if (poll(&(struct pollfd){ CHANNEL, POLLHUP }, 1, 0) > 0)
		return 0;

	struct monitor *monitor = xcalloc(1, sizeof(*monitor));

	searching = searching && pthread_create(&searcher, NULL, search, monitor) == 0;

	bool started = open_gpus(monitor);

	run_on_each(monitor, TASK_USERS);
	monitor->settled = true;
	if (!searching)
		send_signal(HEALTH_READY);
	if ((monitor->gpu_count || searching) && read(CHANNEL, &go, 1) == 1) {
		monitor->listener.nvml = &monitor->nvml;
		if (monitor->gpu_count)
			events_start(&monitor->listener, monitor->gpus, monitor->gpu_count);
		send_facts(monitor);
		read_until_the_end(monitor);
		run_on_each(monitor, TASK_COUNTS);
	}
	send_signal(HEALTH_DONE);
	events_stop(&monitor->listener);
	if (started)
		NVML_CALL(&monitor->nvml, nvmlShutdown);
	/* The search goes on to the last, so nothing is freed. */
	_exit(0);
}
