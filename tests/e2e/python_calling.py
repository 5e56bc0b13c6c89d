"""What the tests of --python-calls share."""

import json
import pstats

import pythons
from harness import PROGRAMS, Target

PROGRAM = PROGRAMS / "python_calls.py"
OPTIONS = ("--python-calls", "--sources", "python", "--format", "chrome,pstats")
# One for each way of hooking. tests/frameworks has the others.
BOTH_KINDS = ["debian", "3.14"]


def interpreter(release):
    return pythons.DEBIAN if release == "debian" else pythons.interpreter(release)


def evaluate(target: Target, expression):
    return json.loads(target.ask(expression))


def calls(recording, name):
    return recording.spans("python", name)


def python_calls(recording):
    return [span for span in recording.spans("python") if span["name"] != "wait for the GIL"]


def stats_of(recording):
    return pstats.Stats(str(recording.folder / "profile.pstats")).stats


def lacks_nothing(recording):
    source = recording.source("python")
    return source["status"] == "ok" and source["lost"] == 0
