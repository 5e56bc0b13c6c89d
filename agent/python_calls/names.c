#include "agent/python_calls/names.h"

#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#include "agent/python_calls/layout.h"
#include "timeline/vocabulary.h"

#define ENTRY_BITS 14
#define ENTRIES (1 << ENTRY_BITS)
#define MIXER 0x9e3779b97f4a7c15
#define SLOT_BASE_TYPE 48

/*
 * A code object's address is reused once it is freed, and holding it would keep the program's
 * objects alive. So an entry is keyed by the strings of the name, which it holds.
 */
struct key {
	struct py_object *first, *second;
	uint64_t rest;
};

struct entry {
	struct key key;
	struct builtin_name value;
};

static struct spans *spans;
static struct entry *entries;

bool names_open(struct spans *transport)
{
	spans = transport;
	if (entries)
		return true;

	/* malloc would keep it afterwards, in the arena of whichever thread came. */
	void *memory = mmap(NULL, ENTRIES * sizeof(*entries), PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	entries = memory == MAP_FAILED ? NULL : memory;
	return entries;
}

static void release_key(struct key key)
{
	py.Py_DecRef(key.first);
	py.Py_DecRef(key.second);
}

void names_close(bool release)
{
	struct entry *old = entries;

	entries = NULL;
	for (int i = 0; old && release && i < ENTRIES; i++)
		release_key(old[i].key);
	if (old)
		munmap(old, ENTRIES * sizeof(*old));
}

static struct entry *entry_for(struct key key)
{
	uint64_t hash = ((uintptr_t)key.first * MIXER + (uintptr_t)key.second + key.rest) * MIXER;

	return &entries[hash >> (64 - ENTRY_BITS)];
}

static bool holds(const struct entry *entry, struct key key)
{
	return entry->key.first == key.first && entry->key.second == key.second &&
	       entry->key.rest == key.rest && spans_name_is_current(spans, entry->value.name);
}

static struct builtin_name remember(struct key key, struct builtin_name value)
{
	struct entry *entry = entry_for(key);
	struct key old = entry->key;

	py.Py_IncRef(key.first);
	py.Py_IncRef(key.second);
	*entry = (struct entry){ key, value };
	release_key(old);
	return value;
}

/* A file's name may have bytes that are no UTF-8, which Python keeps as surrogates. */
static void copy_text(char text[SPAN_MAX_NAME], struct py_object *string)
{
	struct py_object *bytes = py.PyUnicode_AsEncodedString(string, NULL, "backslashreplace");

	snprintf(text, SPAN_MAX_NAME, "%s", bytes ? py.PyBytes_AsString(bytes) : "?");
	if (!bytes)
		py.PyErr_Clear();
	py.Py_DecRef(bytes);
}

static __attribute__((noinline)) span_name define_code(struct key key)
{
	char name[SPAN_MAX_NAME], file[SPAN_MAX_NAME];

	copy_text(name, key.first);
	copy_text(file, key.second);

	span_name defined =
		spans_name(spans, CAT_PYTHON, name, strlen(name),
			   FIELDS(field_text(KEY_FILE, file), field_uint(KEY_LINE, key.rest)));

	return remember(key, (struct builtin_name){ defined }).name;
}

span_name name_of_code(struct py_object *code)
{
	struct key key = { PY_FIELD(void *, code, code.name), PY_FIELD(void *, code, code.file),
			   PY_FIELD(uint32_t, code, code.first_line) };
	const struct entry *entry = entry_for(key);

	return holds(entry, key) ? entry->value.name : define_code(key);
}

/* The class whose method it is, or NULL for a function. A subclass may have overridden it. */
static struct py_type *find_owner(struct py_object *callable)
{
	if (!py_is_builtin(callable))
		return ((struct py_method_descriptor *)callable)->owner;

	const struct py_builtin *builtin = (void *)callable;
	struct py_object *name = py.PyUnicode_FromString(builtin->def->name);
	struct py_type *type = name && builtin->self ? builtin->self->type : NULL, *owner = NULL;

	for (; type && !owner; type = py.PyType_GetSlot(type, SLOT_BASE_TYPE)) {
		const struct py_method_descriptor *found = (void *)py.type_lookup(type, name);

		if (found && found->head.type == py.PyMethodDescr_Type &&
		    found->def == builtin->def)
			owner = found->owner;
	}
	if (!name)
		py.PyErr_Clear();
	py.Py_DecRef(name);
	return owner;
}

static enum builtin_kind kind_of(const char *module, const char *name)
{
	static const char *const switches[] = { "enable", "disable", "start", "stop" };

	if (strcmp(module, "posix") == 0 && strcmp(name, "_exit") == 0)
		return BUILTIN_EXIT;
	for (size_t i = 0; i < ARRAY_SIZE(switches); i++)
		if (strcmp(name, switches[i]) == 0)
			return BUILTIN_MAY_SET_HOOK;
	return strstr(name, "profil") ? BUILTIN_MAY_SET_HOOK : BUILTIN_PLAIN;
}

static __attribute__((noinline)) struct builtin_name
define_builtin(struct py_object *callable, const char *name, struct key key)
{
	char module[SPAN_MAX_NAME] = "", text[2 * SPAN_MAX_NAME];
	const struct py_type *owner = find_owner(callable);

	if (key.first)
		copy_text(module, key.first);
	if (owner)
		snprintf(text, sizeof(text), "<method '%s' of '%s' objects>", name, owner->name);
	else
		snprintf(text, sizeof(text), "<%s%s%s%s>",
			 ((struct py_builtin *)callable)->self ? "built-in method " : "", module,
			 *module ? "." : "", name);
	return remember(key, (struct builtin_name){
				     spans_name(spans, CAT_PYTHON, text, strlen(text), NO_FIELDS),
				     kind_of(module, name) });
}

struct builtin_name name_of_builtin(struct py_object *callable)
{
	const struct py_builtin *builtin = py_is_builtin(callable) ? (void *)callable : NULL;
	const struct py_method_def *def =
		builtin ? builtin->def : ((struct py_method_descriptor *)callable)->def;
	struct key key = { .rest = (uintptr_t)def * MIXER };

	if (builtin && builtin->module && builtin->module->type == py.PyUnicode_Type)
		key.first = builtin->module;
	/* pybind11 frees its definitions, so the address alone will not do. */
	for (const char *letter = def->name; *letter; letter++)
		key.rest = key.rest * 33 + *letter;

	const struct entry *entry = entry_for(key);

	return holds(entry, key) ? entry->value : define_builtin(callable, def->name, key);
}
