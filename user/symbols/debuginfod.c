#include "symbols/debuginfod.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/units.h"

#define LIBRARY "libdebuginfod.so.1"
#define LONGEST_STALL (15 * NS_PER_S)

/* The library's client, whose header the build does not need. */
struct client;
typedef int progress_callback(struct client *client, long done, long total);

struct debuginfod {
	struct client *(*begin)(void);
	void (*set_progress)(struct client *client, progress_callback *callback);
	int (*find)(struct client *client, const char *hex_id, int zero, char **path);
	void (*end)(struct client *client);
	struct client *client;
	bool failed;
};

/* The callback is given no context. */
static __thread struct {
	long done;
	uint64_t at;
} progress;

static int has_stalled(struct client *client, long done, long total)
{
	/* Without a total, `done` only counts the calls. */
	if (total > 0 && done != progress.done) {
		progress.done = done;
		progress.at = clock_now();
	}
	return clock_now() - progress.at > LONGEST_STALL;
}

int debuginfod_open(struct debuginfod **debuginfod, struct error *error)
{
	const char *servers = getenv("DEBUGINFOD_URLS") ?: "";

	if (!servers[strspn(servers, " ")])
		return error_usage(error, "--debuginfod has no server to ask; set DEBUGINFOD_URLS "
					  "after sudo, which clears it");

	/* It is never closed: libcurl's own libraries do not all survive that. */
	void *library = dlopen(LIBRARY, RTLD_NOW | RTLD_LOCAL);
	struct debuginfod found = { 0 };

	if (library) {
		found.begin = dlsym(library, "debuginfod_begin");
		found.set_progress = dlsym(library, "debuginfod_set_progressfn");
		found.find = dlsym(library, "debuginfod_find_debuginfo");
		found.end = dlsym(library, "debuginfod_end");
	}
	if (!found.begin || !found.set_progress || !found.find || !found.end)
		return error_set(error, ENOENT,
				 "--debuginfod needs " LIBRARY ", which cannot be loaded; on "
				 "Debian, install libdebuginfod1");
	*debuginfod = xcalloc(1, sizeof(found));
	**debuginfod = found;
	return 0;
}

void debuginfod_close(struct debuginfod *debuginfod)
{
	if (debuginfod && debuginfod->client)
		debuginfod->end(debuginfod->client);
	free(debuginfod);
}

int debuginfod_fetch(struct debuginfod *debuginfod, const char *build_id)
{
	int fd = -ENOMEM;

	if (debuginfod->failed)
		return -ENOENT;
	debuginfod->client = debuginfod->client ?: debuginfod->begin();
	progress.at = clock_now();
	if (debuginfod->client) {
		debuginfod->set_progress(debuginfod->client, has_stalled);
		fd = debuginfod->find(debuginfod->client, build_id, 0, NULL);
	}
	if (fd < 0 && clock_now() - progress.at > LONGEST_STALL)
		fd = -ETIMEDOUT;
	debuginfod->failed = fd < 0 && fd != -ENOENT;
	if (debuginfod->failed)
		warn_user("no more debug files are fetched, because debuginfod failed: %s; check "
			  "DEBUGINFOD_URLS",
			  strerror(-fd));
	return fd;
}
