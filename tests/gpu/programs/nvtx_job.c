/*
 * Makes NVTX calls on request: one command a line, each answered with a line. With -DPLUGIN it is a
 * library of `nvtx_obey`, and with -DSHARED it calls libnvToolsExt or its successor.
 */
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#ifdef SHARED
#include <nvToolsExt.h>
#else
#include <nvtx3/nvToolsExt.h>
#endif

#define THREADS 3

static nvtxDomainHandle_t domain;
static nvtxStringHandle_t registered;
static pthread_t threads[THREADS];
static int stopping;
static long odd_results;

static nvtxEventAttributes_t named(const char *name)
{
	return (nvtxEventAttributes_t){ NVTX_VERSION, NVTX_EVENT_ATTRIB_STRUCT_SIZE,
					.messageType = NVTX_MESSAGE_TYPE_ASCII,
					.message.ascii = name };
}

static void register_names(void)
{
	char text[] = "kept name";

	domain = nvtxDomainCreateA("solver");
	registered = nvtxDomainRegisterStringA(domain, text);
	nvtxDomainNameCategoryA(domain, 7, "seventh");
	memset(text, 0, sizeof(text));
}

/* Returns how many pushes and pops gave anything but what NVTX gives with no tool. */
static long nest(long count)
{
	long odd = 0;

	for (long i = 0; i < count; i++) {
		odd += nvtxRangePushA("outer") != NVTX_NO_PUSH_POP_TRACKING;
		odd += nvtxRangePushA("inner") != NVTX_NO_PUSH_POP_TRACKING;
		odd += nvtxRangePop() != NVTX_NO_PUSH_POP_TRACKING;
		odd += nvtxRangePop() != NVTX_NO_PUSH_POP_TRACKING;
	}
	return odd;
}

static void *end_elsewhere(void *id)
{
	nvtxRangeEnd(*(nvtxRangeId_t *)id);
	return NULL;
}

static void call_every_form(void)
{
	nvtxEventAttributes_t event = named("push ex"), started = named("start ex");
	pthread_t thread;

	event.category = 7;
	event.payloadType = NVTX_PAYLOAD_TYPE_INT64;
	event.payload.llValue = -5;
	nvtxRangePushEx(&event);
#ifdef WIDE_PUSH
	nvtxRangePushW(L"push wide \u00e9\u4e16\U0001f600");
	nvtxRangePop();
#endif
	nvtxMarkA("mark");
	nvtxMarkW(L"mark wide \u00e9\u4e16\U0001f600");
	event = named("mark ex");
	event.payloadType = NVTX_PAYLOAD_TYPE_FLOAT;
	event.payload.fValue = 1.5F;
	nvtxMarkEx(&event);
	nvtxRangePop();

	nvtxRangeId_t id = nvtxRangeStartA("start");

	pthread_create(&thread, NULL, end_elsewhere, &id);
	pthread_join(thread, NULL);
	nvtxRangeEnd(nvtxRangeStartW(L"start wide"));
	nvtxRangeEnd(nvtxRangeStartEx(&started));

	event = named("domain push");
	event.category = 7;
	nvtxDomainRangePushEx(domain, &event);
	event = named("domain mark");
	nvtxDomainMarkEx(domain, &event);
	event.messageType = NVTX_MESSAGE_TYPE_REGISTERED;
	event.message.registered = registered;
	nvtxDomainRangePushEx(domain, &event);
	nvtxDomainRangePop(domain);
	nvtxDomainRangePop(domain);
	started = named("domain start");
	nvtxDomainRangeEnd(domain, nvtxDomainRangeStartEx(domain, &started));
}

/* Each pair overlaps without nesting. The second is described at one address. */
static void cross(void)
{
	nvtxRangeId_t first = nvtxRangeStartA("first"), second = nvtxRangeStartA("second");
	nvtxEventAttributes_t event = named("third");

	nvtxRangeEnd(first);
	nvtxRangeEnd(second);
	first = nvtxRangeStartEx(&event);
	event = named("fourth");
	second = nvtxRangeStartEx(&event);
	nvtxRangeEnd(first);
	nvtxRangeEnd(second);
}

static void pass_odd_names(void)
{
	char long_name[1000] = "";

	memset(long_name, 'x', sizeof(long_name) - 1);
	nvtxMarkA(long_name);
	nvtxMarkA(NULL);
	nvtxMarkA((const char *)8);
	nvtxMarkEx(NULL);
	nvtxMarkA("\033[2J\"</script>\xff");
}

