#include "analysis/sections.h"

#include <string.h>

extern const struct section flight_section;
extern const struct section merged_section;
extern const struct section ranks_section;
extern const struct section device_levels_section;
extern const struct section plugins_section;
extern const struct section samples_section;
extern const struct section hangs_section;
extern const struct section gpu_work_section;
extern const struct section gpus_section;
extern const struct section gpu_counters_section;
extern const struct section waits_section;
extern const struct section python_section;
extern const struct section flows_section;
extern const struct section host_net_section;
extern const struct section pcie_section;
extern const struct section uncore_section;
extern const struct section io_section;
extern const struct section counters_section;

static const struct section *const sections[] = {
	&ranks_section,  &merged_section,   &samples_section,      &hangs_section,
	&gpus_section,   &gpu_work_section, &gpu_counters_section, &waits_section,
	&python_section, &flows_section,    &host_net_section,     &pcie_section,
	&uncore_section, &io_section,       &counters_section,     &device_levels_section,
	&flight_section, &plugins_section,
};

void sections_print_text(const struct page *page)
{
	for (size_t i = 0; i < ARRAY_SIZE(sections); i++)
		if (sections[i]->print)
			sections[i]->print(page);
}

static void print_field(struct json_printer *json, struct field field)
{
	if (field.type == FIELD_INT)
		json_print_int(json, field.key, field.i);
	else if (field.type == FIELD_UINT)
		json_print_uint(json, field.key, field.u);
	else if (field.type == FIELD_DOUBLE)
		json_print_double(json, field.key, field.d);
	else if (field.type == FIELD_BOOL)
		json_print_bool(json, field.key, field.u);
	else if (field.type == FIELD_TEXT)
		json_print_text(json, field.key, field.text);
	else
		json_print_null(json, field.key);
}

static void print_fields(struct json_printer *json, const struct row *row, const char *keys)
{
	char *copy = xstrdup(keys), *rest = NULL;

	for (char *key = strtok_r(copy, " ", &rest); key; key = strtok_r(NULL, " ", &rest))
		print_field(json, row_get(row, key));
	free(copy);
}

static void print_table(struct json_printer *json, const struct section_table *table,
			const row_list *rows)
{
	const char *dot = strchr(table->name, '.');

	if (!dot) {
		print_fields(json, rows && rows->count ? rows->items[0] : NULL, table->keys);
		return;
	}
	if (!rows) {
		json_print_null(json, dot + 1);
		return;
	}
	json_print_open(json, dot + 1, '[');
	vec_for_each(row, rows) {
		json_print_open(json, NULL, '{');
		print_fields(json, *row, table->keys);
		json_print_close(json, '}');
	}
	json_print_close(json, ']');
}

void sections_print_json(struct json_printer *json, struct timeline *timeline, const char *name)
{
	VEC(const struct section_table *) tables = { 0 };
	size_t length = strlen(name);
	bool measured = false;

	for (size_t i = 0; i < ARRAY_SIZE(sections); i++)
		for (const struct section_table *at = sections[i]->tables; at && at->name; at++)
			if (strcspn(at->name, ".") == length &&
			    strncmp(at->name, name, length) == 0) {
				vec_push(&tables, at);
				measured |= rows_of(timeline, at->name) != NULL;
			}
	if (measured && tables.items[0]->is_list) {
		json_print_open(json, name, '[');
		vec_for_each(row, rows_of(timeline, name)) {
			json_print_open(json, NULL, '{');
			vec_for_each(table, &tables)
				print_fields(json, *row, (*table)->keys);
			json_print_close(json, '}');
		}
		json_print_close(json, ']');
	} else if (measured) {
		json_print_open(json, name, '{');
		vec_for_each(table, &tables)
			print_table(json, *table, rows_of(timeline, (*table)->name));
		json_print_close(json, '}');
	} else {
		json_print_null(json, name);
	}
	vec_free(&tables);
}
