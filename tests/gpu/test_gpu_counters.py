"""--gpu-counters. The samples are a stand-in's; what each chip can count is NVIDIA's own answer."""

import fcntl
import itertools
import re
import signal
import time
from pathlib import Path

import pytest
import simulated
import toolkits
from harness import ROOT, report, run, wait_until

FIRST, SECOND = "0000:3b:00.0", "0000:3c:00.0"
DEFAULT = ["SM active", "tensor active", "DRAM read", "DRAM write"]
DEFAULT += ["PCIe to device", "PCIe from device"]
MIB, MS = 1 << 20, 1_000_000


class Job(simulated.Job):
    def call(self, function, number=0):
        return int(self.ask(f"call sim_cupti_pm_{function} {number}"))

    def wait_for_samples(self, count=30):
        """Whatever has ended by now is in them: one reading is finished, and a later one too."""
        for _ in range(2):
            wanted = self.call("samples") + count // 2
            wait_until(lambda wanted=wanted: self.call("samples") >= wanted)


@pytest.fixture
def job(tmp_path):
    jobs = []

    def start(version=toolkits.MAIN, **variables):
        cupti = simulated.sampling_cupti(version)
        variables.setdefault("SIM_PM_LOCKS", tmp_path / "locks")
        jobs.append(Job(version=version, **variables))
        jobs[-1].do(f"load {cupti}")
        return jobs[-1]

    yield start
    for started in jobs:
        started.kill()


@pytest.fixture
def sample(record):
    def start(job, counters="default", *more):
        return record("--pid", job.pid, "--sources", "scopes", "--gpu-counters", counters, *more)

    return start


def names(recording, gpu=FIRST):
    return [row["name"] for row in recording.report["gpu_counters"] if row["address"] == gpu]


def totals(recording, name, gpu=FIRST):
    (counter,) = recording.counters(f"GPU {gpu}: {name}")
    return counter


def busy_ns(recording, gpu=FIRST):
    (row,) = [
        row
        for row in recording.report["gpu_counters"]
        if (row["address"], row["name"]) == (gpu, "SM active")
    ]
    return totals(recording, "SM active", gpu)["mean"] / 100 * row["measured_ns"]


def graph(recording, name):
    return [
        (event["ts"], *event["args"].values())
        for event in recording.events
        if event["ph"] == "C" and event["name"].startswith(f"GPU {FIRST}: {name}")
    ]


def assert_whole(recording):
    source = recording.source("cupti")
    assert (source["status"], source["lost"]) == ("ok", 0), source


def assert_released(job):
    wait_until(lambda: job.call("sessions") == 0)
    job.do("launch after", "sync")
    assert job.finish() == 0


@pytest.mark.parametrize("version", ["12.9", "13.0"])
def test_counters_show_the_work_that_was_done(job, sample, version):
    job = job(version)
    recording = sample(job)
    job.wait_for_samples()
    job.do(f"launch gemm 1 {300 * MS}", f"copy HtoD {48 * MIB}", f"copy DtoH {16 * MIB}", "sync")
    job.wait_for_samples()
    recording.stop()
    assert_whole(recording)
    assert names(recording) == DEFAULT
    assert names(recording, SECOND) == []
    assert busy_ns(recording) == pytest.approx(300 * MS, rel=0.05)
    assert totals(recording, "SM active")["max"] == pytest.approx(100)
    to_device = totals(recording, "PCIe to device")
    assert (to_device["total"], to_device["unit"]) == (pytest.approx(48 * MIB), "bytes")
    assert totals(recording, "PCIe from device")["total"] == pytest.approx(16 * MIB)
    assert re.search(rf"{FIRST} +SM active +[\d.]+% +100.0% ", recording.summary)
    assert re.search(rf"{FIRST} +DRAM write +\S+ \w+/s +\S+ \w+/s +48.0 MiB ", recording.summary)
    assert_released(job)


@pytest.mark.parametrize(
    "clock",
    [{}, {"SIM_CUPTI_DRIFT_PPM": 1_500_000}, {"SIM_CUPTI_UNSETTLED": 2}],
    ids=["nanoseconds", "ticks", "settling late"],
)
def test_samples_are_on_our_clock(job, sample, clock):
    job = job(**clock)
    recording = sample(job, "sm", "--counter-interval", "1ms")
    job.wait_for_samples()
    job.do("steps 1")
    job.wait_for_samples()
    (step,) = recording.stop().spans("step")
    busy = [start for start, value in graph(recording, "SM active") if value]
    assert busy
    assert step["ts"] - 2000 < min(busy) <= max(busy) < step["ts"] + step["dur"] + 1000
    assert_whole(recording)


