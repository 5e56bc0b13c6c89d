/*
 * Fills every register and the red zone, says "entering", and makes the call that a command names,
 * or spins. SIGUSR1 ends either. Then it answers with the result, the number of signals handled,
 * and "intact" or what has changed.
 */
#define _GNU_SOURCE
#include <cpuid.h>
#include <errno.h>
#include <linux/futex.h>
#include <poll.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>

#include "commands.h"

#define CALL_LIMIT 100000
/* Carry, parity, zero, sign, direction and overflow. */
#define FLAGS 0xcc5
/* x87, SSE, AVX and AVX-512. */
#define VECTOR_PARTS 0xe7

enum {
	RAX,
	RDI,
	RSI,
	RDX,
	R10,
	R8,
	R9,
	R11,
	REGISTERS = 14
};

struct state {
	uint64_t registers[REGISTERS], flags, red_zone[16];
	_Alignas(64) uint8_t vectors[4096];
} before, after;

volatile uint64_t handled;
uint64_t spins;

void witness(void);

/* Neither loop's instructions change a flag. rcx is the one scratch register. */
__asm__(".text\n"
	"witness: .cfi_startproc\n"
	".irp name, rbx, rbp, r12, r13, r14, r15\n"
	"push %\\name; .cfi_adjust_cfa_offset 8; .cfi_rel_offset \\name, 0\n"
	".endr\n"
	"mov $0xe7, %eax; xor %edx, %edx; xrstor64 before+256(%rip)\n"
	"push before+112(%rip); .cfi_adjust_cfa_offset 8; popf; .cfi_adjust_cfa_offset -8\n"
	".set at, 0; .rept 16\n"
	"mov before+120+at(%rip), %rcx; mov %rcx, at-128(%rsp); .set at, at+8\n"
	".endr\n"
	".set at, 0; .irp name, rax, rdi, rsi, rdx, r10, r8, r9, r11, rbx, rbp, r12, r13, r14, "
	"r15\n"
	"mov before+at(%rip), %\\name; .set at, at+8\n"
	".endr\n"
	"mov spins(%rip), %rcx; jrcxz 2f\n"
	"1: mov handled(%rip), %rcx; jrcxz 1b; jmp 3f\n"
	"2: syscall\n"
	"3: .set at, 0\n"
	".irp name, rax, rdi, rsi, rdx, r10, r8, r9, r11, rbx, rbp, r12, r13, r14, r15\n"
	"mov %\\name, after+at(%rip); .set at, at+8\n"
	".endr\n"
	".set at, 0; .rept 16\n"
	"mov at-128(%rsp), %rcx; mov %rcx, after+120+at(%rip); .set at, at+8\n"
	".endr\n"
	"pushf; .cfi_adjust_cfa_offset 8; pop after+112(%rip); .cfi_adjust_cfa_offset -8; cld\n"
	"mov $0xe7, %eax; xor %edx, %edx; xsave64 after+256(%rip); fninit\n"
	".irp name, r15, r14, r13, r12, rbp, rbx\n"
	"pop %\\name; .cfi_adjust_cfa_offset -8\n"
	".endr\n"
	"ret; .cfi_endproc");

static struct stretch {
	unsigned size, offset;
} stretches[8];

static void fill_vectors(void)
{
	uint32_t enabled, unused;

	__asm__("xgetbv" : "=a"(enabled), "=d"(unused) : "c"(0));
	enabled &= VECTOR_PARTS;
	stretches[0] = (struct stretch){ 10, 32 };
	stretches[1] = (struct stretch){ 256, 160 };
	for (int part = 2; part < 8; part++)
		if (enabled >> part & 1)
			__cpuid_count(13, part, stretches[part].size, stretches[part].offset,
				      unused, unused);
	for (int part = 0; part < 8; part++)
		for (unsigned i = 0; i < stretches[part].size; i++)
			before.vectors[stretches[part].offset + i] = part * 31 + i * 7 + 1;
	/* Both units round towards zero, SSE traps on an inexact result, and st0 is in use. */
	memcpy(before.vectors, "\x7f\x0f\0\0\1", 5);
	memcpy(before.vectors + 24, "\x80\x6f", 2);
	before.vectors[512] = enabled;
}

