#include "sources/samples/cpu_events.h"

#include <bpf/libbpf.h>
#include <errno.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

int cpu_events_open(struct perf_event_attr attributes, descriptor_list *events, struct error *error)
{
	attributes.size = sizeof(attributes);
	attributes.type = PERF_TYPE_SOFTWARE;
	attributes.use_clockid = true;
	attributes.clockid = CLOCK_BOOTTIME;
	for (int cpu = 0; cpu < libbpf_num_possible_cpus(); cpu++) {
		int fd = (int)syscall(SYS_perf_event_open, &attributes, -1, cpu, -1,
				      PERF_FLAG_FD_CLOEXEC);

		if (fd >= 0)
			vec_push(events, fd);
		else if (errno != ENODEV)
			return error_set(error, errno, "cannot open a perf event on CPU %d: %s; %s",
					 cpu, strerror(errno),
					 errno == EMFILE ? "raise 'ulimit -Hn'"
							 : "allow perf_event_open, and use sudo");
	}
	return 0;
}

void cpu_events_close(descriptor_list *events)
{
	vec_for_each(fd, events)
		close(*fd);
	vec_free(events);
}
