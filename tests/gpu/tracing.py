"""What the tests of --gpu share."""

import json
from pathlib import Path

import simulated
import toolkits
from harness import wait_until


class TracedJob(simulated.Job):
    """With `own`, it has loaded the stand-in CUPTI itself. Settings are those of its tool.h."""

    def __init__(self, version=toolkits.MAIN, own=False, wrapper=(), **settings):
        self.cupti = simulated.cupti(version)
        variables = {
            name if name.isupper() else f"SIM_CUPTI_{name.upper()}": value
            for name, value in settings.items()
        }
        super().__init__(self.cupti, version=version, wrapper=wrapper, **variables)
        if own:
            self.do(f"load {self.cupti}")

    def call(self, function, number=0):
        self.do(f"load {self.cupti}")
        return int(self.ask(f"call {function} {number}"))

    def agent_threads(self):
        names = []
        for comm in Path(f"/proc/{self.pid}/task").glob("*/comm"):
            try:
                names.append(comm.read_text())
            except OSError:
                pass
        return names.count("ebprof-agent\n")

    def wait_until_traced(self):
        """The agent has a second thread while it starts."""
        wait_until(lambda: self.call("sim_cupti_kinds") == 4 and self.agent_threads() == 1)

    def assert_detaches(self):
        wait_until(lambda: self.do("sync") or not self.call("sim_cupti_attached"))
        assert self.finish() == 0

    def assert_stays_attached_but_idle(self):
        wait_until(lambda: not self.agent_threads())
        self.do("sleep 30", "sync", "sync")
        states = [self.call(f"sim_cupti_{state}") for state in ("attached", "subscribed", "kinds")]
        assert states == [1, 0, 0]


def kernel_names(recording):
    return [span["name"] for span in recording.spans("kernel")]


def calls_of(recording):
    calls = recording.spans("cuda_driver") + recording.spans("cuda_runtime")
    by_correlation = {call["args"]["correlation"]: call for call in calls}
    assert len(by_correlation) == len(calls)
    return by_correlation


def assert_whole(recording):
    source = recording.source("cupti")
    assert (source["status"], source["lost"]) == ("ok", 0), source


def assert_refused(recording, *words):
    source = recording.source("cupti")
    assert source["status"] == "unavailable", source
    for word in words:
        assert word in source["reason"]
        assert word in recording.stderr


def warnings(recording):
    return json.dumps(recording.report["warnings"])
