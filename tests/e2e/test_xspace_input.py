"""XSpace as an input. tests/frameworks has the files that JAX and TensorFlow really write."""

import collections
import gzip
import re
import shutil
from pathlib import Path

import made_up_xspace as made_up
import pytest
import readers
from harness import report, run
from made_up_xspace import PID, START, STEP_NS, STEPS, Plane

DATA = Path(__file__).parents[1] / "data"


def totals(result):
    return {(op["name"], op["cat"]): (op["count"], op["total_ns"]) for op in result["ops"]}


def exported(path, folder, *formats):
    run("export", path, "--format", ",".join(formats), "-o", f"{folder}/")
    return folder


def only_xspace(folder):
    (path,) = readers.xspace_files(folder)
    return readers.parse_xspace(path)


def chrome_of(path, folder):
    events = readers.strict_json((exported(path, folder, "chrome") / "trace.json").read_bytes())
    return events["traceEvents"]


@pytest.fixture
def tpu(tmp_path):
    return made_up.save(made_up.tpu_job(), tmp_path / "tpu.xplane.pb")


def test_a_tpus_planes_come_out_of_export_unchanged_however_often(tpu, tmp_path):
    first = exported(tpu, tmp_path / "first", "xspace")
    second = exported(first, tmp_path / "second", "xspace")
    for folder in first, second:
        made_up.assert_kept(made_up.tpu_job(), only_xspace(folder), 0)
    assert totals(report(second)) == totals(report(tpu))


def test_only_a_tpus_innermost_instructions_count_as_busy(tpu):
    result = report(tpu)
    assert [(gpu["address"], gpu["name"], gpu["busy_ns"]) for gpu in result["gpus"]] == [
        (f"TPU:{core}", "TPU v6e", STEPS * 5_000_000) for core in (0, 1)
    ]
    found = totals(result)
    assert found["fusion.2", "kernel"] == (2 * STEPS, 2 * STEPS * 4_000_000)
    assert found["while.1", "device_scope"] == (2 * STEPS, 2 * STEPS * 5_500_000)
    assert found["jit_learn(12)", "device_module"] == (2 * STEPS, 2 * STEPS * 6_000_000)
    assert (result["steps"]["count"], result["steps"]["mean_ns"]) == (STEPS, 9_000_000)
    assert (result["start_unix_ns"], result["host"]) == (START, "alpha")
    assert any("sums with no place in time" in warning for warning in result["warnings"])


def test_the_first_cores_steps_stand_in_for_the_hosts(tmp_path):
    space = made_up.new()
    made_up.add_tpu(space, 0)
    made_up.add_tpu(space, 1)
    result = report(made_up.save(space, tmp_path / "x.pb"))
    assert (result["steps"]["count"], result["steps"]["mean_ns"]) == (STEPS, 8_000_000)
    assert result["start_unix_ns"] is None


def test_a_tpu_gets_no_verdict_or_advice_about_launches(tpu):
    verdict = report(tpu)["verdict"]
    assert verdict["path"]["by_cause_ns"].keys() == {"gpu_compute", "unknown"}
    assert not re.search("CUDA|GPU|--gpu|tensor core", str(verdict))


def test_firmware_counters_are_weighed_by_time_and_drawn(tpu, tmp_path):
    name = f"TPU:0 {made_up.PCIE_LINE}"
    counters = {counter["name"]: counter for counter in report(tpu)["counters"]}
    assert (counters[name]["unit"], counters[name]["max"]) == ("GB/s", 20)
    assert counters[name]["mean"] == pytest.approx(20 * 6 / 28)
    assert counters["TPU:0 hbm_used"]["last"] == STEPS - 1
    assert re.search(rf"{name} +GB/s +0 +4.2\d* +20\n", run("report", tpu).stdout)
    drawn = readers.read(exported(tpu, tmp_path / "out", "perfetto"), "perfetto")
    assert [value for _, value in drawn.counters[name]] == [20, 0] * STEPS
    assert drawn.named("fusion.2")[0].args["hlo_category"] == "loop fusion"


def test_gpu_work_is_linked_to_its_launches_and_its_plane_is_kept(tmp_path):
    path = made_up.save(made_up.gpu_job(), tmp_path / "gpu.xplane.pb")
    result = report(path)
    (gpu,) = result["gpus"]
    assert (gpu["kernel_ns"], gpu["htod_pinned_bytes"]) == (STEPS * 2_000_000, STEPS * 2**20)
    assert gpu["busy_ns"] == result["steps"]["gpu"]["mean_ns"] * STEPS == STEPS * 2_100_000
    kernels = [event for event in chrome_of(path, tmp_path / "a") if event.get("cat") == "kernel"]
    assert [kernel["args"]["step_num"] for kernel in kernels] == list(range(STEPS))
    space = only_xspace(exported(path, tmp_path / "b", "xspace"))
    made_up.assert_kept(made_up.gpu_job(), space, 0)
    host = space.planes[0]
    stats = [readers.xstats(host, event.stats) for line in host.lines for event in line.events]
    assert [s["correlation_id"] for s in stats if "correlation_id" in s] == [1, 2, 3, 4, 5, 6]


