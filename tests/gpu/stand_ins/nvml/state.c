#include "state.h"

#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct nvmlDevice_st devices[MAX_GPUS];
int starts;

FILE *open_file(const char *name, const char *mode)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/%s", getenv("SIM_NVML"), name);

	FILE *file = fopen(path, mode);

	if (!file)
		abort();
	return file;
}

__attribute__((constructor)) static void announce(void)
{
	FILE *file = open_file("loaded", "a");

	fprintf(file, "%d %s\n", getpid(), getenv("LD_LIBRARY_PATH"));
	fclose(file);
	/* As NVIDIA's stub library does. */
	fputs("WARNING from the stand-in\n", stderr);
}

/* One call sees one state. */
static __thread char state[8192];

static void read_state(void)
{
	FILE *file = open_file("state", "r");

	state[0] = '\n';
	state[1 + fread(state + 1, 1, sizeof(state) - 2, file)] = '\0';
	fclose(file);
}

bool find_setting(int gpu, const char *key, char *value, size_t size)
{
	char own[128], common[128];

	snprintf(own, sizeof(own), "\n%d.%s ", gpu, key);
	snprintf(common, sizeof(common), "\n%s ", key);

	const char *line = strstr(state, own) ?: strstr(state, common);

	if (line) {
		line = strchr(line, ' ') + 1;
		snprintf(value, size, "%.*s", (int)strcspn(line, "\n"), line);
	}
	return line;
}

long long setting(int gpu, const char *key, long long otherwise)
{
	char text[32];

	return find_setting(gpu, key, text, sizeof(text)) ? strtoll(text, NULL, 0) : otherwise;
}

nvmlReturn_t violation(const char *function, const char *rule)
{
	FILE *file = open_file("violations", "a");

	fprintf(file, "%s: %s\n", function, rule);
	fclose(file);
	return NVML_ERROR_INVALID_ARGUMENT;
}

nvmlReturn_t enter(const char *function, int gpu)
{
	FILE *file = open_file("calls", "a");
	long long result;

	fprintf(file, "%s %d\n", function, gpu);
	fclose(file);
	if (!starts && strcmp(function, "nvmlInit_v2") != 0)
		return violation(function, "NVML is not initialized");
	read_state();
	usleep(setting(gpu, "delay_us", 0));
	while ((result = setting(gpu, function, setting(gpu, "all", NVML_SUCCESS))) == HANG) {
		usleep(20000);
		read_state();
	}
	if (result == CRASH)
		raise(SIGSEGV);
	return result;
}

nvmlReturn_t enter_device(const char *function, nvmlDevice_t device)
{
	if (device < devices || device >= devices + MAX_GPUS)
		return violation(function, "the handle is not NVML's");
	return enter(function, device->index);
}

nvmlReturn_t nvmlInit_v2(void)
{
	nvmlReturn_t result = enter(__func__, NO_GPU);

	starts += !result;
	return result;
}

nvmlReturn_t nvmlShutdown(void)
{
	nvmlReturn_t result = enter(__func__, NO_GPU);

	starts -= !result;
	return result;
}

nvmlReturn_t nvmlSystemGetDriverVersion(char *text, unsigned size)
{
	REQUIRE(size >= NVML_SYSTEM_DRIVER_VERSION_BUFFER_SIZE);
	snprintf(text, size, "999.1");
	return enter(__func__, NO_GPU);
}

nvmlReturn_t nvmlDeviceGetCount_v2(unsigned *count)
{
	nvmlReturn_t result = enter(__func__, NO_GPU);

	*count = result ? GARBAGE : setting(NO_GPU, "gpus", 1);
	return result;
}

nvmlReturn_t nvmlDeviceGetHandleByIndex_v2(unsigned index, nvmlDevice_t *device)
{
	REQUIRE(index < setting(NO_GPU, "gpus", 1));

	nvmlReturn_t result = enter(__func__, (int)index);

	devices[index].index = (int)index;
	*device = result ? NULL : &devices[index];
	return result;
}
