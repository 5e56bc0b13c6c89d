/* For -DEBPROF_NVTX, in C and in C++: each kind of scope, inside a range of its own, for each line.
 */
#define EBPROF_NVTX
#include <ebprof/trace.h>
#include <errno.h>
#include <nvtx3/nvToolsExt.h>
#include <stdio.h>

static void work(void)
{
	EBPROF_STEP("step", -3);
	{
		EBPROF_SCOPE("literal");
		EBPROF_SCOPE_NAMED("scope", "named");
		EBPROF_INSTANT("instant");
	}

	struct ebprof_span first = ebprof_begin("scope", "begun", 0, 0);
	struct ebprof_span second = ebprof_begin_async("scope", "async", 0, 0), none = { 0, 0 };

	ebprof_end(first);
	ebprof_end(none);
	ebprof_end(second);
}

int main(void)
{
	nvtxInitialize(NULL);
	for (puts("ready"); fflush(stdout), getchar() != EOF;) {
		nvtxRangePushA("own");
		errno = 0;
		work();

		int left = errno;

		nvtxRangePop();
		printf("errno %d\n", left);
	}
	return 0;
}
