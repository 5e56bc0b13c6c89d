/* A program that is linked with libtorch. It waits to be recorded, and exits while it is. */
#include <stdbool.h>
#include <stdint.h>
#include <unistd.h>

#define FLOAT 6

bool has_callback(void) __asm__("_ZN2at18hasGlobalCallbacksEv");
int aoti_torch_empty_strided(int64_t count, const int64_t *sizes, const int64_t *strides,
			     int32_t type, int32_t device_type, int32_t device, void **result);
int aoti_torch_zero_(void *tensor);

int main(void)
{
	void *tensor;
	int failure;

	while (!has_callback())
		usleep(10000);
	failure =
		aoti_torch_empty_strided(1, &(int64_t){ 8 }, &(int64_t){ 1 }, FLOAT, 0, 0, &tensor);
	for (int i = 0; !failure && i < 100; i++)
		failure = aoti_torch_zero_(tensor);
	return failure;
}
