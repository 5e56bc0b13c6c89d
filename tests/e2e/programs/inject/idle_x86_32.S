/* Says "ready" and pauses, as a 32-bit program that needs no 32-bit libc. */
	.globl	_start
_start:
	mov	$4, %eax /* write */
	mov	$1, %ebx
	mov	$ready, %ecx
	mov	$6, %edx
	int	$0x80
1:	mov	$29, %eax /* pause */
	int	$0x80
	jmp	1b
ready:
	.ascii	"ready\n"

	.section .note.GNU-stack, "", @progbits
