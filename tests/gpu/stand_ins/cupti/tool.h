/*
 * A stand-in for libcupti, on the stand-in driver. It aborts the process when a caller breaks a
 * rule of NVIDIA's headers, or does what is known to crash the real one.
 *
 * In the environment, each after SIM_CUPTI_:
 *   START_MS, FLUSH_MS             how long the first call, and each flush, takes
 *   START_ERROR, ENABLE_ERROR      what starting, and enabling memsets, returns
 *   API_VERSION                    what it claims to be
 *   DRIFT_PPM                      how much faster its clock runs
 *   STAMP_AT_ONCE                  a step of its clock does not apply to earlier work
 *   UNSETTLED                      until its first work, its time is 0 (1) or the uptime (2)
 *   BUFFER_RECORDS                 the most that it puts in a buffer
 *   RUNTIME                        each cuLaunchKernel seems to be inside a cudaLaunchKernel
 *
 * A kernel with one of the names in records.c gets a faulty record. Functions named sim_cupti_*
 * are for the job's "call" command.
 */
#pragma once

#include <cupti.h>

#include "cuda/simulator.h"

#define SETTING(name) sim_setting("SIM_CUPTI_" #name, 0)

#pragma GCC visibility push(hidden)
/* The first line of every function that needs the driver. It attaches CUPTI if need be. */
CUptiResult tool_attach(const char *function);
/* The first line of every other. */
void tool_check_caller(const char *function);
bool tool_is_attached(void);

void callbacks_enter(struct sim_call *call);
void callbacks_leave(struct sim_call *call);
void callbacks_check_finalize(void);

void activity_start(void);
void activity_queued(struct sim_call *call, const struct sim_work *work);
void activity_finalize(void);

/* CUPTI's time for one of the simulator's. */
uint64_t clock_stamp(uint64_t time);
void clock_settle(void);

CUpti_ActivityKind record_kind(const struct sim_work *work);
/* 0 for a kind that is never written. */
size_t record_size(CUpti_ActivityKind kind);
bool record_is_dropped(const struct sim_work *work);
void record_write(void *record, const struct sim_work *work, uint32_t correlation);
#pragma GCC visibility pop