static const char *find_change(void)
{
	for (int i = spins ? RAX : RDI; i < REGISTERS; i++)
		if (before.registers[i] != after.registers[i] && (spins || i != R11))
			return "register";
	if ((after.flags & FLAGS) != FLAGS)
		return "flags";
	if (memcmp(before.red_zone, after.red_zone, sizeof(before.red_zone)) != 0)
		return "red-zone";
	if (memcmp(before.vectors, after.vectors, 5) != 0 ||
	    memcmp(before.vectors + 24, after.vectors + 24, 4) != 0)
		return "rounding";
	for (struct stretch *at = stretches; at < stretches + 8; at++)
		if (memcmp(before.vectors + at->offset, after.vectors + at->offset, at->size) != 0)
			return "vector";
	return errno == EDOM ? "intact" : "errno";
}

static void choose_call(const char *name)
{
	static struct timespec long_time = { CALL_LIMIT }, short_time = { 0, 300000000 };
	static struct pollfd input = { 0, POLLIN };
	static struct epoll_event event;
	static uint64_t only_usr2 = 1 << (SIGUSR2 - 1), reader = 1, word;
	static char bytes[1 << 20];
	int ends[2] = { -1, -1 };

	if (strstr(name, "recv") && socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0 &&
	    strstr(name, "timed"))
		setsockopt(ends[0], SOL_SOCKET, SO_RCVTIMEO, &long_time, sizeof(long_time));
	if (!strcmp(name, "write") && pipe(ends) != 0)
		abort();
	if (!strcmp(name, "epoll_wait"))
		ends[0] = epoll_create1(0);
	if (!strcmp(name, "wait4") && !fork())
		pause();

	const struct {
		const char *name;
		long values[7];
	} calls[] = {
		{ "read", { SYS_read, 0, (long)bytes, 1 } },
		{ "poll", { SYS_poll, (long)&input, 1, CALL_LIMIT * 1000L } },
		{ "ppoll", { SYS_ppoll, (long)&input, 1, 0, (long)&only_usr2, 8 } },
		{ "select", { SYS_select, 1, (long)&reader } },
		{ "sleep", { SYS_nanosleep, (long)&long_time } },
		{ "nap", { SYS_nanosleep, (long)&short_time } },
		{ "clock_nanosleep",
		  { SYS_clock_nanosleep, CLOCK_MONOTONIC, 0, (long)&long_time } },
		{ "futex", { SYS_futex, (long)&word, FUTEX_WAIT_PRIVATE } },
		{ "timed_futex",
		  { SYS_futex, (long)&word, FUTEX_WAIT_PRIVATE, 0, (long)&long_time } },
		{ "pause", { SYS_pause } },
		{ "sigsuspend", { SYS_rt_sigsuspend, (long)&only_usr2, 8 } },
		{ "wait4", { SYS_wait4, -1 } },
		{ "recv", { SYS_recvfrom, ends[0], (long)bytes, 1 } },
		{ "timed_recv", { SYS_recvfrom, ends[0], (long)bytes, 1 } },
		{ "epoll_wait", { SYS_epoll_wait, ends[0], (long)&event, 1, -1 } },
		{ "sigwait", { SYS_rt_sigtimedwait, (long)&only_usr2, 0, 0, 8 } },
		{ "write", { SYS_write, ends[1], (long)bytes, sizeof(bytes) } },
	};

	spins = !strcmp(name, "spin");
	for (size_t i = 0; i < sizeof(calls) / sizeof(*calls); i++)
		if (!strcmp(name, calls[i].name))
			memcpy(before.registers, calls[i].values, sizeof(calls[i].values));
}

static void count_signal(int number)
{
	handled++;
}

int main(void)
{
	sigset_t blocked, now;
	char answer[64];

	sigaction(SIGUSR1, &(struct sigaction){ .sa_handler = count_signal }, NULL);
	sigaction(SIGUSR2, &(struct sigaction){ .sa_handler = count_signal }, NULL);
	sigemptyset(&blocked);
	sigaddset(&blocked, SIGHUP);
	sigprocmask(SIG_SETMASK, &blocked, NULL);
	fill_vectors();
	before.flags = FLAGS;
	for (int i = 0; i < 16; i++)
		before.red_zone[i] = before.registers[i % REGISTERS] = 0x0123456789abcdef * (i + 1);
	install_filters();
	say("ready");
	for (;;) {
		choose_call(hear());
		handled = 0;
		say("entering");
		errno = EDOM;
		witness();

		const char *change = find_change();
		uint64_t count = handled;

		sigprocmask(SIG_SETMASK, NULL, &now);
		if (memcmp(&now, &blocked, sizeof(uint64_t)) != 0)
			change = "signal-mask";
		snprintf(answer, sizeof(answer), "%ld %lu %s",
			 spins ? 0 : (long)after.registers[RAX], count, change);
		say(answer);
	}
}
