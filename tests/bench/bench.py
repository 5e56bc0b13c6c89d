"""Measures what ebprof costs, beside its peers, and prints a Markdown table."""

import argparse
import functools
import os
import re
import subprocess
import sys
from pathlib import Path
from statistics import median
from typing import NamedTuple

import cuda_calls
import flying
import holding
import measure
import merging
import models
import python_scopes
import reporting
import throughput
from network import two_hosts

PACED_RATE = 5_000_000
FUNCTIONS = {
    "calls_others": "starts with `endbr64`, calls others",
    "leaf": "a leaf",
    "calls_libc": "calls libc",
    "calls_back": "calls a callback",
}


class Row(NamedTuple):
    measure: str
    ebprof: str
    peer: str = ""
    ratio: str = ""
    target: str = ""
    met: bool | None = None

    def cells(self):
        return [*self[:-1], {None: "", True: "met", False: "MISSED"}[self.met]]


class Plan(NamedTuple):
    repeats: int
    stream_repeats: int
    stream_seconds: float
    calls: int
    iperf3_rounds: int
    iperf3_seconds: int
    model_rounds: int
    model_turns: int
    report_events: int
    flight_seconds: float


FULL = Plan(
    repeats=7,
    stream_repeats=3,
    stream_seconds=5,
    calls=20_000,
    iperf3_rounds=120,
    iperf3_seconds=2,
    model_rounds=10,
    model_turns=16,
    report_events=10_000_000,
    flight_seconds=600,
)
QUICK = Plan(
    repeats=1,
    stream_repeats=1,
    stream_seconds=0.2,
    calls=2_000,
    iperf3_rounds=2,
    iperf3_seconds=1,
    model_rounds=2,
    model_turns=2,
    report_events=100_000,
    flight_seconds=0.2,
)


def interleaved(repeats, *measurements):
    """The median of each. They take turns, so that a change in the machine's load hits them all."""
    rounds = [[measurement() for measurement in measurements] for _ in range(repeats)]
    return [median(results) for results in zip(*rounds, strict=True)]


def idle_scope(program, plan):
    count = 100_000_000
    scope, empty = interleaved(
        plan.repeats, lambda: program.time("scopes", count), lambda: program.time("empty", count)
    )
    yield Row(
        "A scope, nothing attached",
        f"{scope:.2f} ns",
        f"empty loop: {empty:.2f} ns",
        f"{scope - empty:+.2f} ns",
        "at most +1 ns",
        scope - empty <= 1,
    )


def recorded_scope(program, plan):
    count = 2_000_000
    scope, floor = interleaved(
        plan.repeats,
        lambda: measure.time_recorded(program, "scopes", "work", count),
        lambda: program.time("clocks", count),
    )
    yield Row(
        "A scope, recorded",
        f"{scope:.1f} ns",
        f"two `rdtsc`: {floor:.1f} ns",
        f"{scope / floor:.2f}x",
        "at most 2x",
        scope <= 2 * floor,
    )


def python_package(program, plan):
    idle, recorded = python_scopes.costs(plan.repeats, plan.calls)
    for name, peer in python_scopes.PEERS.items():
        yield Row(
            f"Python: {name}, nothing attached",
            f"{idle[name]:.0f} ns",
            f"{peer}: {idle[peer]:.0f} ns",
            f"{idle[name] / idle[peer]:.2f}x",
            "under 100 ns",
            idle[name] < 100,
        )
        yield Row("- recorded", f"{recorded[name]:.0f} ns")


def stream(program, plan, loop, count, *options):
    """Medians over the runs, but all of their losses and the highest of their memory peaks."""
    runs = [
        measure.stream_scopes(program, loop, count, *options) for _ in range(plan.stream_repeats)
    ]
    result = {key: median(run[key] for run in runs) for key in runs[0]}
    result["lost"] = sum(run["lost"] for run in runs)
    result["memory"] = max(run["memory"] for run in runs)
    result["loss"] = f"{result['lost']:,} of {count * len(runs):,} lost"
    result["cpu"] = f"{result['recording_cpu_share']:.0%} of a core"
    return result