@pytest.mark.parametrize("step_ms", [3_600_000, -100])
def test_a_step_of_the_wall_clock_distorts_nothing(job, sample, step_ms):
    job = job()
    recording = sample(job, "sm")
    job.do(f"launch gemm 1 {600_000 * MS}")
    job.wait_for_samples()
    job.do(f"call sim_cupti_step_clock {step_ms}")
    job.wait_for_samples()
    starts = [start for start, _ in graph(recording.stop(), "SM active")][1:]
    assert all(9000 < later - earlier < 11_000 for earlier, later in itertools.pairwise(starts))
    assert len(starts) > 30
    assert_whole(recording)


# A chip of each generation, and those whose counters have other names.
@pytest.mark.parametrize("chip", ["TU104", "GA100", "GA102", "AD102", "GH100", "GB100", "GB202"])
def test_the_default_takes_one_pass_on_each_chip(job, sample, chip):
    job = job(SIM_CHIP=chip)
    recording = sample(job)
    job.wait_for_samples(2)
    lacking = ["tensor active"] if chip == "TU104" else []
    assert names(recording.stop()) == [name for name in DEFAULT if name not in lacking]
    assert_whole(recording)


@pytest.mark.parametrize("chip", ["GA100", "GH100", "GB100"])
def test_the_other_short_names_and_nvidias_own(job, sample, chip):
    job = job(SIM_CHIP=chip)
    own = ["sm__cycles_elapsed.max", "dram__bytes.sum.per_second"]
    recording = sample(job, f"occupancy,NVLINK,{own[0]}", "--gpu-counters", f"{own[1]},nvlink")
    job.wait_for_samples(2)
    assert names(recording.stop()) == ["SM occupancy", "NVLink received", "NVLink sent", *own]
    cycles, rate = (totals(recording, name) for name in own)
    assert cycles["total"] > 0 and cycles["sample_unit"] == "gpc_cycle/s"
    assert (rate["total"], rate["sample_unit"], rate["mean"]) == (
        None,
        "bytes/s",
        pytest.approx(42),
    )


def test_a_short_name_that_the_chip_lacks_is_left_out(job, sample):
    job = job(SIM_CHIP="AD102")
    recording = sample(job, "nvlink,sm")
    job.wait_for_samples(2)
    assert names(recording.stop()) == ["SM active"]
    assert "AD102 has no counter for NVLink sent" in recording.source("cupti")["reason"]


def test_a_gpu_is_sampled_from_its_first_use(job, sample):
    job = job()
    recording = sample(job, "sm")
    job.wait_for_samples()
    job.do("device 1")
    wait_until(lambda: job.call("sessions") == 2)
    job.do(f"launch gemm 1 {100 * MS}", "sync")
    job.wait_for_samples()
    recording.stop()
    assert busy_ns(recording, FIRST) == 0
    assert busy_ns(recording, SECOND) == pytest.approx(100 * MS, rel=0.1)
    first, second = (row["measured_ns"] for row in recording.report["gpu_counters"])
    assert second < first - 100 * MS
    assert_whole(recording)


MANY_PASSES = "sm__throughput.avg.pct_of_peak_sustained_elapsed"
REFUSALS = {
    "permission": ({"SIM_PM_FAILS": "cuptiPmSamplingEnable:35"}, "sm", "ERR_NVGPUCTRPERM"),
    "permission at once": ({"SIM_PM_FAILS": "cuptiProfilerInitialize:35"}, "sm", "CAP_SYS_ADMIN"),
    "old CUPTI": ({"version": "12.1"}, "sm", "use that of 12.6 or later"),
    "old GPU": ({"SIM_PM_UNSUPPORTED": "architecture"}, "sm", "Turing or later"),
    "new GPU": ({"SIM_CHIP": "GZ900"}, "sm", "newer than the process's CUPTI"),
    "new GPU, CUDA 12": ({"SIM_CHIP": "GZ900", "version": "12.9"}, "sm", "newer than"),
    "virtual": ({"SIM_PM_UNSUPPORTED": "vGpu"}, "sm", "virtual GPU"),
    "confidential": ({"SIM_PM_UNSUPPORTED": "confidentialCompute"}, "sm", "confidential"),
    "unknown metric": ({}, "sm,sm__nothing.sum", "GH100 has no metric 'sm__nothing.sum'"),
    "none present": ({"SIM_CHIP": "AD102"}, "nvlink", "AD102 has none of those"),
    "passes": ({}, MANY_PASSES, "passes on the GH100"),
    "start": ({"SIM_PM_FAILS": "cuptiPmSamplingStart:999"}, "sm", "Start gave CUPTI_ERROR_UNKNOWN"),
}


