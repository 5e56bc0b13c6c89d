#include "agent/cupti/library.h"

#include <dlfcn.h>
#include <link.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "agent/sending.h"
#include "gpu/cupti/abi.h"

#define OLDEST_MAJOR 12
#define NEWEST_MAJOR 13
/* The collector may have seen a cuInit that has yet to return, as is likely with eight GPUs. */
#define INIT_PATIENCE_TICKS 1000
#define LOCK_PATIENCE_TICKS 1000
#define MAX_REJECTED 16
#define LOCKED_OUT (-1)

static struct cupti_library library;
static int users;
/* Where those that we loaded and could not use are. Even then one may have started a thread. */
static uintptr_t rejected[MAX_REJECTED];
static int rejected_count;
static struct {
	typeof(cuDriverGetVersion) *cuDriverGetVersion;
	typeof(cuDeviceGetCount) *cuDeviceGetCount;
	typeof(cuThreadExchangeStreamCaptureMode) *cuThreadExchangeStreamCaptureMode;
	typeof(cuptiGetVersion) *cuptiGetVersion;
	typeof(cuptiGetResultString) *cuptiGetResultString;
} api;

static const char *base_name(const char *path)
{
	const char *slash = strrchr(path, '/');

	return slash ? slash + 1 : path;
}

struct wanted {
	const char *prefix;
	char path[4096];
};

static int match_library(struct dl_phdr_info *info, size_t size, void *context)
{
	struct wanted *wanted = context;

	if (strncmp(base_name(info->dlpi_name), wanted->prefix, strlen(wanted->prefix)) != 0)
		return 0;
	for (int i = 0; i < rejected_count; i++)
		if (rejected[i] == info->dlpi_addr)
			return 0;
	return snprintf(wanted->path, sizeof(wanted->path), "%s", info->dlpi_name);
}

static void *open_loaded(const char *prefix)
{
	struct wanted wanted = { prefix };

	return dl_iterate_phdr(match_library, &wanted)
		       ? dlopen(wanted.path, RTLD_LAZY | RTLD_NOLOAD)
		       : NULL;
}

/* Returns its major version, or 0. */
static int open_driver(enum source_id source)
{
	int result = CUDA_ERROR_NOT_INITIALIZED, version = 0, mode = CU_STREAM_CAPTURE_MODE_RELAXED;

	library.driver = library.driver ?: open_loaded("libcuda.so");
	if (!library.driver || !LOOK_UP(&api, library.driver, cuDriverGetVersion) ||
	    !LOOK_UP(&api, library.driver, cuDeviceGetCount)) {
		agent_say(source, AGENT_FAILED, "it has not loaded NVIDIA's driver");
		return 0;
	}
	for (int tick = 0; tick < INIT_PATIENCE_TICKS; tick++, sleep_one_tick())
		if ((result = api.cuDeviceGetCount(&library.device_count)) !=
		    CUDA_ERROR_NOT_INITIALIZED)
			break;
	if (result != CUDA_SUCCESS) {
		agent_say(source, AGENT_FAILED,
			  "CUDA is not initialised in it (error %d); record again once it is",
			  result);
		return 0;
	}
	/* Or else what this thread does could invalidate a graph that another is capturing. */
	if (LOOK_UP(&api, library.driver, cuThreadExchangeStreamCaptureMode))
		api.cuThreadExchangeStreamCaptureMode(&mode);
	api.cuDriverGetVersion(&version);
	if (version / 1000 >= OLDEST_MAJOR)
		return version / 1000;
	agent_say(source, AGENT_FAILED, "its driver is for CUDA %d; ebprof needs %d or later",
		  version / 1000, OLDEST_MAJOR);
	return 0;
}

/* Within a major version, CUPTI runs on any driver. */
static void *open_in_folder(const char *folder, int driver_major)
{
	char path[CUPTI_PATH_SIZE + 32];
	void *handle = NULL;

	for (int major = NEWEST_MAJOR; !handle && major >= OLDEST_MAJOR; major--) {
		snprintf(path, sizeof(path), "%s/libcupti.so.%d", folder, major);
		if (major <= driver_major && access(path, R_OK) == 0)
			handle = dlopen(path, RTLD_NOW);
	}
	return handle;
}

static void *open_named(enum source_id source, const char *path, int driver_major)
{
	void *handle = open_in_folder(path, driver_major) ?: dlopen(path, RTLD_NOW);

	if (!handle)
		agent_say(
			source, AGENT_FAILED,
			"it cannot load %s; give --cupti a libcupti.so for CUDA %d, as the target "
			"sees it",
			dlerror(), driver_major);
	return handle;
}

static void *open_built_in(const char *path)
{
	void *handle = dlopen(path, RTLD_LAZY | RTLD_NOLOAD) ?: dlopen(NULL, RTLD_LAZY);

	return handle && dlsym(handle, "cuptiActivityRegisterCallbacks") ? handle : NULL;
}

