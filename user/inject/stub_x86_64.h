/* What ebprof and the code that it puts in a target, stub_x86_64.S, agree on. */
#pragma once

#define STUB_PAGE 4096
#define STUB_RED_ZONE 128
#define STUB_TEXT_SIZE 128

/*
 * All signals but the one with which glibc spreads setuid() over the threads: its sender holds a
 * lock that pthread_create needs, until every thread has answered.
 */
#define STUB_BLOCKED_SIGNALS 0xfffffffeffffffff

/*
 * The loading thread asks with a system call that returns 0, with the question in r8 and a value in
 * r9. ebprof answers by changing the result, so without ebprof the thread tidies up and ends.
 */
#define ASK_NAME 1  /* fill the text at r9; answer the size of the image */
#define ASK_IMAGE 2 /* fill the memory at r9, which goes to the descriptor in r13; answer 1 */
#define ASK_ENTRY 3 /* answer the function's address in the library */
#define TELL_RESULT 4
#define TELL_ERRNO 5
#define TELL_DLERROR 6

#ifndef __ASSEMBLER__

#include <stdint.h>

/* Below the red zone of a borrowed thread. */
struct stub_frame {
	uint64_t blocked_signals;
	uint64_t registers[15]; /* as in struct user_regs_struct */
	uint64_t flags;
	uint64_t ip;
};

/* The target's own functions. It follows the code. */
struct stub_imports {
	uint64_t errno_location;
	uint64_t pthread_create;
	uint64_t pthread_detach;
	uint64_t register_atfork;
	uint64_t dlopen;
	uint64_t dlerror; /* may be 0 */
};

/* Labels. Those that end in `_call` come right after a system call. */
extern const uint8_t stub_start[], stub_boot_call[], stub_resume_call[], stub_boot_end[],
	stub_borrow[], stub_ask_call[], stub_end[];

#endif
