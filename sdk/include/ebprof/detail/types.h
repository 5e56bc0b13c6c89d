/* The types behind <ebprof/trace.h>, and the choice between tracing and compiling it out. */
#ifndef EBPROF_DETAIL_TYPES_H
#define EBPROF_DETAIL_TYPES_H

#include "layout.h"

/* ThreadSanitizer cannot see that a buffer changes owner only when a thread has ended. */
#if defined(__clang__) || __GNUC__ >= 8
#define EBPROF_UNWATCHED unused, no_instrument_function, no_sanitize("thread")
#else
#define EBPROF_UNWATCHED unused, no_instrument_function
#endif
#define EBPROF_INLINE static inline __attribute__((always_inline, unused, no_instrument_function))
#define EBPROF_CALLED static __attribute__((noinline, EBPROF_UNWATCHED))

#define EBPROF_JOIN_(a, b) a##b
#define EBPROF_JOIN(a, b) EBPROF_JOIN_(a, b)

struct ebprof_site {
	const char *category, *name;
};

struct ebprof_arg {
	const char *key;
	ebprof_u64 bits;
	enum ebprof_arg_type type;
};

/* Opaque. It may be copied, and given to another thread. */
struct ebprof_span {
	ebprof_u64 buffer, tick;
};

#ifdef __cplusplus
#define EBPROF_CAST(type, value) static_cast<type>(value)

/* This file may be reached from inside extern "C". */
extern "C++" {
template <typename Result, typename... Args>
EBPROF_INLINE Result ebprof_with_args(Result (*call)(const char *, const char *, const ebprof_arg *,
						     unsigned),
				      const char *category, const char *name, Args... args)
{
	const ebprof_arg list[] = { args... };

	return call(category, name, list, sizeof...(args));
}
}

/* One expression, so that a temporary string lives until it has been copied. */
#define EBPROF_WITH_ARGS(call, category, name, ...) \
	ebprof_with_args(call, category, name, __VA_ARGS__)
#else
#define EBPROF_CAST(type, value) ((type)(value))
#define EBPROF_WITH_ARGS(call, category, name, ...)                      \
	call(category, name, (const struct ebprof_arg[]){ __VA_ARGS__ }, \
	     sizeof((const struct ebprof_arg[]){ __VA_ARGS__ }) / sizeof(struct ebprof_arg))
#endif

#define EBPROF_MEMORY(name, allocator, address, bytes)                           \
	EBPROF_INSTANT_ARGS("memory", name, ebprof_text("allocator", allocator), \
			    ebprof_uint("address", EBPROF_ADDRESS(address)),     \
			    ebprof_uint("bytes", bytes))
#define EBPROF_ADDRESS(address) ((__UINTPTR_TYPE__)(address))

#if defined(EBPROF_DISABLE) || !defined(__x86_64__) || !defined(__LP64__) || \
	!defined(__linux__) || defined(__CUDA_ARCH__)
#include "disabled.h"
#else
#include "enabled.h"
#ifdef EBPROF_NVTX
#include "nvtx.h"
#endif
#endif

#ifndef EBPROF_IF_NVTX
#define EBPROF_IF_NVTX(...) ((void)0)
#define EBPROF_NVTX_POP_WITH_BLOCK(id, push)
#endif

/* For EBPROF_END_WITH_BLOCK. */
EBPROF_INLINE struct ebprof_span ebprof_begin_block(const char *category, const char *name,
						    const struct ebprof_arg *args, unsigned count)
{
	EBPROF_IF_NVTX(ebprof_nvtx_push(name, args, count));
	return ebprof_event(EBPROF_TAG_BEGIN, category, name, args, count);
}

/* For ebprof_end. */
EBPROF_INLINE struct ebprof_span ebprof_begin_until_end(enum ebprof_tag tag, const char *category,
							const char *name,
							const struct ebprof_arg *args,
							unsigned count)
{
	struct ebprof_span span = ebprof_event(tag, category, name, args, count);

	EBPROF_IF_NVTX(span = ebprof_nvtx_start(span, name, args, count));
	return span;
}

#endif
