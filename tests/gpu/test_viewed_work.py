"""The real viewers show GPU work as it was: of a made-up job, and of a recording with --gpu."""

import json
import shutil

import pytest
import simulated
from gpu_viewers import hta, hta_kernels, perfetto_arrows, xprof_arrows
from harness import ROOT, Recording, run
from readers import FORMATS, parse_xspace, read, read_xspace, xspace_files
from viewers import open_perfetto, serving
from workloads import export_synthetic

pytestmark = pytest.mark.filterwarnings("ignore:::hta")

SYNTHETIC_JOB = ROOT / "tests/e2e/synthetic_gpu_job.c"
STEPS = 8
ALL_FORMATS = ",".join([*FORMATS, "hta"])
WORK = ("kernel", "gpu_memcpy", "gpu_memset")
COPY = "Memcpy HtoD (Pinned -> Device)"
REDUCE = "reduce<float>(float*)"

# See synthetic_gpu_job.c for the times.
GEMM, NCCL, AWKWARD = "gemm(float const*, int)", "ncclDevKernel_AllReduce", 'k"\\ <b>#a=1#\xe9'
INERT = AWKWARD.replace("<b>", "\u2039b\u203a")  # in XProf's tables, which take HTML
ARROWS_OF_A_STEP = {
    ("cudaMemcpyAsync", COPY): 1,
    ("cudaLaunchKernel", GEMM): 1,
    ("cudaLaunchKernel", REDUCE): 1,
    ("cuLaunchKernelEx", NCCL): 1,
    ("cudaGraphLaunch", "Memset (Device)"): 1,
    ("cudaGraphLaunch", AWKWARD): 2,
}

RECORDED_GEMM = "gemm(float const*, float const*, float*, int)"
RECORDED_ARROWS = {
    ("cuMemcpyHtoDAsync", COPY): STEPS,
    ("cuLaunchKernel", RECORDED_GEMM): 2 * STEPS,
    ("cuLaunchKernel", REDUCE): STEPS,
}


def export_job(folder, formats, ranks=1, steps=STEPS, *more):
    export_synthetic(folder, formats, ranks, steps, *more, source=SYNTHETIC_JOB)
    return folder


def times(counts, factor):
    return {key: count * factor for key, count in counts.items()}


@pytest.fixture(scope="module")
def one_rank(tmp_path_factory):
    return export_job(tmp_path_factory.mktemp("one"), ALL_FORMATS)


@pytest.fixture(scope="module")
def two_ranks(tmp_path_factory):
    return export_job(tmp_path_factory.mktemp("two"), ALL_FORMATS, 2)


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    """Attaches to the job on the stand-in driver. After its steps it allocates on a second GPU."""
    job, recording = simulated.traceable_job(), None
    try:
        job.do("steps 2")
        folder = tmp_path_factory.mktemp("recorded") / "out"
        recording = Recording(folder, "--pid", job.pid, "--gpu", "--format", ALL_FORMATS)
        job.do(f"steps {STEPS}", "device 1")
        recording.stop()
    finally:
        job.kill()
        if recording:
            recording.kill()
    recording.pid = job.pid
    return recording


@pytest.fixture(scope="module")
def perfetto():
    with open_perfetto() as viewer:
        yield viewer


@pytest.fixture(scope="module")
def xprof(one_rank, two_ranks, recorded, tmp_path_factory):
    logdir = tmp_path_factory.mktemp("logdir")
    with serving(logdir, one=one_rank, two=two_ranks, recorded=recorded.folder) as server:
        yield server


def calls_and_work(trace):
    keys = ("correlation", "scope", "step_num", "kernel", "grid", "bytes")
    return sorted(
        (event.start, event.end, event.name, event.cat, [str(event.args.get(key)) for key in keys])
        for event in trace.events
        if event.cat in (*WORK, "cuda_runtime", "cuda_driver")
    )


def test_the_formats_agree_on_calls_and_work(two_ranks, recorded):
    for folder in (two_ranks, recorded.folder):
        chrome, xspace, perfetto = (calls_and_work(read(folder, name)) for name in FORMATS)
        assert len(chrome) >= 9 * STEPS
        assert chrome == xspace == perfetto


