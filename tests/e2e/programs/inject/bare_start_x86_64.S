/* An entry point without frame information, as glibc 2.12 gave to the programs built against it. */
	.text
	.globl _start
_start:
	xor %ebp, %ebp
	mov %rdx, %r9
	pop %rsi
	mov %rsp, %rdx
	and $-16, %rsp
	push %rax
	push %rsp
	xor %r8d, %r8d
	xor %ecx, %ecx
	lea main(%rip), %rdi
	call __libc_start_main@PLT
	hlt
	.section .note.GNU-stack, "", @progbits
