/* What the monitor process sends to ebprof. Captures hold these records, and these numbers. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "bpf/record.h"
#include "gpu/nvml/abi.h"

#define HEALTH_MAX_GPUS 64
#define HEALTH_MAX_USERS 1024
/* A reading stands until the next is this late. After that, the value is not known. */
#define HEALTH_GRACE_NS 3000000000ULL

enum health_record_kind {
	HEALTH_STARTED = 1,  /* health_started */
	HEALTH_GPU = 2,      /* health_gpu */
	HEALTH_READINGS = 3, /* health_readings */
	HEALTH_USERS = 4,    /* health_users */
	HEALTH_EVENT = 5,    /* health_event */
	HEALTH_CRASHED = 6,  /* health_record, from ebprof: the monitor is gone */
	/* These stay out of the capture. */
	HEALTH_FOUND = 101, /* health_users, of no one GPU: those that were found without NVML */
	HEALTH_READY = 102, /* health_record: each GPU's users have been sent once */
	HEALTH_DONE = 103,  /* health_record: the last readings have been sent */
};

struct health_record {
	struct record_header header;
	uint32_t gpu;    /* NVML's index */
	uint32_t status; /* nvmlReturn_t */
};

struct health_started {
	struct health_record common;
	uint32_t gpu_count, unused;
	char driver[80];
};

/* Text that is not known is empty. */
struct health_gpu {
	struct health_record common;
	char address[32], name[96], uuid[96];
};

enum health_measure {
	/* Read once. */
	MEASURE_MEMORY_TOTAL = 0, /* bytes */
	MEASURE_MAX_SM_CLOCK = 1, /* MHz */
	MEASURE_MAX_PCIE_GENERATION = 2,
	MEASURE_MAX_PCIE_WIDTH = 3,
	MEASURE_COMPUTE_MAJOR = 4,
	MEASURE_COMPUTE_MINOR = 5,
	MEASURE_MIG = 6,
	MEASURE_NVLINKS = 7,
	MEASURE_EVENT_TYPES = 8, /* those that are listened for */
	/* Levels. */
	MEASURE_UTILIZATION = 9,      /* percent */
	MEASURE_MEMORY_ACTIVITY = 10, /* percent */
	MEASURE_SM_CLOCK = 11,
	MEASURE_CLOCK_REASONS = 12,
	MEASURE_POWER = 13, /* mW */
	MEASURE_POWER_LIMIT = 14,
	MEASURE_MEMORY_USED = 15,
	MEASURE_MEMORY_CLOCK = 16,
	MEASURE_TEMPERATURE = 17, /* Celsius */
	MEASURE_MEMORY_TEMPERATURE = 18,
	MEASURE_PCIE_GENERATION = 19,
	MEASURE_PCIE_WIDTH = 20,
	MEASURE_PCIE_FROM_DEVICE = 21, /* KiB/s, over 20 ms */
	MEASURE_PCIE_TO_DEVICE = 22,
	MEASURE_NVLINKS_UP = 23,
	/* Running counts. NVLink's are of all links together. */
	MEASURE_PCIE_REPLAYS = 24,
	MEASURE_ECC_CORRECTED = 25,
	MEASURE_ECC_UNCORRECTED = 26,
	MEASURE_NVLINK_SENT = 27, /* bytes */
	MEASURE_NVLINK_RECEIVED = 28,
	MEASURE_NVLINK_CRC_ERRORS = 29,
	MEASURE_NVLINK_REPLAYS = 30,
	MEASURE_NVLINK_RECOVERIES = 31,
	MEASURE_COUNT,
};

struct health_reading {
	uint16_t measure;
	uint16_t status; /* without NVML_SUCCESS, the value means nothing */
	uint32_t basis;  /* two counts compare only if this is equal: it says what was summed */
	uint64_t value;
};

/* Only the readings that were taken are sent. */
struct health_readings {
	struct health_record common;
	uint64_t interval; /* until the next are due; 0 if there will be none */
	struct health_reading readings[MEASURE_COUNT];
};

struct health_user {
	uint32_t pid, unused;
	uint64_t memory; /* bytes; UINT64_MAX if not known */
};

/* The monitor sends every user. The capture has the targets, and a count of the others. */
struct health_users {
	struct health_record common;
	uint32_t others;
	uint32_t unresolved; /* pids from NVML that name no process that ebprof can see */
	struct health_user users[HEALTH_MAX_USERS];
};

/* With a status, it is no event: waiting for them failed, so some may be missed. */
struct health_event {
	struct health_record common;
	uint64_t type, data;
	uint32_t gpu_instance; /* UINT32_MAX without MIG */
	uint32_t unused;
};

union health_message {
	struct health_record common;
	struct health_started started;
	struct health_gpu gpu;
	struct health_readings readings;
	struct health_users users;
	struct health_event event;
};

static inline bool health_status_is_fatal(unsigned status)
{
	return status == NVML_ERROR_GPU_IS_LOST || status == NVML_ERROR_RESET_REQUIRED;
}
