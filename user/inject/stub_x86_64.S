/*
 * The code that runs in a target. It is copied there, so it may refer only to itself. No path needs
 * ebprof to be alive: there is no trap, and each one ends with the thread restored or gone.
 */
#include <asm/errno.h>
#include <asm/unistd.h>

#include "inject/stub_x86_64.h"

#define SIG_SETMASK 2
#define PROT_READ_WRITE 3
#define MAP_PRIVATE_ANONYMOUS 0x22
#define MFD_CLOEXEC 1
#define FUTEX_WAIT_PRIVATE 128
#define FUTEX_WAKE_PRIVATE 129
#define RTLD_NOW 2
#define RTLD_NOLOAD 4
#define THREAD_SELF %fs:16

#define IMPORT_ERRNO_LOCATION stub_end(%rip)
#define IMPORT_PTHREAD_CREATE stub_end + 8(%rip)
#define IMPORT_PTHREAD_DETACH stub_end + 16(%rip)
#define IMPORT_REGISTER_ATFORK stub_end + 24(%rip)
#define IMPORT_DLOPEN stub_end + 32(%rip)
#define IMPORT_DLERROR stub_end + 40(%rip)

/* In the page after the code. */
#define GATE stub_start + STUB_PAGE
#define LOADING GATE(%rip)
#define FORKING GATE + 4(%rip)
#define REGISTERED GATE + 8(%rip)
#define GATE_PAUSES 3000

/* A stack, and above it room for any xsave area: with AMX that is 11 KB. */
#define SCRATCH_STACK (192 << 10)
#define SCRATCH_SIZE (256 << 10)

/* The loading thread's variables. */
#define PATH 0
#define STAT_BEFORE STUB_TEXT_SIZE
#define STAT_AFTER (STAT_BEFORE + 144)
#define VARIABLES (STAT_AFTER + 144)

.macro KERNEL number
	mov	$\number, %eax
	syscall
.endm

.macro SET_SIGNAL_MASK address
	mov	$SIG_SETMASK, %edi
	lea	\address, %rsi
	xor	%edx, %edx
	mov	$8, %r10d
	KERNEL	__NR_rt_sigprocmask
.endm

.macro MAP_MEMORY size
	xor	%edi, %edi
	mov	\size, %rsi
	mov	$PROT_READ_WRITE, %edx
	mov	$MAP_PRIVATE_ANONYMOUS, %r10d
	mov	$-1, %r8
	xor	%r9d, %r9d
	KERNEL	__NR_mmap
.endm

.macro ASK question, value
	mov	\value, %r9
	mov	$\question, %r8d
	call	ask
.endm

	.section .rodata
	.balign	16
	.globl	stub_start, stub_boot_call, stub_resume_call, stub_boot_end
	.globl	stub_borrow, stub_ask_call, stub_end
	.hidden	stub_start, stub_end

/* Up to stub_boot_end it also runs alone, in a library's padding, to map a page for the whole. */
stub_start:
	syscall
stub_boot_call:
/* rsp is at the stub_frame. Not rt_sigreturn, after which a sleep would fail with EINTR. */
resume:
	SET_SIGNAL_MASK (%rsp)
stub_resume_call:
	pop	%rax
	.irp	name, r15, r14, r13, r12, rbp, rbx, r11, r10, r9, r8, rax, rcx, rdx, rsi, rdi
	pop	%\name
	.endr
	popf
	ret	$STUB_RED_ZONE
stub_boot_end:

/* All that a borrowed thread does: it starts the loading thread. Leaves an errno in ebx. */
stub_borrow:
	cld
	mov	%rsp, %r15
	SET_SIGNAL_MASK blocked_signals(%rip)
	MAP_MEMORY $SCRATCH_SIZE
	mov	$ENOMEM, %ebx
	test	%rax, %rax
	jle	resume
	mov	%rax, %r14
	lea	SCRATCH_STACK - 16(%r14), %rsp
	mov	$-1, %eax
	mov	$-1, %edx
	xsave64	SCRATCH_STACK(%r14)
	/* The new threads inherit these, and must not trap where the program chose to. */
	fninit
	ldmxcsr	default_mxcsr(%rip)
	call	*IMPORT_ERRNO_LOCATION
	mov	%rax, %r13
	mov	(%r13), %r12d

	mov	%rsp, %rdi
	xor	%esi, %esi
	lea	loading_thread(%rip), %rdx
	xor	%ecx, %ecx
	call	*IMPORT_PTHREAD_CREATE
	mov	%eax, %ebx

	mov	%r12d, (%r13)
	mov	$-1, %eax
	mov	$-1, %edx
	xrstor64 SCRATCH_STACK(%r14)
	mov	%r15, %rsp
	mov	%r14, %rdi
	mov	$SCRATCH_SIZE, %esi
	KERNEL	__NR_munmap
	jmp	resume

