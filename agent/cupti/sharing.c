/*
 * From 13.2 CUPTI tells which kinds are enabled. Before that it tells nothing, but keeps the two
 * callbacks side by side in its static data: we find ours there once, and after that only read.
 */
#include "agent/cupti/sharing.h"

#include <link.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "agent/cupti/buffers.h"
#include "agent/sending.h"

/* CUPTI has under 2 MB. A library that it is linked into has more. */
#define MOST_STATIC_DATA (64UL << 20)
/* How long an earlier user is watched for signs of life. */
#define LISTENING_TICKS 10

struct callbacks {
	CUpti_BuffersCallbackRequestFunc request;
	CUpti_BuffersCallbackCompleteFunc complete;
};

struct words {
	const uintptr_t *start;
	size_t count;
};

static const volatile struct callbacks *registered;
static struct callbacks theirs;
static _Atomic bool listening, rival, ever_shared;
static uint32_t our_kinds;

static int find_static_data(struct dl_phdr_info *file, size_t size, void *found)
{
	uintptr_t code = (uintptr_t)cupti.cuptiActivityRegisterCallbacks - file->dlpi_addr;
	const ElfW(Phdr) *data = NULL;
	bool is_cupti = false;

	for (const ElfW(Phdr) *part = file->dlpi_phdr; part < file->dlpi_phdr + file->dlpi_phnum;
	     part++) {
		if (part->p_type != PT_LOAD)
			continue;
		is_cupti |= code - part->p_vaddr < part->p_memsz;
		if (part->p_flags & PF_W)
			data = part;
	}
	if (is_cupti && data && data->p_memsz <= MOST_STATIC_DATA)
		*(struct words *)found = (struct words){
			(const uintptr_t *)((file->dlpi_addr + data->p_vaddr) & ~7UL),
			data->p_memsz / 8,
		};
	return is_cupti;
}

static int register_ours(void)
{
	return cupti.cuptiActivityRegisterCallbacks(buffers_on_request, buffers_on_completion);
}

static bool are_ours(const volatile struct callbacks *callbacks)
{
	return callbacks->request == buffers_on_request &&
	       callbacks->complete == buffers_on_completion;
}

/* Sets `replaced` from a copy of the data, which is made first. */
static int register_and_find(struct callbacks *replaced)
{
	struct words data = { 0 };

	dl_iterate_phdr(find_static_data, &data);

	uintptr_t *before = data.count ? malloc(data.count * 8) : NULL;

	if (before)
		memcpy(before, data.start, data.count * 8);

	int result = register_ours();

	for (size_t i = 0; before && !registered && i + 1 < data.count; i++) {
		if (are_ours((const void *)&data.start[i])) {
			registered = (const void *)&data.start[i];
			memcpy(replaced, &before[i], sizeof(*replaced));
		}
	}
	free(before);
	return result;
}

/* 0 where CUPTI cannot tell. */
static uint32_t enabled_kinds(void)
{
	uint32_t count = 0;

	if (cupti.cuptiActivityGetEnabledKinds)
		cupti.cuptiActivityGetEnabledKinds(NULL, NULL, NULL, &count);
	return count;
}

static void remember(struct callbacks replaced)
{
	if (are_ours(&replaced) || !replaced.request || !replaced.complete)
		return;
	theirs = replaced;
	ever_shared = true;
	listening = true;
}

static int take_callbacks(void)
{
	struct callbacks replaced = { 0 };

	if (registered) {
		remember(*registered);
		return register_ours();
	}

	int result = register_and_find(&replaced);

	remember(replaced);
	return result;
}

int sharing_begin(void)
{
	theirs = (struct callbacks){ 0 };
	our_kinds = 0;
	rival = enabled_kinds() > 0;

	int result = rival ? CUPTI_SUCCESS : take_callbacks();

	/* We have enabled nothing yet, so any traffic is theirs. */
	for (int tick = 0; listening && !rival && tick < LISTENING_TICKS; tick++) {
		cupti.cuptiActivityFlushAll(0);
		sleep_one_tick();
	}
	if (!rival) {
		listening = false;
		return result;
	}
	ever_shared = true;
	return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
}

void sharing_note_kinds(void)
{
	our_kinds = enabled_kinds();
}

void sharing_note_rival(void)
{
	rival = true;
}

void sharing_note_other_user(void)
{
	ever_shared = true;
}

/*
 * Giving way leaves tracing on, so a stray record is not enough. But every tracer asks for calls,
 * and one that registered before us need not do so again.
 */
void sharing_note_foreign_record(uint32_t kind)
{
	sharing_note_other_user();
	if (theirs.request &&
	    (kind == CUPTI_ACTIVITY_KIND_DRIVER || kind == CUPTI_ACTIVITY_KIND_RUNTIME))
		rival = true;
}

bool sharing_rival_gets_records(void)
{
	if (!registered)
		return true;
	return are_ours(registered) ? theirs.request : registered->request;
}

bool sharing_has_rival(void)
{
	if ((registered && !are_ours(registered)) || enabled_kinds() != our_kinds)
		rival = true;
	if (rival)
		ever_shared = true;
	return rival;
}

void sharing_end(void)
{
	if (theirs.request && are_ours(registered))
		cupti.cuptiActivityRegisterCallbacks(theirs.request, theirs.complete);
	listening = false;
}

static bool has_changed_settings(void)
{
	uint32_t thread_ids = CUPTI_ACTIVITY_THREAD_ID_TYPE_DEFAULT;
	struct timespec before, after;
	uint64_t now = 0;

	cupti.cuptiGetThreadIdType(&thread_ids);
	clock_gettime(CLOCK_REALTIME, &before);
	cupti.cuptiGetTimestamp(&now);
	clock_gettime(CLOCK_REALTIME, &after);

	time_t seconds = (time_t)(now / 1000000000);

	/* CUPTI 13 may have no time to tell before its first work. */
	return thread_ids != CUPTI_ACTIVITY_THREAD_ID_TYPE_DEFAULT ||
	       (now && (seconds < before.tv_sec - 1 || seconds > after.tv_sec + 1));
}

bool sharing_others_depend_on_it(void)
{
	return ever_shared || (!registered && !cupti.cuptiActivityGetEnabledKinds) ||
	       sharing_has_rival() || has_changed_settings();
}

bool sharing_pass_on_request(uint8_t **buffer, size_t *size, size_t *records)
{
	if (!(listening || rival) || !theirs.request)
		return false;
	rival = true;
	theirs.request(buffer, size, records);
	return true;
}

void sharing_pass_on_buffer(void *context, uint32_t stream, uint8_t *buffer, size_t size,
			    size_t used)
{
	rival = true;
	if (theirs.complete)
		theirs.complete(context, stream, buffer, size, used);
}
