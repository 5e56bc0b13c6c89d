/* What ebprof tells the agent about each copy of TraceMe's recorder. The settings are a list. */
#pragma once

#include <stdint.h>

enum traceme_symbol {
	/* Every version has these. */
	TRACEME_GATE,
	TRACEME_RECORD,
	TRACEME_SESSION, /* an int, set while the framework's own profiler exists */
	TRACEME_CLEAR,
	TRACEME_CONSUME,
	TRACEME_FREE_EVENTS,
	TRACEME_ADD_PROFILER,
	TRACEME_NEEDED_SYMBOLS,

	/* The newest can be drained with this, and stay recording. */
	TRACEME_FLUSH = TRACEME_NEEDED_SYMBOLS,
	/* Those before keep their threads in a registry. */
	TRACEME_REGISTRY,
	/* The oldest are one object, whose caller must hold its lock. */
	TRACEME_INSTANCE,
	TRACEME_LOCK,
	TRACEME_UNLOCK,
	TRACEME_SYMBOLS,
};

enum traceme_kind {
	TRACEME_IN_TENSORFLOW,
	TRACEME_IN_JAX,
	TRACEME_IN_PLUGIN, /* its profiler is run by another copy's session */
};

struct traceme_settings {
	uint64_t load_bias;
	uint64_t dynamic_section;          /* its address in the file */
	uint64_t symbols[TRACEME_SYMBOLS]; /* the file's own addresses, or 0 */
	uint32_t kind;
	char library[52];
};
