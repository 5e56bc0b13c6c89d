"""`ebprof diff` on real recordings of a program whose work is fixed, not its time."""

import itertools
import json
from pathlib import Path

from harness import build, run

PROGRAM = Path(__file__).parent / "programs/fixed_work.c"


def test_a_slowdown_fails_and_the_same_program_passes(tmp_path):
    numbers = itertools.count()

    def recording(percent):
        number = next(numbers)
        folder = tmp_path / f"run{number}"
        options = ["--sources", "scopes,sched", "--format", "none"]
        # Neighbours differ in length too.
        run("-o", folder, *options, "--", build(PROGRAM), 100 + number % 3 * 25, percent)
        return folder

    def compare(base, new):
        result = run("diff", base, new, "--json", check=False)
        assert result.returncode in (0, 3), result.stderr
        return result.returncode, json.loads(result.stdout)

    usual, slower = [recording(100)], []
    for turn in range(20):
        usual.append(recording(100))
        if turn % 4 == 0:
            slower.append(compare(usual[-1], recording(115)))
    same = [compare(*pair) for pair in itertools.pairwise(usual)]

    alarms = [answer for status, answer in same if status]
    found = [answer for status, answer in slower if status]
    print(f"{len(same) - len(alarms)} of {len(same)} identical pairs passed")
    print(f"{len(found)} of {len(slower)} slowdowns of 15% were flagged")
    assert len(alarms) <= 1, [answer["steps"] for answer in alarms]
    assert len(found) >= len(slower) - 1, [answer["steps"] for _, answer in slower]
    assert any(answer["steps"][0]["regression"] for answer in found)
