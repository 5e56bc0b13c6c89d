"""Writes XSpaces with the real schema. No TPU or GPU wrote these: they follow XLA's sources."""

import readers

START = 1_790_000_000 * 10**9
PID = 4242
STEPS = 3
STEP_NS = 10_000_000
PCIE_LINE = "PCIe Read Utilization 1"


class Unsigned(int):
    pass


class Reference(str):
    pass


class Plane:
    def __init__(self, space, name, number=0, **stats):
        self.message = space.planes.add(name=name, id=number)
        self.ids = {"stat_metadata": {}, "event_metadata": {}}
        self.put(self.message.stats, stats)

    def entry(self, table, name):
        number = self.ids[table].setdefault(name, len(self.ids[table]) + 1)
        entry = getattr(self.message, table)[number]
        entry.id, entry.name = number, name
        return entry

    def put(self, target, stats):
        fields = {Unsigned: "uint64", int: "int64", float: "double", str: "str", bytes: "bytes"}
        for key, value in stats.items():
            stat = target.add(metadata_id=self.entry("stat_metadata", key).id)
            if isinstance(value, Reference):
                stat.ref_value = self.entry("stat_metadata", value).id
            else:
                setattr(stat, f"{fields[type(value)]}_value", value)

    def kind(self, name, shown="", **stats):
        kind = self.entry("event_metadata", name)
        kind.display_name = shown
        self.put(kind.stats, stats)
        return kind

    def line(self, number, name, timestamp_ns=0):
        return self.message.lines.add(id=number, name=name, timestamp_ns=timestamp_ns)

    def event(self, line, name, start_ns, duration_ns, **stats):
        """`start_ns` is from the line's timestamp."""
        event = line.events.add(
            metadata_id=self.entry("event_metadata", name).id,
            offset_ps=round(start_ns * 1000),
            duration_ps=round(duration_ns * 1000),
        )
        self.put(event.stats, stats)
        return event


def new(host="alpha"):
    return readers.xspace_class()(hostnames=[host] if host else [])


def anchor(space, start=START, duration_ns=STEPS * STEP_NS):
    times = dict(profile_start_time=start, profile_stop_time=start + duration_ns)
    Plane(space, "Task Environment", **{key: Unsigned(time) for key, time in times.items()})
    return space


def add_host(space, pid=PID):
    plane = Plane(space, "/host:CPU", process_id=pid)
    line = plane.line(-4665937954610954366, "python")
    for step in range(STEPS):
        plane.event(line, "train", step * STEP_NS, 9_000_000, _r=1, step_num=step)
        plane.event(line, "PjitFunction(learn)", step * STEP_NS + 1000, 500_000)
    return plane, line


def add_tpu(space, core=0):
    """In each step the core computes for 5 ms, within a module of 6 ms, within a step of 8 ms."""
    plane = Plane(
        space,
        f"/device:TPU:{core}",
        core,
        device_type_string="TPU v6e",
        peak_teraflops_per_second=918.0,
        core_details=b"\x08\x01\xff\x00",
    )
    base = 1_000_000
    steps, modules = plane.line(1, "Steps", base), plane.line(2, "XLA Modules", base)
    ops, pcie = plane.line(3, "XLA Ops", base), plane.line(134, PCIE_LINE, base)
    counters = plane.line(2**63 - 1, "_counters_")
    ops.display_id, ops.display_name, ops.duration_ps = 7, "XLA Ops", 28 * 10**9
    loop, fusion, copy = "%while.1 = while(...)", "%fusion.2 = f32[8] fusion(...)", "%copy.3"
    plane.kind(loop, "while.1", hlo_category="while").child_id.extend([2, 3])
    plane.kind(
        fusion, "fusion.2", hlo_category=Reference("loop fusion"), flops=Unsigned(2**40)
    ).metadata = b"\x00\xfe not text"
    plane.kind(copy, "copy.3", memory_access_breakdown=b"\x0a\x02\x80\x01")
    plane.entry("stat_metadata", "flops").description = "floating-point operations"
    for step in range(STEPS):
        start = step * STEP_NS
        plane.event(steps, str(step), start, 8_000_000, group_id=step)
        plane.event(modules, "jit_learn(12)", start + 500_000, 6_000_000, run_id=step)
        plane.event(ops, loop, start + 600_000, 5_500_000)
        plane.event(ops, fusion, start + 700_000.25, 4_000_000, device_offset_ps=start * 1000)
        plane.event(ops, copy, start + 4_800_000, 1_000_000)
        plane.event(pcie, "PCIe", start, 2_000_000, **{"PCIe BW (GB/s)": 20.0})
        plane.event(pcie, "PCIe", start + 2_000_000, 6_000_000, **{"PCIe BW (GB/s)": 0.0})
        plane.event(counters, "hbm_used", start, 0, value=float(step))
    total = plane.event(plane.line(9, "Totals"), fusion, 0, 12_000_000)
    total.num_occurrences = STEPS
    plane.line(10, "Empty")


def add_programs(space):
    plane = Plane(space, "/host:metadata", process_id=PID)
    plane.kind("jit_learn(12)", **{"Hlo Proto": b"\x0a\x0b\x0a\x09jit_learn"})


def tpu_job(host="alpha", start=START):
    space = new(host)
    add_programs(space)
    add_host(space)
    add_tpu(space, 0)
    add_tpu(space, 1)
    return anchor(space, start)


def gpu_job():
    """Each step launches a kernel of 2 ms and a copy of 1 MiB."""
    space = new()
    host, thread = add_host(space)
    gpu = Plane(space, "/device:GPU:0", gpu_device_name="Made-up GPU", device_vendor="Nvidia")
    stream = gpu.line(14, "Stream #14(Compute,MemcpyH2D)")
    derived = gpu.line(0xDEADBEEF + 3, "XLA Ops")
    launch = "regs:32 static_shared:0 dynamic_shared:64 grid:8,1,1 block:256,1,1 occ_pct:50"
    moved = "kind_src:pinned kind_dst:device size:1048576 dest:0 async:1"
    for step in range(STEPS):
        start, first, second = step * STEP_NS, Unsigned(2 * step + 1), Unsigned(2 * step + 2)
        host.event(thread, "MemcpyH2D", start + 2000, 3000, correlation_id=first, device_id=0)
        host.event(thread, "gemm", start + 8000, 3000, correlation_id=second, device_id=0)
        gpu.event(
            stream, "MemcpyH2D", start + 10**4, 10**5, correlation_id=first, memcpy_details=moved
        )
        gpu.event(
            stream,
            "gemm",
            start + 200_000,
            2_000_000,
            correlation_id=second,
            kernel_details=Reference(launch),
        )
        gpu.event(derived, "dot.1", start + 200_000, 2_000_000)
    events = sorted(thread.events, key=lambda event: event.offset_ps)
    del thread.events[:]
    thread.events.extend(events)
    return anchor(space)


def save(space, path):
    path.write_bytes(space.SerializeToString(deterministic=True))
    return path


def passed_on(space):
    """The planes that must come out of ebprof as they went in."""
    return [plane for plane in space.planes if plane.name not in ("/host:CPU", "Task Environment")]


def assert_kept(before, after, shift_ns):
    expected = passed_on(readers.xspace_class().FromString(before.SerializeToString()))
    assert expected
    for plane in expected:
        for line in plane.lines:
            line.timestamp_ns += shift_ns
    assert passed_on(after) == expected
