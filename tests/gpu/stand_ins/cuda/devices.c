/* Devices and their primary contexts. Device N is at 0000:(3b + N):00.0. */
#include <stdio.h>
#include <string.h>

#include "driver.h"

#define FIRST_BUS 0x3b
#define DEFAULT_STREAM_ID 7

static struct CUctx_st primary[SIM_MAX_DEVICES];
static int context_count;

int sim_context_count(void)
{
	return context_count;
}

static CUresult check(CUdevice device)
{
	return device >= 0 && device < sim_device_count() ? CUDA_SUCCESS
							  : CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuDeviceGetCount(int *count)
{
	ENTER_WITHOUT_CONTEXT(cuDeviceGetCount);
	*count = sim_device_count();
	return LEAVE(CUDA_SUCCESS);
}

CUresult cuDeviceGet(CUdevice *device, int ordinal)
{
	ENTER_WITHOUT_CONTEXT(cuDeviceGet);
	*device = ordinal;
	return LEAVE(check(ordinal));
}

CUresult cuDeviceGetName(char *name, int size, CUdevice device)
{
	ENTER_WITHOUT_CONTEXT(cuDeviceGetName);
	snprintf(name, size, "Simulated H100");
	return LEAVE(check(device));
}

CUresult cuDeviceGetPCIBusId(char *address, int size, CUdevice device)
{
	ENTER_WITHOUT_CONTEXT(cuDeviceGetPCIBusId);
	snprintf(address, size, "0000:%02X:00.0", FIRST_BUS + device);
	return LEAVE(check(device));
}

#undef cuDeviceGetUuid
CUresult cuDeviceGetUuid_v2(CUuuid *uuid, CUdevice device)
{
	ENTER_WITHOUT_CONTEXT(cuDeviceGetUuid_v2);
	for (int i = 0; i < 16; i++)
		uuid->bytes[i] = (char)(0x10 * i + device);
	return LEAVE(check(device));
}

CUresult cuDeviceTotalMem(size_t *bytes, CUdevice device)
{
	ENTER_WITHOUT_CONTEXT(cuDeviceTotalMem);
	*bytes = 80UL << 30;
	return LEAVE(check(device));
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device)
{
	static const int values[CU_DEVICE_ATTRIBUTE_MAX] = {
		[CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT] = 132,
		[CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR] = 9,
		[CU_DEVICE_ATTRIBUTE_CLOCK_RATE] = 1980000,
		[CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE] = 2619000,
		[CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH] = 5120,
	};

	ENTER_WITHOUT_CONTEXT(cuDeviceGetAttribute);
	if (attribute >= CU_DEVICE_ATTRIBUTE_MAX)
		return LEAVE(CUDA_ERROR_INVALID_VALUE);
	*value = attribute == CU_DEVICE_ATTRIBUTE_PCI_BUS_ID ? FIRST_BUS + device
							     : values[attribute];
	return LEAVE(check(device));
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device)
{
	ENTER_WITHOUT_CONTEXT(cuDevicePrimaryCtxRetain);
	if (check(device))
		return LEAVE(CUDA_ERROR_INVALID_DEVICE);
	*context = &primary[device];
	pthread_mutex_lock(&driver_lock);
	if (!primary[device].id)
		primary[device] = (struct CUctx_st){
			.id = ++context_count,
			.device = device,
			.default_stream = { .context = *context, .id = DEFAULT_STREAM_ID },
		};
	pthread_mutex_unlock(&driver_lock);
	return LEAVE(CUDA_SUCCESS);
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device)
{
	ENTER_WITHOUT_CONTEXT(cuDevicePrimaryCtxRelease);
	return LEAVE(check(device));
}

CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned *flags, int *active)
{
	ENTER_WITHOUT_CONTEXT(cuDevicePrimaryCtxGetState);
	if (check(device))
		return LEAVE(CUDA_ERROR_INVALID_DEVICE);
	*flags = 0;
	*active = primary[device].id != 0;
	return LEAVE(CUDA_SUCCESS);
}

CUresult cuCtxSetCurrent(CUcontext context)
{
	ENTER_WITHOUT_CONTEXT(cuCtxSetCurrent);
	current_context = context;
	return LEAVE(CUDA_SUCCESS);
}

CUresult cuCtxGetCurrent(CUcontext *context)
{
	ENTER_WITHOUT_CONTEXT(cuCtxGetCurrent);
	*context = current_context;
	return LEAVE(CUDA_SUCCESS);
}

CUresult cuCtxGetDevice(CUdevice *device)
{
	ENTER(cuCtxGetDevice);
	*device = current_context->device;
	return LEAVE(CUDA_SUCCESS);
}

CUresult cuCtxSynchronize(void)
{
	ENTER(cuCtxSynchronize);
	sim_sleep_until(current_context->idle_at);
	return LEAVE(CUDA_SUCCESS);
}
