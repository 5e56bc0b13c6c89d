/* Where each release of CPython keeps what is read. The tests compare it with the headers. */
#pragma once

#include "bpf/python.h"

/* Where the runtime says what an offset is, from 3.13. */
struct published_offset {
	__u16 member; /* of struct python_layout */
	__u16 place;
};

#define PUBLISHED_COOKIE "xdebugpy"
#define PUBLISHED_SIZE 1024

struct python_release {
	struct python_layout layout;
	__u16 code_size;                       /* without its instructions */
	__u16 runtime_gil;                     /* up to 3.11, the runtime holds the GIL */
	struct published_offset published[16]; /* ends with a zeroed entry */
};

/* NULL for a release that cannot be read. */
const struct python_release *python_release_find(unsigned major, unsigned minor);