def test_a_recorded_launch_is_one_span_and_its_work_knows_its_scope_and_step(recorded):
    launches = [span["args"] for span in recorded.spans(name="cuLaunchKernel")]
    kernels = [span["args"] | {"name": span["name"]} for span in recorded.spans("kernel")]
    # Only the probes see a launch's grid, and only CUPTI its correlation.
    assert [(args["correlation"], args["kernel"], args["grid"]) for args in launches] == [
        (args["correlation"], args["name"], "8,2,1") for args in kernels
    ]
    assert [(args["step_num"], args["scope"]) for args in kernels] == [
        (step, scope)
        for step in range(2, 2 + STEPS)
        for scope in ("forward", "forward", "backward")
    ]


def test_the_report_of_a_recording_adds_up_its_work(recorded):
    kernel_ns, copy_ns = (
        round(1000 * sum(span["dur"] for span in recorded.spans(cat))) for cat in WORK[:2]
    )
    assert kernel_ns == pytest.approx(STEPS * 500_000, rel=0.01)
    (gpu,) = (gpu for gpu in recorded.report["gpus"] if gpu["busy_ns"])
    assert (gpu["kernel_ns"], gpu["copy_ns"]) == pytest.approx((kernel_ns, copy_ns), rel=0.01)
    assert gpu["busy_share"] == pytest.approx(gpu["busy_ns"] / recorded.report["duration_ns"])
    assert (gpu["htod_pinned_bytes"], gpu["htod_pageable_bytes"]) == (STEPS << 20, 0)
    assert gpu["htod_pinned_bytes_per_s"] == pytest.approx((STEPS << 20) / copy_ns * 1e9)
    launched = {op["name"]: op["gpu_ns"] for op in recorded.report["ops"]}
    assert (launched["load"], launched["forward"] + launched["backward"]) == (copy_ns, kernel_ns)
    assert launched["train"] == copy_ns + kernel_ns
    assert recorded.report["steps"]["gpu"]["count"] == STEPS
    assert "Work on" in recorded.summary
    assert "GPU time launched in" in run("report", recorded.folder).stdout

    by_scope = json.loads(run("report", recorded.folder, "--json", "--step", "backward").stdout)
    assert by_scope["steps"]["gpu"]["mean_ns"] == pytest.approx(100_000, rel=0.01)


@pytest.mark.parametrize("file_name", ["trace.json", "trace.pftrace"])
def test_perfetto_has_an_arrow_to_all_work_and_a_track_for_each_stream(
    perfetto, two_ranks, recorded, file_name
):
    assert perfetto_arrows(perfetto, recorded.folder / file_name) == RECORDED_ARROWS
    assert perfetto_arrows(perfetto, two_ranks / file_name) == times(ARROWS_OF_A_STEP, 2 * STEPS)
    assert perfetto.query(
        "select ifnull(thread.name, track.name), count(*) from slice"
        " join track on track.id = track_id left join thread_track on thread_track.id = track_id"
        f" left join thread using (utid) where category in {WORK} group by 1"
    ) == [
        (f"GPU {gpu} stream {stream}", count * STEPS)
        for gpu in (2, 5)
        for stream, count in ((20, 1), (7, 6))
    ]


def test_xprof_has_an_arrow_to_all_work(xprof):
    assert xprof_arrows(xprof, "two") == times(ARROWS_OF_A_STEP, 2 * STEPS)
    assert xprof_arrows(xprof, "recorded") == RECORDED_ARROWS


def test_xprofs_kernel_statistics(xprof):
    assert "kernel_stats" in xprof.get("run_tools", run="two")
    rows = xprof.rows("two", "kernel_stats", "kernel_name")
    assert {
        name: (row["occurrences"] / 2 / STEPS, row["avg_duration_us"], row["op_name"])
        for name, row in rows.items()
    } == {
        GEMM: (1, 300, "train/forward/aten.mm"),
        REDUCE: (1, 100, "train/grad"),
        NCCL: (1, 200, "train"),
        INERT: (2, 40, f"train/{INERT}"),
    }
    details = ("registers_per_thread", "shmem_bytes", "grid_dim", "block_dim")
    assert [rows[GEMM][key] for key in details] == [40, 1536, "8,2,1", "128,1,1"]

    rows = xprof.rows("recorded", "kernel_stats", "kernel_name")
    assert {
        name: (row["occurrences"], row["avg_duration_us"], row["op_name"], row["grid_dim"])
        for name, row in rows.items()
    } == {
        RECORDED_GEMM: (2 * STEPS, pytest.approx(200, rel=0.01), "train/forward", "8,2,1"),
        REDUCE: (STEPS, pytest.approx(100, rel=0.01), "train/backward", "8,2,1"),
    }