/* r12: the image's size. r13: its descriptor. r14: the library's handle. rbx: a negative errno. */
loading_thread:
	endbr64
	.irp	name, rbx, r12, r13, r14, r15
	push	%\name
	.endr
	sub	$VARIABLES, %rsp
	SET_SIGNAL_MASK blocked_signals(%rip)
	mov	THREAD_SELF, %rdi
	call	*IMPORT_PTHREAD_DETACH
	ASK	ASK_NAME, %rsp
	jle	.Lfinish
	mov	%rax, %r12

	/* This also waits for a long dlopen of the target's own, before forks are held up. */
	mov	%rsp, %rdi
	mov	$RTLD_NOW | RTLD_NOLOAD, %esi
	call	*IMPORT_DLOPEN
	mov	%rax, %r14
	xor	%ebx, %ebx
	test	%r14, %r14
	jnz	.Lloaded

	call	close_gate
	mov	%rax, %rbx
	test	%rbx, %rbx
	js	.Lfailed
	lea	PATH + 10(%rsp), %rdi /* past "/dev/null/" */
	mov	$MFD_CLOEXEC, %esi
	KERNEL	__NR_memfd_create
	mov	%rax, %rbx
	test	%rbx, %rbx
	js	.Lopen_gate
	mov	%rax, %r13
	mov	%r13, %rdi
	lea	STAT_BEFORE(%rsp), %rsi
	KERNEL	__NR_fstat
	call	write_image
	mov	%rax, %rbx
	test	%rbx, %rbx
	js	.Lclose

	/* The path cannot exist. ebprof makes the loader's failed open return the descriptor. */
	mov	%rsp, %rdi
	mov	$RTLD_NOW, %esi
	call	*IMPORT_DLOPEN
	mov	%rax, %r14

	/* If the loader got it, it has closed it, and the number may be in other use by now. */
	mov	%r13, %rdi
	lea	STAT_AFTER(%rsp), %rsi
	KERNEL	__NR_fstat
	test	%rax, %rax
	jnz	.Lopen_gate
	.irp	field, 0, 8 /* st_dev, st_ino */
	mov	STAT_BEFORE + \field(%rsp), %rax
	cmp	STAT_AFTER + \field(%rsp), %rax
	jne	.Lopen_gate
	.endr
.Lclose:
	mov	%r13, %rdi
	KERNEL	__NR_close
.Lopen_gate:
	call	open_gate
	test	%rbx, %rbx
	js	.Lfailed
	test	%r14, %r14
	jnz	.Lloaded
	mov	IMPORT_DLERROR, %rax
	test	%rax, %rax
	jz	1f
	call	*%rax
1:	ASK	TELL_DLERROR, %rax
	jmp	.Lfinish
.Lfailed:
	ASK	TELL_ERRNO, %rbx
	jmp	.Lfinish
.Lloaded:
	ASK	ASK_ENTRY, %r14
	jle	.Lfinish
	add	(%r14), %rax /* a handle is a link_map, which starts with the load bias */
	call	*%rax
	ASK	TELL_RESULT, %rax
.Lfinish:
	add	$VARIABLES, %rsp
	.irp	name, r15, r14, r13, r12, rbx
	pop	%\name
	.endr
	xor	%eax, %eax
	ret

/* Sets the flags by the answer. */
ask:
	xor	%edi, %edi
	xor	%esi, %esi
	xor	%edx, %edx
	mov	$8, %r10d
	KERNEL	__NR_rt_sigprocmask
stub_ask_call:
	test	%rax, %rax
	ret

/* The target writes its own file: it could have put any other under that number for root. */
write_image:
	MAP_MEMORY %r12
	test	%rax, %rax
	js	2f
	mov	%rax, %r15
	mov	$-ECANCELED, %rbx
	ASK	ASK_IMAGE, %r15
	jle	1f
	mov	%r13, %rdi
	mov	%r15, %rsi
	mov	%r12, %rdx
	xor	%r10d, %r10d
	KERNEL	__NR_pwrite64
	mov	%rax, %rbx
	test	%rax, %rax
	js	1f
	cmp	%r12, %rax
	je	1f
	mov	$-EFBIG, %rbx
1:	mov	%r15, %rdi
	mov	%r12, %rsi
	KERNEL	__NR_munmap
	mov	%rbx, %rax
2:	ret

/*
 * A child that is forked during a dlopen gets the loader half way, and aborts in its own next
 * dlopen. So the loading thread and fork() wait for each other, each for 3 s at most.
 */
close_gate:
	push	%rbx
	lea	GATE(%rip), %rdi
	mov	$STUB_PAGE, %esi
	mov	$PROT_READ_WRITE, %edx
	KERNEL	__NR_mprotect
	test	%rax, %rax
	js	3f
	lock btsl $0, REGISTERED
	jc	1f
	lea	before_fork(%rip), %rdi
	lea	in_parent(%rip), %rsi
	lea	in_child(%rip), %rdx
	xor	%ecx, %ecx
	call	*IMPORT_REGISTER_ATFORK
1:	lock incl LOADING
	mov	$GATE_PAUSES, %ebx
2:	xor	%eax, %eax
	cmpl	$0, FORKING
	jle	3f
	call	pause_at_gate
	dec	%ebx
	jnz	2b
	call	open_gate
	mov	$-EBUSY, %rax
3:	pop	%rbx
	ret

open_gate:
	lock decl LOADING
	lea	LOADING, %rdi
	mov	$FUTEX_WAKE_PRIVATE, %esi
	mov	$0x7fffffff, %edx
	KERNEL	__NR_futex
	ret

pause_at_gate:
	lea	LOADING, %rdi
	mov	$FUTEX_WAIT_PRIVATE, %esi
	mov	(%rdi), %edx
	test	%edx, %edx
	jz	1f
	lea	millisecond(%rip), %r10
	KERNEL	__NR_futex
1:	ret

before_fork:
	endbr64
	mov	$GATE_PAUSES, %r8d
1:	lock incl FORKING
	cmpl	$0, LOADING
	je	2f
	dec	%r8d
	js	2f
	lock decl FORKING
	call	pause_at_gate
	jmp	1b
2:	ret

in_parent:
	endbr64
	lock decl FORKING
	ret

in_child:
	endbr64
	movl	$0, LOADING
	movl	$0, FORKING
	ret

	.balign	8
blocked_signals:
	.quad	STUB_BLOCKED_SIGNALS
millisecond:
	.quad	0, 1000000
default_mxcsr:
	.long	0x1f80, 0
stub_end:

	.section .note.GNU-stack, "", @progbits
