"""Many attaches with --gpu to targets that churn, with ebprof killed in a tenth of them."""

import itertools
import os
import random
import signal
import subprocess
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import injecting
import pytest
import simulated
from harness import EBPROF, PATIENCE, read_line

ATTACHES = int(os.environ.get("EBPROF_STRESS_ATTACHES", 60))
SEED = int(os.environ.get("EBPROF_STRESS_SEED", random.randrange(1 << 32)))
# Of each ten attaches, one is killed and two meet an agent that is there already.
ATTACHES_PER_TARGET = [1, 1, 2, 1, 1, 1, 2, 1]


def start_churning(chance):
    settings = {"CHURN_LIBRARY": injecting.library()}
    if chance.random() < 0.75:
        # The injector then has no idle thread to borrow.
        settings["SIM_EVENTS_BY_EPOLL"] = 1
    job = simulated.traceable_job(**settings)
    job.do(f"load {injecting.churn_library()}")
    assert job.ask(f"call churn {chance.choice([1, 2, 4])}") == "churning"
    return job


def kill_at_random(ebprof, chance):
    """From microseconds into the injection to past the recording's end, each scale as likely."""
    while "loading the agent" not in (line := read_line(ebprof.stderr)):
        assert line, "ebprof did not try to load the agent"
    time.sleep(10 ** chance.uniform(-3.5, -0.7))
    os.killpg(ebprof.pid, signal.SIGKILL)


def attach(job, folder, chance, kills):
    command = [EBPROF, "--pid", str(job.pid), "--gpu", "--sources", "cupti", "--format", "none"]
    command += ["-d", "10ms", "-o", folder]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "bufsize": 0}
    with subprocess.Popen(command, start_new_session=True, **pipes) as ebprof:
        try:
            if kills:
                kill_at_random(ebprof, chance)
            output = b"".join(ebprof.communicate(timeout=PATIENCE)).decode()
        finally:
            ebprof.kill()
    if ebprof.returncode == -signal.SIGKILL and kills:
        return "killed"
    if "came to a safe point" in output:
        return "no safe point"
    assert ebprof.returncode == 0 and "the agent ran in 1 process" in output, output
    return "recorded"


def stress_one_target(folder, numbers):
    chance = random.Random(f"{SEED} {numbers[0]}")
    job = start_churning(chance)
    try:
        outcomes = [attach(job, folder / str(n), chance, kills=is_killed(n)) for n in numbers]
        assert int(job.ask("launch afterwards")) > 0
        assert job.read() == "0"
        assert job.finish() == 0
    finally:
        job.kill()
    return outcomes


def is_killed(number):
    return number % 10 == random.Random(f"{SEED} {number // 10}").randrange(10)


def attaches_by_target():
    numbers = iter(range(ATTACHES))
    groups = (list(itertools.islice(numbers, n)) for n in itertools.cycle(ATTACHES_PER_TARGET))
    return list(itertools.takewhile(bool, groups))


@pytest.mark.slow
def test_no_target_crashes_or_hangs(tmp_path):
    print(f"EBPROF_STRESS_SEED={SEED}")
    # Builds everything, before several threads would.
    start_churning(random.Random()).kill()
    targets = attaches_by_target()
    with ThreadPoolExecutor(min(os.cpu_count() * 2, 8)) as pool:
        results = pool.map(lambda numbers: stress_one_target(tmp_path, numbers), targets)
        outcomes = Counter(itertools.chain.from_iterable(results))
    print(f"{ATTACHES} attaches to {len(targets)} targets: {dict(outcomes)}")
    assert outcomes["recorded"] >= 0.8 * ATTACHES
    assert outcomes["killed"] >= 0.05 * ATTACHES
