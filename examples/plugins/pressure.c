/*
 * A plugin for the kernel's pressure stall information: how much of the time tasks waited for a
 * CPU, for memory and for storage, on the whole host or in one cgroup. It shows a neighbour that
 * holds a job back, even one that is not being recorded.
 *
 *   cc -shared -fPIC -O2 -I sdk/include examples/plugins/pressure.c -o pressure.so
 *   sudo ebprof --pid 1234 --plugin ./pressure.so:interval=20,threshold=25,cgroup=PATH
 *
 * interval   milliseconds between readings (default: 20)
 * threshold  the percentage of the time from which a stall becomes a span (default: 25)
 * cgroup     a folder of cgroup version 2 (default: the whole host). It comes last
 */
#include <ebprof/plugin.h>
#include <fcntl.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define RESOURCES 3
/* "some": at least one task waited. "full": all that had work did. */
enum {
	SOME,
	FULL,
	EXTENTS
};

static const char *const resource_names[RESOURCES] = { "cpu", "memory", "io" };
static const char *const extent_names[EXTENTS] = { "some", "full" };

struct resource {
	int fd;
	char stall_name[32];
	struct ebprof_plugin_track *track;
	struct ebprof_plugin_counter *counters[EXTENTS]; /* NULL for one that the kernel lacks */
	uint64_t read_at, totals_ns[EXTENTS];
	/* The stall that is going on, if `began` is not 0. */
	uint64_t began, stalled_ns;
	double peak;
};

struct pressure {
	const struct ebprof_plugin_host *host;
	double interval_ms, threshold;
	const char *cgroup;
	struct resource resources[RESOURCES];
};

static bool parse_number(const char **at, const char *key, double least, double most, double *value)
{
	char *end;

	if (strncmp(*at, key, strlen(key)) != 0)
		return false;
	*value = strtod(*at + strlen(key), &end);
	if (!(*value >= least && *value <= most) || (*end && *end != ','))
		return false;
	*at = end + (*end == ',');
	return true;
}

static bool parse(struct pressure *self, const char *args)
{
	while (parse_number(&args, "interval=", 1, 60000, &self->interval_ms) ||
	       parse_number(&args, "threshold=", 1, 100, &self->threshold))
		;
	if (strncmp(args, "cgroup=", strlen("cgroup=")) == 0)
		self->cgroup = args + strlen("cgroup=");
	return self->cgroup ? *self->cgroup : !*args;
}

/* Lines are like "some avg10=0.00 avg60=0.00 avg300=0.00 total=123". Returns how many it read. */
static int read_totals(int fd, uint64_t totals_ns[EXTENTS])
{
	char text[512], *at = text;
	ssize_t size = pread(fd, text, sizeof(text) - 1, 0);
	int count = 0;

	text[size < 0 ? 0 : size] = '\0';
	while (count < EXTENTS && (at = strstr(at, "total=")))
		totals_ns[count++] = strtoull(at + strlen("total="), &at, 10) * 1000;
	return count;
}

static bool open_resource(struct pressure *self, int which)
{
	const struct ebprof_plugin_host *host = self->host;
	struct resource *resource = &self->resources[which];
	const char *name = resource_names[which];
	char text[PATH_MAX];

	snprintf(text, sizeof(text), "%s/%s%s", self->cgroup ? self->cgroup : "/proc/pressure",
		 name, self->cgroup ? ".pressure" : "");
	resource->fd = open(text, O_RDONLY | O_CLOEXEC);

	int extents = read_totals(resource->fd, resource->totals_ns);

	/* For the whole host's CPUs, "full" is not defined and reads as 0. */
	if (extents > 1 && !self->cgroup && strcmp(name, "cpu") == 0)
		extents = 1;
	for (int extent = 0; extent < extents; extent++) {
		snprintf(text, sizeof(text), "%s %s", name, extent_names[extent]);
		resource->counters[extent] =
			host->add_counter(host, text, NULL, EBPROF_PLUGIN_BUSY_NS);
	}
	resource->track = host->add_track(host, name);
	snprintf(resource->stall_name, sizeof(resource->stall_name), "%s stall", name);
	return extents > 0;
}

