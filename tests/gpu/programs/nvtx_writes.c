/* Checks guarded_write on its own memory, where the guard can play a dlclose at the worst moment.
 */
#include <assert.h>
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "gpu/nvtx/guarded_write.h"

#define PAGE 4096

static volatile uint64_t *page;

static void map_page(int flags)
{
	page = mmap((void *)page, PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | flags,
		    -1, 0);
	assert(page != MAP_FAILED);
}

static bool agree(const void *context)
{
	return true;
}

static bool refuse(const void *context)
{
	return false;
}

static bool agree_and_replace(const void *context)
{
	map_page(MAP_FIXED);
	*page = 7;
	return true;
}

static int write_word(uint64_t word, write_guard *guard)
{
	return guarded_write(getpid(), (uintptr_t)page, word, guard, NULL);
}

/* As a container runtime does. */
static void deny_userfaultfd(void)
{
	struct sock_filter filter[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_userfaultfd, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};

	prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER,
	      &(struct sock_fprog){ sizeof(filter) / sizeof(*filter), filter });
	assert(syscall(SYS_userfaultfd, 0) < 0 && errno == EPERM);
}

int main(void)
{
	map_page(0);
	assert(write_word(1, agree) == 0 && *page == 1);
	assert(write_word(2, refuse) == -ECANCELED && *page == 1);
	assert(write_word(3, agree_and_replace) == 0 && *page == 7);
	mprotect((void *)page, PAGE, PROT_READ);
	assert(write_word(4, agree) == -EFAULT && *page == 7);

	deny_userfaultfd();
	assert(write_word(5, agree) == -EFAULT && *page == 7);
	map_page(MAP_FIXED);
	assert(write_word(6, agree) == 0 && *page == 6);
	assert(write_word(8, refuse) == -ECANCELED && *page == 6);
	return 0;
}
