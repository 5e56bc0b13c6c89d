#include "gpu/nvml/monitor/fields.h"

#include <limits.h>
#include <sys/param.h>

#include "base/memory.h"
#include "base/units.h"

#define MAX_NVLINKS 64
#define MAX_CHOICES 3

enum scope {
	OF_GPU,
	OF_LINK_TOTAL, /* a field that is itself the sum */
	OF_ALL_LINKS,  /* NVML sums the links if it is asked to */
	OF_EACH_LINK,
};

struct field_choice {
	unsigned id;
	enum scope scope;
	bool in_kib;
};

/* Each generation of NVLink has its own fields. The first that a GPU does not refuse is used. */
static const struct field_measure {
	enum health_measure measure;
	struct field_choice choices[MAX_CHOICES];
} measures[] = {
	{ MEASURE_ECC_CORRECTED, { { NVML_FI_DEV_ECC_SBE_VOL_TOTAL } } },
	{ MEASURE_ECC_UNCORRECTED, { { NVML_FI_DEV_ECC_DBE_VOL_TOTAL } } },
	{ MEASURE_MEMORY_TEMPERATURE, { { NVML_FI_DEV_MEMORY_TEMP } } },
	{ MEASURE_NVLINKS_UP, { { NVML_FI_DEV_NVLINK_GET_STATE, OF_EACH_LINK } } },
	{ MEASURE_NVLINK_SENT,
	  { { NVML_FI_DEV_NVLINK_THROUGHPUT_DATA_TX, OF_ALL_LINKS, true },
	    { NVML_FI_DEV_NVLINK_COUNT_XMIT_BYTES, OF_EACH_LINK } } },
	{ MEASURE_NVLINK_RECEIVED,
	  { { NVML_FI_DEV_NVLINK_THROUGHPUT_DATA_RX, OF_ALL_LINKS, true },
	    { NVML_FI_DEV_NVLINK_COUNT_RCV_BYTES, OF_EACH_LINK } } },
	{ MEASURE_NVLINK_CRC_ERRORS,
	  { { NVML_FI_DEV_NVLINK_CRC_FLIT_ERROR_COUNT_TOTAL, OF_LINK_TOTAL },
	    { NVML_FI_DEV_NVLINK_ERROR_DL_CRC, OF_EACH_LINK },
	    { NVML_FI_DEV_NVLINK_COUNT_RCV_ERRORS, OF_EACH_LINK } } },
	{ MEASURE_NVLINK_REPLAYS,
	  { { NVML_FI_DEV_NVLINK_REPLAY_ERROR_COUNT_TOTAL, OF_LINK_TOTAL },
	    { NVML_FI_DEV_NVLINK_ERROR_DL_REPLAY, OF_EACH_LINK } } },
	{ MEASURE_NVLINK_RECOVERIES,
	  { { NVML_FI_DEV_NVLINK_RECOVERY_ERROR_COUNT_TOTAL, OF_LINK_TOTAL },
	    { NVML_FI_DEV_NVLINK_ERROR_DL_RECOVERY, OF_EACH_LINK },
	    { NVML_FI_DEV_NVLINK_COUNT_LINK_RECOVERY_EVENTS, OF_EACH_LINK } } },
};

static void ask(const struct monitored_gpu *gpu, nvmlFieldValue_t *fields, size_t count)
{
	nvmlReturn_t status =
		NVML_CALL(gpu->nvml, nvmlDeviceGetFieldValues, gpu->handle, (int)count, fields);

	for (size_t i = 0; status && i < count; i++)
		fields[i].nvmlReturn = status;
}

/* Nothing that is read here is negative or a fraction, and all ones is NVML's "not available". */
static nvmlReturn_t value_of(const nvmlFieldValue_t *field, uint64_t *value)
{
	if (field->nvmlReturn)
		return field->nvmlReturn;
	switch (field->valueType) {
	case NVML_VALUE_TYPE_UNSIGNED_SHORT:
		*value = (uint16_t)field->value;
		return NVML_SUCCESS;
	case NVML_VALUE_TYPE_UNSIGNED_INT:
	case NVML_VALUE_TYPE_SIGNED_INT:
		*value = (uint32_t)field->value;
		return *value == UINT32_MAX ? NVML_ERROR_UNKNOWN : NVML_SUCCESS;
	case NVML_VALUE_TYPE_UNSIGNED_LONG:
	case NVML_VALUE_TYPE_UNSIGNED_LONG_LONG:
	case NVML_VALUE_TYPE_SIGNED_LONG_LONG:
		*value = field->value;
		return *value == UINT64_MAX ? NVML_ERROR_UNKNOWN : NVML_SUCCESS;
	}
	return NVML_ERROR_UNKNOWN;
}

