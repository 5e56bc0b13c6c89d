"""The cuda, hip and nccl sources on the real libraries, whose calls all fail without a driver."""

import collections
import ctypes
import errno
import json
import os
import re
import shutil
import signal
import struct
import subprocess
from pathlib import Path

import calls_programs as programs
import pytest
import toolkits
from calls_programs import link, runtime_object, shared, static
from harness import ROOT, chrome_events, report, run, spans, wait_until

KERNELS = [
    "scale(float*)",
    "ops::fill<int>(int*, int)",
    "hidden(int)",
    "plain",
    "ops::fill<double>(double*, double)",
]


def launch(index, grid, block, shared_bytes, stream):
    shape = {"grid": grid, "block": block, "dynamic_shared": shared_bytes}
    return {"kernel": KERNELS[index], **shape, "stream_handle": stream}


def expected_work(default_stream="0x0"):
    stream = {"stream_handle": "0x5000"}
    calls = [
        ("cudaLaunchKernel", launch(0, "8,2,1", "64,1,1", 512, "0x5000")),
        ("cudaLaunchKernel", launch(1, "1,1,1", "4,4,4", 0, default_stream)),
        ("cudaLaunchKernel", launch(2, "3,1,1", "32,1,1", 0, default_stream)),
        ("cudaLaunchKernel", launch(3, "4,1,1", "32,1,1", 0, default_stream)),
        ("cudaLaunchKernelExC", launch(4, "6,5,4", "3,2,1", 48, "0x5000")),
        ("cudaGraphLaunch", {"graph_handle": "0x6000", **stream}),
        ("cudaMalloc", {"bytes": 12345}),
        ("cudaMemcpy", {"bytes": 1000, "direction": "HtoD"}),
        ("cudaMemcpyAsync", {"bytes": 2000, "direction": "DtoH", **stream}),
        ("cudaMemsetAsync", {"bytes": 3000, **stream}),
        ("cudaStreamSynchronize", stream),
        ("cudaFree", {"address": 0}),
        ("cudaDeviceSynchronize", {}),
    ]
    failure = {"result": 35, "error": "cudaErrorInsufficientDriver"}
    return [(name, {**args, **failure}) for name, args in calls]


def calls_in(events, cat="cuda_runtime"):
    ordered = sorted(spans(events, cat), key=lambda span: span["ts"])
    return [(span["name"], span["args"]) for span in ordered]


def kernels_in(events):
    return [args.get("kernel") for name, args in calls_in(events) if "LaunchKernel" in name]


def record_work(record, target, *options, source="cuda"):
    recording = record("--pid", target.pid, "--sources", source, *options)
    recording.result = int(target.ask("work"))
    recording.stop()
    assert target.finish() == 0
    assert (recording.source(source)["status"], recording.source(source)["lost"]) == ("ok", 0)
    return recording


def is_probed(pid, library, function):
    listing = subprocess.check_output(["nm", "-D", library], text=True)
    address = int(re.search(rf"(\w+) T {function}\b", listing)[1], 16)
    maps = Path(f"/proc/{pid}/maps").read_text()
    base = int(re.search(rf"^(\w+)-.* 00000000 .*{Path(library).name}$", maps, re.M)[1], 16)
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        return os.pread(memory.fileno(), 1, base + address) == b"\xcc"


@pytest.mark.guest
def test_a_running_job_is_traced_read_only(start, record):
    recording = record_work(record, start(link(runtime_object(), *shared())), "--read-only")
    assert recording.result == 35
    assert calls_in(recording.events) == expected_work()
    assert re.search(r"^cuda +ok +13 +0 .*--gpu shows the GPU's own work", recording.summary, re.M)
    singly = "placed one by one" in " ".join(run("doctor", check=False).stdout.split())
    assert ("removes probes one at a time" in recording.stderr) == singly


@pytest.mark.parametrize(
    "runtime",
    [
        *(shared(version=version) for version in toolkits.VERSIONS if version != toolkits.MAIN),
        *(static(version) for version in ("12.9", "13.0")),
    ],
    ids=lambda flags: f"{Path(flags[0]).name}-{re.search(r'1[23][.][0-9]', str(flags[0]))[0]}",
)
def test_each_runtime_gives_the_same(start, record, runtime):
    recording = record_work(record, start(link(runtime_object(), *runtime)))
    assert calls_in(recording.events) == expected_work()


