/* The filter's interpreter, against the kernel's own. */
#include <errno.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/memory.h"
#include "inject/filter.h"
#include "tests/unit/unit.h"

#define RANDOM_STEPS 24
#define ALL_KNOWN 0xffff
#define NUMBER_KNOWN 1
#define STEP(code, k) ((struct sock_filter)BPF_STMT(code, k))
#define PICK(seed, ...)                                   \
	((const uint16_t[]){ __VA_ARGS__ })[random_below( \
		seed, sizeof((const uint16_t[]){ __VA_ARGS__ }) / sizeof(uint16_t))]

static const struct sock_filter opening[] = {
	BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
	BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_getppid, 1, 0),
	BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	BPF_STMT(BPF_ST, 0),
	BPF_STMT(BPF_ST, 1),
};
static const struct sock_filter ending[] = {
	BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, 1, 1, 0),
	BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, 2, 1, 2),
	BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
	BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
};

static struct sock_filter random_step(uint64_t *seed)
{
	uint16_t source = PICK(seed, BPF_K, BPF_X);
	uint32_t small = 1 + random_below(seed, 7);

	switch (random_below(seed, 7)) {
	case 0:
		return STEP(BPF_LD | BPF_W | BPF_ABS,
			    offsetof(struct seccomp_data, args) + 4 * random_below(seed, 12));
	case 1:
		return STEP(PICK(seed, BPF_LD | BPF_MEM, BPF_LDX | BPF_MEM, BPF_ST, BPF_STX),
			    small % 2);
	case 2:
		return STEP(PICK(seed, BPF_LD | BPF_IMM, BPF_LDX | BPF_IMM, BPF_LD | BPF_LEN,
				 BPF_MISC | BPF_TAX, BPF_MISC | BPF_TXA, BPF_ALU | BPF_NEG,
				 BPF_JMP | BPF_JA),
			    small % 3);
	case 3:
		return (struct sock_filter)BPF_JUMP(
			BPF_JMP | source | PICK(seed, BPF_JEQ, BPF_JGT, BPF_JGE, BPF_JSET), small,
			random_below(seed, 4), random_below(seed, 4));
	default:
		return STEP(BPF_ALU | source |
				    PICK(seed, BPF_ADD, BPF_SUB, BPF_MUL, BPF_DIV, BPF_AND, BPF_OR,
					 BPF_XOR, BPF_LSH, BPF_RSH),
			    small);
	}
}

static int ask_kernel(struct sock_fprog filter, const struct seccomp_data *call)
{
	const __u64 *a = call->args;
	pid_t child = fork();
	int status;

	if (!child) {
		signal(SIGSYS, SIG_DFL);
		prctl(PR_SET_DUMPABLE, 0);
		if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
		    prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter))
			_exit(0);
		_exit(syscall(call->nr, a[0], a[1], a[2], a[3], a[4], a[5]) < 0 ? FILTER_DENIES
										: FILTER_ALLOWS);
	}
	assert_int_equal(waitpid(child, &status, 0), child);
	return WIFSIGNALED(status) && WTERMSIG(status) == SIGSYS ? FILTER_KILLS
								 : WEXITSTATUS(status);
}

static void random_filters_answer_as_the_kernel_does(void **state)
{
	struct sock_filter code[ARRAY_SIZE(opening) + RANDOM_STEPS + ARRAY_SIZE(ending)];
	unsigned seen = 0, uncertain = 0;
	uint64_t seed = 1;

	for (int round = 0; round < 400; round++) {
		struct sock_filter *at = mempcpy(code, opening, sizeof(opening));
		struct seccomp_data call = { SYS_getppid };

		for (int i = 0; i < RANDOM_STEPS; i++)
			*at++ = random_step(&seed);
		memcpy(at, ending, sizeof(ending));
		for (int i = 0; i < 6; i++)
			call.args[i] = random_below(&seed, 9) << 32 | random_below(&seed, 9);

		unsigned real = ask_kernel((struct sock_fprog){ ARRAY_SIZE(code), code }, &call);
		unsigned exact = filter_answers(code, ARRAY_SIZE(code), &call, ALL_KNOWN);
		unsigned possible =
			filter_answers(code, ARRAY_SIZE(code),
				       &(struct seccomp_data){ SYS_getppid }, NUMBER_KNOWN);

		assert_int_equal(exact, real);
		assert_true(possible & real);
		seen |= real;
		uncertain += possible != real;
	}
	assert_int_equal(seen, FILTER_ALLOWS | FILTER_DENIES | FILTER_KILLS);
	assert_true(uncertain > 20);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(random_filters_answer_as_the_kernel_does),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
