/*
 * Spends most of its time in a restartable sequence, until a line comes. It says "unbroken" unless
 * it has been inside one that the kernel no longer knew of.
 */
#include <poll.h>
#include <sys/rseq.h>

#include "commands.h"

static long run_sequence(void)
{
	long known;

	__asm__ volatile(".pushsection .data; .balign 32\n"
			 "9: .long 0, 0; .quad 1f, 2f - 1f, 3f\n"
			 ".popsection\n"
			 "mov $10000, %%ecx; lea 9b(%%rip), %0; mov %0, %%fs:8(%1)\n"
			 "1: dec %%ecx; jnz 1b; mov %%fs:8(%1), %0\n"
			 "2: jmp 4f; .long %c2\n"
			 "3: mov $1, %0\n"
			 "4:"
			 : "=&r"(known)
			 : "r"(__rseq_offset), "i"(RSEQ_SIG)
			 : "rcx", "memory");
	return known;
}

int main(void)
{
	int broken = !__rseq_size;

	say("ready");
	while (!poll(&(struct pollfd){ 0, POLLIN }, 1, 0)) {
		for (int i = 0; i < 100; i++)
			broken |= !run_sequence();
		for (volatile int i = 0; i < 100000; i++)
			;
	}
	say(broken ? "broken" : "unbroken");
	return 0;
}
