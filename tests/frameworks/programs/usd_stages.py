"""Builds USD stages on command, and answers with what USD's own tracing has seen."""

import ctypes
import itertools
import json
import os
import sys
import tempfile
import threading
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


def in_child():
    """Whether the gate is open in a forked child, and what its report has after a step."""
    reader, writer = os.pipe()
    if not (child := os.fork()):
        with Trace.TraceScope("in the child"):
            pass
        os.write(writer, json.dumps([collector.enabled, report()]).encode())
        os._exit(0)
    os.waitpid(child, 0)
    return json.loads(os.read(reader, 1 << 16))


def import_late():
    from pxr import UsdSkel

    UsdSkel.Topology(["a", "a/b"]).Validate()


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
