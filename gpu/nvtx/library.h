/*
 * The contract with the library that a command's NVTX loads. A process keeps the library for life,
 * and a later ebprof may find it there, so a change to this is a new version in the names.
 */
#pragma once

#include <stdint.h>

#define LIBRARY_VARIABLE "NVTX_INJECTION64_PATH"
#define LIBRARY_FILE_PREFIX "ebprof-nvtx-"
/* The name starts so if the user asked for this source by name. */
#define LIBRARY_CHOSEN "chosen-"
#define LIBRARY_CHOSEN_PREFIX LIBRARY_FILE_PREFIX LIBRARY_CHOSEN
#define LIBRARY_PROBE "ebprof_nvtx_v1_probe"
#define LIBRARY_ROOT "ebprof_nvtx_v1_root"

#define LIBRARY_MAGIC 0x7874766e66706265

/* The ebprof that offered the library writes this, once its probe is in place. */
union library_answer {
	struct {
		int32_t pid;           /* as the process itself knows it */
		uint32_t mutes_scopes; /* the ranges of -DEBPROF_NVTX are recorded as scopes */
	};
	uint64_t word;
};

struct library_root {
	uint64_t magic;
	union library_answer answer;
	uint32_t serving; /* it has filled a table */
	int32_t gave_up;  /* the pid of a process that went on without an answer */
	uint32_t declined_xla;
};