def test_the_per_thread_twins_have_the_plain_names(start, record):
    code = runtime_object("-O2", "--default-stream", "per-thread")
    imports = subprocess.check_output(["nm", "-u", code], text=True)
    assert "cudaMemcpy_ptds" in imports and "cudaLaunchKernel_ptsz" in imports
    recording = record_work(record, start(link(code, *shared())))
    assert calls_in(recording.events) == expected_work(default_stream="0x2")


@pytest.mark.guest
@pytest.mark.parametrize("opaque", [False, True])
def test_a_command_that_ends_at_once_has_its_kernels_names(tmp_path, opaque):
    environment = {**os.environ, "LD_PRELOAD": str(programs.opaque_handles()) * opaque}
    job = link(runtime_object(), *shared(), "-s")
    run("-o", tmp_path / "out", "--sources", "cuda", "--", job, "work", env=environment)
    assert calls_in(chrome_events(tmp_path / "out")) == expected_work()


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


@pytest.mark.parametrize(
    ("compiling", "linking"),
    [
        ("", ""),
        ("", "-s"),
        ("", "-shared"),
        ("", "-shared -s -Wl,-z,now,-z,ibtplt"),
        ("-O0", ""),
        ("-O0", "-s"),
        slow("-O3 -Xcompiler -fno-pic", "-no-pie -s"),
        slow("-O2 -Xcompiler -fPIC,-fno-plt,-fcf-protection", "-shared -s"),
        slow("-O2 -Xcompiler -fPIC,-Os", "-shared -s"),
        slow("-O2 -ccbin clang++ -Xcompiler -fPIC", "-shared -s"),
    ],
)
def test_opaque_handles_from_before_the_attach_are_named(start, record, compiling, linking):
    code, flags = runtime_object(*compiling.split()), [*shared(), *linking.split()]
    environment = {**os.environ, "LD_PRELOAD": str(programs.opaque_handles())}
    if "-shared" in flags:
        target = start(programs.bare_host(), env=environment)
        target.ask(f"load {link(code, *flags, name='kernels.so')}")
    else:
        target = start(link(code, *flags), env=environment)
    target.ask("work")
    assert kernels_in(record_work(record, target).events) == KERNELS


def test_two_runtimes_in_one_process_count_each_call_once(start, record, tmp_path):
    target = start(link(runtime_object(), *static()))
    target.ask(f"load {programs.bundled_library(tmp_path / 'wheel')}")
    assert "libcudart" not in Path(f"/proc/{target.pid}/maps").read_text()
    assert calls_in(record_work(record, target).events) == expected_work() * 2


def test_one_runtime_that_is_loaded_twice(start, record):
    library = link(runtime_object(), *shared(), name="kernels.so")
    target = start(programs.bare_host())
    assert target.ask(f"load {library}") != target.ask(f"isolate {library}")
    assert calls_in(record_work(record, target).events) == expected_work() * 2


@pytest.mark.slow
def test_a_library_in_the_place_of_another_has_its_own_names(start, record):
    renamed = runtime_object("-O2", "-Xcompiler", "-fPIC", "-DSCALE=shift")
    first, second = (link(c, *shared(), name="kernels.so") for c in (runtime_object(), renamed))
    target = start(programs.bare_host(), env={"LD_PRELOAD": toolkits.lib() / "libcudart.so.13"})
    address = target.ask(f"load {first}")
    recording = record("--pid", target.pid, "--sources", "cuda")
    target.ask("work")
    target.ask("unload")
    assert target.ask(f"load {second}") == address
    target.ask("work")
    wait_until(lambda: str(second) in open_files(recording.process.pid))
    assert kernels_in(recording.stop().events) == [*KERNELS, "shift(float*)", *KERNELS[1:]]


def open_files(pid):
    return subprocess.run(["ls", "-l", f"/proc/{pid}/fd"], capture_output=True, text=True).stdout


