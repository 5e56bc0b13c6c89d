/* Checks guarded_write on its own memory, where the guard can play a dlclose at the worst moment.
 */
#include <assert.h>
#include <errno.h>
#include <sys/mman.h>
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

int main(void)
{
	map_page(0);
	assert(write_word(1, agree) == 0 && *page == 1);
	assert(write_word(2, refuse) == -ECANCELED && *page == 1);
	assert(write_word(3, agree_and_replace) == 0 && *page == 7);
	mprotect((void *)page, PAGE, PROT_READ);
	assert(write_word(4, agree) == -EFAULT && *page == 7);
	return 0;
}
