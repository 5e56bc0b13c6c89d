/* The failures that the traced calls give in practice. The tests compare them with the headers. */
#include "gpu/calls/results.h"

#include "base/memory.h"

#define NAMES(runtime, driver, hip)                                       \
	{                                                                 \
		"cudaError" runtime, "CUDA_ERROR_" driver, "hipError" hip \
	}
#define COMMON(name, driver) NAMES(name, driver, name)
#define NVIDIAS(runtime, driver)                          \
	{                                                 \
		"cudaError" runtime, "CUDA_ERROR_" driver \
	}
#define RUNTIMES(name)                                  \
	{                                               \
		"cudaError" name, NULL, "hipError" name \
	}

static const struct {
	int number;
	const char *names[API_NCCL];
} failures[] = {
	{ 1, COMMON("InvalidValue", "INVALID_VALUE") },
	{ 2, NAMES("MemoryAllocation", "OUT_OF_MEMORY", "OutOfMemory") },
	{ 3, NAMES("InitializationError", "NOT_INITIALIZED", "NotInitialized") },
	{ 4, NAMES("CudartUnloading", "DEINITIALIZED", "Deinitialized") },
	{ 9, RUNTIMES("InvalidConfiguration") },
	{ 12, RUNTIMES("InvalidPitchValue") },
	{ 13, RUNTIMES("InvalidSymbol") },
	{ 21, RUNTIMES("InvalidMemcpyDirection") },
	{ 34, NVIDIAS("StubLibrary", "STUB_LIBRARY") },
	{ 35, RUNTIMES("InsufficientDriver") },
	{ 46, NVIDIAS("DevicesUnavailable", "DEVICE_UNAVAILABLE") },
	{ 98, RUNTIMES("InvalidDeviceFunction") },
	{ 100, COMMON("NoDevice", "NO_DEVICE") },
	{ 101, COMMON("InvalidDevice", "INVALID_DEVICE") },
	{ 200, NAMES("InvalidKernelImage", "INVALID_IMAGE", "InvalidImage") },
	{ 201, NAMES("DeviceUninitialized", "INVALID_CONTEXT", "InvalidContext") },
	{ 209, NAMES("NoKernelImageForDevice", "NO_BINARY_FOR_GPU", "NoBinaryForGpu") },
	{ 214, NAMES("ECCUncorrectable", "ECC_UNCORRECTABLE", "ECCNotCorrectable") },
	{ 217, COMMON("PeerAccessUnsupported", "PEER_ACCESS_UNSUPPORTED") },
	{ 220, NVIDIAS("NvlinkUncorrectable", "NVLINK_UNCORRECTABLE") },
	{ 222, NVIDIAS("UnsupportedPtxVersion", "UNSUPPORTED_PTX_VERSION") },
	{ 304, COMMON("OperatingSystem", "OPERATING_SYSTEM") },
	{ 400, NAMES("InvalidResourceHandle", "INVALID_HANDLE", "InvalidHandle") },
	{ 401, COMMON("IllegalState", "ILLEGAL_STATE") },
	{ 500, NAMES("SymbolNotFound", "NOT_FOUND", "NotFound") },
	{ 600, COMMON("NotReady", "NOT_READY") },
	{ 700, COMMON("IllegalAddress", "ILLEGAL_ADDRESS") },
	{ 701, COMMON("LaunchOutOfResources", "LAUNCH_OUT_OF_RESOURCES") },
	{ 702, NAMES("LaunchTimeout", "LAUNCH_TIMEOUT", "LaunchTimeOut") },
	{ 709, COMMON("ContextIsDestroyed", "CONTEXT_IS_DESTROYED") },
	{ 710, COMMON("Assert", "ASSERT") },
	{ 712, COMMON("HostMemoryAlreadyRegistered", "HOST_MEMORY_ALREADY_REGISTERED") },
	{ 713, COMMON("HostMemoryNotRegistered", "HOST_MEMORY_NOT_REGISTERED") },
	{ 714, NVIDIAS("HardwareStackError", "HARDWARE_STACK_ERROR") },
	{ 715, NVIDIAS("IllegalInstruction", "ILLEGAL_INSTRUCTION") },
	{ 716, NVIDIAS("MisalignedAddress", "MISALIGNED_ADDRESS") },
	{ 719, NAMES("LaunchFailure", "LAUNCH_FAILED", "LaunchFailure") },
	{ 720, COMMON("CooperativeLaunchTooLarge", "COOPERATIVE_LAUNCH_TOO_LARGE") },
	{ 800, NVIDIAS("NotPermitted", "NOT_PERMITTED") },
	{ 801, COMMON("NotSupported", "NOT_SUPPORTED") },
	{ 802, NVIDIAS("SystemNotReady", "SYSTEM_NOT_READY") },
	{ 803, NVIDIAS("SystemDriverMismatch", "SYSTEM_DRIVER_MISMATCH") },
	{ 900, COMMON("StreamCaptureUnsupported", "STREAM_CAPTURE_UNSUPPORTED") },
	{ 901, COMMON("StreamCaptureInvalidated", "STREAM_CAPTURE_INVALIDATED") },
	{ 906, COMMON("StreamCaptureImplicit", "STREAM_CAPTURE_IMPLICIT") },
	{ 999, COMMON("Unknown", "UNKNOWN") },
};

static const char *const nccl_failures[] = {
	NULL,
	"ncclUnhandledCudaError",
	"ncclSystemError",
	"ncclInternalError",
	"ncclInvalidArgument",
	"ncclInvalidUsage",
	"ncclRemoteError",
};

const char *result_name(enum api api, int result)
{
	if (api == API_NCCL)
		return (unsigned)result < ARRAY_SIZE(nccl_failures) ? nccl_failures[result] : NULL;
	for (size_t i = 0; i < ARRAY_SIZE(failures); i++)
		if (failures[i].number == result)
			return failures[i].names[api];
	return NULL;
}