def work_until_traced(target, recording, earlier_rounds=0):
    """Ends with a round that is traced whole. Probes that are placed late come one by one."""
    per_round = collections.Counter(name for name, _ in expected_work())

    def all_are_seen():
        target.ask("work")
        result = run("report", recording.folder / "capture.ebprof", "--json", check=False)
        counts = {
            op["name"]: op["count"] for op in json.loads(result.stdout or "{}").get("ops", [])
        }
        return all(
            counts.get(name, 0) > count * earlier_rounds for name, count in per_round.items()
        )

    wait_until(all_are_seen)
    target.ask("work")


def test_nothing_is_loaded_or_reported_until_cuda_is(start, record):
    target = start(programs.bare_host())
    listing = run("--pid", target.pid, "--dry-run").stdout
    assert "cuda: on" in listing and "GPU calls" not in listing
    recording = record("--pid", target.pid, "--sources", "cuda,hip,-nccl")
    assert not has_gpu_maps(recording.process.pid)
    target.ask(f"load {link(runtime_object(), *shared(), name='kernels.so')}")
    work_until_traced(target, recording)
    assert has_gpu_maps(recording.process.pid)
    assert calls_in(recording.stop().events)[-len(expected_work()) :] == expected_work()
    assert recording.source("cuda")["status"] == "partial"
    assert "before their probes were in place" in recording.source("cuda")["reason"]
    assert recording.source("hip")["status"] == "unavailable"


def has_gpu_maps(pid):
    ids = re.findall(r"^map_id:\s+(\d+)", read_all(f"/proc/{pid}/fdinfo"), re.M)
    maps = subprocess.check_output(
        [shutil.which("bpftool") or "/usr/sbin/bpftool", "map", "show"], text=True
    )
    return any(re.search(rf"^{number}: .* name gpu_call", maps, re.M) for number in ids)


def read_all(folder):
    return subprocess.run(["grep", "-rh", "", folder], capture_output=True, text=True).stdout


def test_short_lived_children_without_cuda_cause_no_remark(tmp_path):
    script = "for i in 1 2 3 4 5 6 7 8; do (:); done"
    result = run("-o", tmp_path / "out", "--", "sh", "-c", script)
    names = {source["name"] for source in report(tmp_path / "out")["sources"]}
    assert "sched" in names and not names & {"cuda", "hip", "nccl"}
    assert "cuda" not in result.stderr


def test_a_forked_child_is_traced_as_itself(start, record):
    target = start(link(runtime_object(), *shared()))
    recording = record("--pid", target.pid, "--sources", "cuda")
    target.ask("work")
    child = int(target.ask("fork"))
    work_until_traced(target, recording, earlier_rounds=1)
    events = recording.stop().events
    for pid in (target.pid, child):
        calls = calls_in([event for event in events if event["pid"] == pid])
        assert calls[-len(expected_work()) :] == expected_work()
    assert recording.source("cuda")["status"] == "partial"


def test_a_forked_child_that_makes_no_call_is_only_remarked_on(start, record):
    target = start(link(runtime_object(), *shared()))
    recording = record("--pid", target.pid, "--sources", "cuda")

    def links():
        return read_all(f"/proc/{recording.process.pid}/fdinfo").count("link_id:")

    target.ask("work")
    before = links()
    target.ask("fork")
    wait_until(lambda: links() > before)
    source = recording.stop().source("cuda")
    assert source["status"] == "ok"
    assert "none of them made a call afterwards" in source["reason"]


@pytest.mark.guest
def test_a_seccomp_filter_does_not_kill_the_target(start, record):
    target = start(link(runtime_object(), *shared()))
    assert target.ask("confine") == "0"
    assert calls_in(record_work(record, target).events) == expected_work()


def refuse_prctl():
    """Under this filter ebprof cannot find out whether seccomp applies to return probes."""
    load_number, if_equal, answer, prctl = 0x20, 0x15, 0x06, 157
    rules = [(load_number, 0, 0, 0), (if_equal, 0, 1, prctl)]
    rules += [(answer, 0, 0, 0x50000 | errno.EPERM), (answer, 0, 0, 0x7FFF0000)]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *rule) for rule in rules))
    assert (
        ctypes.CDLL(None).prctl(22, 2, struct.pack("HP", len(rules), ctypes.addressof(code))) == 0
    )