static void pressure_close(void *context)
{
	struct pressure *self = context;

	for (int i = 0; i < RESOURCES; i++)
		if (self->resources[i].fd >= 0)
			close(self->resources[i].fd);
}

static int pressure_open(const struct ebprof_plugin_host *host, const char *args, void **context)
{
	/* A process has one plugin, even if the user names this file twice. */
	static struct pressure self = { .interval_ms = 20, .threshold = 25 };
	bool found = false;

	self.host = host;
	*context = &self;
	if (!parse(&self, args)) {
		host->remark(host, EBPROF_PLUGIN_PROBLEM,
			     "give any of interval=MS,threshold=PERCENT,cgroup=PATH");
		return EBPROF_PLUGIN_INVALID;
	}
	for (int i = 0; i < RESOURCES; i++)
		found |= open_resource(&self, i);
	if (!found) {
		host->remark(host, EBPROF_PLUGIN_PROBLEM,
			     self.cgroup
				     ? "that folder has no pressure files; give a cgroup of "
				       "version 2, and boot with psi=1"
				     : "the kernel keeps no pressure information; boot with psi=1");
		pressure_close(&self);
		return EBPROF_PLUGIN_ABSENT;
	}
	host->poll_every(host, (uint64_t)(self.interval_ms * 1e6));
	return EBPROF_PLUGIN_OK;
}

static void end_stall(const struct ebprof_plugin_host *host, struct resource *resource,
		      uint64_t end)
{
	struct ebprof_plugin_arg args[] = { ebprof_plugin_uint("stalled_ns", resource->stalled_ns),
					    ebprof_plugin_double("peak_percent", resource->peak) };

	if (resource->began)
		host->span(host, resource->track, resource->stall_name, resource->began, end, args,
			   2);
	resource->began = resource->stalled_ns = 0;
	resource->peak = 0;
}

static void follow_stall(struct pressure *self, struct resource *resource, uint64_t now,
			 uint64_t stalled_ns)
{
	double percent = 100 * (double)stalled_ns / (double)(now - resource->read_at);

	if (percent < self->threshold) {
		end_stall(self->host, resource, resource->read_at);
		return;
	}
	if (!resource->began)
		resource->began = resource->read_at;
	resource->stalled_ns += stalled_ns;
	/* The kernel's clock and ours are read a moment apart. */
	if (percent > resource->peak)
		resource->peak = percent < 100 ? percent : 100;
}

static bool read_resource(struct pressure *self, struct resource *resource)
{
	const struct ebprof_plugin_host *host = self->host;
	uint64_t totals_ns[EXTENTS] = { 0 };
	bool was_read = read_totals(resource->fd, totals_ns) > 0;
	uint64_t now = host->now(host);

	if (!was_read)
		return false;
	for (int extent = 0; resource->read_at && extent < EXTENTS; extent++)
		if (resource->counters[extent])
			host->amount(host, resource->counters[extent], resource->read_at, now,
				     (double)(totals_ns[extent] - resource->totals_ns[extent]));
	if (resource->read_at && now > resource->read_at)
		follow_stall(self, resource, now, totals_ns[SOME] - resource->totals_ns[SOME]);
	memcpy(resource->totals_ns, totals_ns, sizeof(totals_ns));
	resource->read_at = now;
	return true;
}

/* It serves as `start` too: the first reading only gives the totals to count from. */
static int pressure_poll(void *context, uint64_t now)
{
	struct pressure *self = context;

	for (int i = 0; i < RESOURCES; i++) {
		if (self->resources[i].counters[SOME] &&
		    !read_resource(self, &self->resources[i])) {
			self->host->remark(self->host, EBPROF_PLUGIN_PROBLEM,
					   "the pressure files have gone");
			return EBPROF_PLUGIN_FAILED;
		}
	}
	return EBPROF_PLUGIN_OK;
}

/* A stall that goes on past the recording's end is cut there, and shown as unfinished. */
static void pressure_stop(void *context, uint64_t end)
{
	struct pressure *self = context;

	pressure_poll(self, end);
	for (int i = 0; i < RESOURCES; i++)
		end_stall(self->host, &self->resources[i], self->resources[i].read_at);
}

EBPROF_PLUGIN("pressure", pressure_open, pressure_poll, pressure_poll, pressure_stop,
	      pressure_close);