def paced_scopes(program, plan):
    result = stream(program, plan, "paced", int(PACED_RATE * plan.stream_seconds))
    yield Row(
        f"{result['rate'] / 1e6:.2f} million scopes a second for {plan.stream_seconds} s",
        result["loss"],
        target="none lost at 5 million",
        met=result["lost"] == 0 and result["rate"] >= 0.99 * PACED_RATE,
    )
    yield Row(
        "- collector's peak memory with export, less rings",
        f"{result['memory'] / 1e6:.0f} MB",
        target="under 100 MB",
        met=result["memory"] < 100e6,
    )
    yield Row("- collector's CPU while recording", result["cpu"])
    yield Row(
        "- collector's CPU for summary and export", f"{result['finishing_cpu_seconds']:.1f} s"
    )


def flat_out_scopes(program, plan):
    each = measure.time_recorded(program, "scopes", "work", 2_000_000)
    count = int(plan.stream_seconds * 1e9 / each)
    result = stream(program, plan, "scopes", count, "--format", "none")
    seconds = count / result["rate"]
    yield Row(
        f"Scopes flat out for {seconds:.1f} s", f"{result['rate'] / 1e6:.1f} million a second"
    )
    yield Row("- loss", result["loss"])
    yield Row("- capture size", f"{result['bytes_each']:.1f} bytes a scope")
    yield Row("- collector's CPU while recording", result["cpu"])


def function_row(program, plan, name):
    plain, ebprof, peer = interleaved(
        plan.repeats,
        lambda: program.time(name, plan.calls),
        lambda: measure.time_recorded(program, name, name, plan.calls, "--func", name),
        lambda: measure.time_under_bpftrace(program, name, plan.calls),
    )
    ebprof, peer = ebprof - plain, peer - plain
    row = Row(
        f"`--func`: {FUNCTIONS[name]}",
        f"{ebprof / 1000:.2f} us",
        f"bpftrace: {peer / 1000:.2f} us",
        f"{peer / ebprof:.1f}x cheaper" if ebprof <= peer else f"{ebprof / peer:.1f}x dearer",
    )
    if name == "calls_others":
        return row._replace(target="at least 8x", met=peer >= 8 * ebprof)
    return row


def functions(program, plan):
    return [function_row(program, plan, name) for name in FUNCTIONS]


def cuda_call(program, plan):
    launcher, count = cuda_calls.Launcher(), 5 * plan.calls
    try:
        plain, ebprof, peer = interleaved(
            plan.repeats,
            lambda: launcher.time(None, count),
            lambda: cuda_calls.time_traced(launcher, count),
            lambda: cuda_calls.time_with_empty_probes(launcher, count),
        )
    finally:
        launcher.kill()
    ebprof, peer = ebprof - plain, peer - plain
    yield Row(
        "`cuda`: a traced launch",
        f"{ebprof / 1000:.2f} us",
        f"empty uprobe and uretprobe: {peer / 1000:.2f} us",
        f"{ebprof / peer:.2f}x",
        "at most 1.3x",
        ebprof <= 1.3 * peer,
    )


def attach_and_detach(program, plan):
    runs = [measure.time_attach_and_detach(program) for _ in range(plan.repeats)]
    for name, times in zip(("Attach", "Detach"), zip(*runs, strict=True), strict=True):
        seconds = median(times)
        yield Row(
            f"{name}, {measure.MANY:,} functions",
            f"{seconds:.2f} s",
            target="under 1 s",
            met=seconds < 1,
        )


