/*
 * The NVTX tool that `ebprof -- COMMAND` offers. It keeps the names that a program registers, and
 * passes each call to one probe site, which is a no-op once ebprof has gone.
 */
#include "gpu/nvtx/library.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#include "base/memory.h"
#include "bpf/nvtx.h"
#include "gpu/nvtx/abi.h"
#include "gpu/nvtx/inside/probe_x86_64.h"
#include "gpu/nvtx/inside/texts.h"

/* Before glibc 2.34 they are in libdl, which may be out of this library's reach. */
#pragma weak dlsym
#pragma weak dlerror

#define EXPORTED __attribute__((visibility("default")))
#define WAIT_STEP_NS 500000
#define LONGEST_WAIT_MS 2000
#define XLA_DOMAIN "TSL"

EXPORTED int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t get_export_table);
EXPORTED volatile struct library_root ebprof_nvtx_v1_root = { LIBRARY_MAGIC };

/* The library waits no more. A forked child finds it zeroed, and waits for a probe of its own. */
static volatile bool *settled;
static const char *own_path, *scopes_domain;
static uint64_t last_id;

/* ebprof holds a lock on this library's file for as long as it records. */
static bool is_locked(int fd)
{
	return fd >= 0 && flock(fd, LOCK_SH | LOCK_NB) != 0 && errno == EWOULDBLOCK;
}

static int64_t now_in_ms(void)
{
	struct timespec now = { 0 };

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

/* The variable also reaches processes that are not recorded, as through srun, and they fork. */
static bool parent_waited_in_vain(void)
{
	return ebprof_nvtx_v1_root.gave_up && !ebprof_nvtx_v1_root.answer.pid;
}

/* Without this, a new process's first ranges would come before its probe. */
static __attribute__((noinline)) void wait_for_probe(void)
{
	int saved = errno, cancelling;
	pid_t pid = getpid();

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancelling);

	int fd = parent_waited_in_vain() ? -1 : open(own_path, O_RDONLY | O_CLOEXEC);
	int64_t deadline = now_in_ms() + LONGEST_WAIT_MS;

	while (ebprof_nvtx_v1_root.answer.pid != pid && is_locked(fd) && now_in_ms() < deadline)
		nanosleep(&(struct timespec){ 0, WAIT_STEP_NS }, NULL);
	if (fd >= 0)
		close(fd);
	if (ebprof_nvtx_v1_root.answer.pid != pid)
		ebprof_nvtx_v1_root.gave_up = pid;
	*settled = true;
	pthread_setcancelstate(cancelling, NULL);
	errno = saved;
}

static inline void pass_on(enum nvtx_action action, enum nvtx_form form, const char *domain,
			   const void *argument, uint64_t id)
{
	const nvtxEventAttributes_t *attributes = form == NVTX_FORM_ATTRIBUTES ? argument : NULL;

	if (!*settled)
		wait_for_probe();
	if (domain && domain == scopes_domain && ebprof_nvtx_v1_root.answer.mutes_scopes)
		return;
	library_probe(domain, argument, id, action, form,
		      attributes && attributes->category
			      ? texts_category(domain, attributes->category)
			      : NULL);
}

/* Defines mark_NAME, start_NAME and push_NAME. */
#define BEGINNINGS(name, form, domain, ...)                                      \
	static void mark_##name(__VA_ARGS__)                                     \
	{                                                                        \
		pass_on(NVTX_MARK, form, domain, argument, 0);                   \
	}                                                                        \
	static uint64_t start_##name(__VA_ARGS__)                                \
	{                                                                        \
		uint64_t id = __atomic_add_fetch(&last_id, 1, __ATOMIC_RELAXED); \
                                                                                 \
		pass_on(NVTX_START, form, domain, argument, id);                 \
		return id;                                                       \
	}                                                                        \
	static int push_##name(__VA_ARGS__)                                      \
	{                                                                        \
		pass_on(NVTX_PUSH, form, domain, argument, 0);                   \
		return NVTX_NO_PUSH_POP_TRACKING;                                \
	}

BEGINNINGS(text, NVTX_FORM_TEXT, NULL, const void *argument)
BEGINNINGS(wide, NVTX_FORM_WIDE, NULL, const void *argument)
BEGINNINGS(attributes, NVTX_FORM_ATTRIBUTES, NULL, const void *argument)
BEGINNINGS(in_domain, NVTX_FORM_ATTRIBUTES, domain, const char *domain, const void *argument)

static void end_in_domain(const char *domain, uint64_t id)
{
	pass_on(NVTX_END, NVTX_FORM_TEXT, domain, NULL, id);
}

static void end(uint64_t id)
{
	end_in_domain(NULL, id);
}

static int pop_in_domain(const char *domain)
{
	pass_on(NVTX_POP, NVTX_FORM_TEXT, domain, NULL, 0);
	return NVTX_NO_PUSH_POP_TRACKING;
}

static int pop(void)
{
	return pop_in_domain(NULL);
}

static void name_in_domain(const char *domain, uint32_t category, const char *name)
{
	texts_name_category(domain, category, texts_keep(name));
}

