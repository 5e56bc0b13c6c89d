#include "exporters/xspace/op_names.h"

#include "timeline/vocabulary.h"

#define LOWER "abcdefghijklmnopqrstuvwxyz"
#define UPPER "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define DIGITS "0123456789"
#define WORD LOWER UPPER DIGITS "_"

void op_names_init(struct op_names *names, struct timeline *timeline)
{
	*names = (struct op_names){ timeline, timeline_intern(timeline, CAT_CPU_OP),
				    timeline_intern(timeline, KEY_OP_TYPE),
				    timeline_intern(timeline, "tf_op"),
				    TABLE_OF(name_id[2], name_id) };
}

void op_names_free(struct op_names *names)
{
	table_free(&names->known);
}

void op_name_append_inert(byte_list *text, char letter)
{
	const char *bytes = letter == '<' ? "\u2039" : letter == '>' ? "\u203a" : NULL;

	if (!bytes)
		vec_push(text, letter);
	for (; bytes && *bytes; bytes++)
		vec_push(text, *bytes);
}

void op_name_append_scope(byte_list *text, const char *name)
{
	if (text->count)
		vec_push(text, '/');
	for (; *name; name++) {
		if (*name != ':')
			op_name_append_inert(text, *name);
		else if (name[1] != ':')
			vec_push(text, '.');
	}
}

/* XProf takes any name with such a type, or with none. */
static bool is_jax_type(const char *type)
{
	const char *rest = type + strspn(type, LOWER DIGITS "_");

	return strspn(type, LOWER "_") &&
	       (!*rest || (*rest == '[' && rest[strlen(rest) - 1] == ']'));
}

static bool is_tensorflow_type(const char *type)
{
	return strspn(type, UPPER "_") && !type[strspn(type, WORD)];
}

static bool counts_by_itself(const char *name)
{
	const char *colon = strchr(name, ':');

	return colon && (!colon[1] || is_jax_type(colon + 1) ||
			 (is_tensorflow_type(colon + 1) && strspn(name, LOWER UPPER DIGITS ".") &&
			  name + strspn(name, WORD "./>-") == colon));
}

static void append_tensorflow_name(byte_list *text, const char *name)
{
	name += strspn(name, "/");
	if (!strspn(name, LOWER UPPER DIGITS "."))
		vec_push(text, '.');
	for (; *name; name++)
		vec_push(text, strchr(WORD "./-", *name) ? *name : '_');
}

static name_id compose(struct timeline *timeline, const char *name, const char *type)
{
	byte_list text = { 0 };

	if (is_tensorflow_type(type))
		append_tensorflow_name(&text, name);
	else
		op_name_append_scope(&text, name);
	/* Without a type, XProf takes the last part of the name for it. */
	if (*type && !is_tensorflow_type(type) && !is_jax_type(type)) {
		op_name_append_scope(&text, type);
		type = "";
	}
	vec_push(&text, ':');
	for (; *type; type++)
		op_name_append_inert(&text, *type);

	name_id id = timeline_intern_bytes(timeline, (const char *)text.items, text.count);

	vec_free(&text);
	return id;
}

name_id op_name_of_span(struct op_names *names, const struct event *span)
{
	struct timeline *timeline = names->timeline;

	if (span->category != names->operators || span->kind != EVENT_SPAN ||
	    event_arg(span, names->key_own))
		return 0;

	const struct arg *type = event_arg(span, names->key_type);
	name_id key[2] = { span->name };

	if (type && type->type == ARG_TEXT)
		key[1] = timeline_intern_bytes(timeline, type->text.bytes, type->text.length);

	name_id *known = table_get(&names->known, key);

	if (known)
		return *known;

	const char *name = timeline_text(timeline, span->name);
	name_id id = counts_by_itself(name)
			     ? 0
			     : compose(timeline, name, timeline_text(timeline, key[1]));

	return *(name_id *)table_put(&names->known, key) = id;
}
