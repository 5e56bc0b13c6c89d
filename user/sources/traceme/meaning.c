#include "sources/traceme/meaning.h"

#include <ctype.h>
#include <errno.h>
#include <fnmatch.h>

#include "base/table.h"
#include "timeline/vocabulary.h"

#define MAX_NUMBER 64
#define MAX_NESTING 32

struct text {
	const char *bytes;
	size_t length;
};

enum role {
	ROLE_ANNOTATION = 1,
	ROLE_RUNTIME,
	ROLE_OPERATOR, /* TensorFlow's, named node:Type */
	ROLE_ALLOC,
	ROLE_FREE,
	ROLE_NOTHING,
};

/* Few events say who made them, so a name that is not here counts as the user's. */
static const struct {
	const char *pattern;
	enum role role;
} known_names[] = {
	{ "MemoryAllocation", ROLE_ALLOC },
	{ "MemoryDeallocation", ROLE_FREE },
	{ "end: *", ROLE_NOTHING },
	{ "ThreadpoolListener::*", ROLE_NOTHING },
	{ "*::*", ROLE_RUNTIME },
	{ "TFE_*", ROLE_RUNTIME },
	{ "Eager*", ROLE_RUNTIME },
	{ "Executor*", ROLE_RUNTIME },
	{ "FunctionRun", ROLE_RUNTIME },
	{ "SessionRun", ROLE_RUNTIME },
	{ "ValidateInputTypeAndPlacement", ROLE_RUNTIME },
	{ "convert_to_tensor", ROLE_RUNTIME },
	{ "tf.constant", ROLE_RUNTIME },
	{ "@(Prefetch|MapAndBatch|ParseExample|Parallel*)@(Produce|Consume)", ROLE_RUNTIME },
	{ "PjitFunction*", ROLE_RUNTIME },
	{ "PjRt*", ROLE_RUNTIME },
	{ "Tfrt*", ROLE_RUNTIME },
	{ "ParseArguments", ROLE_RUNTIME },
	{ "ParallelFor", ROLE_RUNTIME },
	{ "AllocateOutputBuffers*", ROLE_RUNTIME },
	{ "Handle input*", ROLE_RUNTIME },
	{ "Wait for * holds", ROLE_RUNTIME },
	{ "np.asarray(jax.Array)", ROLE_RUNTIME },
	{ "backend_compile*", ROLE_RUNTIME },
};

/* XProf links events with these, by kinds of its own. `_src` is a file in the framework's build. */
static const char *const private_keys[] = { "_r", "_a", "_p", "_pt", "_c", "_ct", "_src" };

struct meanings {
	struct timeline *timeline;
	struct table roles; /* by name_id */
	struct arg args[EVENT_MAX_ARGS];
	uint32_t arg_count;
	bool is_frameworks; /* by the file that the event names */
};

struct meanings *meanings_new(struct timeline *timeline)
{
	struct meanings *meanings = xcalloc(1, sizeof(*meanings));

	meanings->timeline = timeline;
	meanings->roles = TABLE_OF(name_id, enum role);
	return meanings;
}

void meanings_free(struct meanings *meanings)
{
	table_free(&meanings->roles);
	free(meanings);
}

static struct text trimmed(const char *start, const char *end)
{
	while (start < end && isspace((unsigned char)*start))
		start++;
	while (start < end && isspace((unsigned char)end[-1]))
		end--;
	return (struct text){ start, end - start };
}

static struct arg typed(name_id key, struct text value)
{
	struct arg arg = { key, ARG_TEXT, .text = { value.bytes, value.length } };
	char digits[MAX_NUMBER], *end;

	if (value.length >= sizeof(digits))
		return arg;
	*(char *)mempcpy(digits, value.bytes, value.length) = '\0';
	/* Which leaves out "nan", and an address in hex, which a double would round. */
	if (strspn(digits, "0123456789+-.eE") != value.length)
		return arg;
	errno = 0;

	int64_t integer = strtoll(digits, &end, 10);

