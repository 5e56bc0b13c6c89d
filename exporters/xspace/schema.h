/* The field numbers and the fixed names of XSpace, for its writer and its reader. */
#pragma once

enum {
	XSPACE_PLANES = 1,
	XSPACE_ERRORS = 2,
	XSPACE_WARNINGS = 3,
	XSPACE_HOSTNAMES = 4,
};
enum {
	XPLANE_ID = 1,
	XPLANE_NAME = 2,
	XPLANE_LINES = 3,
	XPLANE_EVENT_METADATA = 4,
	XPLANE_STAT_METADATA = 5,
	XPLANE_STATS = 6,
};
enum {
	XLINE_ID = 1,
	XLINE_NAME = 2,
	XLINE_TIMESTAMP = 3,
	XLINE_EVENTS = 4,
	XLINE_DURATION = 9,
	XLINE_DISPLAY_ID = 10,
	XLINE_SHOWN = 11,
};
enum {
	XEVENT_ID = 1,
	XEVENT_OFFSET = 2,
	XEVENT_DURATION = 3,
	XEVENT_STATS = 4,
	XEVENT_OCCURRENCES = 5,
};
enum {
	XSTAT_ID = 1,
	XSTAT_DOUBLE = 2,
	XSTAT_UINT = 3,
	XSTAT_INT = 4,
	XSTAT_TEXT = 5,
	XSTAT_BYTES = 6,
	XSTAT_REFERENCE = 7,
};
enum {
	MAP_KEY = 1,
	MAP_VALUE = 2,
};
/* An XStatMetadata has the first two. */
enum {
	METADATA_ID = 1,
	METADATA_NAME = 2,
	METADATA_SHOWN = 4,
	METADATA_STATS = 5,
};

#define PS_PER_NS 1000
#define HOST_PLANE_NAME "/host:CPU"
#define GPU_PLANE_PREFIX "/device:GPU:"
#define ENVIRONMENT_PLANE_NAME "Task Environment"
#define COUNTER_LINE "_counters_"
#define STAT_NAME_START "profile_start_time"
#define STAT_NAME_STOP "profile_stop_time"
#define STAT_NAME_PID "process_id"
#define STAT_NAME_CORRELATION "correlation_id"

/* What only ebprof writes. */
#define OWN_DEVICE_PREFIX "/device:CUSTOM:device "
#define OWN_MEMORY_LINE "memory profile"
#define OWN_ESCAPE_PREFIX "arg."
#define OWN_LABEL_PREFIX "label."
#define OWN_UNKNOWN_HOST "host"
#define OWN_GPU_NOTE "Kernels' occupancy, FLOPs and memory bandwidth were not measured"
#define STAT_NAME_CATEGORY "cat"
#define STAT_NAME_ADDRESS "pci_address"
#define STAT_NAME_BASE "base_boot_ns"
#define STAT_NAME_HOST "host_name" /* `hostnames` has only what suits a file's name */
#define STAT_NAME_BOOT "boot_id"
