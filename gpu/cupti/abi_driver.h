/*
 * How the agent learns which GPUs a process uses, without making a context.
 * Checked against: cuda.h
 */
#pragma once

int cuDeviceGetPCIBusId(char *address, int size, int device);
int cuDevicePrimaryCtxGetState(int device, unsigned *flags, int *active);
