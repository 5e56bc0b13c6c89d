"""For how long loading the agent keeps a thread from its work, by that thread's own clock."""

import os
import signal

import injecting
from harness import Target, build


def longest_gap(entered):
    """Nanoseconds, in a new process with one busy thread. The control enters a bystander."""
    target = Target(build("inject/stopwatch.c"))
    bystander = Target(build("inject/idle.c"))
    try:
        injecting.driver()
        assert target.ask("start") == "running"
        result = injecting.inject((target if entered else bystander).pid, image=injecting.AGENT)
        assert not result.reused and result.result < 1 << 31, "the agent did not start"
        os.kill(target.pid, signal.SIGUSR1)
        return int(target.read())
    finally:
        target.kill()
        bystander.kill()
