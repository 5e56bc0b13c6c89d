/* Works out what a seccomp filter may answer to a call of which only a part is known. */
#pragma once

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <stdint.h>

enum {
	FILTER_ALLOWS = 1,
	FILTER_DENIES = 2, /* the call fails */
	FILTER_KILLS = 4,  /* or raises SIGSYS */
	FILTER_DEFERS = 8, /* to another process, which may do anything */
};

/* Bit N of `known` is for the Nth 32-bit word of `call`. Returns every answer that it can reach. */
unsigned filter_answers(const struct sock_filter *code, size_t length,
			const struct seccomp_data *call, uint16_t known);
