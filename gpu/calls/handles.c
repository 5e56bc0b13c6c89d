#include "gpu/calls/handles.h"

#include <string.h>
#include <sys/param.h>

#include "target/symbol_names.h"

#define LONGEST_CHAIN 4
#define CLANGS_STUB "__device_stub__"

/* What became of a kernel's handle, or that a module was unloaded. */
struct change {
	uint64_t pid, handle, time;
	uint64_t module, original;
	name_id name;
};

typedef VEC(struct change) change_list;

struct handles {
	struct decoding *decoding;
	change_list kernels, unloads;
	uint64_t trusted_until;
	bool sorted;
};

struct handles *handles_new(struct decoding *decoding)
{
	struct handles *handles = xcalloc(1, sizeof(*handles));

	handles->decoding = decoding;
	handles->trusted_until = UINT64_MAX;
	return handles;
}

void handles_free(struct handles *handles)
{
	vec_free(&handles->kernels);
	vec_free(&handles->unloads);
	free(handles);
}

void handles_set_name(struct handles *handles, uint32_t pid, uint64_t handle, uint64_t time,
		      uint64_t module, const char *linker_name, size_t length)
{
	char *copy = xstrndup(linker_name, length), *name = symbol_name(copy, NAME_FULL);
	char *stub = strstr(name, CLANGS_STUB);

	if (stub)
		memmove(stub, stub + strlen(CLANGS_STUB), strlen(stub + strlen(CLANGS_STUB)) + 1);
	vec_push(&handles->kernels,
		 (struct change){
			 pid, handle, time, module,
			 .name = timeline_intern(decoding_timeline(handles->decoding), name) });
	free(name);
	free(copy);
}

void handles_set_alias(struct handles *handles, uint32_t pid, uint64_t handle, uint64_t time,
		       uint64_t original)
{
	if (handle != original)
		vec_push(&handles->kernels,
			 (struct change){ pid, handle, time, .original = original });
}

void handles_unload(struct handles *handles, uint32_t pid, uint64_t module, uint64_t time)
{
	vec_push(&handles->unloads, (struct change){ pid, module, time });
}

void handles_distrust(struct handles *handles, uint64_t time)
{
	handles->trusted_until = MIN(handles->trusted_until, time);
}

static int compare_changes(const void *left, const void *right)
{
	const struct change *a = left, *b = right;

	return COMPARE(a->pid, b->pid) ?: COMPARE(a->handle, b->handle) ?: COMPARE(a->time, b->time);
}

static const struct change *latest(const change_list *changes, struct change key)
{
	size_t low = 0, high = changes->count;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (compare_changes(&changes->items[middle], &key) <= 0)
			low = middle + 1;
		else
			high = middle;
	}

	const struct change *found = low ? &changes->items[low - 1] : NULL;

	return found && found->pid == key.pid && found->handle == key.handle ? found : NULL;
}

static bool was_unloaded(const struct handles *handles, const struct change *change,
			 uint64_t module, uint64_t time)
{
	const struct change *unload =
		latest(&handles->unloads, (struct change){ change->pid, module, time });

	return unload && unload->time > change->time;
}

static bool still_holds(struct handles *handles, const struct change *change, uint64_t time)
{
	if (change->module && (time >= handles->trusted_until ||
			       was_unloaded(handles, change, change->module, time) ||
			       was_unloaded(handles, change, ALL_MODULES, time)))
		return false;
	return decoding_process_end(handles->decoding, change->pid, change->time) >= time;
}

const char *handles_name(struct handles *handles, uint32_t pid, uint64_t handle, uint64_t time)
{
	struct change key = { pid, handle, time };

	if (!handles->sorted) {
		vec_sort(&handles->kernels, compare_changes);
		vec_sort(&handles->unloads, compare_changes);
		handles->sorted = true;
	}
	for (int i = 0; i < LONGEST_CHAIN; i++) {
		const struct change *change = latest(&handles->kernels, key);

		if (!change || !still_holds(handles, change, time))
			break;
		if (change->name)
			return timeline_text(decoding_timeline(handles->decoding), change->name);
		if (!change->original)
			break;
		key = (struct change){ pid, change->original, change->time };
	}
	return NULL;
}