	if (!*end && !errno)
		return (struct arg){ key, ARG_INT, .i = integer };
	errno = 0;

	uint64_t large = strtoull(digits, &end, 10);

	if (!*end && !errno && digits[0] != '-')
		return (struct arg){ key, ARG_UINT, .u = large };
	errno = 0;

	double real = strtod(digits, &end);

	return *end || errno ? arg : (struct arg){ key, ARG_DOUBLE, .d = real };
}

static bool starts_with(struct text text, const char *prefix)
{
	return text.length >= strlen(prefix) && memcmp(text.bytes, prefix, strlen(prefix)) == 0;
}

static bool is_private(struct meanings *meanings, struct text key, struct text value)
{
	if (starts_with(key, "_src"))
		meanings->is_frameworks = starts_with(value, "tensorflow/") ||
					  starts_with(value, "external/") ||
					  starts_with(value, "jaxlib/");
	for (size_t i = 0; key.bytes[0] == '_' && i < ARRAY_SIZE(private_keys); i++)
		if (strlen(private_keys[i]) == key.length &&
		    memcmp(private_keys[i], key.bytes, key.length) == 0)
			return true;
	return false;
}

static void add_pair(struct meanings *meanings, const char *start, const char *end)
{
	const char *equals = memchr(start, '=', end - start);

	/* One place is kept for the operator's type. */
	if (!equals || meanings->arg_count == EVENT_MAX_ARGS - 1)
		return;

	struct text key = trimmed(start, equals), value = trimmed(equals + 1, end);

	if (!key.length || !value.length || is_private(meanings, key, value))
		return;
	meanings->args[meanings->arg_count++] =
		typed(timeline_intern_bytes(meanings->timeline, key.bytes, key.length), value);
}

/* A comma inside quotes or brackets belongs to the value. A cut text loses its last pair. */
static void add_pairs(struct meanings *meanings, const char *start, const char *end, bool is_cut)
{
	static const char openers[] = "\"'([{", closers[] = "\"')]}";
	char awaited[MAX_NESTING];
	size_t depth = 0;

	for (const char *at = start; at < end; at++) {
		const char *opener = *at ? strchr(openers, *at) : NULL;

		if (depth && *at == awaited[depth - 1]) {
			depth--;
		} else if (opener && depth < MAX_NESTING) {
			awaited[depth++] = closers[opener - openers];
		} else if (*at == ',' && !depth) {
			add_pair(meanings, start, at);
			start = at + 1;
		}
	}
	if (!is_cut)
		add_pair(meanings, start, end);
}

static struct text split(struct meanings *meanings, const char *text, size_t length, bool is_cut)
{
	const char *end = text + length, *first = memchr(text, '#', length);

	meanings->arg_count = 0;
	meanings->is_frameworks = false;
	if (!first || (end[-1] != '#' && !is_cut))
		return trimmed(text, end);

	const char *second = memchr(first + 1, '#', end - first - 1);

	add_pairs(meanings, first + 1, second ?: end, !second);
	return trimmed(text, first);
}

static bool is_made_of(const char *start, const char *end, const char *signs)
{
	for (const char *at = start; at < end; at++)
		if (!isalnum((unsigned char)*at) && !strchr(signs, *at))
			return false;
	return start < end;
}

static enum role find_role(const char *name)
{
	const char *colon = strchr(name, ':');

	if (colon && (isupper((unsigned char)colon[1]) || colon[1] == '_') &&
	    is_made_of(name, colon, "_./>-") && is_made_of(colon + 1, strchr(name, '\0'), "_>"))
		return ROLE_OPERATOR;
	for (size_t i = 0; i < ARRAY_SIZE(known_names); i++)
		if (fnmatch(known_names[i].pattern, name, FNM_EXTMATCH) == 0)
			return known_names[i].role;
	return ROLE_ANNOTATION;
}