def test_return_instructions_stand_in_where_return_probes_are_in_doubt(start, record):
    free, confined = (start(link(runtime_object(), *shared())) for _ in range(2))
    assert confined.ask("confine") == "0"

    def plan(*targets):
        pids = ",".join(str(target.pid) for target in targets)
        return run("--pid", pids, "--sources", "cuda", "--dry-run", preexec_fn=refuse_prctl).stdout

    assert "uretprobes" in plan(free) and "uretprobes" not in plan(free, confined)
    recording = record("--pid", confined.pid, "--sources", "cuda", preexec_fn=refuse_prctl)
    confined.ask("work")
    assert calls_in(recording.stop().events) == expected_work()


def test_the_target_outlives_a_killed_ebprof(start, record):
    runtime = toolkits.lib() / "libcudart.so.13"
    target = start(link(runtime_object(), *shared()))
    recording = record("--pid", target.pid, "--sources", "cuda")
    assert is_probed(target.pid, runtime, "cudaLaunchKernel")
    target.tell("time 100000")
    recording.kill()
    assert int(target.read()) > 0
    assert target.ask("work") == "35"
    wait_until(lambda: not is_probed(target.pid, runtime, "cudaLaunchKernel"))


def test_calls_that_do_not_fit_are_counted(start, record):
    target = start(link(runtime_object(), *shared()))
    recording = record("--pid", target.pid, "--sources", "cuda", "--buffer-size", "256K")
    recording.process.send_signal(signal.SIGSTOP)
    os.waitid(os.P_PID, recording.process.pid, os.WSTOPPED)
    target.ask("time 2000")
    recording.process.send_signal(signal.SIGCONT)
    source = recording.stop().source("cuda")
    assert source["lost"] > 0 and source["events"] + source["lost"] == 2000 * len(expected_work())


@pytest.mark.guest
def test_nccl(start, record):
    recording = record_work(record, start(programs.nccl_job()), source="nccl")
    common = {"communicator": "0x0", "stream_handle": "0x5000"}
    common |= {"result": recording.result, "error": "ncclInvalidArgument"}
    start_call, send, receive, end, gather, reduce = calls_in(recording.events, "nccl")
    assert (start_call, end[0]) == (("ncclGroupStart", {"result": 0}), "ncclGroupEnd")
    assert [send, receive, gather, reduce] == [
        ("ncclSend", {"bytes": 20, "count": 10, "type": "bfloat16", "peer_rank": 3, **common}),
        ("ncclRecv", {"bytes": 160, "count": 20, "type": "int64", "peer_rank": 2, **common}),
        ("ncclAllGather", {"bytes": 30, "count": 30, "type": "uint8", **common}),
        (
            "ncclAllReduce",
            {"bytes": 4000, "count": 1000, "type": "float32", "reduction": "sum", **common},
        ),
    ]


@pytest.mark.parametrize("linking", [[], ["-s"]], ids=["symbols", "stripped"])
def test_hip(start, record, linking):
    recording = record_work(record, start(programs.hip_job(*linking)), source="hip")
    calls = calls_in(recording.events)
    assert kernels_in(recording.events) == ["scale(float*)", "fill<int>(int*)"]
    assert (calls[0][1]["grid"], calls[0][1]["block"]) == ("8,2,1", "64,1,1")
    assert [(name, args.get("bytes")) for name, args in calls[2:]] == [
        ("hipMalloc", 12345),
        ("hipMemcpy", 1000),
        ("hipMemsetAsync", 3000),
        ("hipFree", None),
        ("hipDeviceSynchronize", None),
    ]
    assert calls[-1][1]["result"] == recording.result != 0


def test_a_released_capture_opens_whole():
    """It is of calls_runtime.cu with opaque handles, then of the scenes in calls_layers.cpp."""
    capture = ROOT / "tests/data/format-1-calls.ebprof"
    events = json.loads(run("export", capture, "-f", "chrome", "-o", "-").stdout)["traceEvents"]
    assert calls_in(events)[: len(expected_work())] == expected_work()
    assert [args["bytes"] for _, args in calls_in(events, "nccl")] == [32]
    assert [args["kernel"] for _, args in calls_in(events, "cuda_driver") if "kernel" in args] == [
        "ncclDevKernel"
    ]
    assert [event["name"] for event in events if event.get("cat") == "memory"] == ["alloc", "free"]
    assert calls_in(events)[-1][1]["unfinished"]
