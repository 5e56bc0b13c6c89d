#include "gpu/nvml/channel.h"

#include <dlfcn.h>
#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/units.h"
#include "gpu/nvml/monitor/library.h"
#include "gpu/nvml/monitor/monitor.h"
#include "host/helper.h"
#include "host/search_path.h"

bool nvml_is_installed(void)
{
	/* For a library that is there but not loaded, this fails without an error. */
	dlerror();
	return dlopen(NVML_LIBRARY, RTLD_LAZY | RTLD_NOLOAD) || !dlerror();
}

int nvml_explain_absence(struct error *error)
{
	struct search_path path = search_path_find(NVML_LIBRARY);

	if (path.refused)
		error_set(error, EPERM,
			  "%s is not loaded, since users other than root may choose or change it; "
			  "give LD_LIBRARY_PATH the full path of a folder that is root's",
			  path.refused);
	else if (nvml_is_installed())
		error_set(error, ENOENT,
			  NVML_LIBRARY " cannot be loaded; see whether nvidia-smi works");
	else if (nvidia_driver_is_loaded())
		error_set(error, ENOENT,
			  NVML_LIBRARY " is not found; set LD_LIBRARY_PATH, or give the container "
				       "NVIDIA_DRIVER_CAPABILITIES=utility");
	else
		error_set(error, ENOENT, "this host has no NVIDIA driver");
	search_path_free(&path);
	return -ENOENT;
}

static const char *start_problem(unsigned status)
{
	switch (status) {
	case NVML_SUCCESS:
		return "NVML finds no GPU";
	case NVML_ERROR_DRIVER_NOT_LOADED:
		return "the NVIDIA driver is not loaded, or this container has no GPU";
	case NVML_ERROR_NO_PERMISSION:
		return "NVML may not open the GPUs; run as root, and give the container its GPUs";
	case NVML_ERROR_LIB_RM_VERSION_MISMATCH:
		return NVML_LIBRARY
			" and the loaded driver differ in version; reboot, or match them";
	default:
		return "NVML failed to start; see whether nvidia-smi works";
	}
}

int nvml_check_start(const struct health_started *started, struct error *error)
{
	unsigned status = started->common.status;

	if (!status && started->gpu_count)
		return 0;
	if (status == NVML_ERROR_LIBRARY_NOT_FOUND || status == NVML_ERROR_FUNCTION_NOT_FOUND)
		return nvml_explain_absence(error);
	return error_set(error, ENODEV, "%s", start_problem(status));
}

int channel_open(struct monitor_channel *channel, bool search, struct error *error)
{
	int ends[2], failure;

	*channel = (struct monitor_channel){ 0 };
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0) {
		failure = errno;
	} else {
		const char *words[] = { MONITOR_COMMAND, search ? MONITOR_SEARCH : NULL, NULL };

		failure = helper_start(&(struct helper){ words, NVML_LIBRARY, ends[1] },
				       &channel->pid);
		close(ends[1]);
		channel->socket = ends[0];
		if (!failure)
			return 0;
		close(ends[0]);
	}
	channel->pid = 0;
	return error_set(error, failure,
			 "cannot start the process that asks NVML: %s; check the limits with "
			 "ulimit -a",
			 strerror(failure));
}

void channel_start_readings(struct monitor_channel *channel)
{
	if (channel->pid)
		send(channel->socket, "", 1, MSG_NOSIGNAL | MSG_DONTWAIT);
}

void channel_end_readings(struct monitor_channel *channel)
{
	if (channel->pid)
		shutdown(channel->socket, SHUT_WR);
}

size_t channel_receive(struct monitor_channel *channel, union health_message *message,
		       uint64_t deadline)
{
	while (channel->pid && !channel->ended) {
		ssize_t size = recv(channel->socket, message, sizeof(*message), MSG_DONTWAIT);

		if (size >= (ssize_t)sizeof(message->common))
			return size;
		/* A reset says that it left a byte unread, and comes before what it did send. */
		if (size < 0 && errno == ECONNRESET)
			continue;
		channel->ended = size >= 0 || errno != EAGAIN;

		uint64_t now = clock_now();

		if (channel->ended || now >= deadline)
			break;
		poll(&(struct pollfd){ channel->socket, POLLIN }, 1,
		     (int)((deadline - now) / NS_PER_MS) + 1);
	}
	return 0;
}

void channel_close(struct monitor_channel *channel, uint64_t deadline)
{
	if (!channel->pid)
		return;
	channel_end_readings(channel);
	close(channel->socket);
	while (waitpid(channel->pid, NULL, WNOHANG) == 0) {
		/* Even this does not end it while the driver holds it, so it is left to init. */
		if (clock_now() >= deadline) {
			kill(channel->pid, SIGKILL);
			break;
		}
		usleep(1000);
	}
	channel->pid = 0;
}
