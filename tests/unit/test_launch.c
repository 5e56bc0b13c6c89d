/* Times as people type them, launchers' variables, and containers' cgroups. */
#include <string.h>
#include <time.h>

#include "base/memory.h"
#include "base/moment.h"
#include "base/units.h"
#include "target/container.h"
#include "target/launcher.h"
#include "unit.h"

#define NOON 1769860800ULL /* 2026-01-31T12:00:00Z */
#define HOUR 3600LL

static void test_moments(void **state)
{
	static const struct {
		const char *text;
		long long seconds; /* after noon */
		uint64_t ms;
	} cases[] = {
		{ "+1m30s", 90 },
		{ "14:30", 3 * HOUR / 2 },
		{ "9:00:05.25", -4 * HOUR + 5, 250 },
		{ "00:30:00", 23 * HOUR / 2 },
		{ "14:30:00Z", 5 * HOUR / 2 },
		{ "2026-01-31T14:00:00", HOUR },
		{ "2026-07-31 14:00", 181 * 24 * HOUR },
		{ "2026-01-31 12:00:01 UTC", 1 },
		{ "2026-01-31T17:30:00,5+05:30", 0, 500 },
		{ "2026-01-31T04:00:00-0800", 0 },
		{ "1769860802", 2 },
		{ "@1769860802.125", 2, 125 },
	};
	static const char *const refused[] = { "",      "@",      "10",          "143000",
					       "24:00", "12:60",  "12:00 CET",   "2026-02-30 12:00",
					       "+",     "-5s",    "2026-01-31",  "1769860802000",
					       "1:2",   "12:00+", "@-1769860802" };
	uint64_t moment;

	setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3", 1);
	tzset();
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		assert_true(parse_moment(cases[i].text, NOON * NS_PER_S, &moment));
		assert_int_equal(moment,
				 (NOON + cases[i].seconds) * NS_PER_S + cases[i].ms * NS_PER_MS);
	}
	for (size_t i = 0; i < ARRAY_SIZE(refused); i++)
		assert_false(parse_moment(refused[i], NOON * NS_PER_S, &moment));
}

static struct job_place place_in(const char *variables)
{
	char *text = xasprintf("%s ", variables);
	size_t size = strlen(text);
	struct job_place place;

	for (char *space = text; (space = strchr(space, ' '));)
		*space++ = '\0';
	job_place_in(text, size, &place);
	free(text);
	return place;
}

#define SRUN "SLURM_PROCID=1 SLURM_NTASKS=16 SLURM_STEP_NUM_TASKS=2 SLURM_STEP_ID=0 "

static void test_launchers(void **state)
{
	static const struct {
		const char *variables;
		struct job_place place;
	} cases[] = {
		{ SRUN, { LAUNCHER_SLURM, 1, 2 } },
		{ SRUN "RANK=9 WORLD_SIZE=16 LOCAL_RANK=1", { LAUNCHER_TORCH, 9, 16 } },
		{ SRUN "OMPI_COMM_WORLD_RANK=5 OMPI_COMM_WORLD_SIZE=8 PMIX_RANK=5",
		  { LAUNCHER_OPEN_MPI, 5, 8 } },
		{ SRUN "PMIX_RANK=1", { LAUNCHER_PMIX, 1, 2 } },
		{ SRUN "PMI_RANK=3 PMI_SIZE=4", { LAUNCHER_PMI, 3, 4 } },
		{ "RANK=0 WORLD_SIZE=2 OMPI_COMM_WORLD_RANK=5 OMPI_COMM_WORLD_SIZE=8",
		  { LAUNCHER_OPEN_MPI, 5, 8 } },
		{ "JOB_COMPLETION_INDEX=1 JAX_PROCESS_ID=2 JAX_NUM_PROCESSES=4",
		  { LAUNCHER_JAX, 2, 4 } },
		{ "JOB_COMPLETION_INDEX=7", { LAUNCHER_KUBERNETES, 7 } },
		{ "RANK=4 WORLD_SIZE=4", { LAUNCHER_TORCH, 4 } },
		{ "SLURM_PROCID=0 SLURM_NTASKS=8 ENVIRONMENT=BATCH" },
		{ "SLURM_PROCID=0 SLURM_NTASKS=8 SLURM_STEP_ID=4294967290" },
		{ "RANK=-1 PMI_RANK= LOCAL_RANK=2 RANKS=3 PMIX_RANK=99999999999" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct job_place place = place_in(cases[i].variables);

		assert_int_equal(place.launcher, cases[i].place.launcher);
		assert_int_equal(place.rank, cases[i].place.rank);
		assert_int_equal(place.world_size, cases[i].place.world_size);
	}
}

#define ID "8618d3540ce713dd59ed0549719643a71dd482c40c21685773e7ac1291b004f5"
#define HOST "0000000000000000000000000000000000000000000000000000000000000001"
#define UID "1544eb37-e4f7-49eb-8cc4-3d01c41be77b"
#define SLICE "kubepods-besteffort-pod1544eb37_e4f7_49eb_8cc4_3d01c41be77b.slice"
#define HASH "5cadae6b4e8f3d2c1b0a99887766554f"

static void test_cgroups(void **state)
{
	static const struct {
		const char *text, *id, *uid;
	} cases[] = {
		{ "2:cpu:/\n1:name=systemd:/docker/" ID "\n0::/\n", ID, "" },
		{ "0::/kubepods/pod" HASH "/crio-" ID "\n", ID, HASH },
		{ "0::/kubelet.slice/kubelet-" SLICE "/docker-" ID ".scope\n", ID, UID },
		{ "4:pids:/system.slice/containerd.service/" SLICE ":cri-containerd:" ID, ID, UID },
		{ "0::/../../pod" UID "/" ID "\n", ID, UID },
		{ "0::/docker/" HOST "/kubepods/pod" UID "/" ID "\n", ID, UID },
		{ "0::/docker/" ID "/kubepods/pod" UID "/" HOST "\n", ID, "" },
		{ "0::/user.slice/user@1000.service/" SLICE "/libpod-" ID ".scope\n", ID, "" },
		{ "0::/machine.slice/libpod-conmon-" ID ".scope\n", "", "" },
		{ "0::/kubepods.slice/" SLICE "\n", "", "" },
		{ "0::/system.slice/docker-" ID ".mount\n", "", "" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		char *text = xstrdup(cases[i].text);
		struct container container;

		assert_int_equal(container_parse_cgroups(text, HOST, &container), !!*cases[i].id);
		assert_string_equal(container.id, cases[i].id);
		assert_string_equal(container.pod_uid, cases[i].uid);
		free(text);
	}
}

static void test_patterns(void **state)
{
	const struct container named = { ID, "db", UID, "train-0", "ml" },
			       nameless = { ID, "", UID };

	assert_true(container_matches(&named, "pod/train-0", "containerd://" ID));
	assert_true(container_matches(&named, "*/*", "/db"));
	assert_true(container_matches(&nameless, UID, "8618"));
	assert_false(container_matches(&named, NULL, "86"));
	assert_false(container_matches(&named, "train", NULL));
	assert_false(container_matches(&named, "other/train-0", NULL));
	assert_false(container_matches(&nameless, "*/*", NULL));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_moments),
		cmocka_unit_test(test_launchers),
		cmocka_unit_test(test_cgroups),
		cmocka_unit_test(test_patterns),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