@pytest.mark.parametrize("case", REFUSALS)
def test_a_refusal_has_its_reason_and_the_rest_is_recorded(job, sample, case):
    variables, counters, reason = REFUSALS[case]
    job = job(**variables)
    recording = sample(job, counters)
    job.do("steps 2")
    source = recording.stop().source("cupti")
    assert source["status"] == "unavailable" and reason in source["reason"]
    assert reason in recording.stderr
    assert recording.report["gpu_counters"] is None
    assert len(recording.spans("step")) == 2
    assert job.call("sessions") <= 0
    assert job.finish() == 0


def test_the_evaluator_beside_cupti_is_the_one_that_is_loaded(job, sample):
    job = job("12.9")
    sample(job).stop()
    loaded = re.findall(r"\S+/libnvperf_host.so", Path(f"/proc/{job.pid}/maps").read_text())
    assert set(loaded) == {str(toolkits.lib("12.9").resolve() / "libnvperf_host.so")}


def test_a_cupti_without_its_evaluator(job, sample):
    folder = simulated.sampling_cupti().resolve().parent
    alone = f"cp {folder}/libcupti.so.13 /mnt && mount --bind /mnt {folder}"
    mounts = f"mount -t tmpfs none /mnt && {alone} && mount --bind /dev/null /etc/ld.so.cache"
    job = job(wrapper=["unshare", "--mount", "sh", "-c", f'{mounts} && exec "$0"'])
    assert "put it beside libcupti.so" in sample(job).stop().source("cupti")["reason"]
    assert job.finish() == 0


def test_the_targets_own_sampling_is_left_alone(job, sample):
    job = job()
    job.call("take")
    assert "samples them itself" in sample(job).stop().source("cupti")["reason"]
    assert "may be using it too" in sample(job, "sm", "--gpu").stop().stderr
    job.do("sleep 30", "sync", "sync")
    assert (job.call("sessions"), job.ask("call sim_cupti_attached")) == (1, "1")


@pytest.mark.parametrize("let_go", [False, True])
def test_counters_that_someone_else_holds(job, sample, tmp_path, let_go):
    job = job()
    with (tmp_path / "locks").open("w") as locks:
        fcntl.lockf(locks, fcntl.LOCK_EX)
        recording = sample(job, "sm")
        if let_go:
            job.do("sleep 600")
            fcntl.lockf(locks, fcntl.LOCK_UN)
            job.wait_for_samples(2)
        source = recording.stop().source("cupti")
    assert source["status"] == "partial" and "dcgmi profile --pause" in source["reason"]
    assert bool(recording.report["gpu_counters"]) == let_go
    assert_released(job)


def test_two_targets_share_a_gpu_and_one_takes_over(job, sample):
    jobs = [job(), job()]
    recording = sample(jobs[0], "sm", "--pid", jobs[1].pid)
    wait_until(lambda: any(each.call("samples") > 5 for each in jobs))
    waiting, holder = sorted(jobs, key=lambda each: each.call("sessions"))
    assert (waiting.call("sessions"), holder.call("sessions")) == (0, 1)
    assert holder.finish() == 0
    waiting.wait_for_samples()
    waiting.do(f"launch gemm 1 {100 * MS}", "sync")
    waiting.wait_for_samples()
    assert names(recording.stop()) == ["SM active"]
    assert busy_ns(recording) == pytest.approx(100 * MS, rel=0.1)
    assert_released(waiting)


