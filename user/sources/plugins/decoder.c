#include "sources/plugins/decoder.h"

#include <xxhash.h>

#include "base/table.h"
#include "capture/fields.h"
#include "importers/own_rows.h"
#include "sources/plugins/records.h"
#include "timeline/steps.h"
#include "timeline/vocabulary.h"

/* Of a plugin's events and of their arguments, since a timeline holds all names in memory. */
#define MOST_NAMES 16384
#define NAME_PAST_LIMIT "(too many names)"

struct decoded_plugin {
	struct decoding *row; /* NULL until its name is known */
	name_id category;
	name_id tracks[PLUGIN_MOST_TRACKS];
	struct table names; /* the hashes of those that it has used */
	bool has_too_many_names;
};

struct decoded {
	struct decoding *decoding;
	struct timeline *timeline;
	struct decoded_plugin plugins[MOST_PLUGINS];
	field_list fields;
};

static void *create(struct decoding *decoding)
{
	struct decoded *self = xcalloc(1, sizeof(*self));

	self->decoding = decoding;
	self->timeline = decoding_timeline(decoding);
	return self;
}

static bool is_whole(const struct plugin_record *record, size_t size)
{
	return size > sizeof(*record) && record->plugin < MOST_PLUGINS &&
	       memchr(record->text, '\0', size - sizeof(*record));
}

static void survey(void *context, const struct record_header *header, size_t size)
{
	const struct plugin_record *record = (const void *)header;
	struct decoded *self = context;

	if (!is_whole(record, size))
		return;

	struct decoded_plugin *plugin = &self->plugins[record->plugin];

	if (header->kind == PLUGIN_NAME && !plugin->row) {
		char *name = xasprintf(PLUGIN_PREFIX "%s", record->text);

		plugin->row = decoding_open_row(self->decoding, name);
		plugin->category = timeline_intern(self->timeline, name);
		plugin->names = TABLE_OF(uint64_t, bool);
		free(name);
	} else if (header->kind == PLUGIN_TRACK && record->subject < PLUGIN_MOST_TRACKS) {
		plugin->tracks[record->subject] = timeline_intern(self->timeline, record->text);
	}
}

static bool admit_name(struct decoded_plugin *plugin, const char *name)
{
	uint64_t hash = XXH3_64bits(name, strlen(name));

	if (table_get(&plugin->names, &hash))
		return true;
	if (plugin->names.count < MOST_NAMES)
		return table_put(&plugin->names, &hash);
	if (!plugin->has_too_many_names)
		decoding_set_status(plugin->row, SOURCE_PARTIAL,
				    "it used too many names; what varies belongs in arguments");
	plugin->has_too_many_names = true;
	return false;
}

static void decode_event(struct decoded *self, struct decoded_plugin *plugin,
			 const struct plugin_record *record, size_t size)
{
	const struct timeline_info *info = timeline_info(self->timeline);
	size_t skipped = strlen(record->text) + 1;
	bool is_span = record->header.kind == PLUGIN_SPAN;
	struct event event = { is_span ? EVENT_SPAN : EVENT_INSTANT, .category = plugin->category,
			       .start = record->header.time,
			       .duration = is_span ? record->number : 0 };

	self->fields.count = 0;
	if (record->subject >= PLUGIN_MOST_TRACKS || !plugin->tracks[record->subject] ||
	    !fields_unpack(record->text + skipped, size - sizeof(*record) - skipped,
			   &self->fields)) {
		decoding_malformed(plugin->row);
		return;
	}
	if (event.start > info->end ||
	    (event.start < info->start && event.duration <= info->start - event.start))
		return;
	event.name = timeline_intern(
		self->timeline, admit_name(plugin, record->text) ? record->text : NAME_PAST_LIMIT);
	vec_for_each(field, &self->fields)
		if (!admit_name(plugin, field->key))
			field->type = FIELD_UNKNOWN;
	if (event.start < info->start) {
		event.duration -= info->start - event.start;
		event.start = info->start;
		vec_push(&self->fields, field_bool(KEY_BEGAN_EARLIER, true));
	}

	struct track track = { TRACK_ASYNC, HOST_PID, .index = ASYNC_WITHOUT_STEPS,
			       .name = plugin->tracks[record->subject] };

	decoding_add_with(plugin->row, timeline_track(self->timeline, track), &event,
			  (struct fields){ self->fields.items, self->fields.count });
}

static void decode_loss(struct decoded_plugin *plugin, const struct plugin_record *record)
{
	static const char *const causes[LOSS_CAUSES] = {
		[LOSS_REPORTED] = "it says that it lost events",
		[LOSS_TOO_FAST] = "it sent events faster than a plugin may",
		[LOSS_INVALID] = "some of its events had a wrong handle, name or time",
		[LOSS_NO_SPACE] = "it used up its share of the capture",
	};

	if (record->subject == LOSS_UNCOUNTED) {
		decoding_partial(plugin->row, causes[LOSS_REPORTED]);
		return;
	}
	decoding_lost(plugin->row, record->header.time, record->number);
	decoding_set_status(
		plugin->row, SOURCE_PARTIAL,
		causes[record->subject < LOSS_CAUSES ? record->subject : LOSS_REPORTED]);
}

static void decode_remark(struct decoded_plugin *plugin, const struct plugin_record *record)
{
	if (record->subject == REMARK_CUT_SHORT)
		decoding_partial(plugin->row, record->text);
	else
		decoding_set_status(plugin->row,
				    record->subject == REMARK_NOTE          ? SOURCE_OK
				    : record->subject == REMARK_UNAVAILABLE ? SOURCE_UNAVAILABLE
									    : SOURCE_PARTIAL,
				    record->text);
}

static void decode(void *context, const struct record_header *header, size_t size)
{
	const struct plugin_record *record = (const void *)header;
	struct decoded *self = context;

	if (header->kind < PLUGIN_SPAN || header->kind > PLUGIN_REMARK)
		return;
	if (!is_whole(record, size) || !self->plugins[record->plugin].row) {
		decoding_malformed(self->decoding);
		return;
	}

	struct decoded_plugin *plugin = &self->plugins[record->plugin];

	if (header->kind == PLUGIN_LOSS)
		decode_loss(plugin, record);
	else if (header->kind == PLUGIN_REMARK)
		decode_remark(plugin, record);
	else
		decode_event(self, plugin, record, size);
}

static void finish(void *context)
{
	struct decoded *self = context;

	for (size_t i = 0; i < MOST_PLUGINS; i++) {
		decoding_close_row(self->plugins[i].row);
		table_free(&self->plugins[i].names);
	}
	vec_free(&self->fields);
	free(self);
}

const struct decoder plugins_decoder = { create, survey, decode, finish };
