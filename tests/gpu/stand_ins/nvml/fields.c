/* A field of links counts for each link that is up. "nvlink" is their generation: 3, 4 or 5. */
#include <limits.h>
#include <string.h>

#include "state.h"

#define ANY 0
#define UP_TO_3 (1 << 3)
#define UP_TO_4 (1 << 3 | 1 << 4)
#define ONLY_4 (1 << 4)
#define ONLY_5 (1 << 5)

enum scope {
	GPU,
	TOTAL,
	LINK,
	LINK_OR_ALL
};

static const struct field {
	unsigned id;
	const char *key;
	enum scope scope;
	unsigned generations;
	long long otherwise, unit;
} fields[] = {
	{ NVML_FI_DEV_ECC_SBE_VOL_TOTAL, "ecc_corrected", GPU, ANY, 20 },
	{ NVML_FI_DEV_ECC_DBE_VOL_TOTAL, "ecc_uncorrected", GPU, ANY, 0 },
	{ NVML_FI_DEV_MEMORY_TEMP, "memory_temperature", GPU, ANY, 70 },
	{ NVML_FI_DEV_NVLINK_LINK_COUNT, "links", GPU, ANY, 4 },
	{ NVML_FI_DEV_NVLINK_GET_STATE, "link_state", LINK, ANY, 1 },
	{ NVML_FI_DEV_NVLINK_THROUGHPUT_DATA_TX, "link_tx", LINK_OR_ALL, UP_TO_4, 1LL << 40, 1024 },
	{ NVML_FI_DEV_NVLINK_THROUGHPUT_DATA_RX, "link_rx", LINK_OR_ALL, UP_TO_4, 1LL << 40, 1024 },
	{ NVML_FI_DEV_NVLINK_CRC_FLIT_ERROR_COUNT_TOTAL, "link_crc", TOTAL, UP_TO_3, 100 },
	{ NVML_FI_DEV_NVLINK_REPLAY_ERROR_COUNT_TOTAL, "link_replays", TOTAL, UP_TO_3, 100 },
	{ NVML_FI_DEV_NVLINK_RECOVERY_ERROR_COUNT_TOTAL, "link_recoveries", TOTAL, UP_TO_3, 100 },
	{ NVML_FI_DEV_NVLINK_ERROR_DL_CRC, "link_crc", LINK, ONLY_4, 100 },
	{ NVML_FI_DEV_NVLINK_ERROR_DL_REPLAY, "link_replays", LINK, ONLY_4, 100 },
	{ NVML_FI_DEV_NVLINK_ERROR_DL_RECOVERY, "link_recoveries", LINK, ONLY_4, 100 },
#ifdef NVML_FI_DEV_NVLINK_COUNT_XMIT_BYTES
	{ NVML_FI_DEV_NVLINK_COUNT_XMIT_BYTES, "link_tx", LINK, ONLY_5, 1LL << 40 },
	{ NVML_FI_DEV_NVLINK_COUNT_RCV_BYTES, "link_rx", LINK, ONLY_5, 1LL << 40 },
	{ NVML_FI_DEV_NVLINK_COUNT_RCV_ERRORS, "link_crc", LINK, ONLY_5, 100 },
	{ NVML_FI_DEV_NVLINK_COUNT_LINK_RECOVERY_EVENTS, "link_recoveries", LINK, ONLY_5, 100 },
#endif
};

static nvmlReturn_t read_field(int gpu, const struct field *field, nvmlFieldValue_t *out)
{
	long long links = setting(gpu, "links", 4), up = setting(gpu, "links_up", links);
	long long value = setting(gpu, field->key, field->otherwise);
	bool all =
		field->scope == TOTAL || (field->scope == LINK_OR_ALL && out->scopeId == UINT_MAX);

	if (value < 0 ||
	    (field->generations && !(field->generations >> setting(gpu, "nvlink", 4) & 1)))
		return NVML_ERROR_NOT_SUPPORTED;
	REQUIRE(field->scope == GPU || all || out->scopeId < links);
	if (field->scope != GPU && !all && out->scopeId >= up) {
		if (field->id != NVML_FI_DEV_NVLINK_GET_STATE)
			return NVML_ERROR_NOT_SUPPORTED;
		value = 0;
	}
	value = value / (field->unit ?: 1) * (all ? up : 1);
	if (field->id == NVML_FI_DEV_NVLINK_GET_STATE || field->id == NVML_FI_DEV_MEMORY_TEMP ||
	    field->id == NVML_FI_DEV_NVLINK_LINK_COUNT) {
		out->valueType = NVML_VALUE_TYPE_UNSIGNED_INT;
		out->value.uiVal = value;
	} else {
		out->valueType = NVML_VALUE_TYPE_UNSIGNED_LONG_LONG;
		out->value.ullVal = value;
	}
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetFieldValues(nvmlDevice_t device, int count, nvmlFieldValue_t *values)
{
	nvmlReturn_t result = enter_device(__func__, device);

	REQUIRE(count > 0);
	for (nvmlFieldValue_t *out = values; !result && out < values + count; out++) {
		memset(&out->value, GARBAGE, sizeof(out->value));
		out->nvmlReturn = out->fieldId < NVML_FI_MAX ? NVML_ERROR_NOT_SUPPORTED
							     : NVML_ERROR_INVALID_ARGUMENT;
		for (size_t i = 0; i < sizeof(fields) / sizeof(fields[0]); i++)
			if (fields[i].id == out->fieldId)
				out->nvmlReturn = read_field(device->index, &fields[i], out);
	}
	return result;
}