def injection(program, plan):
    runs = [
        (holding.longest_gap(True), holding.longest_gap(False)) for _ in range(3 * plan.repeats)
    ]
    held, alone = zip(*runs, strict=True)
    for name, pick in (("Loading the agent holds a thread for", median), ("- at worst", max)):
        yield Row(
            name,
            f"{pick(held) / 1e6:.2f} ms",
            f"left alone: {pick(alone) / 1e6:.2f} ms",
            target="under 20 ms",
            met=pick(held) < 20e6,
        )


def capture_size_row(what, few, many):
    """The row, and whether the size held still while the packet rate did not."""
    growth = many["capture_bytes"] / few["capture_bytes"]
    faster = many["segments_per_second"] / few["segments_per_second"]
    row = Row(
        f"- capture size {what}, {many['segments_per_second']:,.0f} packets a second",
        f"{many['capture_bytes'] / 1e3:,.0f} kB",
        f"at {few['segments_per_second']:,.0f}: {few['capture_bytes'] / 1e3:,.0f} kB",
        f"{growth:.2f}x for {faster:.0f}x",
    )
    return row, growth < 2 and faster > 10


def iperf3(program, plan):
    seconds = plan.iperf3_seconds
    with two_hosts() as hosts:
        rate, (loss, margin), (noise, noise_margin) = throughput.losses(
            hosts, seconds, plan.iperf3_rounds
        )
        net_alone = throughput.at_two_packet_rates(hosts, seconds, "--sources", "net")
        default = throughput.at_two_packet_rates(hosts, seconds)
    yield Row(
        "iperf3 over veth, default capture",
        f"{rate * (1 - loss) / 1e9:.1f} Gbit/s",
        f"unrecorded: {rate / 1e9:.1f} Gbit/s",
        f"{-loss:+.1%} ± {margin:.1%}",
        "loses at most 3%",
        loss <= 0.03,
    )
    yield Row(
        "- control: unrecorded against unrecorded", "", ratio=f"{-noise:+.1%} ± {noise_margin:.1%}"
    )
    row, flat = capture_size_row("of `net`", *net_alone)
    yield row._replace(target="under 2x", met=flat)
    # This one has every context switch too.
    yield capture_size_row("by default", *default)[0]


def model(name, program, plan):
    each, collector, slowdowns = models.costs(name, plan.model_rounds, plan.model_turns)
    ebprof, own, control = (f"{share:+.1%} ± {margin:.1%}" for share, margin in slowdowns)
    yield Row(
        f"ResNet-18 in {models.MODELS[name][0]}, {each * 1e3:.0f} ms an image, default capture",
        ebprof,
        f"its own profiler: {own}",
        target="at most 2% slower",
        met=slowdowns[0][0] <= 0.02,
    )
    yield Row("- control: unrecorded against unrecorded", control)
    yield Row("- collector's CPU while recording", f"{collector:.1%} of a core")


def tensorflow_start(program, plan):
    seconds = median(models.time_start_on_tensorflow() for _ in range(plan.repeats))
    yield Row("Attach, TensorFlow", f"{seconds:.2f} s", target="within 1 s", met=seconds <= 1)


def reports(program, plan):
    for loop, what in (("scopes", "scopes"), ("steps", "steps, scopes and thread states")):
        with reporting.capture(program, loop, plan.report_events) as (folder, events):
            runs = [reporting.time_both(folder) for _ in range(plan.repeats)]
        seconds, decoding, _ = map(median, zip(*runs, strict=True))
        memory = max(run[2] for run in runs)
        yield Row(
            f"`report` on {events / 1e6:.1f} million {what}",
            f"{seconds:.2f} s",
            f"reading and decoding: {decoding:.2f} s",
            f"{seconds / decoding:.2f}x",
            "under 3x",
            seconds < 3 * decoding,
        )
        yield Row(
            "- peak memory", f"{memory / 1e6:.0f} MB", target="within 256 MB", met=memory <= 256e6
        )