def test_an_overflow_is_loss_and_sampling_goes_on(job, sample):
    job = job()
    recording = sample(job, "sm,dram")
    job.wait_for_samples()
    job.call("overflow", 1)
    wait_until(lambda: job.call("overflow") == 0)
    job.wait_for_samples()
    job.do(f"memset {MIB}", "sync")
    job.wait_for_samples()
    source = recording.stop().source("cupti")
    assert source["status"] == "partial" and "raise --counter-interval" in source["reason"]
    assert "--counter-interval" in str(recording.report["warnings"])
    assert "--buffer-size" not in recording.summary
    row = recording.report["gpu_counters"][0]
    missing = (recording.report["duration_ns"] - row["measured_ns"]) / (10 * MS)
    assert 3 * 15 <= source["lost"] <= 3 * (missing + 2)
    assert totals(recording, "SM active")["non_finite"] > 0
    assert totals(recording, "DRAM write")["total"] == pytest.approx(MIB)
    assert_released(job)


def test_a_backlog_is_read_whole(job, sample):
    job = job()
    recording = sample(job, "dram")
    job.wait_for_samples()
    job.do(f"memset {MIB}")
    job.process.send_signal(signal.SIGSTOP)
    time.sleep(1.5)
    job.process.send_signal(signal.SIGCONT)
    job.wait_for_samples()
    assert totals(recording.stop(), "DRAM write")["total"] == pytest.approx(MIB)
    assert_whole(recording)


def test_the_counters_are_given_back_when_ebprof_dies(job, sample):
    job = job()
    recording = sample(job)
    job.wait_for_samples(2)
    recording.kill()
    wait_until(lambda: job.call("sessions") == 0)
    again = sample(job)
    job.wait_for_samples()
    assert names(again.stop()) == DEFAULT
    assert_whole(again)
    assert_released(job)


def test_the_target_forks_and_exits_meanwhile(job, sample):
    job = job()
    recording = sample(job, "dram")
    job.wait_for_samples()
    job.do("child", f"memset {MIB}", "sync", "sleep 30")
    assert job.finish() == 0
    assert totals(recording.wait(), "DRAM write")["total"] == pytest.approx(MIB)
    assert_whole(recording)


def test_with_activity_the_kernel_and_its_counter_line_up(job, sample):
    job = job()
    for _ in range(2):
        recording = sample(job, "sm", "--gpu")
        job.wait_for_samples()
        job.do(f"launch gemm 1 {100 * MS}", "sync")
        job.wait_for_samples()
        (kernel,) = recording.stop().spans("kernel")
        rise = min(start for start, value in graph(recording, "SM active") if value)
        assert -1000 < kernel["ts"] - rise < 11_000
        assert_whole(recording)
    assert_released(job)


def test_with_activity_a_refusal_leaves_the_kernels(job, sample):
    job = job(SIM_PM_FAILS="cuptiPmSamplingEnable:35")
    recording = sample(job, "sm", "--gpu")
    job.do("launch gemm 3", "sync")
    assert len(recording.stop().spans("kernel")) == 3
    assert recording.source("cupti")["status"] == "partial"


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        (["speed"], "there is no counter 'speed'; choose from default, sm"),
        (["dram__bytes"], "needs an ending"),
        (["a__b.sum|c__d.sum"], "there is no counter"),
        (["a__" + "b" * 200 + ".sum"], "there is no counter"),
        ([","], "names nothing"),
        ([",".join(f"a__b{n}.sum" for n in range(33))], "too many metrics; give the first 32"),
        ([",".join(f"a__{'b' * 100}{n}.sum" for n in range(20))], "too many metrics"),
        (["sm", "--read-only"], "needs the agent"),
    ],
    ids=range(8),
)
def test_bad_options(arguments, reason):
    result = run("--gpu-counters", *arguments, "--dry-run", "--", "true", check=False)
    assert result.returncode == 2 and reason in result.stderr


def test_a_capture_of_the_first_format_still_reads():
    """From the stand-in: a kernel of 100 ms, 8 MiB to the device, and then an overflow."""
    result = report(ROOT / "tests/data/format-1-gpu-counters.ebprof")
    counters = {counter["name"].split(": ")[1]: counter for counter in result["counters"]}
    assert [row["name"] for row in result["gpu_counters"]] == DEFAULT
    assert counters["PCIe to device"]["total"] == pytest.approx(8 * MIB)
    assert counters["SM active"]["max"] == pytest.approx(100)
    assert result["lost"] > 0
