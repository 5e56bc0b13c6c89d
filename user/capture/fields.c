#include "capture/fields.h"

#include <string.h>

static void append(byte_list *bytes, const void *data, size_t size)
{
	vec_reserve(bytes, size);
	memcpy(bytes->items + bytes->count, data, size);
	bytes->count += size;
}

void fields_pack(byte_list *bytes, struct fields fields)
{
	for (size_t i = 0; i < fields.count; i++) {
		const struct field *field = &fields.items[i];

		append(bytes, field->key, strlen(field->key) + 1);
		vec_push(bytes, field->type);
		if (field->type == FIELD_TEXT)
			append(bytes, field->text, strlen(field->text) + 1);
		else
			append(bytes, &field->u, sizeof(field->u));
	}
}

/* Just past the text's NUL, or NULL if it has none. */
static const char *skip_text(const char *at, const char *end)
{
	const char *nul = memchr(at, '\0', end - at);

	return nul ? nul + 1 : NULL;
}

bool fields_unpack(const char *bytes, size_t size, field_list *fields)
{
	for (const char *at = bytes, *end = bytes + size; at < end;) {
		struct field field = { at };

		at = skip_text(at, end);
		if (!at || at == end)
			return false;

		unsigned char type = *at++;

		field.type = type <= FIELD_TEXT ? type : FIELD_UNKNOWN;
		if (field.type == FIELD_TEXT) {
			field.text = at;
			at = skip_text(at, end);
		} else if ((size_t)(end - at) >= sizeof(field.u)) {
			memcpy(&field.u, at, sizeof(field.u));
			at += sizeof(field.u);
		} else {
			at = NULL;
		}
		if (!at)
			return false;
		vec_push(fields, field);
	}
	return true;
}

struct field *fields_find(const field_list *fields, const char *key)
{
	vec_for_each(field, fields)
		if (strcmp(field->key, key) == 0)
			return field;
	return NULL;
}
