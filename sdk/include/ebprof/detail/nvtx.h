/* With -DEBPROF_NVTX, spans and instants also go to NVTX, in the domain "ebprof". */
#ifndef EBPROF_DETAIL_NVTX_H
#define EBPROF_DETAIL_NVTX_H

#include <errno.h>
#include <nvtx3/nvToolsExt.h>

/* After an attach every domain is null, so this is how ebprof knows the copies of its scopes. */
#define EBPROF_NVTX_CATEGORY 0x65627066

/* A scope leaves errno as it is, which NVTX's start and a tool need not. */
#define EBPROF_KEEPING_ERRNO(statement)   \
	do {                              \
		int ebprof_errno = errno; \
                                          \
		statement;                \
		errno = ebprof_errno;     \
	} while (0)

EBPROF_CALLED nvtxDomainHandle_t ebprof_nvtx_domain(void)
{
	static nvtxDomainHandle_t domain;
	static int created;

	if (!__atomic_load_n(&created, __ATOMIC_ACQUIRE)) {
		nvtxDomainHandle_t made = nvtxDomainCreateA("ebprof");

		nvtxDomainNameCategoryA(made, EBPROF_NVTX_CATEGORY, "ebprof");
		__atomic_store_n(&domain, made, __ATOMIC_RELAXED);
		__atomic_store_n(&created, 1, __ATOMIC_RELEASE);
	}
	return __atomic_load_n(&domain, __ATOMIC_RELAXED);
}

/* NVTX has room for one number, which is the first argument if that is one. */
EBPROF_INLINE nvtxEventAttributes_t ebprof_nvtx_describe(const char *name,
							 const struct ebprof_arg *args,
							 unsigned count)
{
	nvtxEventAttributes_t event;

	__builtin_memset(&event, 0, sizeof(event));
	event.version = NVTX_VERSION;
	event.size = NVTX_EVENT_ATTRIB_STRUCT_SIZE;
	event.category = EBPROF_NVTX_CATEGORY;
	event.messageType = NVTX_MESSAGE_TYPE_ASCII;
	event.message.ascii = name ? name : "";
	if (!count || args->type == EBPROF_ARG_TEXT)
		return event;
	event.payload.ullValue = args->bits;
	event.payloadType = NVTX_PAYLOAD_TYPE_UNSIGNED_INT64;
	if (args->type == EBPROF_ARG_DOUBLE)
		event.payloadType = NVTX_PAYLOAD_TYPE_DOUBLE;
	if (args->type == EBPROF_ARG_INT) {
		event.payload.ullValue = args->bits >> 1 ^ -(args->bits & 1);
		event.payloadType = NVTX_PAYLOAD_TYPE_INT64;
	}
	return event;
}

EBPROF_CALLED int ebprof_nvtx_push(const char *name, const struct ebprof_arg *args, unsigned count)
{
	nvtxEventAttributes_t event = ebprof_nvtx_describe(name, args, count);

	EBPROF_KEEPING_ERRNO(nvtxDomainRangePushEx(ebprof_nvtx_domain(), &event));
	return 0;
}

EBPROF_CALLED void ebprof_nvtx_pop(const int *guard)
{
	(void)guard;
	EBPROF_KEEPING_ERRNO(nvtxDomainRangePop(ebprof_nvtx_domain()));
}

EBPROF_CALLED void ebprof_nvtx_mark(const char *name, const struct ebprof_arg *args, unsigned count)
{
	nvtxEventAttributes_t event = ebprof_nvtx_describe(name, args, count);

	EBPROF_KEEPING_ERRNO(nvtxDomainMarkEx(ebprof_nvtx_domain(), &event));
}

/* A span keeps its size, so it has room for NVTX's id only while ebprof is not recording it. */
EBPROF_CALLED struct ebprof_span ebprof_nvtx_start(struct ebprof_span span, const char *name,
						   const struct ebprof_arg *args, unsigned count)
{
	nvtxEventAttributes_t event = ebprof_nvtx_describe(name, args, count);

	if (!span.buffer)
		EBPROF_KEEPING_ERRNO(span.tick =
					     nvtxDomainRangeStartEx(ebprof_nvtx_domain(), &event));
	return span;
}

EBPROF_INLINE void ebprof_nvtx_end(struct ebprof_span span)
{
	if (!span.buffer && span.tick)
		EBPROF_KEEPING_ERRNO(nvtxDomainRangeEnd(ebprof_nvtx_domain(), span.tick));
}

#define EBPROF_IF_NVTX(...) __VA_ARGS__
#define EBPROF_NVTX_POP_WITH_BLOCK(id, push)                                                  \
	;                                                                                     \
	__attribute__((cleanup(ebprof_nvtx_pop), unused)) const int EBPROF_JOIN(ebprof_nvtx_, \
										id) = push

#endif
