"""What the TensorFlow and JAX jobs share: their commands, and a look at the recorder's insides."""

import ctypes
import json
import os
import random
import select
import subprocess
import sys
import threading
import time
from pathlib import Path

RECORDER = "_ZN3tsl8profiler15TraceMeRecorder"


class Event(ctypes.Structure):
    _fields_ = (
        ("bytes", ctypes.c_void_p),
        ("length", ctypes.c_size_t),
        ("short", ctypes.c_char * 16),
        ("start", ctypes.c_int64),
        ("end", ctypes.c_int64),
    )


class Recorder:
    """One library's copy of TraceMe, found with binutils and not with ebprof's own search."""

    def __init__(self, *names):
        maps = [line.split() for line in Path("/proc/self/maps").read_text().splitlines()]
        first = next(fields for fields in maps if Path(fields[-1]).name in names)
        listing = subprocess.check_output(
            ["sh", "-c", 'nm -p "$0" | grep -F " _ZN3tsl8profiler"', first[-1]], text=True
        )
        base = int(first[0].split("-")[0], 16)
        rows = [line.split() for line in listing.splitlines()]
        self.symbols = {row[2]: base + int(row[0], 16) for row in rows if len(row) == 3}
        self.gate = ctypes.c_int.from_address(
            self.symbols["_ZN3tsl8profiler8internal13g_trace_levelE"]
        )

    def call(self, name, *arguments):
        kind = ctypes.CFUNCTYPE(ctypes.c_void_p, *[ctypes.c_void_p] * len(arguments))
        return kind(self.symbols[RECORDER + name])(*arguments)

    def record(self, name, start, end):
        event = Event(None, len(name), name, start, end)
        event.bytes = ctypes.addressof(event) + Event.short.offset
        self.call("6RecordEONS1_5EventE", ctypes.addressof(event))

    def queued_threads(self):
        """How many threads have events that nobody took."""
        instance = self.call("3GetEv") if RECORDER + "3GetEv" in self.symbols else None
        vector = (ctypes.c_uint64 * 3)()
        self.call("7ConsumeEv", ctypes.addressof(vector), instance)
        return (vector[1] - vector[0]) // 120


class Job:
    """A subclass has `recorder`, `annotate`, `step`, `start_profiler` and `stop_profiler`."""

    steps = 0

    def train(self, count):
        for _ in range(int(count)):
            self.step(self.steps)
            self.steps += 1
        return self.steps

    def profile_often(self, folder):
        """Until a line comes: trains, forks and starts threads, under its profiler and between."""
        self.wait_for_recording()
        rounds = 0
        while not select.select([sys.stdin], [], [], 0)[0]:
            until = time.monotonic() + random.uniform(0, 0.4)
            while time.monotonic() < until:
                self.train(1)
                self.short_threads(1)
                pid = os.fork() or os._exit(self.gate() + 1)
                assert os.waitpid(pid, 0)[1] == 0, "a child had an open gate"
            self.start_profiler(f"{folder}/{rounds}")
            self.train(2)
            self.stop_profiler()
            rounds += 1
        sys.stdin.readline()
        return rounds

    def gate(self):
        return self.recorder.gate.value

    def annotations_are_on(self):
        return self.gate() > 0

    def is_probed(self):
        address = self.recorder.symbols[RECORDER + "6RecordEONS1_5EventE"]
        return ctypes.string_at(address, 1) == b"\xcc"

    def queued(self):
        return self.recorder.queued_threads()

    def mark(self, name):
        """Returns the times just before and after it, on ebprof's clock."""
        before = time.clock_gettime_ns(time.CLOCK_BOOTTIME)
        with self.annotate(name, count=-3, big=2**63, rate=0.5, shape=(2, 3), text="a b"):
            time.sleep(0.002)
        return before, time.clock_gettime_ns(time.CLOCK_BOOTTIME)

    def short_threads(self, count):
        """Returns their ids."""
        threads = [threading.Thread(target=self.mark, args=["brief"]) for _ in range(int(count))]
        for thread in threads:
            thread.start()
            thread.join()
        return [thread.native_id for thread in threads]

    def split(self, name, seconds):
        """An activity in two halves, as TraceMe::ActivityStart and ActivityEnd make it."""
        activity = self.recorder.call("13NewActivityIdEv")
        self.recorder.record(name.encode(), time.time_ns(), -activity)
        time.sleep(float(seconds))
        self.recorder.record(b"", -activity, time.time_ns())

    def flood(self, megabytes):
        """Makes that much in events, unless the gate closes. Returns how much the process grew."""
        before = peak = self.resident()
        name = "flood" * 800
        for _ in range(int(megabytes)):
            for _ in range(256):
                with self.annotate(name):
                    pass
            peak = max(peak, self.resident())
            time.sleep(0.004)
        return peak - before

    def resident(self):
        return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE")

    def fork(self):
        """Returns a child's id and the gate that it has at first. It marks once that opens."""
        reading, writing = os.pipe()
        pid = os.fork()
        if not pid:
            first = self.gate()
            self.wait_for_recording()
            self.mark("in child")
            os.write(writing, b"%d" % first)
            while self.gate() >= 0:
                time.sleep(0.01)
            os._exit(0)
        os.close(writing)
        return pid, int(os.read(reading, 8))

    def wait_for_recording(self):
        while self.gate() <= 0 or not self.annotations_are_on():
            time.sleep(0.01)

    def serve(self):
        """With a number as its argument, it waits to be recorded, and takes that many steps."""
        self.train(2)
        if sys.argv[1:]:
            self.wait_for_recording()
            print("trained", self.train(sys.argv[1]))
            return
        print("ready", flush=True)
        for line in sys.stdin:
            command, *arguments = line.split()
            print(json.dumps(getattr(self, command)(*arguments)), flush=True)
