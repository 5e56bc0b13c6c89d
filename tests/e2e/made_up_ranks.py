"""Captures of stand-in ranks that spin in their collectives: see synthetic_ranks.c."""

import subprocess

from harness import ROOT
from workloads import linked_to_exporters


def write_ranks(folder, ranks, steps, late, layers=4, skew_us=0):
    """`late` is a rank, or None."""
    folder.mkdir()
    numbers = ranks, steps, layers, -1 if late is None else late, skew_us
    program = linked_to_exporters(ROOT / "tests/e2e/synthetic_ranks.c")
    subprocess.run([program, folder, *map(str, numbers)], check=True)
    return sorted(folder.iterdir())