def test_xprof_warns_of_what_it_shows_unmeasured(xprof):
    page = json.dumps(xprof.tool("two", "overview_page"))
    assert "occupancy, FLOPs and memory bandwidth were not measured" in page
    assert "guesses 16-bit" in page


def test_a_step_that_is_another_threads_is_marked_as_a_guess(one_rank):
    for name in FORMATS:
        guessed = [event for event in read(one_rank, name).events if "step_guessed" in event.args]
        assert [event.name for event in guessed] == [REDUCE] * STEPS


def test_the_span_that_hta_needs_cannot_pass_for_work(one_rank):
    (span,) = read(one_rank, "chrome").named("(placeholder)")
    assert (span.cat, span.end) == ("ebprof", span.start)


def test_xprof_breaks_each_step_down_under_its_own_number(xprof, recorded):
    steps = xprof.rows("one", "input_pipeline_analyzer", "stepnum")
    # It may leave out the first and the last.
    assert set(map(int, steps)) | {0, STEPS - 1} == set(range(STEPS))
    steps.pop("0", None)
    parts = ("step", "deviceCompute", "deviceCollectives", "infeed", "other")
    for step in steps.values():
        assert [step[f"{part}TimeMs"] for part in parts] == pytest.approx(
            [1, 0.48, 0.15, 0.1, 0.25]
        )

    steps = xprof.rows("two", "input_pipeline_analyzer", "stepnum")
    assert len(steps) >= 2 * STEPS - 2
    assert all(step["deviceComputeTimeMs"] == pytest.approx(0.48) for step in steps.values())

    steps = xprof.rows("recorded", "input_pipeline_analyzer", "stepnum")
    lengths = {str(s["args"]["step_num"]): s["dur"] / 1000 for s in recorded.spans("step")}
    assert len(steps) >= STEPS - 2
    for number, step in steps.items():
        assert step["stepTimeMs"] == pytest.approx(lengths[number], rel=0.02)


def test_xprofs_memory_profile_has_the_gpus_allocations(xprof, recorded):
    pools = xprof.tool("recorded", "memory_profile")["memoryProfilePerAllocator"]
    summary = pools[f"cuda device (pid {recorded.pid})"]["profileSummary"]
    assert int(summary["peakBytesUsageLifetime"]) == 64 << 20


def test_a_split_xspace_has_all_work_once_on_planes_numbered_as_by_nvidia_smi(tmp_path):
    export_job(tmp_path, "chrome,xspace", 2, 400, 300_000)
    parts = xspace_files(tmp_path)
    assert len(parts) > 2
    assert calls_and_work(read_xspace(*parts)) == calls_and_work(read(tmp_path, "chrome"))
    for space in map(parse_xspace, parts):
        assert {"/device:GPU:2", "/device:GPU:5"} < {plane.name for plane in space.planes}


@pytest.mark.slow
def test_work_before_its_launch_has_no_arrow_and_upsets_no_viewer(perfetto, tmp_path, monkeypatch):
    monkeypatch.setenv("COPY_AT", "15")
    folder = export_job(tmp_path / "out", ",".join(FORMATS))
    wanted = {key: STEPS * count for key, count in ARROWS_OF_A_STEP.items() if COPY not in key}
    assert perfetto_arrows(perfetto, folder / "trace.json") == wanted
    assert perfetto_arrows(perfetto, folder / "trace.pftrace") == wanted
    with serving(tmp_path, early=folder) as xprof:
        assert xprof_arrows(xprof, "early") == wanted
    assert {copy.args["before_launch_ns"] for copy in read(folder, "chrome").named(COPY)} == {5000}


def test_xprof_keeps_the_hosts_step_times_if_no_kernel_ran(tmp_path, monkeypatch):
    monkeypatch.setenv("ONLY_COPIES", "1")
    with serving(tmp_path, copies=export_job(tmp_path / "out", "xspace")) as xprof:
        assert xprof_arrows(xprof, "copies") == {("cudaMemcpyAsync", COPY): STEPS}
        steps = xprof.rows("copies", "input_pipeline_analyzer", "stepnum")
        assert steps["train 3"]["stepTimeMs"] == 1


@pytest.mark.slow
def test_memory_does_not_grow_with_the_work(tmp_path):
    def peak_kib(steps):
        result = export_synthetic(
            tmp_path / "out", "perfetto,xspace", 1, steps, source=SYNTHETIC_JOB
        )
        shutil.rmtree(tmp_path / "out")
        return int(result.stdout.split()[1])

    # Both fill every buffer. The second has 700,000 more pieces of work, and 500,000 more calls.
    assert peak_kib(200_000) - peak_kib(100_000) < 700_000 * 8 / 1024