static void *open_own(enum source_id source, const struct cupti_search *search)
{
	void *handle = open_loaded("libcupti");

	if (!handle && search->built_in[0])
		handle = open_built_in(search->built_in);
	if (handle && search->named[0])
		agent_say(source, AGENT_NOTE,
			  "--cupti was not used: the target has a CUPTI loaded");
	return handle;
}

static void *load(enum source_id source, const struct cupti_search *search, int driver_major)
{
	void *handle = NULL;

	if (search->named[0])
		return open_named(source, search->named, driver_major);
	if (search->built_in[0]) {
		agent_say(source, AGENT_FAILED,
			  "%s seems to have CUPTI linked in and hidden, and two copies can crash; "
			  "if it has none, name one with --cupti",
			  base_name(search->built_in));
		return NULL;
	}
	for (const char *folder = search->folders; !handle && *folder; folder += strlen(folder) + 1)
		handle = open_in_folder(folder, driver_major);
	if (!handle)
		agent_say(source, AGENT_FAILED,
			  "no libcupti.so was found for its driver, which is for CUDA %d; install "
			  "NVIDIA's CUPTI where the target can read it, and name it with --cupti",
			  driver_major);
	return handle;
}

/* Before 13.0 the versions were counted. 12.1 says 18, as 11.8 does. */
static unsigned toolkit_of(uint32_t version)
{
	static const uint8_t minors[] = { 0, 0, 2, 3, 4, 5, 6, 7, 8, 9, 9 };
	Dl_info file;

	if (version >= 130000)
		return version / 100;
	if (version - 18 >= sizeof(minors) ||
	    (dladdr(api.cuptiGetVersion, &file) && strstr(base_name(file.dli_fname), ".so.11")))
		return 0;
	return 1200 + minors[version - 18];
}

static bool check_version(enum source_id source, void *handle, int driver_major)
{
	uint32_t version = 0;

	if (!LOOK_UP(&api, handle, cuptiGetVersion) ||
	    !LOOK_UP(&api, handle, cuptiGetResultString)) {
		agent_say(source, AGENT_FAILED, "that is not CUPTI; give --cupti a libcupti.so");
		return false;
	}

	int result = api.cuptiGetVersion(&version);
	int major = (int)(library.version = toolkit_of(version)) / 100;

	if (result != CUPTI_SUCCESS)
		agent_say(source, AGENT_FAILED,
			  "its CUPTI does not work with its driver (error %d); use one that is no "
			  "newer than the driver",
			  result);
	else if (major < OLDEST_MAJOR || major > NEWEST_MAJOR)
		agent_say(source, AGENT_FAILED,
			  "its CUPTI has API version %u, and ebprof knows only those of CUDA %d "
			  "and %d",
			  version, OLDEST_MAJOR, NEWEST_MAJOR);
	else if (major > driver_major)
		agent_say(
			source, AGENT_FAILED,
			"its CUPTI is for CUDA %d, and its driver only for %d; use an older CUPTI",
			major, driver_major);
	else
		return true;
	return false;
}

static bool open_library(enum source_id source, const struct cupti_search *search)
{
	int driver_major = open_driver(source);

	if (!driver_major || library.cupti)
		return driver_major;

	void *own = open_own(source, search), *handle = own ?: load(source, search, driver_major);
	struct link_map *file;

	if (handle && check_version(source, handle, driver_major))
		library.cupti = handle;
	else if (handle && !own && rejected_count < MAX_REJECTED &&
		 dlinfo(handle, RTLD_DI_LINKMAP, &file) == 0)
		rejected[rejected_count++] = file->l_addr;
	return library.cupti;
}

static bool join_users(void)
{
	for (int tick = 0; tick < LOCK_PATIENCE_TICKS; tick++, sleep_one_tick()) {
		int count = __atomic_load_n(&users, __ATOMIC_SEQ_CST);

		if (count != LOCKED_OUT && __sync_bool_compare_and_swap(&users, count, count + 1))
			return true;
	}
	return false;
}

const struct cupti_library *cupti_acquire(enum source_id source, const struct cupti_search *search)
{
	if (!join_users()) {
		agent_say(source, AGENT_FAILED,
			  "CUPTI is still detaching from the last recording; try again");
		return NULL;
	}
	if (open_library(source, search))
		return &library;
	cupti_release();
	return NULL;
}

void cupti_release(void)
{
	__atomic_sub_fetch(&users, 1, __ATOMIC_SEQ_CST);
}

const char *cupti_result_name(int result)
{
	const char *name = NULL;

	api.cuptiGetResultString(result, &name);
	return name ?: "an unknown error";
}

bool cupti_lock_out(void)
{
	return __sync_bool_compare_and_swap(&users, 0, LOCKED_OUT);
}

void cupti_let_in(void)
{
	__atomic_store_n(&users, 0, __ATOMIC_SEQ_CST);
}