static void *spin(void *unused)
{
	while (!__atomic_load_n(&stopping, __ATOMIC_RELAXED))
		__atomic_add_fetch(&odd_results, nest(100), __ATOMIC_RELAXED);
	return NULL;
}

static void *nest_once(void *unused)
{
	nest(1);
	return NULL;
}

/* The child's status. The other thread has had time to get well into the first call. */
static long fork_beside_call(void)
{
	pthread_t thread;
	int status = 0;

	pthread_create(&thread, NULL, nest_once, NULL);
	while (!dlopen(getenv("NVTX_INJECTION64_PATH"), RTLD_LAZY | RTLD_NOLOAD))
		usleep(1000);
	usleep(500000);
	if (fork() == 0) {
		alarm(20);
		_exit(nest(1) != 0);
	}
	puts("forked");
	wait(&status);
	pthread_join(thread, NULL);
	return status;
}

long nvtx_obey(const char *command, const char *argument)
{
	if (!strcmp(command, "register"))
		register_names();
	else if (!strcmp(command, "nest"))
		return nest(strtol(argument, NULL, 10));
	else if (!strcmp(command, "forms"))
		call_every_form();
	else if (!strcmp(command, "cross"))
		cross();
	else if (!strcmp(command, "odd"))
		pass_odd_names();
	else if (!strcmp(command, "push"))
		nvtxRangePushA(argument);
	else if (!strcmp(command, "mark"))
		nvtxMarkA(argument);
	else if (!strcmp(command, "domain"))
		return nvtxDomainCreateA(argument) != NULL;
	else if (!strcmp(command, "race"))
		return fork_beside_call();
	else if (!strcmp(command, "pop"))
		nvtxRangePop();
	else if (!strcmp(command, "spin"))
		for (int i = 0; i < THREADS; i++)
			pthread_create(&threads[i], NULL, spin, NULL);
	else if (!strcmp(command, "rest")) {
		__atomic_store_n(&stopping, 1, __ATOMIC_RELAXED);
		for (int i = 0; i < THREADS; i++)
			pthread_join(threads[i], NULL);
		return odd_results;
	}
#ifndef SHARED
	else if (!strcmp(command, "filled")) {
		void *const *slots = (void *)&nvtxGlobals_v3.nvtxMarkEx_impl_fnptr;
		long count = 0;

		while (slots < (void *const *)(void *)nvtxGlobals_v3.functionTable_CORE)
			count += *slots++ != NULL;
		return count;
	}
#endif
	else
		abort();
	return 0;
}

#ifndef PLUGIN
static void *plugin;

static long tell_plugin(const char *command, const char *argument)
{
	return ((long (*)(const char *, const char *))dlsym(plugin, "nvtx_obey"))(command,
										  argument);
}

static long obey(char *line)
{
	char *argument = line + strcspn(line, " ");
	int status = 0;

	if (*argument)
		*argument++ = '\0';
	if (!strcmp(line, "load"))
		return !(plugin = dlopen(argument, RTLD_NOW));
	if (!strcmp(line, "unload"))
		return dlclose(plugin);
	if (!strcmp(line, "plugin"))
		return tell_plugin(argument, "1");
	if (!strcmp(line, "call"))
		return ((int (*)(long, long, long, long, long, long, long))dlsym(plugin, argument))(
			0, 0, 0, 0, 0, 0, 0);
	if (!strcmp(line, "sleeps")) {
		struct rusage usage;

		getrusage(strcmp(argument, "children") ? RUSAGE_SELF : RUSAGE_CHILDREN, &usage);
		return usage.ru_nvcsw;
	}
	/* The child takes over the commands. */
	if (!strcmp(line, "heir")) {
		if (fork() == 0)
			return getpid();
		wait(&status);
		_exit(status != 0);
	}
	if (strcmp(line, "child") != 0)
		return nvtx_obey(line, argument);
	if (fork() == 0)
		_exit(nest(strtol(argument, NULL, 10)) != 0);
	wait(&status);
	return status;
}

/* Its arguments are commands too, obeyed before it is ready. */
int main(int count, char **words)
{
	char line[4096];

	setvbuf(stdout, NULL, _IOLBF, 0);
	for (int i = 1; i < count; i++)
		obey(words[i]);
	puts("ready");
	while (fgets(line, sizeof(line), stdin)) {
		line[strcspn(line, "\n")] = '\0';
		printf("%ld\n", obey(line));
	}
	return 0;
}
#endif
