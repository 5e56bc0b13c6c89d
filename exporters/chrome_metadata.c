#include "exporters/chrome_metadata.h"

#include "exporters/json.h"

/* Writes a comma unless the list or object has just been opened, then the key, if any. */
static void begin_item(struct writer *out, const char *key)
{
	if (!strchr("[{", out->bytes[out->used - 1]))
		writer_puts(out, ",");
	if (key) {
		json_text(out, key);
		writer_puts(out, ":");
	}
}

static void put_number(struct writer *out, const char *key, uint64_t value)
{
	begin_item(out, key);
	json_uint(out, value);
}

static void put_text(struct writer *out, const char *key, const char *text)
{
	begin_item(out, key);
	json_text(out, text);
}

static void put_raw(struct writer *out, const char *key, const char *json)
{
	begin_item(out, key);
	writer_puts(out, json);
}

static void put_source(const struct timeline *timeline, const struct timeline_source *source,
		       struct writer *out)
{
	static const char *const statuses[] = {
		[SOURCE_OK] = "ok",
		[SOURCE_PARTIAL] = "partial",
		[SOURCE_UNAVAILABLE] = "unavailable",
	};

	put_raw(out, NULL, "{");
	put_text(out, "name", timeline_text(timeline, source->name));
	put_text(out, "status", statuses[source->status]);
	if (source->reason)
		put_text(out, "reason", timeline_text(timeline, source->reason));
	if (source->status != SOURCE_UNAVAILABLE) {
		put_number(out, "events", source->events);
		put_number(out, "lost", source->lost);
		put_raw(out, "lost_is_exact", source->lost_unknown ? "false" : "true");
	}
	writer_puts(out, "}");
}

static void put_label(const struct timeline *timeline, const struct timeline_label *label,
		      struct writer *out)
{
	put_raw(out, NULL, "{");
	put_text(out, "key", timeline_text(timeline, label->key));
	put_text(out, "value", timeline_text(timeline, label->value));
	if (label->pid)
		put_number(out, "pid", label->pid);
	writer_puts(out, "}");
}

void chrome_put_metadata(struct timeline *timeline, struct writer *out)
{
	const struct timeline_info *info = timeline_info(timeline);

	writer_puts(out, "\"displayTimeUnit\":\"ns\"");
	if (info->start_unix_ns)
		put_number(out, "baseTimeNanoseconds",
			   info->start_unix_ns); /* as PyTorch writes it */
	writer_puts(out, ",\n\"metadata\":{");
	put_text(out, "producer", "ebprof");
	put_text(out, "host", timeline_text(timeline, info->host));
	put_text(out, "kernel", timeline_text(timeline, info->kernel_release));
	if (info->start_monotonic_ns || !info->format) {
		put_number(out, "base_boot_ns", info->start);
		put_number(out, "base_monotonic_ns", info->start_monotonic_ns);
	}
	if (info->start_unix_ns)
		put_number(out, "base_unix_ns", info->start_unix_ns);
	put_number(out, "duration_ns", info->end - info->start);
	put_raw(out, "truncated", info->truncated ? "true" : "false");
	put_raw(out, "sources", "[");
	vec_for_each(source, &info->sources)
		put_source(timeline, source, out);
	writer_puts(out, "],\"labels\":[");
	vec_for_each(label, &info->labels)
		put_label(timeline, label, out);
	writer_puts(out, "],\"warnings\":[");
	vec_for_each(warning, &info->warnings)
		put_text(out, NULL, timeline_text(timeline, *warning));
	writer_puts(out, "]}");
}
