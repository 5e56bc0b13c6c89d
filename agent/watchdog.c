#include "agent/watchdog.h"

#include <fcntl.h>
#include <stdint.h>
#include <string.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

/* Looks are counted, and not time, so that stopping the whole process does not set it off. */
#define LOOK_NS 40000000
#define OVERDUE_LOOKS 3
#define LOOKS_WITHOUT_PROC 12
#define LAST_LOOK 100
#define MAX_GROWTH (96L << 20)

/* Negative if the process has no /proc. */
static int64_t resident_bytes(void)
{
	char text[64] = "";
	int fd = open("/proc/self/statm", O_RDONLY | O_CLOEXEC);
	int64_t pages = 0;

	if (fd < 0)
		return -1;

	const char *space = read(fd, text, sizeof(text) - 1) > 0 ? strchr(text, ' ') : NULL;

	close(fd);
	if (!space)
		return -1;
	for (const char *digit = space + 1; *digit >= '0' && *digit <= '9'; digit++)
		pages = pages * 10 + (*digit - '0');
	return pages * getpagesize();
}

static bool has_starved(unsigned looks, int64_t *size_when_due)
{
	if (looks < OVERDUE_LOOKS)
		return false;

	int64_t size = resident_bytes();

	if (looks == OVERDUE_LOOKS)
		*size_when_due = size;
	if (size < 0 || *size_when_due < 0)
		return looks >= LOOKS_WITHOUT_PROC;
	return looks >= LAST_LOOK || size - *size_when_due > MAX_GROWTH;
}

static void *watch(void *context)
{
	struct watchdog *watchdog = context;
	unsigned last_meal = 0, looks = 0;
	int64_t size_when_due = 0;

	prctl(PR_SET_NAME, "ebprof-watchdog");
	while (!__atomic_load_n(&watchdog->stopping, __ATOMIC_ACQUIRE)) {
		nanosleep(&(struct timespec){ 0, LOOK_NS }, NULL);

		unsigned meal = __atomic_load_n(&watchdog->meals, __ATOMIC_RELAXED);

		looks = meal == last_meal ? looks + 1 : 0;
		last_meal = meal;
		if (has_starved(looks, &size_when_due)) {
			__atomic_store_n(&watchdog->fired, true, __ATOMIC_SEQ_CST);
			watchdog->close_gates();
			break;
		}
	}
	return NULL;
}

bool watchdog_start(struct watchdog *watchdog)
{
	watchdog->fired = watchdog->stopping = false;
	return pthread_create(&watchdog->thread, NULL, watch, watchdog) == 0;
}

void watchdog_feed(struct watchdog *watchdog)
{
	__atomic_add_fetch(&watchdog->meals, 1, __ATOMIC_RELAXED);
}

bool watchdog_has_fired(const struct watchdog *watchdog)
{
	return __atomic_load_n(&watchdog->fired, __ATOMIC_SEQ_CST);
}

void watchdog_stop(struct watchdog *watchdog)
{
	__atomic_store_n(&watchdog->stopping, true, __ATOMIC_RELEASE);
	pthread_join(watchdog->thread, NULL);
}
