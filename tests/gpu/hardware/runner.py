"""Runs ebprof's checks on this host's GPU."""

import argparse
import collections
import contextlib
import importlib
import os
import shutil
import signal
import sys
import time
from pathlib import Path

import evidence
import staleness
from harness import BUILD, PATIENCE
from machine import Machine
from rig import HERE, NotRun, Rig

CHECK_SECONDS, CLEAN_UP_SECONDS, DEBUGGER_SECONDS = 60, 10, 20
PASSED, FAILED, NOT_RUN = "passed", "FAILED", "not run"
OUT_OF_TIME = "the time ran out"
ARCHIVES = {PASSED: "recordings.zip", NOT_RUN: "recordings.zip", FAILED: "failures.zip"}


def modules():
    return [importlib.import_module(path.stem) for path in sorted(HERE.glob("test_*.py"))]


def checks():
    """The subjects take turns, or one that hangs in each check would use up the others' time."""
    turns = [
        (turn, f"{module.__name__[5:]}.{name[5:]}", getattr(module, name))
        for module in modules()
        for turn, name in enumerate(name for name in vars(module) if name.startswith("test_"))
    ]
    return {name: function for _, name, function in sorted(turns)}


@contextlib.contextmanager
def time_limit(seconds):
    def expire(*_):
        raise TimeoutError(f"no end after {seconds:.0f} s")

    signal.signal(signal.SIGALRM, expire)
    # It repeats, in case the way out blocks too.
    signal.setitimer(signal.ITIMER_REAL, seconds, CLEAN_UP_SECONDS)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


@contextlib.contextmanager
def best_effort(rig, seconds):
    try:
        with time_limit(seconds):
            yield
    except Exception as error:
        rig.fact(f"while tidying up: {error!r}")


def run_check(check, rig, seconds):
    began = time.monotonic()
    try:
        with time_limit(seconds):
            check(rig)
        for line in evidence.remarks(rig):
            rig.fact(line)
        return PASSED, ""
    except NotRun as reason:
        return NOT_RUN, str(reason)
    except Exception as error:
        hung = time.monotonic() - began >= min(seconds, PATIENCE)
        lines = list(evidence.failure(error))
        with best_effort(rig, CLEAN_UP_SECONDS):
            for part in (lines, evidence.about_targets(rig), evidence.about_recordings(rig)):
                for line in part:
                    rig.fact(line)
        with best_effort(rig, DEBUGGER_SECONDS + CLEAN_UP_SECONDS):
            for line in evidence.stacks(rig, DEBUGGER_SECONDS) if hung else ():
                rig.fact(line)
        last_step = [line for line in lines if line.startswith("test_")][-1:]
        return FAILED, " ".join([*last_step, lines[-1]]).replace("\n", " ")[:300]
    finally:
        with best_effort(rig, CLEAN_UP_SECONDS):
            rig.close()


def run_all(chosen, machine, options, say):
    results = {}
    for name, check in chosen.items():
        began = time.monotonic()
        left = options.deadline - began
        if left < CLEAN_UP_SECONDS:
            results[name] = NOT_RUN, OUT_OF_TIME
            continue
        say(f"\n{name}")
        rig = Rig(machine, BUILD / "work" / name, say)
        rig.folder.mkdir(parents=True)
        results[name] = outcome, _ = run_check(check, rig, min(left, options.check_seconds))
        with best_effort(rig, CLEAN_UP_SECONDS):
            evidence.keep_captures(rig, name, options.output / ARCHIVES[outcome])
        shutil.rmtree(rig.folder, ignore_errors=True)
        say(f"    {outcome}, after {time.monotonic() - began:.1f} s")
    return results


def conclude(results, say):
    """Last, and whole, for those who get only the end of the output."""
    say("")
    for name, (outcome, why) in sorted(results.items()):
        say(f"{outcome:8}{name}{': ' if why else ''}{why}")
    counts = collections.Counter(outcome for outcome, _ in results.values())
    say(f"\n{counts[PASSED]} passed, {counts[FAILED]} failed, {counts[NOT_RUN]} not run")
    cut_short = (NOT_RUN, OUT_OF_TIME) in results.values()
    return 1 if counts[FAILED] or cut_short or not counts[PASSED] else 0


def parse_options():
    parser = argparse.ArgumentParser(description=__doc__)
    output = os.environ.get("OUT") or "ebprof-test-gpu"
    parser.add_argument("words", nargs="*", help="run only checks with one of these in their name")
    parser.add_argument("--list", action="store_true", help="list the checks")
    parser.add_argument("-o", "--output", type=Path, default=output, help=f"default: {output}")
    parser.add_argument("--seconds", type=float, default=450, help="for all checks together")
    parser.add_argument("--check-seconds", type=float, default=CHECK_SECONDS, help="for each")
    parser.add_argument("--stale", action="store_true", help="though the sources have changed")
    options = parser.parse_args()
    options.deadline = time.monotonic() + options.seconds
    return options


def main():
    options = parse_options()
    words = options.words or [""]
    chosen = {name: check for name, check in checks().items() if any(w in name for w in words)}
    if not chosen:
        sys.exit(f"no check has {' or '.join(words)} in its name; --list names them")
    if options.list:
        print("\n".join(chosen))
        return 0
    checkout = staleness.checkout_around(Path.cwd(), Path(sys.argv[0]).resolve())
    stale = checkout and staleness.why_stale(sys.argv[0], checkout)
    if stale and not options.stale:
        sys.exit(f"{stale}, so nothing was checked; run 'make gpu-bundle', or add --stale")
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("terminated"))
    machine = Machine()
    if not machine.gpus:
        sys.exit(
            f"no NVIDIA GPU here, so nothing was checked ({machine.why_no_gpu}); "
            f"copy {sys.argv[0]} to a host with one, and run it with python3"
        )
    options.output.mkdir(parents=True, exist_ok=True)
    for name in set(ARCHIVES.values()):
        (options.output / name).unlink(missing_ok=True)
    with (options.output / "test-gpu.log").open("w") as log:

        def say(text):
            print(text, flush=True)
            print(text, file=log, flush=True)

        say(machine.describe())
        results = run_all(chosen, machine, options, say)
        say(f"\nthe log and the recordings are in {options.output}")
        say(f"this tested {machine.manifest['commit']}{f'; {stale}' if stale else ''}")
        if machine.is_simulated:
            say("the GPU is a stand-in, so this says nothing about hardware")
        return conclude(results, say)