void fields_count_nvlinks(struct inquiry *inquiry)
{
	nvmlFieldValue_t field = { NVML_FI_DEV_NVLINK_LINK_COUNT };
	struct health_reading reading = { MEASURE_NVLINKS };

	if (!inquiry_wants(inquiry, MEASURE_NVLINKS))
		return;
	ask(inquiry->gpu, &field, 1);
	reading.status = value_of(&field, &reading.value);
	inquiry->gpu->nvlinks = reading.status ? 0 : MIN(reading.value, MAX_NVLINKS);
	inquiry_add(inquiry, reading);
}

static const struct field_choice *choice_of(const struct monitored_gpu *gpu,
					    const struct field_measure *measure)
{
	return &measure->choices[gpu->choice[measure->measure]];
}

static size_t field_count(const struct monitored_gpu *gpu, const struct field_choice *choice)
{
	if (choice->scope == OF_EACH_LINK)
		return gpu->nvlinks;
	return choice->scope == OF_GPU || gpu->nvlinks;
}

/* A link that is down may refuse, so the sum is of those that answer, and its basis says which. */
static struct health_reading sum(enum health_measure measure, const struct field_choice *choice,
				 const nvmlFieldValue_t *fields, size_t count)
{
	struct health_reading reading = { measure, NVML_ERROR_NOT_SUPPORTED, choice->id };
	nvmlReturn_t trouble = NVML_SUCCESS;

	for (size_t i = 0; i < count; i++) {
		uint64_t value = 0;
		nvmlReturn_t status = value_of(&fields[i], &value);

		reading.basis = reading.basis * 31 + !status;
		if (status && !library_refuses(status) && !health_status_is_fatal(trouble))
			trouble = status;
		if (status)
			continue;
		reading.status = NVML_SUCCESS;
		/* One that sleeps to save power is up. */
		if (measure == MEASURE_NVLINKS_UP)
			value = value != NVML_NVLINK_STATE_INACTIVE;
		reading.value += choice->in_kib ? value * KIB : value;
	}
	reading.status = trouble ?: reading.status;
	return reading;
}

/* Takes and returns a bit for each entry of `measures` that has no reading yet. */
static unsigned read_round(struct inquiry *inquiry, unsigned pending)
{
	struct monitored_gpu *gpu = inquiry->gpu;
	nvmlFieldValue_t fields[ARRAY_SIZE(measures) * MAX_NVLINKS];
	size_t counts[ARRAY_SIZE(measures)] = { 0 }, used = 0;
	unsigned left = 0;

	for (size_t i = 0; i < ARRAY_SIZE(measures); i++) {
		const struct field_choice *choice = choice_of(gpu, &measures[i]);

		if (pending >> i & 1 && inquiry_wants(inquiry, measures[i].measure))
			counts[i] = field_count(gpu, choice);
		for (unsigned link = 0; link < counts[i]; link++)
			fields[used++] = (nvmlFieldValue_t){
				choice->id, choice->scope == OF_ALL_LINKS ? UINT_MAX : link
			};
	}
	if (used)
		ask(gpu, fields, used);
	used = 0;
	for (size_t i = 0; i < ARRAY_SIZE(measures); used += counts[i++]) {
		if (!counts[i])
			continue;

		const struct field_choice *choice = choice_of(gpu, &measures[i]);
		struct health_reading reading =
			sum(measures[i].measure, choice, fields + used, counts[i]);
		uint8_t *chosen = &gpu->choice[reading.measure];

		if (library_refuses(reading.status) && *chosen + 1 < MAX_CHOICES && choice[1].id) {
			++*chosen;
			left |= 1U << i;
		} else {
			inquiry_add(inquiry, reading);
		}
	}
	return left;
}

void fields_read(struct inquiry *inquiry)
{
	for (unsigned pending = UINT_MAX; pending;)
		pending = read_round(inquiry, pending);
}
