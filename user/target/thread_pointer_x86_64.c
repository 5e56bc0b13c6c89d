#include <sys/syscall.h>
#include <unistd.h>

#include "target/process.h"
#include "target/thread_pointer.h"

#define SEARCHED_WORDS 96

/*
 * The kernel knows the thread's list of robust mutexes, which glibc keeps in its descriptor. That
 * starts with a header whose first and third words point to itself.
 */
uint64_t thread_pointer_of(pid_t tid)
{
	uint64_t list = 0, words[SEARCHED_WORDS];
	size_t size;

	if (syscall(SYS_get_robust_list, tid, &list, &size) || list < sizeof(words) ||
	    process_read_memory(tid, list - sizeof(words), words, sizeof(words)))
		return 0;
	for (int i = SEARCHED_WORDS - 3; i >= 0; i--) {
		uint64_t address = list - sizeof(words) + i * sizeof(*words);

		if (words[i] == address && words[i + 2] == address)
			return address;
	}
	return 0;
}