static struct arg *find_arg(struct meanings *meanings, const char *key)
{
	for (uint32_t i = meanings->arg_count; i--;)
		if (strcmp(timeline_text(meanings->timeline, meanings->args[i].key), key) == 0)
			return &meanings->args[i];
	return NULL;
}

static void rename_arg(struct meanings *meanings, const char *old, const char *new)
{
	struct arg *arg = find_arg(meanings, old);

	if (!arg)
		return;
	arg->key = timeline_intern(meanings->timeline, new);
	if (arg->type == ARG_INT && arg->i >= 0)
		arg->type = ARG_UINT;
}

static const char *as_memory(struct meanings *meanings, struct event *event, const char *name)
{
	event->kind = EVENT_INSTANT;
	event->duration = 0;
	event->name = timeline_intern(meanings->timeline, name);
	rename_arg(meanings, "allocator_name", KEY_ALLOCATOR);
	rename_arg(meanings, "allocation_bytes", KEY_BYTES);
	rename_arg(meanings, "addr", KEY_ADDRESS);
	/* XProf would count each event with this argument as a run of that operator. */
	rename_arg(meanings, "tf_op", "operator");
	return CAT_MEMORY;
}

static const char *as_operator(struct meanings *meanings, const char *type, size_t length)
{
	meanings->args[meanings->arg_count++] =
		(struct arg){ timeline_intern(meanings->timeline, KEY_OP_TYPE), ARG_TEXT,
			      .text = { type, length } };
	return CAT_CPU_OP;
}

static const char *classify(struct meanings *meanings, enum role role, struct event *event)
{
	const char *name = timeline_text(meanings->timeline, event->name);
	const struct arg *step = find_arg(meanings, KEY_STEP_NUM);

	if (role == ROLE_ALLOC || role == ROLE_FREE)
		return as_memory(meanings, event, role == ROLE_ALLOC ? NAME_ALLOC : NAME_FREE);
	if (step && step->type == ARG_INT)
		return CAT_STEP;
	if (role == ROLE_OPERATOR)
		return as_operator(meanings, strchr(name, ':') + 1, strlen(strchr(name, ':') + 1));
	/* XLA tells its instructions apart by what follows a dot, as in "dot.4". */
	if (find_arg(meanings, "hlo_op"))
		return as_operator(meanings, name, strcspn(name, "."));
	if (role == ROLE_RUNTIME || meanings->is_frameworks ||
	    find_arg(meanings, "tf_function_call"))
		return CAT_SCOPE;
	return CAT_USER_ANNOTATION;
}

static bool categorize(struct meanings *meanings, struct event *event)
{
	enum role *role = table_put(&meanings->roles, &event->name);

	*role = *role ?: find_role(timeline_text(meanings->timeline, event->name));
	if (*role == ROLE_NOTHING)
		return false;
	event->category = timeline_intern(meanings->timeline, classify(meanings, *role, event));
	event->args = meanings->args;
	event->arg_count = meanings->arg_count;
	return true;
}

bool meanings_fill(struct meanings *meanings, const char *text, size_t length, bool is_cut,
		   struct event *event)
{
	struct text name = split(meanings, text, length, is_cut);

	event->kind = event->duration ? EVENT_SPAN : EVENT_INSTANT;
	event->name = timeline_intern_bytes(meanings->timeline, name.bytes, name.length);
	return categorize(meanings, event);
}

bool meanings_complete(struct meanings *meanings, struct event *event)
{
	meanings->arg_count = 0;
	meanings->is_frameworks = false;
	for (const struct arg *arg = event->args; arg < event->args + event->arg_count; arg++) {
		const char *key = timeline_text(meanings->timeline, arg->key);
		struct text value = { "" };

		if (arg->type == ARG_TEXT)
			value = (struct text){ arg->text.bytes, arg->text.length };
		if (!is_private(meanings, (struct text){ key, strlen(key) }, value) &&
		    meanings->arg_count < EVENT_MAX_ARGS - 1)
			meanings->args[meanings->arg_count++] = *arg;
	}
	return categorize(meanings, event);
}
