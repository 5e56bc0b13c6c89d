/* The registers that unwinding follows, by DWARF's numbers. */
#pragma once

enum {
	REGISTER_RAX,
	REGISTER_RDX,
	REGISTER_RCX,
	REGISTER_RBX,
	REGISTER_RSI,
	REGISTER_RDI,
	REGISTER_FP,
	REGISTER_SP,
	REGISTER_R8,
	REGISTER_R12 = 12,
	REGISTER_R13,
	REGISTER_R14,
	REGISTER_R15,
	REGISTER_IP,
	REGISTER_COUNT
};

#define ALL_REGISTERS ((1U << REGISTER_COUNT) - 1)
/* A function may keep data this far below the stack pointer. */
#define RED_ZONE 128

/* An initializer, from a struct pt_regs or a struct user_regs_struct. */
#define REGISTERS_OF(r)                                                                         \
	{                                                                                       \
		(r)->rax, (r)->rdx, (r)->rcx, (r)->rbx, (r)->rsi, (r)->rdi, (r)->rbp, (r)->rsp, \
			(r)->r8, (r)->r9, (r)->r10, (r)->r11, (r)->r12, (r)->r13, (r)->r14,     \
			(r)->r15, (r)->rip                                                      \
	}