def flight_recorder(program, plan):
    result = flying.soak(plan.flight_seconds, window=10)
    yield Row(
        f"Flight recorder for {plan.flight_seconds} s, with churn: the planted step",
        f"{result['caught_ns'] / 1e6:,.0f} ms, {result['lost']:,} lost",
        f"planted: {result['planted_ns'] / 1e6:,.0f} ms",
        f"{result['events_a_second']:,.0f} events a second",
        "saved whole",
        result["caught_ns"] >= result["planted_ns"] and not result["lost"],
    )
    is_judged = result["has_settled"]
    for what in ("memory", "disk"):
        early, late = result[what]
        yield Row(
            f"- median {what} in the last quarter",
            f"{late / 1e6:.1f} MB",
            f"in the second: {early / 1e6:.1f} MB",
            f"{late / early:.2f}x" if is_judged else "too short to judge",
            "within 5%",
            late <= 1.05 * early if is_judged else None,
        )
    plain, window, watched = flying.cpu_shares(plan.flight_seconds / 30)
    yield Row(
        "- collector's CPU, with two triggers",
        f"{watched:.1%} of a core",
        f"with none: {window:.1%}; an ordinary recording: {plain:.1%}",
    )


def merges(program, plan):
    steps = plan.report_events // (64 * merging.EVENTS_A_STEP)
    repeats = plan.stream_repeats
    whole = merging.cost(64, steps, repeats)
    yield Row(
        f"`merge` of 64 stand-in ranks, {whole.events / 1e6:.1f} million events",
        f"{whole.merge_seconds:.2f} s",
        f"`report` on it: {whole.report_seconds:.2f} s",
    )
    for what, ranks, length in (("16 ranks", 16, steps), ("shorter captures", 64, steps // 4)):
        part = merging.cost(ranks, length, repeats)
        size = whole.events / part.events
        merge = whole.merge_seconds / part.merge_seconds
        report = whole.report_seconds / part.report_seconds
        yield Row(
            f"- against {what}: {size:.1f}x the events",
            f"`merge`: {merge:.1f}x",
            f"`report`: {report:.1f}x",
            target="at most 1.5x as long an event",
            met=max(merge, report) <= 1.5 * size,
        )
    yield Row(
        "- peak memory",
        f"{whole.memory / 1e6:.0f} MB",
        target="within 512 MB",
        met=whole.memory <= 512e6,
    )


BENCHMARKS = {
    "idle": idle_scope,
    "recorded": recorded_scope,
    "python": python_package,
    "paced": paced_scopes,
    "flat-out": flat_out_scopes,
    "func": functions,
    "cuda": cuda_call,
    "attach": attach_and_detach,
    "inject": injection,
    "iperf3": iperf3,
    **{name: functools.partial(model, name) for name in models.MODELS},
    "tensorflow": tensorflow_start,
    "report": reports,
    "merge": merges,
    "flight": flight_recorder,
}


def describe_machine():
    processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[1]
    peer = subprocess.check_output(["bpftrace", "--version"], text=True).strip()
    return f"{processor}, {os.cpu_count()} CPUs, Linux {os.uname().release}, {peer}"


def print_table(rows):
    lines = [["Measure", "ebprof", "Peer", "Against it", "Target", "Result"]]
    lines += [row.cells() for row in rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    for line in lines:
        print("|", " | ".join(map(str.ljust, line, widths)), "|")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="short runs, to see that it works")
    parser.add_argument("--only", choices=BENCHMARKS, action="append", help="may be repeated")
    arguments = parser.parse_args()
    rows = []
    program = measure.Program()
    try:
        for name in arguments.only or BENCHMARKS:
            print(f"measuring: {name}", file=sys.stderr)
            rows += BENCHMARKS[name](program, QUICK if arguments.quick else FULL)
    finally:
        program.kill()
    print(f"\n{describe_machine()}\n")
    print_table(rows)
    if arguments.quick:
        print("\nThese are single short runs: do not quote them.")


if __name__ == "__main__":
    main()
