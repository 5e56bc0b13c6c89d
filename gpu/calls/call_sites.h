/* The calls that a function makes, with those of their arguments that its code spells out. */
#pragma once

#include "target/code_x86_64.h"

enum argument_kind {
	ARGUMENT_UNKNOWN,
	ARGUMENT_ADDRESS, /* the address itself */
	ARGUMENT_CONTENT, /* the word that is stored there */
};

struct known_argument {
	enum argument_kind kind;
	uint64_t address; /* the file's own */
};

struct call_site {
	struct instruction call; /* or a jump out of the function */
	struct known_argument arguments[4];
};

typedef VEC(struct call_site) call_site_list;

/* Appends those of the stretch of code that holds the address. */
void call_sites_find(struct code *code, uint64_t address, call_site_list *sites);
