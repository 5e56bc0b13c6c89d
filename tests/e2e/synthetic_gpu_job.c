/*
 * Exports a made-up job whose GPU times are known exactly. Each rank has a GPU, and in each step
 * of 1,000 us that GPU runs, behind the launches and into the next step:
 *
 *	100-200   a copy of 2 MB           launched in "load"
 *	200-500   gemm                     in "forward/aten::mm"
 *	500-600   reduce                   in "grad", by a thread that has no steps
 *	550-750   an NCCL kernel           on a second stream
 *	950-1050  a memset, two kernels    by one graph launch: 20, 40 and 40 us
 *
 *	synthetic_gpu_job FOLDER FORMATS RANKS STEPS [XSPACE_LIMIT]
 *
 * In the environment, ONLY_COPIES leaves all else out, COPY_AT moves the copy to that microsecond,
 * and FIRST_RANK makes the processes say their ranks.
 */
#include "base/units.h"
#include "exporters/export.h"
#include "tests/unit/made_up_gpu.h"

#define STEP_US 1000
#define AWKWARD "k\"\\ <b>#a=1#\xc3\xa9"

#define AT(us) (((uint64_t)number * STEP_US + (us)) * NS_PER_US)

static void add_training_step(uint32_t pid, const char *gpu, int number)
{
	track_id thread = thread_of(pid, pid), backward = thread_of(pid, pid + 1);
	track_id stream = stream_of(pid, gpu, 7);
	uint64_t call = 10ULL * number + 1,
		 copy_at = strtoull(getenv("COPY_AT") ?: "100", NULL, 10);

	add_step(thread, number, AT(0), AT(STEP_US));
	add_scope(thread, "load", AT(10), AT(40));
	add_call(thread, "cudaMemcpyAsync", AT(20), AT(30), call);
	add_copy(stream, "Memcpy HtoD (Pinned -> Device)", 2000000, AT(copy_at), AT(copy_at + 100),
		 call++);
	if (getenv("ONLY_COPIES"))
		return;
	add_scope(thread, "forward", AT(40), AT(90));
	add_scope(thread, "aten::mm", AT(45), AT(80));
	add_call(thread, "cudaLaunchKernel", AT(50), AT(60), call);
	add_kernel(stream, "gemm(float const*, int)", AT(200), AT(500), call++);
	add_scope(backward, "grad", AT(100), AT(130));
	add_call(backward, "cudaLaunchKernel", AT(110), AT(120), call);
	add_kernel(stream, "reduce<float>(float*)", AT(500), AT(600), call++);
	add_span(thread, CAT_COLLECTIVE, "ncclAllReduce", AT(140), AT(170), NO_FIELDS);
	add_call(thread, "cuLaunchKernelEx", AT(150), AT(160), call);
	add_kernel(stream_of(pid, gpu, 20), "ncclDevKernel_AllReduce", AT(550), AT(750), call++);
	/* Viewers must not take the program's own arguments for the GPU's. */
	add_span(thread, CAT_SCOPE, "request", AT(200), AT(800),
		 FIELDS(field_uint("stream", 3), field_uint(KEY_CORRELATION, call - 1)));
	add_scope(thread, AWKWARD, AT(890), AT(920));
	add_call(thread, "cudaGraphLaunch", AT(900), AT(910), call);
	add_memset(stream, 4096, AT(950), AT(970), call);
	add_kernel(stream, AWKWARD, AT(970), AT(1010), call);
	add_kernel(stream, AWKWARD, AT(1010), AT(1050), call);
}

/* The later pid has the earlier GPU. */
static void add_rank(int rank, int steps)
{
	const char *gpu = rank ? FIRST_GPU : SECOND_GPU, *first_rank = getenv("FIRST_RANK");
	uint32_t pid = 100 * (rank + 1);

	describe_gpu(gpu, rank ? 2 : 5);
	timeline_process(timeline, pid)->name = id("trainer");
	if (first_rank) {
		char *number = xasprintf("%ld", strtol(first_rank, NULL, 10) + rank);

		timeline_set_label(timeline, pid, id("rank"), id(number));
		free(number);
	}
	for (int step = 0; step < steps; step++)
		add_training_step(pid, gpu, step);
}

/* getrusage would count the parent's too. */
static void print_peak_memory(void)
{
	FILE *status = fopen("/proc/self/status", "r");
	char line[256];

	while (fgets(line, sizeof(line), status))
		if (strstr(line, "VmHWM:"))
			fputs(line, stdout);
	fclose(status);
}

int main(int argc, char **argv)
{
	int ranks = (int)strtol(argv[3], NULL, 10), steps = (int)strtol(argv[4], NULL, 10);
	struct export_target target = { .guide = stderr,
					.xspace_limit =
						argc > 5 ? strtoull(argv[5], NULL, 10) : 0 };
	export_formats formats;
	struct error error;

	begin_timeline(987654321098765, (steps + 1ULL) * STEP_US * NS_PER_US);
	timeline_info(timeline)->start_unix_ns = 1700000000 * NS_PER_S;
	timeline_info(timeline)->host = id("node");
	for (int rank = 0; rank < ranks; rank++)
		add_rank(rank, steps);
	if (timeline_seal(timeline, &error) || folder_open(argv[1], &target.folder, &error) ||
	    export_parse_formats(argv[2], &formats, &error) ||
	    export_to_target(timeline, &target, &formats, &error))
		return error_report(&error);
	folder_close(target.folder);
	timeline_free(timeline);
	print_peak_memory();
	return 0;
}
