/* Puts a file from the build's `embedded` folder into ebprof, as the bytes NAME to NAME_end. */
#pragma once

#define EMBED(name, file)                                                                 \
	__asm__(".pushsection .rodata\n.balign 16\n" #name ":\n"                          \
		".incbin \"" EMBEDDED_FOLDER "/" file "\"\n" #name "_end:\n.popsection"); \
	extern const char(name)[], name##_end[]
