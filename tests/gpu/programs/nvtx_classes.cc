/* NVTX's C++ interface, once before it is ready and once for each line. */
#include <cstdio>
#include <string>

#include <nvtx3/nvtx3.hpp>

static void work()
{
	NVTX3_FUNC_RANGE();
	nvtx3::scoped_range scoped{ "scoped" };
	nvtx3::unique_range unique{ "unique" };

	nvtx3::mark("marked");
}

int main()
{
	do {
		work();
		std::puts("ready");
		std::fflush(stdout);
	} while (std::getchar() != EOF);
}
