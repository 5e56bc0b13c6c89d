#include "gpu/cupti/devices.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "timeline/rows.h"
#include "timeline/vocabulary.h"

#define MAX_ROWS 1024

struct uuid {
	char text[sizeof("GPU-") + 36];
};

/* As nvidia-smi shows it. */
static struct uuid format_uuid(const uint8_t bytes[16])
{
	struct uuid uuid = { "GPU" };
	char *at = uuid.text + strlen(uuid.text);

	for (int i = 0; i < 16; i++)
		at += sprintf(at, i == 0 || (i >= 4 && i <= 10 && i % 2 == 0) ? "-%02x" : "%02x",
			      bytes[i]);
	return uuid;
}

static struct field positive(const char *key, uint64_t value)
{
	return field_if(value, field_uint(key, value));
}

/* What NVML said stands: under MIG the driver describes only the process's slice. */
static void fill_gaps(struct timeline *timeline, struct row *row, struct fields fields)
{
	for (size_t i = 0; i < fields.count; i++)
		if (row_get(row, fields.items[i].key).type == FIELD_UNKNOWN)
			row_set(timeline, row, (struct fields){ &fields.items[i], 1 });
}

name_id device_describe(struct timeline *timeline, const struct cupti_device *device)
{
	char address[sizeof(device->address) + 1] = "", name[sizeof(device->name) + 1] = "";
	struct uuid uuid = format_uuid(device->uuid);
	bool has_uuid = memcmp(device->uuid, (uint8_t[16]){ 0 }, sizeof(device->uuid)) != 0;
	/* Two transfers in each cycle. */
	uint64_t bandwidth = 2000ULL * device->memory_clock_khz * (device->memory_bus_bits / 8);

	for (size_t i = 0; i < sizeof(device->address); i++)
		address[i] = (char)tolower((unsigned char)device->address[i]);
	memcpy(name, device->name, sizeof(device->name));
	if (!*address || address[strspn(address, "0123456789abcdef:.")] ||
	    rows_declare(timeline, TABLE_GPUS)->count >= MAX_ROWS)
		return 0;
	fill_gaps(timeline, rows_put(timeline, TABLE_GPUS, address),
		  FIELDS(field_text("address", address), field_text("name", *name ? name : NULL),
			 field_if(has_uuid, field_text("uuid", uuid.text)),
			 positive("memory_bytes", device->memory_bytes),
			 positive("sm_count", device->sm_count),
			 positive("compute_major", device->compute_major),
			 field_if(device->compute_major,
				  field_uint("compute_minor", device->compute_minor)),
			 positive("clock_khz", device->clock_khz),
			 positive("memory_bytes_per_s", bandwidth)));
	return timeline_intern(timeline, address);
}
