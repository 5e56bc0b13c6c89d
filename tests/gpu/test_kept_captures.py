"""Captures of the first release with GPU sources. Never record them again: they must stay readable.

Those of CUDA's and NCCL's calls, NVML and the counters are read by those sources' tests.
"""

import functools
import json

from harness import ROOT, report, run, spans

# Attached to gpu_job.c on the stand-ins, calls_hip.hip with no device, and nvtx_job.c.
WORK = ROOT / "tests/data/format-1-gpu-work.ebprof"
# Of `-- nvtx_job register forms`.
LAUNCHED = ROOT / "tests/data/format-1-nvtx.ebprof"
GEMM = "gemm(float const*, float const*, float*, int)"


@functools.cache
def events_of(capture):
    return json.loads(run("export", capture, "-f", "chrome", "-o", "-").stdout)["traceEvents"]


def values(capture, cat, *keys):
    found = sorted((e for e in events_of(capture) if e.get("cat") == cat), key=lambda e: e["ts"])
    return [(e["name"], *(e.get("args", {}).get(key) for key in keys)) for e in found]


def test_kernels_keep_their_shapes_times_and_launches():
    step = [(GEMM, "forward"), (GEMM, "forward"), ("reduce<float>(float*)", "backward")]
    assert values(WORK, "kernel", "scope", "step_num", "stream", "graph") == [
        *((name, scope, number, 7, None) for number in (0, 1) for name, scope in step),
        *[("node", None, None, 13, 1)] * 2,
    ]
    shape = ("grid", "block", "registers", "static_shared", "dynamic_shared", "correlation")
    assert values(WORK, "kernel", *shape)[0] == (GEMM, "8,2,1", "128,1,1", 40, 1024, 512, 27)
    assert values(WORK, "cuda_driver", "kernel", "correlation")[1] == ("cuLaunchKernel", GEMM, 27)
    first = spans(events_of(WORK), "kernel")[0]
    assert (first["ts"], first["dur"]) == (441.523, 199.999)


def test_copies_memsets_and_the_gpu():
    assert values(WORK, "gpu_memcpy", "bytes", "to_device") == [
        *[("Memcpy HtoD (Pinned -> Device)", 1 << 20, None)] * 2,
        ("Memcpy DtoH (Device -> Pinned)", 4096, None),
        ("Memcpy DtoH (Device -> Pageable)", 2000, None),
        ("Memcpy DtoD (Device -> Device)", 3000, None),
        ("Memcpy PtoP (Device -> Device)", 5000, 1),
    ]
    assert values(WORK, "gpu_memset", "bytes") == [("Memset (Device)", 4096)]
    result = report(WORK)
    gpu = result["gpus"][0]
    assert (gpu["address"], gpu["kernel_ns"], gpu["ptop_bytes"]) == ("0000:3b:00.0", 1019996, 5000)
    assert {
        source["name"]: (source["status"], source["events"]) for source in result["sources"]
    } == {
        "scopes": ("ok", 8),
        "cupti": ("ok", 31),
        "nvtx": ("ok", 13),
        "cuda": ("ok", 22),
        "hip": ("ok", 7),
    }


def test_hip_calls():
    calls = values(WORK, "cuda_runtime", "kernel", "bytes", "error")
    assert calls[1:4] == [
        ("hipLaunchKernel", "fill<int>(int*)", None, "hipErrorInvalidDevice"),
        ("hipMalloc", None, 12345, "hipErrorInvalidDevice"),
        ("hipMemcpy", None, 1000, "hipErrorInvalidDevice"),
    ]


def test_nvtx_after_an_attach_and_from_the_start():
    keys = ("domain", "category", "payload", "unfinished")
    attached, launched = (set(values(capture, "nvtx", *keys)) for capture in (WORK, LAUNCHED))
    assert attached & launched >= {
        ("push ex", None, 7, -5, None),
        ("mark ex", None, None, 1.5, None),
        ("push wide \u00e9\u4e16\U0001f600", None, None, None, None),
        ("start", None, None, None, None),
    }
    assert attached >= {
        ("(registered string)", None, None, None, None),
        ("open", None, None, None, True),
    }
    assert launched >= {
        ("domain push", "solver", "seventh", None, None),
        ("kept name", "solver", None, None, None),
    }
    assert [spans(events_of(c), name="start")[0]["dur"] for c in (WORK, LAUNCHED)] == [
        75.691,
        91.792,
    ]
