/* The network process's seccomp filter. */
#include <errno.h>
#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/memory.h"
#include "serve/sandbox.h"

#define LOAD(offset) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offset)
#define LOW(argument) offsetof(struct seccomp_data, args[argument])
#define UNLESS(value, skipped) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, 0, skipped)
#define ALLOWED BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)
/* Not fatal, since a newer libc or OpenSSL may try a call that it can do without. */
#define DENIED BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM)
#define ALLOW(call) UNLESS(SYS_##call, 1), ALLOWED
#define ALLOW_IF(call, argument, value) \
	UNLESS(SYS_##call, 4), LOAD(LOW(argument)), UNLESS(value, 1), ALLOWED, DENIED

bool sandbox_filter_calls(void)
{
	static struct sock_filter code[] = {
		LOAD(offsetof(struct seccomp_data, arch)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, AUDIT_ARCH_X86_64, 1, 0),
		DENIED,
		LOAD(offsetof(struct seccomp_data, nr)),
		ALLOW(poll),
		ALLOW(ppoll),
		ALLOW(recvfrom),
		ALLOW(recvmsg),
		ALLOW(pread64),
		ALLOW(accept4),
		ALLOW(setsockopt),
		ALLOW(shutdown),
		ALLOW(close),
		ALLOW(brk),
		ALLOW(munmap),
		ALLOW(mremap),
		ALLOW(madvise),
		ALLOW(futex),
		ALLOW(clock_gettime),
		ALLOW(gettimeofday),
		ALLOW(time),
		ALLOW(getpid),
		ALLOW(getrandom),
		ALLOW(restart_syscall),
		ALLOW(rt_sigreturn),
		ALLOW(exit_group),
		ALLOW_IF(write, 0, STDERR_FILENO),
		ALLOW_IF(mmap, 2, PROT_READ | PROT_WRITE),
		/* With an address, it could open a connection. */
		ALLOW_IF(sendto, 5, 0),
		DENIED,
	};
	struct sock_fprog program = { ARRAY_SIZE(code), code };

	return prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program, 0, 0) == 0;
}
