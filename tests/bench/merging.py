"""What merging the captures of many stand-in ranks takes, and reporting on the merge."""

import shutil
from pathlib import Path
from statistics import median
from typing import NamedTuple

from harness import EBPROF, report
from made_up_ranks import write_ranks
from measure import scratch
from reporting import run

LAYERS = 30
EVENTS_A_STEP = LAYERS + 6


class Cost(NamedTuple):
    events: int
    merge_seconds: float
    report_seconds: float
    memory: int


def cost(ranks, steps, repeats):
    """With the default formats. It checks that the late rank is found."""
    late = ranks * 2 // 3
    with scratch() as folder:
        captures = write_ranks(Path(folder, "in"), ranks, steps, late, LAYERS, skew_us=50_000)
        out, merges, reports = Path(folder, "out"), [], []
        for _ in range(repeats):
            shutil.rmtree(out, ignore_errors=True)
            merges.append(run(EBPROF, "merge", *captures, "-o", out))
            reports.append(run(EBPROF, "report", out))
        result = report(out)
    named = [rank["rank"] for rank in result["ranks"] if rank["late"]]
    assert (result["verdict"]["primary"], named) == ("straggler", [late]), f"it named {named}"
    return Cost(
        result["events"],
        median(seconds for seconds, _ in merges),
        median(seconds for seconds, _ in reports),
        max(memory for _, memory in merges + reports),
    )