static void name_wide_in_domain(const char *domain, uint32_t category, const wchar_t *name)
{
	texts_name_category(domain, category, texts_keep_wide(name));
}

static void name_category(uint32_t category, const char *name)
{
	name_in_domain(NULL, category, name);
}

static void name_category_wide(uint32_t category, const wchar_t *name)
{
	name_wide_in_domain(NULL, category, name);
}

static const char *register_text(const char *domain, const char *text)
{
	return texts_keep(text);
}

static const char *register_wide(const char *domain, const wchar_t *text)
{
	return texts_keep_wide(text);
}

/* Given a domain, XLA stops telling its own profiler which operation each kernel belongs to. */
static const char *create_domain(const char *name)
{
	if (!name || strcmp(name, XLA_DOMAIN) != 0 || strstr(own_path, LIBRARY_CHOSEN_PREFIX))
		return texts_keep(name);
	ebprof_nvtx_v1_root.declined_xla = true;
	return NULL;
}

#define HANDLER(module, call, function)                               \
	{                                                             \
		NVTX_CB_MODULE_##module, NVTX_CBID_##module##_##call, \
			(NvtxFunctionPointer)(function)               \
	}

static const struct {
	int module;
	unsigned number;
	NvtxFunctionPointer function;
} handlers[] = {
	HANDLER(CORE, MarkEx, mark_attributes),
	HANDLER(CORE, MarkA, mark_text),
	HANDLER(CORE, MarkW, mark_wide),
	HANDLER(CORE, RangeStartEx, start_attributes),
	HANDLER(CORE, RangeStartA, start_text),
	HANDLER(CORE, RangeStartW, start_wide),
	HANDLER(CORE, RangeEnd, end),
	HANDLER(CORE, RangePushEx, push_attributes),
	HANDLER(CORE, RangePushA, push_text),
	HANDLER(CORE, RangePushW, push_wide),
	HANDLER(CORE, RangePop, pop),
	HANDLER(CORE, NameCategoryA, name_category),
	HANDLER(CORE, NameCategoryW, name_category_wide),
	HANDLER(CORE2, DomainMarkEx, mark_in_domain),
	HANDLER(CORE2, DomainRangeStartEx, start_in_domain),
	HANDLER(CORE2, DomainRangeEnd, end_in_domain),
	HANDLER(CORE2, DomainRangePushEx, push_in_domain),
	HANDLER(CORE2, DomainRangePop, pop_in_domain),
	HANDLER(CORE2, DomainNameCategoryA, name_in_domain),
	HANDLER(CORE2, DomainNameCategoryW, name_wide_in_domain),
	HANDLER(CORE2, DomainRegisterStringA, register_text),
	HANDLER(CORE2, DomainRegisterStringW, register_wide),
	HANDLER(CORE2, DomainCreateA, create_domain),
	HANDLER(CORE2, DomainCreateW, texts_keep_wide),
};

/* NVTX is loading this file by the variable's path. `settled` stays NULL if ebprof has gone. */
static __attribute__((constructor)) void set_up(void)
{
	int saved = errno;
	const char *path = getenv(LIBRARY_VARIABLE);
	int fd = path ? open(path, O_RDONLY | O_CLOEXEC) : -1;
	void *memory = MAP_FAILED;

	if (is_locked(fd) && (own_path = strdup(path)))
		memory = mmap(NULL, sizeof(*settled), PROT_READ | PROT_WRITE,
			      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (memory != MAP_FAILED && madvise(memory, sizeof(*settled), MADV_WIPEONFORK) == 0) {
		settled = memory;
		scopes_domain = texts_keep("ebprof");
	}
	if (fd >= 0)
		close(fd);
	errno = saved;
}

typedef int tool_entry(NvtxGetExportTableFunc_t get_export_table);

/* One that NVTX would have turned to, had the variable not been set. */
static tool_entry *find_other_tool(void)
{
	if (!dlsym)
		return NULL;

	tool_entry *preloaded = dlsym(RTLD_DEFAULT, "InitializeInjectionNvtx2Preinject");
	tool_entry **linked = dlsym(RTLD_DEFAULT, "InitializeInjectionNvtx2_fnptr");

	dlerror();
	return preloaded ?: linked ? *linked : NULL;
}

/*
 * Each program or library calls this at its first NVTX call. On 0, it skips all of its calls.
 * It must not wait: in a child that another thread forks meanwhile, NVTX would spin for ever.
 */
int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t get_export_table)
{
	const NvtxExportTableCallbacks *callbacks = get_export_table(NVTX_ETID_CALLBACKS);
	tool_entry *other_tool = find_other_tool();

	if (other_tool)
		return other_tool(get_export_table);
	if (!settled || !callbacks || callbacks->struct_size < sizeof(*callbacks))
		return 0;
	ebprof_nvtx_v1_root.serving = true;
	for (size_t i = 0; i < ARRAY_SIZE(handlers); i++) {
		NvtxFunctionPointer **slots = NULL;
		unsigned count = 0, number = handlers[i].number;

		if (callbacks->GetModuleFunctionTable(handlers[i].module, &slots, &count) &&
		    number < count && slots[number])
			*slots[number] = handlers[i].function;
	}
	return 1;
}
