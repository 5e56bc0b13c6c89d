/*
 * Adds a device's tracks, spans and counters to ebprof's recordings. For C99 and C++11.
 *
 *   cc -shared -fPIC -I sdk/include npu.c -o npu.so       there is nothing to link
 *   sudo ebprof --pid 1234 --plugin ./npu.so:ARGS
 *
 * A plugin runs in a process of its own, with ebprof's privileges. docs/plugins.md is the guide.
 *
 * Nothing here is ever changed or removed. A later ABI adds members at the ends of
 * struct ebprof_plugin and struct ebprof_plugin_host, and new constants.
 */
#ifndef EBPROF_PLUGIN_H
#define EBPROF_PLUGIN_H

#include <stddef.h>
#include <stdint.h>

#define EBPROF_PLUGIN_ABI 1

/*
 * An ebprof with an older ABI refuses the plugin. To run there too, define this lower before the
 * include, and check `host->abi` before using what came later.
 */
#ifndef EBPROF_PLUGIN_NEEDS
#define EBPROF_PLUGIN_NEEDS EBPROF_PLUGIN_ABI
#endif

#ifdef __cplusplus
extern "C" {
#endif

/* Handles last until the plugin is closed. They cannot be dereferenced. */
struct ebprof_plugin_track;
struct ebprof_plugin_counter;
struct ebprof_plugin_clock;

/* What callbacks and the host's functions return. Take any other value for a failure. */
enum {
	EBPROF_PLUGIN_OK = 0,
	EBPROF_PLUGIN_FAILED = 1,
	EBPROF_PLUGIN_ABSENT = 2,  /* from `open`: this host has no such device */
	EBPROF_PLUGIN_INVALID = 3, /* from `open`: ARGS are wrong. From the host: the call was */
	EBPROF_PLUGIN_DROPPED = 4  /* from the host: there was no room. It has counted the loss */
};

/* The kinds of counter. */
enum {
	EBPROF_PLUGIN_LEVEL = 0,  /* a value that stands until the next, such as a temperature */
	EBPROF_PLUGIN_AMOUNT = 1, /* such as bytes moved: summed, and drawn per second */
	EBPROF_PLUGIN_BUSY_NS = 2 /* amounts of time: summed, and drawn as a percentage */
};

/* The kinds of remark. */
enum {
	EBPROF_PLUGIN_NOTE = 0,   /* shown beside the plugin's status */
	EBPROF_PLUGIN_PROBLEM = 1 /* the same, and the status becomes "partial" */
};

/* The types of argument. One that ebprof does not know is left out. */
enum {
	EBPROF_PLUGIN_INT = 1,
	EBPROF_PLUGIN_UINT = 2,
	EBPROF_PLUGIN_DOUBLE = 3,
	EBPROF_PLUGIN_BOOL = 4, /* in `u` */
	EBPROF_PLUGIN_TEXT = 5
};

/* It never grows, since it is passed in arrays. Make it with the functions below. */
struct ebprof_plugin_arg {
	const char *key;
	uint64_t type;
	union {
		int64_t i;
		uint64_t u;
		double d;
		const char *text;
	} value;
};

/* For `lost`. */
#define EBPROF_PLUGIN_UNKNOWN_COUNT UINT64_MAX

/*
 * What ebprof does for a plugin. Any of its threads may call these, from `open` until `close`
 * returns, but not a signal handler or a forked child. Text is UTF-8, and is copied.
 *
 * Times are nanoseconds on the clock of `now`. They may lie any distance in the past.
 */
struct ebprof_plugin_host {
	uint32_t abi; /* of this ebprof */
	uint32_t size;

	uint64_t (*now)(const struct ebprof_plugin_host *host);
	/* Sets the time between calls of `poll`: 100 ms at first, 1 ms at least, 0 for no calls. */
	void (*poll_every)(const struct ebprof_plugin_host *host, uint64_t interval_ns);
	/*
	 * The processes that are being recorded at this moment; none before `start`. Fills in as
	 * many as fit, and returns how many there are.
	 */
	size_t (*targets)(const struct ebprof_plugin_host *host, int32_t *pids, size_t capacity);

	/* Each of these two gives the same handle for the same name, and NULL past its limit. */
	struct ebprof_plugin_track *(*add_track)(const struct ebprof_plugin_host *host,
						 const char *name);
	struct ebprof_plugin_counter *(*add_counter)(const struct ebprof_plugin_host *host,
						     const char *name, const char *unit,
						     uint32_t kind);

	/* In any order. Spans may overlap. */
	int (*span)(const struct ebprof_plugin_host *host, struct ebprof_plugin_track *track,
		    const char *name, uint64_t start, uint64_t end,
		    const struct ebprof_plugin_arg *args, size_t arg_count);
	int (*instant)(const struct ebprof_plugin_host *host, struct ebprof_plugin_track *track,
		       const char *name, uint64_t time, const struct ebprof_plugin_arg *args,
		       size_t arg_count);

	/*
	 * In order of time for each counter. NaN says that it was not measured. Amounts must not
	 * overlap, and between two that do not touch, nothing happened.
	 */
	int (*level)(const struct ebprof_plugin_host *host, struct ebprof_plugin_counter *counter,
		     uint64_t time, double value);
	int (*amount)(const struct ebprof_plugin_host *host, struct ebprof_plugin_counter *counter,
		      uint64_t start, uint64_t end, double amount);

	/* A device's own clock, with its nominal rate. NULL past the limit. */
	struct ebprof_plugin_clock *(*add_clock)(const struct ebprof_plugin_host *host,
						 double ticks_per_second);
	/*
	 * It read `ticks` at `time`. Give one clock's pairs in order: ticks that go back mean a
	 * reset, and make earlier pairs void.
	 */
	int (*sync_clock)(const struct ebprof_plugin_host *host, struct ebprof_plugin_clock *clock,
			  uint64_t ticks, uint64_t time);
	/* Along straight lines between those pairs, which takes out drift. 0 before the first. */
	uint64_t (*time_of)(const struct ebprof_plugin_host *host,
			    struct ebprof_plugin_clock *clock, uint64_t ticks);

	/* Events that the device or the plugin dropped just now. */
	void (*lost)(const struct ebprof_plugin_host *host, uint64_t count);
	/* One line for the user. Before a callback fails, give the cause and the remedy here. */
	void (*remark)(const struct ebprof_plugin_host *host, uint32_t kind, const char *text);
};

/*
 * What a plugin does for ebprof. One thread calls these, and any but `open` may be NULL.
 *
 *   open > start > poll ... > stop > close
 *
 * `close` follows any `open` that succeeded, and `stop` any `start` that did. No exception may
 * leave a callback.
 */
struct ebprof_plugin {
	/* ebprof reads these three without running the file, so they must be constants. */
	uint32_t size;  /* of this struct */
	uint32_t needs; /* EBPROF_PLUGIN_NEEDS */
	char name[32];  /* up to 31 letters, digits and "_-." */

	/* Before the recording. `host` and `args`, which is "" for none, last until the end. */
	int (*open)(const struct ebprof_plugin_host *host, const char *args, void **self);
	/* The recording began at `start`, or begins a moment later, as its command does. */
	int (*start)(void *self, uint64_t start);
	/* A failure ends the plugin's part in the recording. */
	int (*poll)(void *self, uint64_t now);
	/* It is over, so hand over what is left. `end` is never before the last `poll`'s `now`. */
	void (*stop)(void *self, uint64_t end);
	void (*close)(void *self);
};

extern __attribute__((visibility("default"))) const struct ebprof_plugin ebprof_plugin_entry;

/*
 * Defines that entry. Use it once, outside any function or namespace. It will always take these
 * six, and make later callbacks NULL.
 *
 *   EBPROF_PLUGIN("npu", npu_open, npu_start, npu_poll, npu_stop, NULL);
 */
#define EBPROF_PLUGIN(name, open, start, poll, stop, close)                              \
	const struct ebprof_plugin ebprof_plugin_entry = { sizeof(struct ebprof_plugin), \
							   EBPROF_PLUGIN_NEEDS,          \
							   name,                         \
							   open,                         \
							   start,                        \
							   poll,                         \
							   stop,                         \
							   close }

static inline struct ebprof_plugin_arg ebprof_plugin_int(const char *key, int64_t value)
{
	struct ebprof_plugin_arg arg = { key, EBPROF_PLUGIN_INT, { value } };

	return arg;
}

static inline struct ebprof_plugin_arg ebprof_plugin_uint(const char *key, uint64_t value)
{
	struct ebprof_plugin_arg arg = { key, EBPROF_PLUGIN_UINT, { 0 } };

	arg.value.u = value;
	return arg;
}

static inline struct ebprof_plugin_arg ebprof_plugin_double(const char *key, double value)
{
	struct ebprof_plugin_arg arg = { key, EBPROF_PLUGIN_DOUBLE, { 0 } };

	arg.value.d = value;
	return arg;
}

static inline struct ebprof_plugin_arg ebprof_plugin_bool(const char *key, int value)
{
	struct ebprof_plugin_arg arg = { key, EBPROF_PLUGIN_BOOL, { value != 0 } };

	return arg;
}

static inline struct ebprof_plugin_arg ebprof_plugin_text(const char *key, const char *value)
{
	struct ebprof_plugin_arg arg = { key, EBPROF_PLUGIN_TEXT, { 0 } };

	arg.value.text = value;
	return arg;
}

#ifdef __cplusplus
}
#endif

#endif