def test_host_events_mean_what_they_do_in_a_recording(tmp_path):
    space = made_up.new()
    space.errors.append("no CUPTI")
    space.warnings.append("clocks drift")
    plane = Plane(space, "/host:CPU", process_id=PID)
    line = plane.line(4243, "tf_Compute/4243", 500)
    plane.kind("dense/MatMul:MatMul", "MatMul")
    plane.event(line, "outer", 0, 100, rate=0.5, text=made_up.Reference("a b"), _pt=2, _p=7)
    plane.event(line, "dense/MatMul:MatMul", 0, 100)
    plane.event(line, "MemoryAllocation", 20, 0, allocation_bytes=64, allocator_name="bfc")
    plane.event(line, "end: dot.1", 30, 5)
    path = made_up.save(made_up.anchor(space), tmp_path / "x.pb")
    events = [event for event in chrome_of(path, tmp_path / "out") if event["ph"] != "M"]
    assert [(e["name"], e["cat"], e["pid"], e["tid"], e["ts"], e["args"]) for e in events] == [
        ("outer", "user_annotation", PID, 4243, 0.5, dict(rate=0.5, text="a b")),
        ("dense/MatMul:MatMul", "cpu_op", PID, 4243, 0.5, dict(op_type="MatMul")),
        ("alloc", "memory", PID, 4243, 0.52, dict(bytes=64, allocator="bfc")),
    ]
    result = report(path)
    assert [thread["name"] for thread in result["threads"]] == ["tf_Compute"]
    assert result["warnings"] == [
        "its profiler reported an error: no CUPTI",
        "its profiler warned: clocks drift",
    ]


def test_timestamps_that_are_dates_are_the_anchor(tmp_path):
    space = made_up.new()
    plane = Plane(space, "/host:CPU")
    plane.event(plane.line(1, "python", START), "load", 700, 300)
    result = report(made_up.save(space, tmp_path / "old.pb"))
    assert (result["start_unix_ns"], result["duration_ns"]) == (START + 700, 300)


@pytest.mark.parametrize("name", ["", "-host", "-gpu-work", "-python", "-traceme", "-pytorch"])
def test_our_own_xspace_gives_what_its_capture_does(name, tmp_path):
    capture = DATA / f"format-1{name}.ebprof"
    ours, again = report(capture), report(exported(capture, tmp_path, "xspace"))
    assert totals(again) == totals(ours)
    assert {op["name"]: op["self_ns"] for op in again["ops"]} == {
        op["name"]: op["self_ns"] for op in ours["ops"]
    }
    for key in "duration_ns", "start_unix_ns", "labels", "lost", "host":
        assert again[key] == ours[key], key
    assert sorted(again["instants"], key=str) == sorted(ours["instants"], key=str)

    def states(result):
        return {(t["pid"], t["tid"]): t["running_ns"] for t in result["threads"] if t["running_ns"]}

    def busy(result):
        return [gpu["busy_ns"] for gpu in result["gpus"] or [] if gpu["busy_ns"]]

    assert (states(again), busy(again)) == (states(ours), busy(ours))
    assert again["steps"]["mean_ns"] == ours["steps"]["mean_ns"]


def test_it_is_read_from_a_log_folder_gzip_and_a_pipe(tpu, tmp_path):
    folder = tmp_path / "logs/plugins/profile/run"
    folder.mkdir(parents=True)
    shutil.copy(tpu, folder)
    (tmp_path / "packed").write_bytes(gzip.compress(tpu.read_bytes()))
    expected = totals(report(tpu))
    assert totals(report(tmp_path / "logs")) == totals(report(tmp_path / "packed")) == expected
    with tpu.open("rb") as file:
        piped = run("report", "-", "--json", stdin=file).stdout
    assert totals(readers.strict_json(piped.encode())) == expected


def test_a_malformed_file_gets_the_offset_and_the_cause(tpu):
    data = tpu.read_bytes()
    name = data.index(b"\x12\x0bXLA Modules")
    for at, new, cause in (
        (name, b"\x17", "no field of a line can begin with 0x17"),
        (name, b"\x10", "field 2 of a line has the wrong wire type"),
        (name, b"\x12\xff\x7f", "field 2 runs"),
        (name, b"\x08" + b"\xff" * 11, "a number in a line has no end"),
    ):
        tpu.write_bytes(data[:at] + new + data[at + len(new) :])
        failed = run("report", tpu, check=False)
        assert failed.returncode == 1
        assert f"at byte {at}: {cause}" in failed.stderr


def test_a_cut_off_file_keeps_what_has_a_name(tpu):
    data = tpu.read_bytes()
    tpu.write_bytes(data[: data.rindex(b"\x12\x07XLA Ops")])
    result = report(tpu)
    counts = collections.Counter({name: count for (name, _), (count, _) in totals(result).items()})
    assert (counts["train"], counts["fusion.2"]) == (STEPS, STEPS)
    assert result["truncated"] and result["lost"] == 2 * STEPS
    assert result["duration_ns"] < STEPS * STEP_NS

    cut = data.index(b"\x12\x06python") + 30
    tpu.write_bytes(data[:cut])
    failed = run("report", tpu, check=False)
    assert failed.returncode == 1 and f"cut off at byte {cut}" in failed.stderr
