"""Builds USD stages on command, and answers with what USD's own tracing has seen."""

import ctypes
import itertools
import json
import os
import re
import struct
import sys
import tempfile
import threading
import time
from collections import defaultdict
from pathlib import Path

from pxr import Sdf, Tf, Trace, Usd

collector = Trace.Collector()
stopping = threading.Event()
workers = []
numbers = itertools.count()
lasting_stage = Usd.Stage.CreateInMemory()


@Trace.TraceFunction
def step(prims=4):
    stage = Usd.Stage.CreateInMemory()
    with Trace.TraceScope("define prims"):
        for number in range(prims):
            prim = stage.DefinePrim(f"/World/p{number}", "Xform")
            prim.CreateAttribute("size", Sdf.ValueTypeNames.Int).Set(number)
    stage.Flatten()


def run(count, prims=4):
    for _ in range(int(count)):
        step(int(prims))


def flood(count):
    """Events that have no hook of their own. USD would keep 32 bytes of each."""
    for _ in range(int(count)):
        collector.BeginEventAtTime("flood", 1)


def churn():
    while not stopping.is_set():
        step()
        flood(300)


def busy():
    stopping.clear()
    workers.extend(threading.Thread(target=churn, daemon=True) for _ in range(2))
    for worker in workers:
        worker.start()


def idle():
    stopping.set()
    while workers:
        workers.pop().join()


def trace(state):
    collector.enabled = state == "on"


def save(path):
    Trace.Reporter.globalReporter.ReportChromeTracingToFile(path)


def report():
    """The microseconds of each scope by name. It empties USD's queues."""
    with tempfile.TemporaryDirectory() as folder:
        Trace.Reporter.globalReporter.ReportChromeTracingToFile(f"{folder}/trace")
        events = json.loads(Path(folder, "trace").read_bytes())["traceEvents"]
    Trace.Reporter.globalReporter.ClearTree()
    times, begun = defaultdict(list), defaultdict(list)
    for event in events:
        if event["ph"] == "X":
            times[event["name"]].append(event["dur"])
        elif event["ph"] == "B":
            begun[event["name"]].append(event["ts"])
        elif event["ph"] == "E":
            times[event["name"]].append(event["ts"] - begun[event["name"]].pop())
    return times


def inside_a_scope():
    """Obeys commands up to `leave` from within one of USD's C++ scopes."""

    def on_change(*_):
        listener.Revoke()
        answer("inside")
        serve()

    listener = Tf.Notice.Register(Usd.Notice.ObjectsChanged, on_change, lasting_stage)
    Sdf.CreatePrimInLayer(lasting_stage.GetRootLayer(), f"/p{next(numbers)}")


def in_child(patience=0):
    """Whether the gate is open in a forked child, or opens in time, and what its report has."""
    reader, writer = os.pipe()
    if not (child := os.fork()):
        deadline = time.monotonic() + float(patience)
        while not collector.enabled and time.monotonic() < deadline:
            time.sleep(0.01)
        with Trace.TraceScope("in the child"):
            pass
        os.write(writer, json.dumps([collector.enabled, report()]).encode())
        # The agent sends its last spans from an exit handler.
        ctypes.PyDLL(None).exit(0)
    os.waitpid(child, 0)
    return json.loads(os.read(reader, 1 << 16))


def import_late():
    from pxr import UsdSkel

    UsdSkel.Topology(["a", "a/b"]).Validate()


def open_stages():
    """USD composes the prims of a stage in parallel."""
    layer = Sdf.Layer.CreateAnonymous()
    for number in range(500):
        Sdf.CreatePrimInLayer(layer, f"/a{number}/b")
    for _ in range(3):
        Usd.Stage.Open(layer)


def address_of(ending):
    maps = Path("/proc/self/maps").read_text()
    path = re.search(r"/.*libusd_(ms|trace).*", maps)[0]
    name = re.search(rb"_ZN\w+" + ending.encode(), Path(path).read_bytes())[0]
    return ctypes.cast(ctypes.CDLL(path)[name.decode()], ctypes.c_void_p).value


def overwrite(ending, code):
    with open("/proc/self/mem", "wb", buffering=0) as memory:
        memory.seek(address_of(ending))
        memory.write(bytes.fromhex(code))


def change_setter():
    """Swaps the first instruction of SetEnabled for another that does the same."""
    setter = "14TraceCollector10SetEnabledEb"
    assert ctypes.string_at(address_of(setter), 4).hex() == "400fb6f6"  # movzbl %sil, %esi
    overwrite(setter, "83e60190")  # and $1, %esi; nop


def change_names():
    other = address_of("10ArchGetCwdB5cxx11Ev").to_bytes(8, "little").hex()
    overwrite("18TraceStaticKeyData9GetStringB5cxx11Ev", f"48b8 {other} ffe0")  # jmp there


def change_queue():
    overwrite("14_PerThreadDataC1Ev", "c6870010000000 c3")  # movb $0, 4096(%rdi); ret


def change_clock():
    overwrite("14_PerThreadData11MarkerEventERKNS_15TraceDynamicKeyEj", "31c0 c3")  # return 0


def toggle(count):
    """Switches its own tracing and empties its queues, while `busy` threads are at work."""
    for _ in range(int(count)):
        collector.enabled = True
        time.sleep(0.001)
        collector.enabled = False
        collector.Clear()
        time.sleep(0.001)


def forbid_writable_code():
    """A seccomp filter, on all threads, that fails mprotect(PROT_READ | PROT_WRITE | PROT_EXEC)."""
    load, if_equal, give = 0x20, 0x15, 0x06
    mprotect, third_argument, allow, eperm = 10, 32, 0x7FFF0000, 0x50001
    rules = [
        (load, 0, 0, 0),
        (if_equal, 0, 3, mprotect),
        (load, 0, 0, third_argument),
        (if_equal, 0, 1, 7),
        (give, 0, 0, eperm),
        (give, 0, 0, allow),
    ]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *rule) for rule in rules))
    seccomp, set_filter, all_threads = 317, 1, 1
    program = struct.pack("HP", len(rules), ctypes.addressof(code))
    assert ctypes.CDLL(None).syscall(seccomp, set_filter, all_threads, program) == 0


class MallocInfo(ctypes.Structure):
    _fields_ = [("sizes", ctypes.c_size_t * 10)]


def heap():
    """The bytes that malloc has handed out."""
    info = ctypes.CDLL(None).mallinfo2
    info.restype = MallocInfo
    sizes = info().sizes
    return sizes[4] + sizes[7]


def gate():
    return collector.enabled


def answer(value):
    print(json.dumps(value), flush=True)


def serve():
    while (line := sys.stdin.readline()) not in ("", "leave\n"):
        command, *arguments = line.split()
        answer(globals()[command](*arguments))


run(2)
print("ready", flush=True)
serve()
