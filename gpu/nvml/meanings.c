#include "gpu/nvml/meanings.h"

#include "base/memory.h"
#include "gpu/nvml/abi.h"

const struct clock_reason clock_reasons[CLOCK_REASON_COUNT] = {
	{ nvmlClocksThrottleReasonHwThermalSlowdown, "hw_thermal_share", "overheating", true,
	  "check its cooling" },
	{ nvmlClocksThrottleReasonHwPowerBrakeSlowdown, "power_brake_share", "the power brake",
	  true, "check the host's power supplies" },
	{ nvmlClocksThrottleReasonHwSlowdown, "hw_slowdown_share", "a hardware slowdown", true,
	  "check its cooling and power supply" },
	{ nvmlClocksEventReasonSwThermalSlowdown, "sw_thermal_share", "its temperature", true,
	  "check its cooling" },
	{ nvmlClocksEventReasonSwPowerCap, "power_cap_share", "its power limit", true,
	  "usual under full load" },
	{ nvmlClocksEventReasonSyncBoost, "sync_boost_share", "its sync boost group", true,
	  "look at the group's slowest GPU" },
	{ nvmlClocksEventReasonApplicationsClocksSetting, "clock_setting_share",
	  "a clock setting" },
	{ nvmlClocksEventReasonDisplayClockSetting, "display_clock_share", "the display's clock" },
};

#define THE_PROGRAM "; usually a bug in the program, which compute-sanitizer finds"
#define RESET "; reset the GPU"

static const struct {
	unsigned xid;
	const char *meaning;
} xids[] = {
	{ 8, "the GPU stopped making progress" },
	{ 13, "a kernel raised an exception" THE_PROGRAM },
	{ 31, "a kernel or a copy used a bad address" THE_PROGRAM },
	{ 32, "commands reached the GPU corrupted; check its PCIe link" },
	{ 43, "a program's work was stopped after its own fault; the GPU is sound" },
	{ 45, "a program's work was removed, because it was killed or after another error" },
	{ 48, "an uncorrectable memory error" RESET },
	{ 61, "a warning from the GPU's firmware" },
	{ 62, "the GPU's firmware halted" RESET },
	{ 63, "faulty memory was marked to be taken out of use at the next reset" },
	{ 64, "faulty memory could not be taken out of use; have the GPU checked" },
	{ 68, "an error in the video decoder" },
	{ 69, "the graphics engine was given a command that it does not accept" },
	{ 74, "an NVLink error; see 'nvidia-smi nvlink -e'" },
	{ 79, "the GPU fell off the bus; check its power, cooling and slot, and reboot" },
	{ 92, "many corrected memory errors; have the GPU checked" },
	{ 94, "an uncorrectable memory error that hit only one program; restart that" },
	{ 95, "an uncorrectable memory error that may have hit every program" RESET },
	{ 109, "a switch between contexts timed out" },
	{ 119, "the GPU's system processor did not answer the driver" RESET },
	{ 120, "an error in the GPU's system processor" RESET },
	{ 121, "corrected errors on the link to the Grace CPU" },
	{ 140, "a memory error that the driver could not recover from" RESET },
	{ 154, "the driver asks for a recovery action, which dmesg names" },
};

const char *xid_meaning(uint64_t xid)
{
	for (size_t i = 0; i < ARRAY_SIZE(xids); i++)
		if (xids[i].xid == xid)
			return xids[i].meaning;
	return NULL;
}
