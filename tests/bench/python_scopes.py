"""What the Python package's calls cost. As a program, it is the target that times them."""

import sys
import timeit
from statistics import median

# Each is timed whole, less the empty loop, and a decorator less the bare call.
STATEMENTS = {
    "`with scope`": 'with ebprof.scope("work"): pass',
    "`with scope`, two arguments": 'with ebprof.scope("work", size=8, kind="a"): pass',
    "`with step`": 'with ebprof.step("work", 5): pass',
    "a decorator": "decorated(1)",
    "`instant`": 'ebprof.instant("moment")',
    "`counter`": 'ebprof.counter("depth", 1.5)',
    "`with nvtx.annotate`": 'with nvtx.annotate("work"): pass',
    "an empty context manager": 'with Empty("work"): pass',
    "an empty decorator": "wrapped(1)",
    "`nvtx.mark`": 'nvtx.mark("moment")',
}
PEERS = {
    "`with scope`": "`with nvtx.annotate`",
    "`with scope`, two arguments": "an empty context manager",
    "`with step`": "an empty context manager",
    # nvtx's returns the function itself unless a tool is there already.
    "a decorator": "an empty decorator",
    "`instant`": "`nvtx.mark`",
    "`counter`": "`nvtx.mark`",
}
SPAN_KINDS = 4


class Empty:
    def __init__(self, name):
        pass

    def __enter__(self):
        pass

    def __exit__(self, kind, error, traceback):
        pass


def costs(repeats, count):
    """Median nanoseconds by name: with nothing attached, and while recorded."""
    import measure
    import python_package
    from harness import Target

    target = Target(python_package.PYTHON, __file__, env=python_package.environment())

    def time(names):
        rounds = [
            [float(target.ask(f"{count} {STATEMENTS[name]}")) for name in names]
            for _ in range(repeats)
        ]
        return dict(zip(names, map(median, zip(*rounds, strict=True)), strict=True))

    try:
        time(STATEMENTS)  # to warm up
        idle = time(STATEMENTS)
        with measure.attached(target, "--format", "none") as recording:
            recorded = time(PEERS)
            spans = recording.stop().count("work")
    finally:
        target.kill()
    assert spans == SPAN_KINDS * repeats * count, f"{spans} spans were recorded"
    return idle, recorded


def main():
    import ebprof
    import nvtx

    def bare(value):
        pass

    def wrapped(*args, **keywords):
        return bare(*args, **keywords)

    names = {"ebprof": ebprof, "nvtx": nvtx, "Empty": Empty, "bare": bare}
    names |= {"decorated": ebprof.scope("work")(bare), "wrapped": wrapped}
    print("ready", flush=True)
    for line in sys.stdin:
        count, statement = line.strip().split(" ", 1)
        control = "bare(1)" if statement.endswith("(1)") else "pass"
        whole, empty = (
            timeit.timeit(s, number=int(count), globals=names) for s in (statement, control)
        )
        print((whole - empty) / int(count) * 1e9, flush=True)


if __name__ == "__main__":
    main()
