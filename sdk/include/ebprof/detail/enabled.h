/* The code that is inlined at each use: the test for ebprof, and the end of a block's span. */
#ifndef EBPROF_DETAIL_ENABLED_H
#define EBPROF_DETAIL_ENABLED_H

#ifdef __cplusplus
extern "C" {
#endif

#include "module.h"
#include "records.h"

#ifdef __cplusplus
}
#endif

#define EBPROF_ATTACHED() (__builtin_expect(ebprof_v1_semaphore.either != 0, 0) != 0)

EBPROF_INLINE struct ebprof_span ebprof_event(enum ebprof_tag tag, const char *category,
					      const char *name, const struct ebprof_arg *args,
					      unsigned count)
{
	struct ebprof_span none = { 0, 0 };

	return EBPROF_ATTACHED() ? ebprof_write_event(tag, category, name, args, count) : none;
}

EBPROF_INLINE void ebprof_end_event(struct ebprof_span span)
{
	if (span.buffer && EBPROF_ATTACHED())
		ebprof_write_end(span);
}

EBPROF_INLINE struct ebprof_span ebprof_enter(struct ebprof_site site)
{
	struct ebprof_span none = { 0, 0 };

	return EBPROF_ATTACHED() ? ebprof_open_scope(site) : none;
}

/* For a span from ebprof_begin. */
EBPROF_INLINE struct ebprof_site ebprof_no_site(void)
{
	struct ebprof_site none = { 0, 0 };

	return none;
}

EBPROF_INLINE void ebprof_leave(struct ebprof_site site, struct ebprof_span span, int literal)
{
	if (!literal)
		ebprof_end_event(span);
	else if (__builtin_expect(span.buffer != 0, 0))
		ebprof_close_scope(site, span);
}

#ifdef __cplusplus
struct ebprof_v1_guard {
	ebprof_site site;
	ebprof_span span;
	int literal;

	__attribute__((always_inline, no_instrument_function))
	ebprof_v1_guard(ebprof_site opened_at, ebprof_span opened, int is_literal)
	    : site(opened_at), span(opened), literal(is_literal)
	{
	}
	ebprof_v1_guard(const ebprof_v1_guard &) = delete;
	ebprof_v1_guard &operator=(const ebprof_v1_guard &) = delete;
	__attribute__((always_inline, no_instrument_function)) ~ebprof_v1_guard()
	{
		ebprof_leave(site, span, literal);
	}
};

#define EBPROF_GUARD(id, site, span, literal) \
	const ebprof_v1_guard EBPROF_JOIN(ebprof_guard_, id)(site, span, literal)
/* Not static: in an inline function, that would be shared between files, and prevent dlclose. */
#define EBPROF_CONSTANT constexpr
#else
struct ebprof_guard {
	struct ebprof_site site;
	struct ebprof_span span;
	int literal;
};

EBPROF_INLINE void ebprof_guard_end(const struct ebprof_guard *guard)
{
	ebprof_leave(guard->site, guard->span, guard->literal);
}

#ifdef __clang__
#define EBPROF_REFUSE_JUMPS(id)
#else
/* GCC lets a goto skip a variable and still runs its cleanup, but not skip a type like this. */
/* clang-format off */
#define EBPROF_REFUSE_JUMPS(id)                                                       \
	_Pragma("GCC diagnostic push") _Pragma("GCC diagnostic ignored \"-Wvla\"")    \
	typedef char EBPROF_JOIN(ebprof_scope_, id)[1 + !ebprof_no_site().name]       \
		__attribute__((unused));                                              \
	_Pragma("GCC diagnostic pop")
/* clang-format on */
#endif

#define EBPROF_GUARD(id, site, span, literal)                                                     \
	EBPROF_REFUSE_JUMPS(id)                                                                   \
	__attribute__((cleanup(ebprof_guard_end), unused)) const struct ebprof_guard EBPROF_JOIN( \
		ebprof_guard_, id) = { site, span, literal }
#define EBPROF_CONSTANT static const
#endif

#define EBPROF_END_WITH_BLOCK(span)                          \
	EBPROF_GUARD(__COUNTER__, ebprof_no_site(), span, 0) \
	EBPROF_NVTX_POP_WITH_BLOCK(__COUNTER__, 0)

/* A name is known by its address, so one that is not a constant must not compile. */
#define EBPROF_LITERAL_SCOPE(category, name, id)                                               \
	EBPROF_CONSTANT struct ebprof_site EBPROF_JOIN(ebprof_site_, id) = { category, name }; \
	EBPROF_GUARD(id, EBPROF_JOIN(ebprof_site_, id),                                        \
		     ebprof_enter(EBPROF_JOIN(ebprof_site_, id)), 1)                           \
	EBPROF_NVTX_POP_WITH_BLOCK(id, ebprof_nvtx_push(name, 0, 0))

#endif