def check_breakdown(analysis, ranks, steps):
    """Its window runs from the first copy to the last kernel."""
    columns = ["compute_time(us)", "non_compute_time(us)", "idle_time(us)"]
    table = analysis.get_temporal_breakdown(visualize=False).sort_values("rank")
    assert table[["rank", *columns]].to_numpy().tolist() == [
        [rank, 480 * steps, 270 * steps, 250 * steps - 50] for rank in ranks
    ]
    for rank in ranks:
        assert hta_kernels(analysis, rank) == {
            GEMM: ("COMPUTATION", 300 * steps),
            REDUCE: ("COMPUTATION", 100 * steps),
            AWKWARD: ("COMPUTATION", 80 * steps),
            NCCL: ("COMMUNICATION", 200 * steps),
            COPY: ("MEMORY", 100 * steps),
            "Memset (Device)": ("MEMORY", 20 * steps),
        }


def test_hta_reads_the_output_folder_of_one_rank(one_rank):
    analysis = hta(one_rank)
    check_breakdown(analysis, [0], STEPS)
    assert analysis.get_profiler_steps() == list(range(STEPS))
    overlap = analysis.get_comm_comp_overlap(visualize=False)
    assert overlap["comp_comm_overlap_pctg"].tolist() == [25]
    assert analysis.get_memory_bw_summary().loc[0, "Memcpy HtoD"]["memory_bw_gbps", "mean"] == 20
    launches = analysis.get_cuda_kernel_launch_stats(visualize=False)[0]
    assert set(launches[launches["gpu_duration"] == 300]["launch_delay"]) == {140}


def test_a_programs_arguments_are_kept_under_names_that_hta_leaves_alone(one_rank):
    first = read(one_rank, "chrome").named("request")[0]
    assert first.args == {"arg.stream": 3, "arg.correlation": 4}


def test_hta_sees_all_work_where_the_steps_are_too_many_to_mark(tmp_path):
    export_job(tmp_path, "chrome", 1, 201)
    assert "ProfilerStep" not in (tmp_path / "trace.json").read_text()
    check_breakdown(hta(tmp_path), [0], 201)


def test_hta_gets_a_file_for_each_rank_in_the_order_of_their_gpus(two_ranks):
    check_breakdown(hta(two_ranks / "hta"), [0, 1], STEPS)
    for rank, pid in enumerate([200, 100]):
        events = json.loads((two_ranks / f"hta/rank-{rank}.json").read_text())["traceEvents"]
        assert {event["pid"] for event in events} == {pid}
    # It takes a file for one GPU, so this is why the format exists.
    assert hta_kernels(hta(two_ranks))[GEMM][1] == 2 * 300 * STEPS


def test_ranks_have_the_numbers_that_their_processes_give(tmp_path, monkeypatch):
    monkeypatch.setenv("FIRST_RANK", "8")
    check_breakdown(hta(export_job(tmp_path, "hta", 2) / "hta"), [8, 9], STEPS)


def test_hta_reads_a_recording(recorded):
    # It rounds each span inwards to whole microseconds.
    for folder in (recorded.folder, recorded.folder / "hta"):
        analysis = hta(folder)
        kernels = hta_kernels(analysis)
        assert kernels.keys() == {RECORDED_GEMM, REDUCE, COPY}
        assert kernels[RECORDED_GEMM] == ("COMPUTATION", pytest.approx(400 * STEPS, rel=0.02))
        (row,) = analysis.get_temporal_breakdown(visualize=False).to_dict("records")
        assert row["compute_time(us)"] == pytest.approx(500 * STEPS, rel=0.02)
        assert row["non_compute_time(us)"] == kernels[COPY][1]


def test_the_format_hta_needs_gpu_work_and_a_folder(recorded, tmp_path):
    def export(capture, output):
        return run("export", capture, "--format", "hta", "-o", output, check=False)

    plain = export(ROOT / "tests/data/format-1.ebprof", tmp_path / "none")
    assert (plain.returncode, "--gpu" in plain.stderr) == (1, True)
    piped = export(recorded.folder, "-")
    assert (piped.returncode, "give -o a folder" in piped.stderr) == (2, True)
    for _ in range(2):
        assert export(recorded.folder, tmp_path / "out").returncode == 0
    assert sorted(str(path.relative_to(tmp_path)) for path in tmp_path.rglob("*.json")) == [
        "out/hta/rank-0.json",
        "out/hta_2/rank-0.json",
    ]
