/* Takes malloc's place. It keeps places.c inside, with a lock held, for one size. */
#include <pthread.h>
#include <stddef.h>

void stay(void);
void *libc_malloc(size_t size) __asm__("__libc_malloc");

void *malloc(size_t size)
{
	static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

	pthread_mutex_lock(&lock);
	if (size == 12345)
		stay();
	pthread_mutex_unlock(&lock);
	return libc_malloc(size);
}
