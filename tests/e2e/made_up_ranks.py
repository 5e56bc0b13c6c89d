"""Captures of stand-in ranks that spin in their collectives: see synthetic_ranks.c."""

import subprocess

from harness import ROOT, build

WRITER = [ROOT / "user" / path for path in ("capture/append.c", "base/io.c", "base/memory.c")]


def write_ranks(folder, ranks, steps, late, layers=4, skew_us=0):
    """`late` is a rank, or None. Each step has `layers` + 6 events."""
    flags = "-D_GNU_SOURCE", f"-I{ROOT}", f"-I{ROOT}/user", *WRITER, "-lxxhash"
    program = build(ROOT / "tests/e2e/synthetic_ranks.c", *flags)
    numbers = ranks, steps, layers, -1 if late is None else late, skew_us
    folder.mkdir()
    subprocess.run([program, folder, *map(str, numbers)], check=True)
    return sorted(folder.iterdir())
