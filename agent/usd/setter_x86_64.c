/*
 * One whole instruction is replaced by another of its length, in a single store within 16 aligned
 * bytes. So a thread runs the old one or the new one, wherever it is.
 */
#include "agent/usd/setter.h"

#include <dlfcn.h>
#include <string.h>
#include <sys/mman.h>

#include "agent/loader.h"
#include "agent/usd/library.h"

#define PAGE_BYTES 4096UL
#define FETCH_BYTES 16
#define GATE "14TraceCollector10_isEnabledE"

#define ENDBR64 "\xf3\x0f\x1e\xfa"
#define WIDEN_ARGUMENT "\x40\x0f\xb6\xf6" /* movzbl %sil, %esi */
#define LOAD_FROM_SLOT "\x48\x8b\x05"     /* mov slot(%rip), %rax */
#define JUMP_THROUGH_SLOT "\x48\xff\x25"  /* jmp *slot(%rip) */

union instruction {
	struct __attribute__((packed)) {
		char opcode[3];
		int32_t distance;
		char next; /* not its own */
	};
	uint64_t word;
};

static char *site;
static union instruction original;
static bool diverted;

static char *skip(char *code, const char *instruction)
{
	return memcmp(code, instruction, strlen(instruction)) ? code : code + strlen(instruction);
}

static char *end_of_site(void)
{
	return site + offsetof(union instruction, next);
}

int *setter_find_gate(void)
{
	if (!diverted) {
		site = skip(skip((char *)usd.set_enabled, ENDBR64), WIDEN_ARGUMENT);
		memcpy(&original, site, sizeof(original));
	}
	if (memcmp(original.opcode, LOAD_FROM_SLOT, sizeof(original.opcode)) != 0 ||
	    (uintptr_t)site % FETCH_BYTES > FETCH_BYTES - sizeof(original))
		return NULL;

	int *gate = *(int **)(end_of_site() + original.distance);

	loader_keep_forks_out();

	/* A program that uses it has the variable moved into itself. */
	bool is_gate = gate == usd_library_find(usd.handle, GATE) ||
		       gate == usd_library_find(RTLD_DEFAULT, GATE);

	loader_let_forks_in();
	return is_gate ? gate : NULL;
}

static bool write_site(union instruction instruction, bool diverts)
{
	void *page = (void *)((uintptr_t)site & -PAGE_BYTES);

	loader_keep_forks_out();
	if (diverted != diverts &&
	    !mprotect(page, PAGE_BYTES, PROT_READ | PROT_WRITE | PROT_EXEC)) {
		__asm__ volatile("xchg %0, %1" : "+r"(instruction.word), "+m"(*(char(*)[8])site));
		mprotect(page, PAGE_BYTES, PROT_READ | PROT_EXEC);
		diverted = diverts;
	}
	loader_let_forks_in();
	return diverted == diverts;
}

bool setter_divert(void **slot)
{
	union instruction jump = original;

	memcpy(jump.opcode, JUMP_THROUGH_SLOT, sizeof(jump.opcode));
	jump.distance = (int32_t)((char *)slot - end_of_site());
	return write_site(jump, true);
}

bool setter_restore(void)
{
	return write_site(original, false);
}
